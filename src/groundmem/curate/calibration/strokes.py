"""The gripper's movements in a recording."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from groundmem.frame import Vector
from groundmem.logs.episode import frames_of
from groundmem.progress.gripper_events import Change, GripperMachine
from groundmem.robot import Gripper
from groundmem.robot.profile import Readings

_STROKE = 0.12
"""Of the whole range. Less is a tremor."""


class Transition(NamedTuple):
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


def turns(runs: Sequence[Vector]) -> tuple[Vector, Vector]:
    """The levels at which strokes end upwards, and downwards. `runs` span 0 to 1."""
    peaks, troughs = [], []
    for run in runs:
        low = high = run[0]
        rising = None
        for level in run.tolist():
            low, high = min(low, level), max(high, level)
            if rising is not False and high - level > _STROKE:
                peaks.append(high)
                rising, low = False, level
            elif rising is not True and level - low > _STROKE:
                troughs.append(low)
                rising, high = True, level
        if rising is not None:
            peaks.append(high) if rising else troughs.append(low)
    return np.array(peaks), np.array(troughs)
