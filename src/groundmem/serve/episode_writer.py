"""Storing finished episodes in the background, so that a slow or locked store stalls no robot."""

import logging
import threading
import time
from collections.abc import Callable
from os import PathLike

from groundmem.memory import Memory
from groundmem.serve.log import note

BACKLOG = 64
"""Episodes that may wait for the store. Each keeps its frames in memory."""


class EpisodeWriter:
    def __init__(self, location: str | PathLike[str] | None) -> None:
        self.memory = None if location is None else Memory(location)
        self._writers: list[threading.Thread] = []
        self._lock = threading.Lock()

    def submit(self, write: Callable[[], None]) -> threading.Thread | None:
        with self._lock:
            self._writers = [writer for writer in self._writers if writer.is_alive()]
            if len(self._writers) >= BACKLOG:
                note("episode_dropped", logging.ERROR, message=f"{BACKLOG} others are waiting for the store.")
                return None
            self._writers.append(_start(write))
            return self._writers[-1]

    def close(self, deadline: float) -> None:
        """Wait for the store until `deadline`, a monotonic time."""
        waiting = join(self._writers, deadline)
        if waiting:
            note("episode_dropped", logging.ERROR, message=f"{waiting} still waited for the store at exit.")
        if self.memory is not None:
            _start(self.memory.close).join(max(deadline - time.monotonic(), 1))


def join(threads: list[threading.Thread], deadline: float) -> int:
    """How many of them still run at `deadline`."""
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return sum(thread.is_alive() for thread in threads)


def _start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name=threading.current_thread().name, daemon=True)
    thread.start()
    return thread
