"""One client's connection to the policy server, which outlives that server's restarts."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future
from functools import partial
from math import inf
from typing import Any, Protocol, TypeVar

from groundmem.errors import Error
from groundmem.models.remote import ServerError
from groundmem.serve.log import note
from groundmem.serve.settings import Settings
from groundmem.workers import fulfil

T = TypeVar("T")
Message = bytes | str
"""Text is an error."""

GLANCE = 0.2
"""Seconds of waiting for one side between looks at the other."""
DIAL = 3.0
"""Seconds for which a host may stay silent when it is called."""
STALL = 5.0
"""Seconds past its deadline after which a request is given up. It doubles until the server answers."""
MAX_REPLY_BYTES = 512 << 20
MAX_HISTORY_BYTES = 512 << 20


class LateError(Error):
    """The deadline has passed."""


class AbandonedError(Exception):
    """The client has gone, or the proxy is stopping."""


class Channel(Protocol):
    """A transport's connection to the policy server. Once it is lost, its methods raise `OSError`."""

    def send(self, message: bytes) -> None:
        """Send one message."""

    def receive(self, seconds: float) -> Message | None:
        """The next message, or None if none comes in time."""

    def close(self) -> None:
        """Hang up."""


class Worker:
    """Runs jobs in order. Unlike a `ThreadPoolExecutor`, it does not keep the process from ending."""

    def __init__(self, name: str) -> None:
        self._jobs: queue.Queue[tuple[Callable[[], Any], Future[Any]] | None] = queue.Queue()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    @property
    def idle(self) -> bool:
        """No job runs or waits."""
        return not self._jobs.unfinished_tasks

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Queue a job. One that is cancelled before its turn is not run."""
        self._jobs.put((job, future := Future[T]()))
        return future

    def close(self, last: Callable[[], object]) -> Future[object]:
        """End the thread, after the queued jobs and then this one."""
        done = self.submit(last)
        self._jobs.put(None)
        return done

    def _work(self) -> None:
        for job, future in iter(self._jobs.get, None):
            fulfil(future, job)
            self._jobs.task_done()


class Upstream:
    """Talks to the policy server, on a thread of its own where a stall there could outlast a deadline.

    The history is what a new connection must be sent again, so that the policy stands where it stood.

    Args:
        dial: opens a channel, or raises `OSError`.
        wanted: tells whether anyone still waits for a reply.

    Attributes:
        greets: the server speaks first on every connection.
        seconds: spent waiting for the server, in all.
    """

    def __init__(self, settings: Settings, dial: Callable[[], Channel], wanted: Callable[[], bool]) -> None:
        self._settings, self._dial, self._wanted = settings, dial, wanted
        self._channel: Channel | None = None
        self._history: list[tuple[bytes, bool]] = []
        """Each message, and whether it has a reply."""
        self._overflowed, self._closed = False, threading.Event()
        self._abandoned, self._stall = threading.Event(), STALL
        self._worker = Worker(threading.current_thread().name)
        self._submit = self._worker.submit
        self.greets, self.seconds = False, 0.0

    def ask(self, request: bytes, deadline: float = inf, *, remember: bool = False) -> Message:
        """The reply to this very request. Past the monotonic `deadline` it raises `LateError` instead.

        A server that is still busy with a late request is not sent a pile of newer ones.
        """
        start, exchange = time.monotonic(), partial(self._exchange, request, remember, deadline + self._stall)
        try:
            if deadline == inf and self._worker.idle and self._channel:
                return exchange()  # Waking the other thread takes a sixth of a call.
            return self._await(self._submit(exchange), deadline)
        finally:
            self.seconds += time.monotonic() - start

    def tell(self, message: bytes, *, remember: bool = False) -> None:
        """Send what has no reply, without waiting. A server that is down gets only the history."""
        if remember:
            self._submit(lambda: self._remember(message, has_reply=False))
        self._submit(lambda: self._channel.send(message) if self._channel else None)

    def listen(self, seconds: float) -> Message | None:
        """What the server says unasked within so many seconds."""
        try:
            return self._await(self._submit(lambda: self._connect().receive(seconds)), inf)
        except OSError as cause:
            raise ServerError("The policy server closed the connection before it said anything.") from cause

    def skip(self) -> None:
        """Drop the server's next message."""
        self._submit(lambda: self._hear(self._channel) if self._channel else None)

    def forget(self, keep: int = 0) -> None:
        """Cut the history to its first `keep` messages."""

        def cut() -> None:
            del self._history[keep:]
            self._overflowed = False

        self._submit(cut)

    def close(self) -> None:
        """Hang up, once what was told has been sent."""
        self._closed.set()
        self._worker.close(self._hang_up)

    def _await(self, future: Future[T], deadline: float) -> T:
        try:
            while not futures.wait([future], max(min(deadline - time.monotonic(), GLANCE), 0)).done:
                if time.monotonic() >= deadline:
                    raise LateError("The policy server did not answer in time.")
                if not self._wanted():
                    # Whichever request the server is stalling on must not hold up later ones.
                    future.cancel()
                    self._abandoned.set()
                    self._submit(self._abandoned.clear)
                    raise AbandonedError
            return future.result()
        finally:
            future.cancel()

    def _exchange(self, request: bytes, remember: bool, give_up: float, again: bool = True) -> Message:
        try:
            channel = self._connect()
            channel.send(request)
            reply = self._hear(channel, give_up)
        except OSError as cause:
            self._hang_up()
            if not again:  # It may be this request that kills it.
                name = self._settings.server_name
                raise ServerError(f"The policy server at {name} closed the connection twice.") from cause
            message = "The policy may have lost what it kept of this episode, beyond the messages sent again."
            note("upstream_lost", logging.WARNING, message=message, sent_again=len(self._history))
            return self._exchange(request, remember, give_up, again=False)
        self._stall = STALL
        if remember:
            self._remember(request, has_reply=True)
        return reply

    def _remember(self, message: bytes, has_reply: bool) -> None:
        self._overflowed |= sum(len(kept) for kept, _ in self._history) + len(message) > MAX_HISTORY_BYTES
        if not self._overflowed:
            self._history.append((message, has_reply))

    def _connect(self) -> Channel:
        if self._channel is not None:
            return self._channel
        if self._overflowed:
            raise ServerError(
                "The connection to the policy server was lost, and this episode's frames are too many to "
                f"send again (over {MAX_HISTORY_BYTES >> 20} MiB). Reset the episode."
            )
        self._channel = channel = self._dial_patiently()
        if self.greets:
            self._hear(channel)
        for message, has_reply in self._history:
            channel.send(message)
            if has_reply:
                self._hear(channel)
        return channel

    def _dial_patiently(self) -> Channel:
        give_up = time.monotonic() + self._settings.reconnect
        while True:
            try:
                return self._dial()
            except (OSError, UnicodeError) as cause:
                if not self._wanted():
                    raise AbandonedError from cause
                if time.monotonic() >= give_up or self._closed.wait(GLANCE / 2):
                    name = self._settings.server_name
                    raise ServerError(f"Cannot reach the policy server at {name}: {cause}.") from cause

    def _hear(self, channel: Channel, give_up: float = inf) -> Message:
        """Giving up hangs up, or the late reply would be taken for the next one."""
        while (message := channel.receive(GLANCE)) is None:
            if self._closed.is_set() or self._abandoned.is_set() or not self._wanted():
                self._hang_up()
                raise AbandonedError
            if time.monotonic() > give_up:
                self._hang_up()
                self._stall *= 2
                raise LateError
        return message

    def _hang_up(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()
