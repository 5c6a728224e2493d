"""Where trials run: in local processes, or on a Ray cluster.

A process that dies may have been killed from outside, so its trial is tried again. The trial counts as
crashed only if every process that it is given dies.
"""

import multiprocessing
import os
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Protocol

from groundmem.errors import Error, StudyError, require
from groundmem.study.job import Job
from groundmem.study.trial import CRASHED, Outcome, Trial

_ATTEMPTS = 3
_GRACE = 2.0
"""Seconds that workers get to end by themselves."""
_IN_FLIGHT = 2000
"""The most trials that wait on a cluster at once."""
_DIED = Outcome(False, flag=CRASHED, note=f"Its process died or timed out {_ATTEMPTS} times.")


class Executor(Protocol):
    """Something that runs trials: local processes, a cluster, or a person at a robot."""

    def run(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        """Yield each trial with its outcome, in the order in which they end."""

    def close(self) -> None:
        """Stop the workers."""


class ProcessExecutor:
    """Local worker processes. Even one worker is a separate process, so a segfault cannot end the study."""

    def __init__(self, job: Job, workers: int) -> None:
        if workers < 1:
            raise StudyError(f"workers is {workers}. It must be at least 1.")
        self._job, self._workers = job, workers
        self._processes: dict[Connection, BaseProcess] = {}

    def run(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        """Yield each trial with its outcome, in the order in which they end."""
        waiting = deque((trial, 1) for trial in trials)
        busy: dict[Connection, tuple[Trial, int]] = {}
        while waiting or busy:
            self._start_workers(min(self._workers, len(waiting) + len(busy)))
            for pipe in [pipe for pipe in self._processes if pipe not in busy][: len(waiting)]:
                busy[pipe] = waiting.popleft()
                with suppress(OSError):  # A dead worker shows below, as a closed pipe.
                    pipe.send(busy[pipe][0])
            ready = wait(list(busy))
            for pipe in [pipe for pipe in busy if pipe in ready]:
                trial, attempt = busy.pop(pipe)
                if outcome := self._receive(pipe):
                    yield trial, outcome
                elif attempt < _ATTEMPTS:
                    waiting.appendleft((trial, attempt + 1))
                else:
                    yield trial, _DIED

    def close(self) -> None:
        """Ask the workers to exit, and kill those that do not."""
        for pipe in self._processes:
            pipe.close()  # An idle worker exits when its pipe closes.
        deadline = time.monotonic() + _GRACE
        for pipe, process in list(self._processes.items()):
            process.join(max(0, deadline - time.monotonic()))
            self._stop(pipe)

    def _start_workers(self, count: int) -> None:
        for pipe in [self._start() for _ in range(count - len(self._processes))]:
            try:
                pipe.recv()
            except (EOFError, OSError):
                raise StudyError(
                    "A worker died as it started. If a script runs the study, it must do so under "
                    '`if __name__ == "__main__":`.'
                ) from None

    def _start(self) -> Connection:
        context = multiprocessing.get_context("spawn")  # OpenGL, CUDA and SQLite do not survive a fork.
        ours, theirs = context.Pipe()
        process = context.Process(target=_work, args=(self._job, theirs))
        process.start()
        theirs.close()
        self._processes[ours] = process
        return ours

    def _receive(self, pipe: Connection) -> Outcome | None:
        try:
            answer: Outcome | Error = pipe.recv()
        except (EOFError, OSError):
            self._stop(pipe)
            return None
        if isinstance(answer, Error):
            raise answer
        return answer

    def _stop(self, pipe: Connection) -> None:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        pipe.close()


def _work(job: Job, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the runner's to handle.
    os.dup2(2, 1)  # What a trial prints must not mix with the runner's JSON.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        pipe.send("ready")
        while True:
            pipe.send(_answer(job, pipe.recv()))


def _answer(job: Job, trial: Trial) -> Outcome | Error:
    try:
        return job(trial)
    except Error as error:
        return error


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


class RayExecutor:
    """A Ray cluster, whose nodes have groundmem and can import the trial function."""

    def __init__(self, job: Job, address: str) -> None:
        self._ray = require("ray", "ray")
        self._job = job
        host, _, port = address.removeprefix("ray://").rpartition(":")
        try:
            if port.isdecimal():  # Ray itself would keep trying for minutes.
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            self._ray.init(address=address, logging_level="ERROR", log_to_driver=False)
        except (OSError, OverflowError, RuntimeError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise StudyError(f"Cannot join a Ray cluster at {address}: {reason}") from error

    def run(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        """Yield each trial with its outcome, in the order in which they end."""
        ray = self._ray
        task = ray.remote(max_retries=_ATTEMPTS - 1)(_answer)
        submitted = ((task.remote(self._job, trial), trial) for trial in trials)
        running = dict(islice(submitted, _IN_FLIGHT))
        while running:
            (done,), _ = ray.wait(list(running))
            try:
                answer = ray.get(done)
            except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
                answer = _DIED
            except ray.exceptions.RayError as error:
                reason = str(error).strip().splitlines()[-1]
                raise StudyError(f"The Ray cluster failed ({reason}). Run again to resume.") from error
            if isinstance(answer, Error):
                raise answer
            yield running.pop(done), answer
            running.update(islice(submitted, 1))

    def close(self) -> None:
        """Leave the cluster, which goes on running."""
        self._ray.shutdown()
