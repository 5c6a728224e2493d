"""Topics come at their own rates. This puts them on one clock, a row a tick."""

from array import array
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SLOWEST_CAMERA = 14
_FASTEST_ROWS = 60
"""Both are in hertz."""
_ONE_INSTANT = 4_000_000
"""Nanoseconds by which the messages of one instant are logged apart, at most."""


class Series:
    """One field's values, or one camera's addresses, in the order they were recorded."""

    def __init__(self, width: int, typecode: str = "d") -> None:
        self.width = width
        self.misfits = 0
        """How many values had another width than the first, and were left out."""
        self._times = array("q")
        self._values: array[Any] = array(typecode)

    def __len__(self) -> int:
        return len(self._times)

    def add(self, nanoseconds: int, values: Collection[float]) -> None:
        """Append a sample. One of another width is only counted."""
        if len(values) == self.width:
            self._times.append(nanoseconds)
            self._values.extend(values)
        else:
            self.misfits += 1

    @property
    def times(self) -> NDArray[np.int64]:
        """When values came. Those that several nodes publish for one instant count once."""
        times = np.unique(self._times)
        gaps = np.diff(times)
        together = min(np.quantile(gaps, 0.9) / 5, _ONE_INSTANT) if len(gaps) else 0
        return np.asarray(times[np.append(True, gaps > together)])

    def at(self, ticks: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The latest values at each tick, and whether any had come by then.

        Messages of one instant are logged a little apart, so one that is just late still counts.
        """
        order = np.argsort(self._times, kind="stable")
        slack = min(period(ticks), period(self.times)) // 2
        latest = np.searchsorted(np.asarray(self._times)[order], ticks + max(slack - 1, 0), side="right") - 1
        return np.reshape(self._values, (-1, self.width))[order[latest.clip(0)]], latest >= 0


def period(times: NDArray[np.int64]) -> int:
    """The usual nanoseconds from one time to the next."""
    return int(np.median(np.diff(times))) if len(times) > 1 else 10**18


def choose_ticks(signals: Collection[Series], cameras: Collection[Series]) -> NDArray[np.int64]:
    """The busiest camera's times, so that a row is a video frame. Without a fast camera, a signal's."""
    if cameras and period(ticks := max(cameras, key=len).times) <= 1e9 / _SLOWEST_CAMERA:
        return ticks
    ticks = max(signals, key=len).times
    return ticks[:: max(1, round(1e9 / _FASTEST_ROWS / period(ticks)))]
