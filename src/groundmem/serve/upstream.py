"""One client's connection to the policy server, which outlives that server's restarts."""

import logging
import socket
import ssl
import time
from collections.abc import Callable
from math import inf
from typing import Any

from websockets.client import ClientProtocol
from websockets.uri import parse_uri

from groundmem.errors import Error
from groundmem.models.remote import ServerError, describe
from groundmem.serve.link import ClosedError, Link
from groundmem.serve.log import note
from groundmem.serve.settings import Settings

GLANCE = 0.2
"""Seconds of waiting for one side between looks at the other."""
_DIAL = 3.0
"""Seconds for which a host may stay silent when it is called."""
_MAX_REPLY_BYTES = 512 << 20


class LateError(Error):
    """The deadline has passed."""


class Upstream:
    """Deadlines are monotonic times. `glance` is called during every wait, and may raise to end it."""

    def __init__(self, settings: Settings, api_key: str | None, glance: Callable[[], None]) -> None:
        self._settings, self._api_key, self._glance = settings, api_key, glance
        self._link: Link | None = None
        self._open = False
        self.greeting: tuple[list[bytes], int] = [], 0
        """What a new connection must be told to catch up, and how many messages it will answer with."""
        self.unwanted = 0
        """Messages to come that answer no request, or one whose deadline has passed."""
        self.seconds = 0.0
        """Spent waiting for it, in all."""

    def connect(self, deadline: float = inf) -> Link:
        give_up = time.monotonic() + self._settings.reconnect
        while self._link is None or not self._open:
            try:
                self._shake_hands(deadline)
            except (OSError, UnicodeError, ClosedError) as cause:
                self.close()
                if time.monotonic() >= give_up:
                    name = describe(self._settings.upstream)
                    raise ServerError(f"Cannot reach the policy server at {name}: {cause}.") from cause
                self._glance()
                time.sleep(_left(deadline, GLANCE / 2))
        return self._link

    def ask(self, request: bytes, deadline: float = inf) -> bytes | str:
        """The reply to this very request. One that comes after the deadline is dropped."""
        start = time.monotonic()
        try:
            return self._exchange(request, deadline, again=True)
        finally:
            self.seconds += time.monotonic() - start

    def tell(self, message: bytes) -> None:
        """Send what has no reply. A server that is down will get the greeting instead."""
        if self._link is not None and self._open:
            self._link.send(message)

    def keep_alive(self) -> None:
        if self._link is not None:
            self._link.keep_alive()

    def close(self) -> None:
        if self._link is not None:
            self._link.close()
        self._link, self._open = None, False

    def _exchange(self, request: bytes, deadline: float, again: bool) -> bytes | str:
        try:
            link = self.connect(deadline)
            # A server that is still busy with an old observation is not sent a pile of newer ones.
            while self.unwanted:
                self._hear(link, deadline)
                self.unwanted -= 1
            link.send(request)
            self.unwanted = 1
            reply: bytes | str = self._hear(link, deadline)
            self.unwanted = 0
            return reply
        except ClosedError as cause:
            self.close()
            if not again:  # It may be this request that kills it.
                name = describe(self._settings.upstream)
                raise ServerError(f"The policy server at {name} closed the connection twice.") from cause
        note("upstream_lost", logging.WARNING)
        return self._exchange(request, deadline, again=False)

    def _hear(self, link: Link, deadline: float) -> Any:
        while (message := link.receive(_left(deadline, GLANCE))) is None:
            self._glance()
        return message

    def _shake_hands(self, deadline: float) -> None:
        """It takes as long as it takes: openpi's server greets nobody while it infers."""
        self._link = self._link or self._dial(_left(deadline, _DIAL))
        response = self._hear(self._link, deadline)
        if self._link.ended:
            raise ClosedError(f"it answered HTTP {response.status_code}")
        self._open = True
        messages, self.unwanted = self.greeting
        for message in messages:
            self._link.send(message)

    def _dial(self, seconds: float) -> Link:
        uri = parse_uri(self._settings.upstream)
        protocol = ClientProtocol(uri, max_size=_MAX_REPLY_BYTES)
        request = protocol.connect()
        if self._api_key and not uri.user_info:
            request.headers["Authorization"] = f"Api-Key {self._api_key}"
        protocol.send_request(request)
        connection = socket.create_connection((uri.host, uri.port), seconds)
        if uri.secure:
            connection = ssl.create_default_context().wrap_socket(connection, server_hostname=uri.host)
        return Link(connection, protocol, _MAX_REPLY_BYTES)


def _left(deadline: float, at_most: float) -> float:
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        raise LateError
    return min(seconds, at_most)
