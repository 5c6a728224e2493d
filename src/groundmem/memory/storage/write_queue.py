"""The one queue for writes that no robot should wait for: episodes and decision cards."""

import logging
import threading
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future
from dataclasses import dataclass, field
from time import monotonic

from groundmem.errors import StoreError

log = logging.getLogger("groundmem")

MAX_WAITING = 64
"""Writes. An episode keeps its frames in memory until it is stored."""
_TICK, _RETRY = 0.2, 2.0
"""Seconds between rounds, and before a write that the store refused is tried again."""


@dataclass(eq=False)
class _Write:
    run: Callable[[], object]
    after: Future[None] | None
    tried: Future[None] = field(default_factory=Future)
    due: float = 0.0


class WriteQueue:
    """Runs writes on a thread of its own. One that the store refuses is tried again, and blocks no other.

    Args:
        routine: A write that is run in every round, and does nothing when it has nothing to write.
    """

    def __init__(self, routine: Callable[[], object]) -> None:
        self._routine, self._waiting = _Write(routine, None), list[_Write]()
        self._wake, self._closed, self._turn = threading.Event(), threading.Event(), threading.RLock()
        threading.Thread(target=self._run, name="groundmem-writes", daemon=True).start()

    def submit(self, write: Callable[[], object], after: Future[None] | None = None) -> Future[None]:
        """Queue a write that may be repeated, to run once `after` is done. Returns its first try's result."""
        queued = _Write(write, after)
        if self._closed.is_set() or len(self._waiting) >= MAX_WAITING:
            why = "is closed" if self._closed.is_set() else f"has {MAX_WAITING} other writes waiting"
            queued.tried.set_exception(StoreError(f"The store {why}."))
        else:
            self._waiting.append(queued)
            self._wake.set()
        return queued.tried

    def flush(self, seconds: float) -> int:
        """Try every write once more, wait so long for that, and return how many are still unwritten."""
        waiting = list(self._waiting)
        futures.wait([write.tried for write in waiting], seconds)
        for write in waiting:
            write.due = 0.0
        futures.wait([self.submit(lambda: None)], seconds)
        return sum(write in self._waiting for write in waiting)

    def close(self) -> None:
        """Give every write a last try, even one whose `after` is not done."""
        self._closed.set()
        self._round(now=float("inf"))

    def _run(self) -> None:
        while not self._closed.is_set():
            self._wake.wait(_TICK)
            self._wake.clear()
            if not self._closed.is_set():
                self._round(monotonic())

    def _round(self, now: float) -> None:
        with self._turn:
            for write in [*self._waiting, self._routine]:
                if write.due <= now and (write.after is None or write.after.done() or self._closed.is_set()):
                    self._try(write)

    def _try(self, write: _Write) -> None:
        failure: Exception | None = None
        try:
            write.run()
        except Exception as error:  # noqa: BLE001 (whoever submitted it hears of it, and the thread lives on)
            failure = error
        if isinstance(failure, StoreError) and not write.due:
            log.warning("A write will be tried again: %s", failure)
        write.due = monotonic() + _RETRY if failure else 0.0
        if write is not self._routine and not isinstance(failure, StoreError):
            self._waiting.remove(write)
        if not write.tried.done():
            write.tried.set_exception(failure) if failure else write.tried.set_result(None)
