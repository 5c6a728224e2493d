"""Keeping the episodes that a client may come back to."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent import futures

from groundmem.serve.episode import STORING, ClientEpisode, EpisodeName

MAX_WAITING = 256
"""Episodes that wait for their client. Past that, the oldest is ended."""
MAX_LATER_BYTES = 256 << 20
"""The oldest is also ended once so much is held by waiting episodes that began after it was left.

Episodes that ran beside it do not count, since they held their images then too. So environments that take
turns keep their counts, however many they are, and so do robots that lose the network together.
"""
_AT_ONCE = 16
"""Episodes that are ended together. All at once would overflow the store's queue."""
_HANDOVER = 2.0
"""Seconds that a returning client waits for its lost connection to let go of the episode."""


class OpenEpisodes:
    """The episodes that can be recognised, by an `episode_id` or by their scene, and wait once they are left.

    Args:
        seconds: how long an episode waits.
    """

    def __init__(self, seconds: float, warn: Callable[[str], None]) -> None:
        self._seconds, self._warn = seconds, warn
        self._running: dict[ClientEpisode, Callable[[], bool]] = {}
        """Each with a function that tells whether its client is still connected."""
        self._waiting: dict[ClientEpisode, tuple[float, str]] = {}
        """Each with the time at which it was left, and the cause."""
        self._expired: deque[EpisodeName] = deque(maxlen=1024)
        self._changed = threading.Condition()

    def enter(self, episode: ClientEpisode, connected: Callable[[], bool]) -> None:
        """A client runs this episode, until it calls `leave` or `forget`."""
        with self._changed:
            self._running[episode] = connected

    def leave(self, episode: ClientEpisode, cause: str) -> None:
        """Let the episode wait. It is ended for this cause if nobody claims it."""
        with self._changed:
            self.forget(episode)
            self._waiting[episode] = time.monotonic(), cause

    def forget(self, episode: ClientEpisode) -> None:
        """The episode is over, and cannot be claimed."""
        with self._changed:
            self._running.pop(episode, None)
            self._changed.notify_all()

    def claim(self, name: EpisodeName, fits: Callable[[ClientEpisode], bool]) -> ClientEpisode | None:
        """Take out the waiting episode of this name that fits. One that a client runs is never taken."""

        def handed_over() -> bool:
            return all(connected() for episode, connected in self._running.items() if episode.name == name)

        with self._changed:
            self._changed.wait_for(handed_over, _HANDOVER)
            named = (episode for episode in reversed(self._waiting) if episode.name == name)
            if episode := next(filter(fits, named), None):
                del self._waiting[episode]
            elif name.id is not None and name in self._expired:
                self._warn("An episode_id came back after its episode had ended, so its count starts again.")
            return episode

    def expire(self) -> None:
        """End the episodes that have waited long enough."""
        while overdue := self._take_oldest(time.monotonic() - self._seconds):
            futures.wait(overdue[0].end(overdue[1]), STORING)

    def await_room(self) -> None:
        """Wait a moment if episodes are left much faster than `expire` can store them."""
        with self._changed:
            self._changed.wait_for(lambda: self._later_bytes() <= 2 * MAX_LATER_BYTES, STORING)

    def close(self, patience: float) -> None:
        """End every waiting episode, and wait until they are stored, or none is for `patience` seconds."""
        storing: set[futures.Future[None]] = set()
        while (oldest := self._take_oldest(time.monotonic())) or storing:
            storing.update(oldest[0].end(oldest[1]) if oldest else ())
            if not oldest or len(storing) >= _AT_ONCE:
                stored, storing = futures.wait(storing, patience, futures.FIRST_COMPLETED)
                if not stored:
                    patience, storing = 0, set()

    def _take_oldest(self, left_by: float) -> tuple[ClientEpisode, str] | None:
        with self._changed:
            if not self._waiting:
                return None
            episode, (left, cause) = next(iter(self._waiting.items()))
            crowded = len(self._waiting) > MAX_WAITING or self._later_bytes() > MAX_LATER_BYTES
            if left > left_by and not crowded:
                return None
            del self._waiting[episode]
            self._expired.append(episode.name)
            self._changed.notify_all()
            return episode, cause

    def _later_bytes(self) -> int:
        """What is held by those that began after the oldest was left. A first call may be a first turn."""
        left = min((left for left, _ in self._waiting.values()), default=0.0)
        return sum(one.nbytes for one in self._waiting if one.began > left and one.calls > 1)
