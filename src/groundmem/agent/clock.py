"""Giving each step its time and number, and counting it once."""

from dataclasses import dataclass
from math import isfinite

import numpy as np

from groundmem.errors import ObservationError
from groundmem.frame import Vector
from groundmem.robot import Robot

_CHUNKS = 5
"""So many pairs of chunks that are not level show how they overlap."""


@dataclass
class Clock:
    """An episode's time, from the caller's or else from the profile's rate."""

    now: float | None = None
    """Seconds since the episode's first step."""
    index: int = -1
    origin: float | None = None
    """The caller's time at the first step."""
    inferred: bool = False
    """The last new step came with a call to the policy."""
    resumed: bool = False

    def given(self, time: float, steps: int, robot: Robot) -> list[float]:
        """The times of a call's steps, the last of which the caller dates. None, if it came before."""
        if not (hasattr(time, "__float__") and isfinite(time)):
            raise ObservationError(f"time must be a number of seconds, not {time!r}.")
        time = float(time)
        last = -1 / robot.rate if self.now is None else self.now
        # After a restart the caller's clock may stand anywhere.
        jumped = self.origin is None or not 0 <= time - self.origin - last <= robot.rules.patience
        if self.origin is None or (self.resumed and jumped):
            self.origin = time - last - steps / robot.rate
        self.resumed = False
        elapsed = time - self.origin - last
        if elapsed < -1e-6:
            raise ObservationError(f"time went back by {-elapsed:g} s. Call reset() to start an episode.")
        spacing = min(1 / robot.rate, elapsed / steps)
        return [last + elapsed - spacing * ago for ago in reversed(range(steps))] if elapsed > 1e-6 else []

    def guessed(self, steps: int, stride: int, robot: Robot) -> list[float]:
        """The times of undated steps: a stride apart if only calls to the policy come, else one step."""
        first = 0 if self.now is None else self.index + (stride if self.inferred else 1)
        return [(first + step) / robot.rate for step in range(steps)]

    def tick(self, time: float, robot: Robot) -> None:
        """Move on to a step at `time`, in seconds. Its number skips the steps that were not sent."""
        self.now, self.index = time, max(self.index + 1, round(time * robot.rate))


class Overlap:
    """Tells how many steps of each chunk a client runs: a chunk begins where the last one had got to."""

    def __init__(self) -> None:
        self._last: Vector | None = None
        self._pairs, self._gaps = 0, np.zeros(0)
        """By row, how far the chunks began from that row of the one before, in total."""

    def note(self, rows: Vector) -> None:
        """Take in the policy's next chunk."""
        last, self._last = self._last, rows
        if last is None or last.shape != rows.shape:
            self._pairs, self._gaps = 0, np.zeros(len(rows))
        elif np.ptp(gaps := np.abs(last - rows[0]).sum(axis=1)) > 0:
            self._pairs, self._gaps = self._pairs + 1, self._gaps + gaps

    def stride(self, usual: int) -> int:
        """The `usual` one, unless the chunks are shorter, or a lower one fits them twice as well."""
        gaps = self._gaps[: usual + 1]
        if self._pairs >= _CHUNKS and (best := int(gaps.argmin())) and 2 * gaps[best] < gaps[-1]:
            return best
        return min(usual, len(self._gaps) or usual)
