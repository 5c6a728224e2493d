"""The service: it accepts clients, gives each a thread, and stops cleanly."""

import itertools
import logging
import socket
import threading
import time
from contextlib import ExitStack
from functools import lru_cache
from os import PathLike

from groundmem.errors import Error
from groundmem.memory import Memory
from groundmem.models.remote import describe
from groundmem.serve import handshake
from groundmem.serve.connection import ClientConnection
from groundmem.serve.link import ClosedError
from groundmem.serve.log import note
from groundmem.serve.session import Session
from groundmem.serve.settings import Settings
from groundmem.serve.upstream import GLANCE

MAX_CLIENTS = 256
MAX_MESSAGE_MB = 512
"""The challenge interface sends a whole demonstration at once: 1,000 steps are 375 MiB."""
_GRACE = 5.0
"""Seconds that stopping waits for clients and the store. Docker kills after 10."""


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
        self._settings, self._api_key, self._max_bytes = settings, api_key, max_message_mb << 20
        self._clients: set[threading.Thread] = set()
        self._numbers, self._stopping = itertools.count(1), threading.Event()
        self._warn_once = lru_cache(1024)(lambda message: note("warning", logging.WARNING, message=message))
        blind_spots = list(settings.rehearse())
        with ExitStack() as undo:
            listener = handshake.listen(host, port, settings.upstream, public=no_auth or api_key is not None)
            undo.enter_context(listener)
            self._memory = None if memory is None else undo.enter_context(Memory(memory))
            # Settings that do not fit the store should fail now, not at the first client.
            settings.make_agent(dict, settings.robot, self._memory)
            undo.pop_all()
        self.port: int = listener.getsockname()[1]
        # Once glibc has freed a block this large it keeps smaller ones, instead of handing each message's
        # pages back to the kernel and faulting them in again.
        bytes(16 << 20)
        self._acceptor = threading.Thread(target=self._accept, args=[listener], daemon=True)
        self._acceptor.start()
        upstream, robot = describe(settings.upstream), settings.robot.name
        note("listening", host=host, port=self.port, upstream=upstream, robot=robot, shadow=settings.shadow)
        for blind_spot in blind_spots:
            self._warn_once(blind_spot)

    def close(self) -> None:
        """Tell the clients, and store their episodes."""
        deadline = time.monotonic() + _GRACE
        self._stopping.set()
        self._acceptor.join()
        for client in list(self._clients):
            client.join(max(deadline - _GRACE / 2 - time.monotonic(), 0))
        if self._memory is not None:
            if waiting := self._memory.writes.flush(max(deadline - time.monotonic(), 0) / 2):
                note(
                    "episode_dropped", logging.ERROR, message=f"{waiting} still waited for the store at exit."
                )
            closing = threading.Thread(target=self._memory.close, daemon=True)  # A locked store would block.
            closing.start()
            closing.join(1)
        note("stopped")

    def __enter__(self) -> "Proxy":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _accept(self, listener: socket.socket) -> None:
        with listener:
            listener.settimeout(GLANCE)
            while not self._stopping.is_set():
                try:
                    threading.Thread(target=self._handle, args=listener.accept(), daemon=True).start()
                except TimeoutError:
                    pass
                except (OSError, RuntimeError) as error:
                    note("error", logging.ERROR, message=f"Cannot take a new client: {error}.")
                    time.sleep(GLANCE)

    def _handle(self, connection: socket.socket, address: tuple[str, int]) -> None:
        try:
            client, key = handshake.admit(
                connection, self._api_key, self._max_bytes, len(self._clients) >= MAX_CLIENTS
            )
        except (ClosedError, OSError):
            return
        settings, thread = self._settings, threading.current_thread()
        thread.name = f"client-{next(self._numbers)}"
        # A key that is not meant for the proxy is meant for the policy server.
        key = settings.upstream_api_key or (None if self._api_key else key)
        self._clients.add(thread)
        try:
            note("connect", address=address[0])
            talk = ClientConnection(client, settings, key, self._stopping.is_set)
            talk.run(lambda robot: Session(settings, robot, self._memory, self._warn_once))
        finally:
            self._clients.discard(thread)
