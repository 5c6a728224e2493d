"""Working through a log's episodes in several processes."""

import signal
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from typing import Any, TypeVar

from groundmem.errors import Error, LogError
from groundmem.logs.episode import Episode
from groundmem.logs.reading import Log, OnError, map_log, sound

T = TypeVar("T")

_AHEAD = 16
"""Episodes a worker that may be finished before an earlier, slower one. Their results wait in memory."""


def map_in_workers(
    log: Log, work: Callable[[Episode], T], workers: int, on_error: OnError | None = None
) -> Iterator[T]:
    """As `map_log`, and in the same order, in `workers` processes.

    Each process gets one copy of `work`, so what that loads on first use is loaded once a process.
    """
    return map_log(log, work, on_error) if workers == 1 else sound(_results(log, work, workers), on_error)


def _results(log: Log, work: Callable[[Episode], T], workers: int) -> Iterator[T | Error]:
    # A forked child would inherit the locks of FFmpeg's and Arrow's threads.
    pool = ProcessPoolExecutor(workers, get_context("spawn"), _Worker.start, (log, work))
    pending: deque[Future[T | Error]] = deque()
    try:
        for position, _ in enumerate(log.listing()):
            pending.append(pool.submit(_Worker.run, position))
            if len(pending) >= _AHEAD * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool as cause:
        raise LogError("A worker was killed, perhaps for want of memory. Use fewer --workers.") from cause
    finally:
        pool.shutdown(cancel_futures=True)


class _Worker:
    """One process's own walk through the listing, since open files cannot be sent to it."""

    current: "_Worker"

    def __init__(self, log: Log, work: Callable[[Episode], Any]) -> None:
        self.log, self.work = log, work
        self.listing = enumerate(log.listing())

    @classmethod
    def start(cls, log: Log, work: Callable[[Episode], Any]) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it at once, without a traceback.
        cls.current = cls(log, work)

    @classmethod
    def run(cls, position: int) -> Any:
        """Positions come in rising order."""
        worker = cls.current
        for reached, (place, listed) in worker.listing:
            if reached == position:
                return worker.log.attempt(place, listed, worker.work)
        raise LogError(f"{worker.log} lost episodes while it was being read. Run again once it is at rest.")
