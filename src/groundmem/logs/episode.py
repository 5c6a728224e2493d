"""A recorded episode, in the same terms for every format."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from groundmem.errors import Error, LogError, ObservationError
from groundmem.frame import Frame, Observation, Picture, Vector
from groundmem.logs.clock import RATE_TOLERANCE
from groundmem.logs.files import MAX_ROWS, naming
from groundmem.robot import Robot
from groundmem.robot.profile import Readings
from groundmem.robot.selector import chosen, parse
from groundmem.tables import fold

ON_HAND = re.compile(r"wrist|hand|gripper", re.IGNORECASE)
"""In the name of a camera that rides on the hand."""
_IMAGE_FAULTS = (ObservationError, ValueError, LookupError, TypeError, RuntimeError)
_warn_once = cache(logging.getLogger(__name__).warning)

_GRIPPER = re.compile(r"grip|finger|jaw", re.IGNORECASE)
_LEAST_STROKE = 0.2
"""The share of their range by which fingers move at least, when they open or close."""
_INVERSE_CORRELATION = -0.5
"""The correlation below which the fingers do the opposite of their command."""


class Footage(Protocol):
    """One camera's images, a row each. None is decoded until it is asked for; `str` names the file."""

    def __len__(self) -> int: ...

    def __getitem__(self, row: int, /) -> ArrayLike: ...


@dataclass(frozen=True)
class Images:
    """Footage from two functions, which count its images and read one. Their faults name `source`."""

    source: str
    count: Callable[[], int]
    read: Callable[[int], ArrayLike]

    def __str__(self) -> str:
        return self.source

    def __len__(self) -> int:
        with naming(self, *_IMAGE_FAULTS):
            return self.count()

    def __getitem__(self, row: int) -> ArrayLike:
        if row >= len(self):
            raise IndexError(row)
        with naming(self, *_IMAGE_FAULTS):
            return self.read(row)


def flipped(footage: Footage, axes: tuple[int, ...]) -> Images:
    """The footage with these axes of each image reversed."""
    return Images(str(footage), footage.__len__, lambda row: Picture(footage[row], axes).rgb)


class Columns(Mapping[str, Vector]):
    """Signals that are loaded on first use, and found in any letter case and with spaces for underscores."""

    def __init__(self, names: Iterable[str], load: Callable[[str], ArrayLike]) -> None:
        self._names = {_spelling(name): name for name in names}
        self._load = cache(lambda name: np.asarray(load(name), dtype=np.float64))

    def __getitem__(self, name: str) -> Vector:
        return self._load(self._names[_spelling(name)])

    def __contains__(self, name: object) -> bool:
        return _spelling(str(name)) in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names.values())

    def __len__(self) -> int:
        return len(self._names)


@lru_cache(4096)
def _spelling(name: str) -> str:
    return fold(name).replace(" ", "_")


