"""The service's life: it listens, serves through a protocol's transport, and stops cleanly."""

import logging
import threading
import time
from contextlib import ExitStack
from os import PathLike
from pkgutil import resolve_name

from groundmem.serve.access import Access
from groundmem.serve.log import note
from groundmem.serve.settings import PROTOCOLS, Settings

MAX_MESSAGE_MB = 512
"""The challenge interface sends a whole demonstration at once: 1,000 steps are 375 MiB."""
_GRACE = 5.0
"""Seconds that stopping waits for clients and the store. Docker kills after 10."""


class Proxy:
    """Serves until it is closed. It listens at once, and is made once its models are loaded.

    Args:
        memory: the store for episodes.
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
        access = Access(host, api_key, no_auth)
        with ExitStack() as undo:
            listener = undo.enter_context(access.listen(port, settings.upstream))
            self.port: int = listener.getsockname()[1]
            told = {"upstream": settings.server_name, "robot": settings.robot.name, "shadow": settings.shadow}
            note("listening", host=host, port=self.port, **told)
            from groundmem.serve.service import Service  # Clients queue at the socket while the rest loads.

            entries = [PROTOCOLS[name] for name in settings.protocols]
            transport = resolve_name(f"groundmem.serve.transports.{entries[0].transport}:serve")
            protocols = [resolve_name(f"groundmem.serve.protocols.{entry.dialogue}") for entry in entries]
            for protocol in protocols:
                protocol.check(settings)
            self.service = service = Service(settings, memory, access, max_message_mb << 20)
            undo.pop_all()
        # Once glibc has freed a block this large it keeps smaller ones, instead of handing each message's
        # pages back to the kernel and faulting them in again.
        bytes(16 << 20)
        self._threads = [
            threading.Thread(target=transport, args=[listener, service, protocols], daemon=True),
            threading.Thread(target=service.expire_episodes, daemon=True),
        ]
        for thread in self._threads:
            thread.start()
        with ExitStack() as undo:
            undo.callback(self.close)
            service.load_models(settings)
            undo.pop_all()

    def close(self) -> None:
        """Tell the clients, and store their episodes."""
        service, deadline = self.service, time.monotonic() + _GRACE
        halfway = deadline - _GRACE / 2
        service.stopping.set()
        for thread in self._threads:
            thread.join(max(halfway - time.monotonic(), 0))
        while service.clients and time.monotonic() < halfway:
            time.sleep(0.01)
        service.episodes.close(_GRACE / 2)
        if (memory := service.memory) is not None:
            memory.writes.flush(max(deadline - time.monotonic(), 0) / 2)
            # Closing also writes the episodes that still lack a verdict. A locked store would block it.
            closing = threading.Thread(target=memory.close, daemon=True)
            closing.start()
            closing.join(_GRACE / 2)
            if closing.is_alive() and (waiting := memory.writes.flush(0)):
                message = f"{waiting} still waited for the store at exit."
                note("episode_dropped", logging.ERROR, message=message)
        service.closed.set()
        note("stopped")

    def __enter__(self) -> "Proxy":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
