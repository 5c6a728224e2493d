"""The service: it accepts clients, gives each a thread, and stops cleanly."""

import itertools
import logging
import sys
import threading
import time
from contextlib import ExitStack, suppress
from functools import lru_cache
from os import PathLike

from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from groundmem.errors import Error
from groundmem.models.remote import describe
from groundmem.serve import door
from groundmem.serve.archive import Archive, join
from groundmem.serve.connection import Connection
from groundmem.serve.journal import note
from groundmem.serve.session import Session
from groundmem.serve.settings import Settings

MAX_CLIENTS = 256
MAX_MESSAGE_MB = 512
"""The challenge interface sends a whole demonstration at once: 1,000 steps are 375 MiB."""
_GRACE = 8.0
"""Seconds that stopping may take. Docker kills after 10."""


class Proxy:
    """Serves from the moment it is made until it is closed.

    Args:
        port: 0 takes a free one.
        api_key: what clients must present. Without it or `no_auth`, `host` must be a loopback address.
    """

    def __init__(
        self,
        settings: Settings,
        memory: str | PathLike[str] | None = None,
        *,
        host: str = "127.0.0.1",
        port: int = 8001,
        api_key: str | None = None,
        no_auth: bool = False,
        max_message_mb: int = MAX_MESSAGE_MB,
    ) -> None:
        if api_key is not None and not api_key.strip():
            raise Error("The API key is empty.")
        self._settings, self._api_key = settings, api_key
        self._clients: set[threading.Thread] = set()
        self._numbers, self._stopping = itertools.count(1), threading.Event()
        self._warn_once = lru_cache(1024)(lambda message: note("warning", logging.WARNING, message=message))
        blind_spots = list(settings.rehearse())
        with ExitStack() as undo:
            socket = door.listen(host, port, settings.upstream, public=no_auth or api_key is not None)
            undo.enter_context(socket)
            self._archive = Archive(memory)
            undo.callback(self._archive.close, 0.0)
            # Settings that do not fit the store should fail now, not at the first client.
            settings.make_agent(dict, settings.robot, self._archive.memory)
            undo.pop_all()
        self.port: int = socket.getsockname()[1]
        self._server = serve(
            self._handle,
            sock=socket,
            process_request=self._screen,
            compression=None,
            max_size=max_message_mb << 20,
            max_queue=4,
            ping_timeout=None,  # A client that starts a simulator answers no ping for minutes.
            close_timeout=1,
        )
        _make_room()
        # The clients' threads are daemons too, so none that is stuck can keep the process alive.
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        upstream, robot = describe(settings.upstream), settings.robot.name
        note("listening", host=host, port=self.port, upstream=upstream, robot=robot, shadow=settings.shadow)
        for blind_spot in blind_spots:
            self._warn_once(blind_spot)

    def close(self) -> None:
        """Tell the clients, and store their episodes."""
        deadline = time.monotonic() + _GRACE
        self._stopping.set()
        threading.Thread(target=self._server.shutdown, daemon=True).start()
        join(list(self._clients), deadline - _GRACE / 2)
        self._archive.close(deadline)
        note("stopped")

    def __enter__(self) -> "Proxy":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _screen(self, client: ServerConnection, request: Request) -> Response | None:
        return door.answer(client, request, self._api_key, full=len(self._clients) >= MAX_CLIENTS)

    def _handle(self, client: ServerConnection) -> None:
        settings, thread = self._settings, threading.current_thread()
        thread.name = f"client-{next(self._numbers)}"
        assert client.request is not None
        # A key that is not meant for the proxy is meant for the policy server.
        key = settings.upstream_api_key or (None if self._api_key else door.presented_key(client.request))
        self._clients.add(thread)
        try:
            note("connect", address=client.remote_address[0])
            connection = Connection(client, settings, key, self._stopping.is_set)
            connection.run(lambda robot: Session(settings, robot, self._archive, self._warn_once))
        finally:
            self._clients.discard(thread)


def _make_room() -> None:
    # Once glibc has freed a block this large, it keeps such blocks instead of handing each message's pages
    # back to the kernel and faulting them in again, which costs more than all the rest of a request.
    bytes(16 << 20)
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # Each client takes about ten descriptors.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 16 * MAX_CLIENTS), hard))