@dataclass(frozen=True, eq=False)
class Episode:
    """One recorded episode: a row for each instant, with its signals and an image from each camera."""

    name: str
    path: Path
    """The file that holds the signals, or else the first video."""
    length: int
    signals: Mapping[str, Vector]
    """Whole columns, (length,) or (length, width), under the log's own keys. Video alone has none."""
    cameras: Mapping[str, Footage] = field(default_factory=dict)
    instruction: str | None = None
    rate: float | None = None
    """Rows a second, if the log says."""
    times: Vector | None = None
    """Each row's seconds since the first, if the log has a clock."""
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """What the log calls each value of a wide signal."""
    upright: bool = False
    """The format says which way up its images are, so a profile's `upside_down` does not apply."""
    date: float | None = None
    """When it began, in seconds since 1970, if the log says."""
    cut_short: bool = False
    """Its end is lost. It may have gone on to succeed, so falling short is no failure."""

    def __post_init__(self) -> None:
        if not self.length:
            raise LogError(f"{self} has no rows of signals.")
        if self.length > MAX_ROWS:
            raise LogError(f"{self} is over the limit of {MAX_ROWS:,} rows for an episode. Split it.")
        if self.rate is not None and not 0 < self.rate < np.inf:
            raise LogError(f"{self} states a rate of {self.rate:g} frames a second. It must be above 0.")

    def __str__(self) -> str:
        own_name = self.name.rpartition("/")[2]
        return str(self.path) if own_name in str(self.path) else f"{self.path} ({own_name})"

    def frames(self, robot: Robot, every: int = 1) -> Iterator[Frame]:
        """The episode as `robot` sees it. A frame's `index` is its row."""
        if every < 1:
            raise LogError(f"every must be 1 or more, not {every}.")
        return frames_of(self.read(robot), self.clock(robot), self.views(robot), range(0, self.length, every))

    def profile(self, robot: Robot) -> Robot:
        """The profile to judge this episode by: `robot`, but without its signals if this is video alone."""
        return robot if self.signals or not self.cameras else robot.cameras_only

    def read(self, robot: Robot) -> Readings:
        """The signals that `robot` names, as whole columns."""
        robot = self.profile(robot)
        signals = self._labelled() if self.labels else self.signals
        try:
            if robot.preset:  # Datasets of one robot share their keys, but not always what lies under them.
                _check_names(robot, signals, self.labels)
            readings = robot.read(signals, self.length)
            other = readings.other and _fitted(readings.other, robot.swapped)
            return _fitted(readings, robot)._replace(other=other)
        except ObservationError as cause:
            raise LogError(f"{self}: {cause} `groundmem calibrate` writes a profile that fits.") from cause

    def clock(self, robot: Robot) -> Vector:
        """Each row's time: by the log's clock, its rate or, failing both, the robot's rate."""
        if self.times is None and self.rate is None:
            _warn_once(f"A log states no rate, so the profile's {robot.rate:g} rows a second is taken.")
        return np.arange(self.length) / (self.rate or robot.rate) if self.times is None else self.times

    def views(self, robot: Robot) -> dict[str, Footage]:
        """The footage of those of the robot's cameras that were recorded."""
        # `front` also finds `observation.images.front`, before `observation.masks.front`.
        images_last = sorted(self.cameras, key=lambda key: "image" in key.rpartition(".")[0])
        keys = {key.rpartition(".")[2]: key for key in images_last} | {key: key for key in self.cameras}
        views: dict[str, Footage] = {}
        for name, camera in robot.cameras.items():
            if key := next((key for key in camera.keys if key in keys), None):
                flips = tuple(axis for axis in camera.flips(key) if axis or not self.upright)
                footage = self.footage(keys[key])
                self._check_rate(footage, robot)
                views[name] = flipped(footage, flips) if flips else footage
        if not self.signals:  # A bare video's name is no key of a profile, so it goes by its mount.
            robot = self.profile(robot)
            for key in (key for key in self.cameras if "depth" not in key):
                if role := robot.hand_camera if ON_HAND.search(key) else robot.scene_camera:
                    views.setdefault(role, self.cameras[key])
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

    def _check_rate(self, footage: Footage, robot: Robot) -> None:
        """Videos are often saved at an arbitrary rate. Against a preset's, only the user can decide."""
        shown = getattr(footage, "rate", None) if self.rate is None else None
        if shown and robot.name == robot.preset and abs(shown / robot.rate - 1) > RATE_TOLERANCE:
            raise LogError(
                f"{footage} plays at {shown:g} frames a second, {robot.name} runs at {robot.rate:g}, and the "
                "log states no rate. Give `fps` in episode.json, or `rate` in a profile of your own."
            )

    def _labelled(self) -> Columns:
        """The signals, and also each measured value of a wide one under its label, such as `gripper.pos`."""
        places = {
            label: (key, [place for place, other in enumerate(labels) if other == label])
            for key, labels in self.labels.items()
            for label in labels
            if "action" not in key
        }

        def column(name: str) -> Vector:
            if name in self.signals:
                return self.signals[name]
            return self.signals[places[name][0]][:, places[name][1]]

        return Columns([*places, *self.signals], column)


def instruction_of(wordings: Iterable[str | None]) -> str | None:
    """One instruction from those of an episode's rows, which may be several tasks in turn."""
    # An annotated copy has the task and the subgoal in each row.
    tasks = (text.partition(". Current subgoal: ")[0].strip() for text in wordings if text)
    *earlier, last = [task for task, _ in groupby(filter(None, tasks))] or [""]
    return ", then ".join([*(task.rstrip(".") for task in earlier), last]) or None


