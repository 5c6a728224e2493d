"""Every single number that a log records, how it moves, and which are the hand's position and joints."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from groundmem.errors import LogError
from groundmem.frame import Vector
from groundmem.logs import Episode
from groundmem.logs.episode import frames_of
from groundmem.progress.gripper_events import Change, GripperMachine
from groundmem.robot import Gripper
from groundmem.robot.profile import Readings
from groundmem.robot.selector import describe_keys, select

_STROKE, _SIGMAS = 0.12, 6
"""A movement is a tremor if it is less than this share of the range, or so many times the noise."""
_NEAR = 0.06
"""Of the range: fingers that stay within this of a turn rest there."""

_GRIPPER = re.compile(r"grip|finger|jaw|claw|knuckle|width|apert|opening")
_COMMAND = re.compile(r"action|command|cmd|target|goal|desired|reference")
_UNRELATED = re.compile(
    r"veloc|speed|effort|force|torque|accel|reward|success|timestamp|orientation|quat|angular|twist"
    r"|(^|[\W_])((q?vel|camera|dones?|is|frame|time|step)([\W_]|$)|(roll|pitch|yaw|current)$)"
)
_HAND = re.compile(r"eef|(^|[\W_])ee[\W_]|tcp|cartesian|end_?effector|hand")
_MOMENT = 0.2
"""Seconds over which a signal counts as resting or moving."""
_WINDOW = 5
"""Rows of the median that takes out spikes."""
_QUARTILE_PER_SIGMA, _SMOOTHED, _OVERSHOOT = 0.78, 0.54, 1.3
"""For white noise, in standard deviations: the lower quartile of its second differences, what the median
leaves of it, and how far the extremes of that lie beyond the true level."""


class Transition(NamedTuple):
    """A closing, release or drop, at a row of a recording."""

    row: int
    change: Change
    rest: tuple[float, float] | None
    """From when until when the closed fingers last rested."""


def transitions(readings: Readings, times: Vector, gripper: Gripper) -> list[Transition]:
    """What the progress loop would react to."""
    machine, found = GripperMachine(), []
    for frame in frames_of(readings, times, {}, range(len(times))):
        if change := machine.update(frame.opening, frame.time, gripper, frame.command):
            found.append(Transition(frame.index, change, machine.rest))
    return found


class Turn(NamedTuple):
    """Where one stroke of the fingers ends, and the next begins."""

    high: bool
    level: float
    rest: int
    """For how many rows the fingers stay near that level."""
    between_strokes: bool
    """False for where an episode begins and where it ends."""


def turns(run: Vector, noise: float = 0.0) -> list[Turn]:
    """The turns of a run that spans 0 to 1, in order. `noise` is its standard deviation."""
    stroke, near = max(_STROKE, _SIGMAS * noise), max(_NEAR, _SIGMAS * noise / 2)
    levels, ends = run.tolist(), list[tuple[int, bool]]()
    low = high = 0
    rising = None
    for row, level in enumerate(levels):
        low, high = row if level < levels[low] else low, row if level > levels[high] else high
        if rising is not False and levels[high] - level > stroke:
            ends.append((high, True))
            rising, low = False, row
        elif rising is not True and level - levels[low] > stroke:
            ends.append((low, False))
            rising, high = True, row
    if rising is not None:
        ends.append((high if rising else low, rising))
    bounds, found = [0, *(row for row, _ in ends), len(run)], []
    for number, (row, is_high) in enumerate(ends):
        around = run[bounds[number] : bounds[number + 2]]
        resting = around[np.abs(around - run[row]) < near]
        found.append(Turn(is_high, float(np.median(resting)), len(resting), 0 < number < len(ends) - 1))
    return found


@dataclass(frozen=True, eq=False)
class Channel:
    """One number of a log, through all of its episodes."""

    selector: str
    name: str
    """The key and the label, in lower case."""
    runs: Sequence[Vector]
    """The values in each episode."""

    @cached_property
    def smooth(self) -> list[Vector]:
        """The runs without gaps and lone spikes."""
        known = (run[np.isfinite(run)] for run in self.runs)
        padded = (np.pad(run, _WINDOW // 2, "reflect") for run in known if len(run) > _WINDOW)
        return [np.median(sliding_window_view(run, _WINDOW), axis=1) for run in padded]

    @cached_property
    def noise(self) -> float:
        """The standard deviation of the readings while they rest, as they do for much of the time."""
        known = (run[np.isfinite(run)] for run in self.runs)
        jitter = np.concatenate([np.abs(np.diff(run, 2)) for run in known] + [[0]])
        return float(np.quantile(jitter, 0.25)) / _QUARTILE_PER_SIGMA

    @cached_property
    def range(self) -> tuple[float, float]:
        """The least and greatest value, without outliers and noise."""
        values = np.concatenate([*self.smooth, []])
        low, high = np.quantile(values, [0.002, 0.998]) if len(values) else (0, 0)
        margin = min(_OVERSHOOT * self.noise, (high - low) / 4)
        return float(low + margin), float(high - margin)

    @property
    def span(self) -> float:
        """The width of its `range`."""
        return self.range[1] - self.range[0]

    @cached_property
    def scaled(self) -> list[Vector]:
        """The smooth runs, from 0 at the low end to 1 at the high."""
        return [((run - self.range[0]) / self.span).clip(0, 1) for run in self.smooth]

    @cached_property
    def turns(self) -> list[list[Turn]]:
        """In each episode, on the scale of `scaled`."""
        return [turns(run, self.noise / self.span * _SMOOTHED) for run in self.scaled]

    def levels(self, high: bool, between_strokes: bool = False) -> Vector:
        """Of the turns towards one end: all of them, or only those between two strokes."""
        found = (turn for episode in self.turns for turn in episode if turn.high == high)
        return np.array([turn.level for turn in found if turn.between_strokes or not between_strokes])

    @property
    def is_switch(self) -> bool:
        """Whether it takes at most two values."""
        return len(np.unique(np.concatenate(self.smooth))) <= 2

    @property
    def is_command(self) -> bool:
        """Whether its name says that it is a command."""
        return bool(_COMMAND.search(self.name))

    @property
    def named_gripper(self) -> bool:
        """Whether its name says that it is the gripper's."""
        return bool(_GRIPPER.search(self.name))

    def likeness_to_gripper(self, rate: float) -> float:
        """From 0 to 1. An arm moves most of the time. Fingers rest at a few levels, and come back to them."""
        lag = max(1, round(_MOMENT * rate))
        still = max(0.01, min(1.5 * self.noise / self.span, 0.1))
        resting = np.concatenate([np.abs(run[lag:] - run[:-lag]) < still for run in self.scaled] + [[False]])
        counts = np.sort(np.histogram(np.concatenate(self.scaled), 15, (0, 1))[0])
        moving = np.mean([np.ptp(run) > 0.3 for run in self.scaled])
        peaks, troughs = self.levels(high=True), self.levels(high=False)
        returns = max((peaks > 0.95).sum(), (troughs < 0.05).sum()) / max(len(peaks), len(troughs), 1)
        return float(resting.mean() * counts[-4:].sum() / counts.sum() * np.sqrt(moving * returns))

    def moves_with(self, other: "Channel", rate: float) -> float:
        """From 0 to 1: how alike the two change over half a second."""
        lag = max(1, round(rate / 2))
        changes = ([run[lag:] - run[:-lag] for run in one.runs] for one in (self, other))
        own, theirs = (Channel("", "", runs) for runs in changes)
        return abs(own.correlation(theirs))

    def delayed_to(self, reading: "Channel", rate: float) -> "Channel":
        """A command, late by as much of 0.5 s as makes it most like the reading. Fingers are slow."""
        shifts = range(round(rate / 2) + 1)
        late = ([np.pad(run, (rows, 0), "edge")[: len(run)] for run in self.runs] for rows in shifts)
        return max((replace(self, runs=runs) for runs in late), key=lambda one: abs(one.correlation(reading)))

    def repeats(self, other: "Channel") -> bool:
        """Whether both have the very same values."""
        return np.array_equal(np.concatenate(self.runs), np.concatenate(other.runs), equal_nan=True)

    def correlation(self, other: "Channel") -> float:
        """Pearson's, over the frames that both have. 0 if either is constant."""
        both = np.array([np.concatenate(self.runs), np.concatenate(other.runs)])
        both = both[:, np.isfinite(both).all(axis=0)]
        return float(np.corrcoef(both)[0, 1]) if both.size and np.ptp(both, axis=1).all() else 0.0


