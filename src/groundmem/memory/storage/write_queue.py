"""The one queue for writes that no robot should wait for: episodes and decision cards.

A write starts in memory, as a function. If the store cannot take it when it is run, it goes on in the
outbox, on disk. Only if that fails too, as on a full disk, does the function stay here to be run again.
"""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future
from dataclasses import dataclass, field
from time import monotonic

from groundmem.errors import StoreError
from groundmem.memory.database import (
    DatabaseError,
    UnavailableError,
    impatient,
    require_same_process,
)
from groundmem.memory.records import Decision
from groundmem.memory.storage.backend import Backend
from groundmem.memory.tables.cards import to_row

log = logging.getLogger("groundmem")

MAX_WAITING = 64
"""Writes. An episode keeps its frames in memory until it is on disk."""
_MAX_CARDS, _MAX_TRIES = 10_000, 5
_TICK, _RETRY = 0.2, 2.0
"""Seconds between rounds, and before a write that failed is run again."""
_DELIVERY, _DELIVERY_RETRY = 0.5, 10.0
"""Seconds between deliveries of the outbox, and after one that was refused outright."""


@dataclass(eq=False)
class _Job:
    run: Callable[[], object]
    after: Future[None] | None
    tried: Future[None] = field(default_factory=Future)
    due: float = 0.0
    tries: int = 0

    def is_worth_repeating(self, failure: Exception | None) -> bool:
        """For as long as there is no room, and a few times if it is refused for what it holds."""
        if isinstance(failure, DatabaseError):
            return isinstance(failure, UnavailableError)  # After any other, the outbox has set it aside.
        return isinstance(failure, StoreError) and self.tries < _MAX_TRIES


class WriteQueue:
    """Runs writes on a thread of its own, and delivers the outbox on another. No write blocks another.

    Args:
        keep_cards: How many decision cards the store keeps, or None for all.
        writable: If not, the latest cards stay here.
    """

    def __init__(self, backend: Backend, keep_cards: int | None, writable: bool) -> None:
        self._backend, self._keep_cards, self._writable = backend, keep_cards, writable
        self.cards: deque[Decision] = deque(maxlen=_MAX_CARDS)
        """New ones wait here to be packed and written, so that a recall does neither."""
        self._routine, self._waiting = _Job(self.flush_cards, None), list[_Job]()
        self._wake, self._closed, self._turn = threading.Event(), threading.Event(), threading.RLock()
        self._flushing, self._pid = threading.Lock(), os.getpid()
        threading.Thread(target=self._keep_writing, name="groundmem-writes", daemon=True).start()
        threading.Thread(target=self._keep_delivering, name="groundmem-outbox", daemon=True).start()

    @property
    def trouble(self) -> StoreError | None:
        """Why writes go to the outbox instead of the store, while they do."""
        return self._backend.trouble

    def submit(self, write: Callable[[], object], after: Future[None] | None = None) -> Future[None]:
        """Queue a write that may be repeated, to run once `after` is done. Returns its first try's result."""
        require_same_process(self._pid, self._backend.name)
        job = _Job(write, after)
        if self._closed.is_set() or len(self._waiting) >= MAX_WAITING:
            why = "is closed" if self._closed.is_set() else f"has {MAX_WAITING} other writes waiting"
            job.tried.set_exception(StoreError(f"The store {why}."))
        else:
            self._waiting.append(job)
            self._wake.set()
        return job.tried

    def flush(self, seconds: float) -> int:
        """Try every write once more, wait so long for that, and return how many are not yet on disk."""
        deadline, waiting = monotonic() + seconds, list(self._waiting)
        futures.wait([job.tried for job in waiting], seconds)
        for job in waiting:
            job.due = 0.0
        futures.wait([self.submit(lambda: None)], max(0.0, deadline - monotonic()))
        return sum(job in self._waiting for job in waiting)

    def flush_cards(self) -> None:
        """Write all the cards that are here."""
        with self._flushing:
            if self._writable and (decisions := [self.cards.popleft() for _ in range(len(self.cards))]):
                try:
                    self._backend.submit("cards", list(map(to_row, decisions)), self._keep_cards)
                except UnavailableError:
                    self.cards.extendleft(reversed(decisions))
                    raise

    def close(self) -> None:
        """Give every write a last try, even one whose `after` is not done."""
        self._closed.set()
        self._round(now=float("inf"))
        if self._waiting:
            log.error("%d writes are lost: neither the store nor its outbox took them.", len(self._waiting))

    def _keep_writing(self) -> None:
        while not self._closed.is_set():
            self._wake.wait(_TICK)
            self._wake.clear()
            if not self._closed.is_set():
                self._round(monotonic())

    def _keep_delivering(self) -> None:
        pause = _DELIVERY
        while not self._closed.wait(pause):
            try:
                self._backend.deliver(self._backend.background_patience)
                pause = _DELIVERY
            except StoreError as error:
                if not self._closed.is_set():
                    log.warning("Queued writes cannot be sent: %s", error)
                pause = _DELIVERY_RETRY

    def _round(self, now: float) -> None:
        with self._turn, impatient():
            for job in [*self._waiting, self._routine]:
                if job.due <= now and (job.after is None or job.after.done() or self._closed.is_set()):
                    self._try(job)
            self._backend.checkpoint()

    def _try(self, job: _Job) -> None:
        failure: Exception | None = None
        try:
            job.run()
        except Exception as error:  # noqa: BLE001 (whoever submitted it hears of it, and the thread lives on)
            failure = error
        job.tries += 1
        again = job.is_worth_repeating(failure)
        if again and not job.due:
            log.warning("A write will be tried again: %s", failure)
        elif failure and not again and job.tried.done():
            log.error("A write was refused: %s", failure)
        job.due = monotonic() + _RETRY if failure else 0.0
        if job is not self._routine and not again:
            self._waiting.remove(job)
        if not job.tried.done():
            job.tried.set_exception(failure) if failure else job.tried.set_result(None)
