"""A recorded episode, in the same terms for every format."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import repeat
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from groundmem.errors import LogError, ObservationError
from groundmem.frame import Frame, Picture, Vector
from groundmem.robot import Robot
from groundmem.robot.profile import Readings
from groundmem.tables import fold

_BLOCK = 1024


class Footage(Protocol):
    """One camera's images, a row each. None is decoded until it is asked for; `str` names the file."""

    def __len__(self) -> int: ...

    def __getitem__(self, row: int, /) -> ArrayLike: ...


class Columns(Mapping[str, Vector]):
    """Signals that are loaded on first use, and found in any letter case."""

    def __init__(self, names: Iterable[str], load: Callable[[str], ArrayLike]) -> None:
        self._names = {fold(name): name for name in names}
        self._load = cache(lambda name: np.asarray(load(name), dtype=np.float64))

    def __getitem__(self, name: str) -> Vector:
        return self._load(self._names[fold(name)])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names.values())

    def __len__(self) -> int:
        return len(self._names)


@dataclass(frozen=True, eq=False)
class Episode:
    name: str
    path: Path
    """The file that holds the signals."""
    length: int
    signals: Mapping[str, Vector]
    """Whole columns, (length,) or (length, width), under the log's own keys."""
    cameras: Mapping[str, Footage] = field(default_factory=dict)
    instruction: str | None = None
    rate: float | None = None
    """Rows a second, if the log says."""
    times: Vector | None = None
    """Each row's seconds since the first, if the log has a clock."""
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """What the log calls each value of a wide signal."""

    def __post_init__(self) -> None:
        if not self.length:
            raise LogError(f"{self} has no rows of signals.")

    def __str__(self) -> str:
        own_name = self.name.rpartition("/")[2]
        return str(self.path) if own_name in str(self.path) else f"{self.path} ({own_name})"

    def frames(self, robot: Robot, every: int = 1) -> Iterator[Frame]:
        """The episode as `robot` sees it. A frame's `index` is its row."""
        if every < 1:
            raise LogError(f"every must be 1 or more, not {every}.")
        return frames_of(self.read(robot), self.clock(robot), self.views(robot), range(0, self.length, every))

    def read(self, robot: Robot) -> Readings:
        try:
            return robot.read(ChainMap(self.signals, self._labelled()), self.length)  # type: ignore[arg-type]
        except ObservationError as cause:
            raise LogError(f"{self}: {cause} `groundmem calibrate` writes a profile that fits.") from cause

    def clock(self, robot: Robot) -> Vector:
        """Each row's time: by the log's clock, its rate or, failing both, the robot's rate."""
        return np.arange(self.length) / (self.rate or robot.rate) if self.times is None else self.times

    def views(self, robot: Robot) -> dict[str, Footage]:
        """The footage of those of the robot's cameras that were recorded."""
        # `front` also finds `observation.images.front`.
        keys = {key.rpartition(".")[2]: key for key in self.cameras} | {key: key for key in self.cameras}
        views: dict[str, Footage] = {}
        for name, camera in robot.cameras.items():
            if key := next((keys[key] for key in camera.keys if key in keys), None):
                views[name] = self.footage(key)
        return views

    def footage(self, key: str) -> Footage:
        """One camera's footage, once it is known to have an image for each row."""
        footage = self.cameras[key]
        if len(footage) != self.length:
            raise LogError(
                f"{footage} has {len(footage)} frames, but {self} has {self.length} rows. "
                "They must be of the same length."
            )
        return footage

    def _labelled(self) -> Columns:
        """The measured values of wide signals under their own names, such as `gripper.pos`."""
        places = {
            label: (key, slice(place, place + 1))
            for key, labels in self.labels.items()
            for place, label in enumerate(labels)
            if "action" not in key
        }
        return Columns(places, lambda label: self.signals[places[label][0]][:, places[label][1]])


Opener = Callable[[], Episode]
"""Readers list episodes unopened, so that a bad one does not end the listing."""


def frames_of(
    readings: Readings, times: Vector, views: Mapping[str, Footage], rows: range
) -> Iterator[Frame]:
    """As `Readings.frame` would give them, but prepared a column at a time, which is several times faster."""
    for first in range(0, len(rows), _BLOCK):
        block = rows[first : first + _BLOCK]
        chosen = slice(block.start, block.stop, block.step)
        opening, command, position, joints = (
            repeat(None) if s is None else _known(s[chosen]) for s in readings
        )
        pictures = (
            {name: Picture(partial(v.__getitem__, row)) for name, v in views.items()} for row in block
        )
        yield from map(Frame, times[chosen].tolist(), opening, command, position, joints, pictures, block)


def _known(signal: Vector) -> list[Any]:
    values: list[Any] = signal.tolist() if signal.ndim == 1 else list(signal)
    for row in np.flatnonzero(~np.isfinite(signal).reshape(len(signal), -1).all(axis=1)):
        values[row] = None
    return values