def channels_of(episodes: Sequence[Episode]) -> list[Channel]:
    """Those of the first episode, with NaN where another lacks them."""
    channels = []
    for key, column in episodes[0].signals.items():
        width = column[0].size
        columns = [
            e.signals[key].reshape(-1, width)
            if key in e.signals and e.signals[key][0].size == width
            else np.full((e.length, width), np.nan)
            for e in episodes
        ]
        labels = episodes[0].labels.get(key, ())
        for place in range(width if can_select(key) else 0):
            name = f"{key}.{labels[place]}" if len(labels) == width else key
            selector = key if width == 1 else f"{key}[{place}]"
            channels.append(Channel(selector, name.lower(), [column[:, place] for column in columns]))
    return channels


def selected(episodes: Sequence[Episode], selector: str, width: int) -> list[Channel]:
    """The channels that a selector gives, with NaN for episodes that lack its keys."""
    try:
        found = [select(episode.signals, [selector], episode.length) for episode in episodes]
    except ValueError as cause:
        raise LogError(f"{cause}.") from cause
    if {values.shape[1] for values in found if values is not None} != {width}:
        keys = describe_keys(episodes[0].signals)
        raise LogError(f"{selector!r} does not give {width} of the log's values. Its keys are: {keys}.")
    filled = [
        np.full((e.length, width), np.nan) if v is None else v for e, v in zip(episodes, found, strict=True)
    ]
    return [Channel(selector, selector, [values[:, place] for values in filled]) for place in range(width)]


