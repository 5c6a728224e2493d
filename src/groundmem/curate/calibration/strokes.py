"""The gripper's movements in a recording."""

from typing import NamedTuple

import numpy as np

from groundmem.frame import Vector
from groundmem.logs.episode import frames_of
from groundmem.progress.gripper_events import Change, GripperMachine
from groundmem.robot import Gripper
from groundmem.robot.profile import Readings

_STROKE, _SIGMAS = 0.12, 6
"""A movement is a tremor if it is less than this share of the range, or so many times the noise."""
_NEAR = 0.06
"""Of the range: fingers that stay within this of a turn rest there."""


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
