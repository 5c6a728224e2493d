"""One client's connection to the policy server, which outlives that server's restarts."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection
from websockets.sync.connection import Connection

from groundmem.errors import Error
from groundmem.models.remote import ServerError, describe, dial
from groundmem.serve.journal import note
from groundmem.serve.settings import Settings

T = TypeVar("T")

_GLANCE = 0.2
"""Seconds between looks at whether anybody still waits."""
_HANDSHAKE = 120.0
"""Seconds. openpi's server greets nobody while it infers, and its first inference compiles."""


class AbandonedError(Error):
    """The client has gone, or the proxy is stopping."""


class LateError(Error):
    """The deadline has passed."""


def receive(socket: Connection, abandoned: Callable[[], bool]) -> bytes | str:
    while True:
        with suppress(TimeoutError):
            return socket.recv(_GLANCE)
        if abandoned():
            raise AbandonedError


class Upstream:
    def __init__(self, settings: Settings, api_key: str | None, abandoned: Callable[[], bool]) -> None:
        self._settings, self._api_key, self._abandoned = settings, api_key, abandoned
        self._socket: ClientConnection | None = None
        self._queued: Future[object] | None = None
        self.greeting: tuple[list[bytes], int] = [], 0
        """What a new connection must be told to catch up, and how many messages it will answer with."""
        self.unwanted = 0
        """Messages to come that answer no request."""
        self.seconds = 0.0
        """Spent waiting for it, in all."""

    def connect(self) -> ClientConnection:
        if self._socket is None:
            messages, self.unwanted = self.greeting
            self._socket = self._dial()
            for message in messages:
                self._socket.send(message)
        return self._socket

    def ask(self, request: bytes, deadline: float | None = None) -> bytes | str:
        """The reply to this very request. One that comes after `deadline`, a monotonic time, is dropped."""
        start = time.monotonic()
        try:
            if self._settings.deadline is None:
                return self._exchange(request)
            # A server that is still busy with an old observation is not sent a pile of newer ones.
            if self._queued is not None:
                _await(self._queued, deadline)
            return _await(self._queue(lambda: self._exchange(request)), deadline).result()
        finally:
            self.seconds += time.monotonic() - start

    def tell(self, message: bytes) -> None:
        """Send what has no reply. A server that is down will get the greeting instead."""

        def send() -> None:
            if self._socket is not None:
                with suppress(ConnectionClosed):
                    self._socket.send(message)

        if self._settings.deadline is None:
            send()
        else:
            self._queue(send)

    def close(self) -> None:
        def hang_up() -> None:
            if self._socket is not None:
                self._socket.close()

        wait([self._queue(hang_up)], 2 * _GLANCE)

    def _exchange(self, request: bytes, again: bool = True) -> bytes | str:
        try:
            socket = self.connect()
            while self.unwanted:
                receive(socket, self._abandoned)
                self.unwanted -= 1
            socket.send(request)
            return receive(socket, self._abandoned)
        except ConnectionClosed as cause:
            self._socket = None
            if not again:  # It may be this request that kills it.
                name = describe(self._settings.upstream)
                raise ServerError(f"The policy server at {name} closed the connection twice.") from cause
        note("upstream_lost", logging.WARNING)
        return self._exchange(request, again=False)

    def _dial(self) -> ClientConnection:
        give_up = time.monotonic() + self._settings.reconnect
        while not self._abandoned():
            try:
                return dial(self._settings.upstream, self._api_key, _HANDSHAKE)
            except ServerError:
                if time.monotonic() >= give_up:
                    raise
            time.sleep(_GLANCE / 2)
        raise AbandonedError

    def _queue(self, work: Callable[[], T]) -> Future[T]:
        """Work in turn on another thread, since connecting and sending can block as well as receiving."""
        future: Future[T] = Future()
        earlier, self._queued = self._queued, future  # type: ignore[assignment]

        def run() -> None:
            wait([earlier] if earlier else [])
            try:
                future.set_result(work())
            except Exception as error:  # noqa: BLE001 (raised again by whoever takes the result)
                future.set_exception(error)

        threading.Thread(target=run, name=threading.current_thread().name, daemon=True).start()
        return future


def _await(future: Future[T], deadline: float | None) -> Future[T]:
    left = None if deadline is None else deadline - time.monotonic()
    if (left is not None and left <= 0) or wait([future], left).not_done:
        raise LateError
    return future