class Listed(NamedTuple):
    """An episode, unopened so that a bad one does not end the listing, or damage."""

    open: Callable[[], Episode]
    numbers: range = range(1)
    """Its number in its log, or those that the damage costs."""

    @classmethod
    def lost(cls, error: Error, numbers: range = range(0)) -> "Listed":
        """Damage, which raises `error` when it is opened. Without `numbers` it may have cost any episode."""

        def fail() -> Episode:
            raise error

        return cls(fail, numbers)


def frames_of(
    readings: Readings, times: Vector, views: Mapping[str, Footage], rows: Iterable[int]
) -> Iterator[Frame]:
    """As `Readings.frame` would give them, but checked a column at a time, which is several times faster."""
    opening, command, position, joints, orientation = map(_by_row, readings.signals)
    for row in rows:
        pictures = _pictures(views, row) if views else {}
        other = readings.other.frame(row, 0.0, {}, 0) if readings.other else None
        signals = opening(row), command(row), position(row), joints(row)
        yield Frame(times.item(row), *signals, pictures, row, orientation(row), other)


def _pictures(views: Mapping[str, Footage], row: int) -> dict[str, Picture]:
    return {name: Picture(partial(footage.__getitem__, row)) for name, footage in views.items()}


def _by_row(signal: Vector | None) -> Callable[[int], Any]:
    if signal is None:
        return lambda _: None
    value: Callable[[int], Any] = signal.item if signal.ndim == 1 else signal.__getitem__
    gaps = set(np.nonzero(~np.isfinite(signal))[0].tolist())
    return (lambda row: None if row in gaps else value(row)) if gaps else value


def _check_names(robot: Robot, signals: Observation, labels: Mapping[str, Sequence[str]]) -> None:
    """Raise if the log names a gripper in the array that the preset reads, but at another place."""
    for hand in (robot, robot.swapped):
        selector = chosen(signals, hand.signals.gripper)
        terms = [term for term in parse(selector)[0] if term.key in labels] if selector else []
        read = [name for term in terms for name in labels[str(term.key)][term.columns]]
        named = [name for term in terms for name in labels[str(term.key)] if _GRIPPER.search(name)]
        if named and not set(named) & set(read):
            raise ObservationError(
                f"The {robot.name} profile takes {selector} for the gripper, but the log calls that "
                f"{' and '.join(read)}, and has {named[0]} elsewhere."
            )


def _fitted(readings: Readings, robot: Robot) -> Readings:
    """One hand's readings, once checked. Under a preset, its commands are as the fingers understood them."""
    _check_polarity(readings, robot)
    gripper, command = robot.gripper, readings.command
    if not robot.preset or command is None or not (known := np.isfinite(readings.opening + command)).any():
        return readings
    opening, told = readings.opening[known], command[known]
    if not np.ptp(told):
        ignored = gripper.command_open is not None and told[0] < gripper.open_above < opening.min()
        command = None if ignored else command
    elif np.ptp(opening) > _LEAST_STROKE / 4 and np.corrcoef(opening, told)[0, 1] < _INVERSE_CORRELATION:
        command = (told.max() - command) / np.ptp(told)
    elif gripper.command_open is not None and len(np.unique(told)) == 2:  # 0 and 1, in place of -1 and 1.
        command = (command - told.min()) / np.ptp(told)
    return readings._replace(command=command)


def _check_polarity(readings: Readings, robot: Robot) -> None:
    """Raise if the gripper's reading looks reversed. With a hand position, the progress loop can tell.

    Read backwards, open fingers rest at shut, and an object stops them on their way to open.
    """
    opening, gripper = readings.opening[np.isfinite(readings.opening)], robot.gripper
    shut = 1 - gripper.open_above
    if gripper.stroke or not len(opening) or opening[0] > shut or opening.max() < opening[0] + _LEAST_STROKE:
        return
    wide = np.flatnonzero(opening > gripper.open_above)
    if robot.preset and not len(wide) and opening[0] <= gripper.empty_below:
        raise ObservationError(
            f"By the {robot.name} profile the gripper starts shut and never opens fully, "
            "so this log has its reading reversed or on another scale."
        )
    closings = np.minimum.reduceat(opening, wide)
    holds = ((shut < closings) & (closings < gripper.close_below)).any()
    has_position = readings.position is not None and np.isfinite(readings.position).any()
    if not (holds or has_position or gripper.parks_shut):
        raise ObservationError(
            f"By the {robot.name} profile the gripper starts shut and never closes on anything, "
            "so its reading may be reversed. Under [gripper], swap open and shut, or set parks_shut = true."
        )
