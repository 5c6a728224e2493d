"""Work on another thread, or in other processes, which may crash without ending the program."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from typing import Any, Generic, TypeVar

from groundmem.errors import Error

T = TypeVar("T")
R = TypeVar("R")

_GRACE = 2.0
"""Seconds that workers get to end by themselves."""
_work: Callable[[Any], Any]
"""In a worker, its own copy."""


def fulfil(future: Future[R], work: Callable[[], R]) -> None:
    """Run `work` for this future, unless that has been cancelled."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 (whoever reads the future gets it)
            future.set_exception(error)


def in_background(work: Callable[[], R]) -> Future[R]:
    """Start `work` on a thread of its own. Give it arrays: a frame's lazy image may belong to this thread."""
    future = Future[R]()
    # A daemon, so that a server which hangs cannot keep the process from ending.
    threading.Thread(target=fulfil, args=(future, work), name="groundmem-background", daemon=True).start()
    return future


class Workers(Generic[T, R]):
    """Up to `count` processes, each with one copy of `work`, so that what it loads is loaded once in each.

    An item whose process dies `tries` times has the result `lost`. Each process is a pool of its own, since
    a pool that loses one fails the work of all its others.
    """

    def __init__(self, work: Callable[[T], R], count: int, lost: R, tries: int = 1) -> None:
        self._work, self._count, self._lost, self._tries = work, count, lost, tries
        self._pools: dict[ProcessPoolExecutor, Future[int]] = {}
        """With the id of each one's process."""

    def run(self, items: Iterable[T]) -> Iterator[tuple[T, R]]:
        """Yield each item with its result, in the order in which they end. They begin in their own order."""
        waiting = deque((item, 1) for item in items)
        busy: dict[Future[R], tuple[ProcessPoolExecutor, T, int]] = {}
        while waiting or busy:
            self._start(min(self._count, len(waiting) + len(busy)))
            for pool in list(self._pools.keys() - {pool for pool, *_ in busy.values()})[: len(waiting)]:
                try:
                    future = pool.submit(_call, waiting[0][0])
                except BrokenExecutor:  # It died while idle.
                    del self._pools[pool]
                else:
                    busy[future] = pool, *waiting.popleft()
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                pool, item, tried = busy.pop(future)
                if not isinstance(future.exception(), BrokenExecutor):
                    yield item, future.result()
                    continue
                del self._pools[pool]
                if tried < self._tries:
                    waiting.appendleft((item, tried + 1))
                else:
                    yield item, self._lost

    def close(self) -> None:
        """Ask the workers to exit, and kill those that do not."""
        ids = {started.result() for started in self._pools.values() if not started.exception()}
        workers = [child for child in multiprocessing.active_children() if child.pid in ids]
        while self._pools:
            self._pools.popitem()[0].shutdown(wait=False)
        deadline = time.monotonic() + _GRACE
        for worker in workers:
            worker.join(max(0, deadline - time.monotonic()))
            worker.kill()

    def _start(self, count: int) -> None:
        context = multiprocessing.get_context("spawn")  # FFmpeg, OpenGL, CUDA and SQLite survive no fork.
        while len(self._pools) < count:
            pool = ProcessPoolExecutor(1, context, _prepare, (self._work,))
            self._pools[pool] = pool.submit(os.getpid)
        if any(started.exception() for started in self._pools.values()):
            raise Error('A worker died as it started. Run a script under `if __name__ == "__main__":`.')


def _prepare(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    os.dup2(2, 1)  # What the work prints must not mix with the parent's JSON.
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _call(item: Any) -> Any:
    return _work(item)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