def varying(channels: Sequence[Channel]) -> list[Channel]:
    """Those that could be a gripper or its command."""
    return [c for c in channels if c.span and not _UNRELATED.search(c.name) and not _wraps(c)]


def find_position(channels: Sequence[Channel]) -> str | None:
    """A selector for the hand's x, y, z in metres. Only names can tell them from joint angles."""
    measured = [c for c in channels if not c.is_command and not _UNRELATED.search(c.name)]
    triples = [measured[start : start + 3] for start in range(len(measured) - 2)]
    by_axes = [
        t
        for t in triples
        if all(re.search(rf"(^|[\W_]){a}\b", c.name) for a, c in zip("xyz", t, strict=True))
    ]
    by_key = [t for t in triples if t[0].selector.endswith("[0]") and t[2].selector.endswith("[2]")]
    named = [
        t for t in by_axes + by_key if _HAND.search(t[0].name) and not re.search("ori|rot|joint", t[0].name)
    ]
    if not named and not by_axes:
        return None
    axes = (named or by_axes)[0]
    in_millimetres = max(axis.span for axis in axes) > 100
    return ", ".join(f"0.001 * {a.selector}" for a in axes) if in_millimetres else joined(axes)


def find_joints(channels: Sequence[Channel], gripper: str) -> str | None:
    """A selector for the channels that are named as joint angles, if there are any."""
    joints = [
        c
        for c in channels
        if "joint" in c.name and c.selector not in gripper.split()
        if not (c.is_command or c.named_gripper or re.search("vel|effort|torque|cos|sin", c.name))
    ]
    return in_radians(joints) if joints else None


def in_radians(joints: Sequence[Channel]) -> str:
    """One selector for joint angles. Those that exceed a few turns are degrees."""
    degrees = max(np.abs(joint.range).max() for joint in joints) > 4 * np.pi
    return ", ".join(f"0.01745 * {joint.selector}" for joint in joints) if degrees else joined(joints)


def joined(channels: Sequence[Channel]) -> str:
    """One selector for all of them."""
    key = channels[0].selector.removesuffix("[0]")
    selectors = [channel.selector for channel in channels]
    whole = selectors == [f"{key}[{place}]" for place in range(len(channels))]
    return f"{key}[0:{len(channels)}]" if whole else ", ".join(selectors)


def can_select(key: str) -> bool:
    """Whether a selector can name this key."""
    return not re.search(r"[\[\]*,]| [+-] ", key)


def _wraps(channel: Channel) -> bool:
    """An angle near half a turn jumps between two levels too."""
    return any((np.abs(np.abs(np.diff(run)) - 2 * np.pi) < 0.1).any() for run in channel.smooth) and bool(
        np.allclose(channel.range, (-np.pi, np.pi), atol=0.1)
    )
