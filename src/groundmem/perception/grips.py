"""The hand's path, and what it did between closing its fingers and opening them again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from math import dist

import numpy as np

from groundmem.frame import Frame, Vector
from groundmem.robot import Robot

_RESTING = 0.05
"""Of the gripper's range: how much the opening may differ between two frames in which the fingers rest."""
_LEVEL = 0.02
"""Metres by which a hand rises or sinks, at most, while a drawer's rails or a door's hinge guide it."""
_PULL = 0.06
"""Metres. A hand that only settles on what it picks up moves less."""
_METRES, _RADIANS = 0.015, 0.04
"""How far a resting hand wanders, or without a hand position the joints."""
_PAUSE = 1.0
"""Seconds for which the arm stands still in a pause."""


@dataclass(frozen=True)
class Grip:
    """One closing of the fingers. `frames` are those in which they were closed."""

    frames: Sequence[Frame]
    robot: Robot

    @cached_property
    def held(self) -> list[Frame]:
        """The frames in which the fingers rested, and not on each other."""
        empty = self.robot.gripper.empty_below if self.robot.gripper.measured else -np.inf
        resting = {
            frame.index: frame
            for one, other in pairwise(self.frames)
            if abs((one.opening or 0) - (other.opening or 0)) < _RESTING and (other.opening or 0) > empty
            for frame in (one, other)
        }
        return list(resting.values())

    @property
    def firm(self) -> bool:
        """Whether the fingers' width proves that they held something."""
        return bool(self.held) and self.robot.gripper.decisive

    @property
    def slipped(self) -> bool:
        """Whether the fingers held something, and then shut on nothing."""
        empty = self.robot.gripper.empty_below
        return self.firm and any(
            (f.opening or 0) <= empty for f in self.frames if f.time > self.held[-1].time
        )

    @cached_property
    def path(self) -> Vector:
        """The hand's positions while it held something, a row each."""
        return positions(self.held)

    @property
    def stroke(self) -> Vector:
        """From where the hand took hold to where it last held."""
        return self.path[-1] - self.path[0] if len(self.path) else np.zeros(3)

    @property
    def is_pull(self) -> bool:
        """Whether the fingers held something and drew it along, without ever lifting it."""
        return is_level(self.path) and bool(np.linalg.norm(self.stroke) > _PULL)

    @property
    def rotations(self) -> list[tuple[Frame, Vector]]:
        """Each frame that held, with the hand's turn since it took hold, as a matrix in the world's axes."""
        known = [(f, matrix) for f in self.held if (matrix := self.robot.rotation(f)) is not None]
        return [(frame, matrix @ known[0][1].T) for frame, matrix in known]


def grips(frames: Sequence[Frame], robot: Robot) -> list[Grip]:
    """Each closing that these frames show, in order. The last may still go on."""
    readings = [frame for frame in frames if frame.opening is not None]
    runs = groupby(readings, key=lambda frame: (frame.opening or 0) < robot.gripper.close_below)
    return [Grip(list(run), robot) for closed, run in runs if closed]


def positions(frames: Sequence[Frame]) -> Vector:
    """The hand's, a row for each frame that has one."""
    return np.array([frame.position for frame in frames if frame.position is not None]).reshape(-1, 3)


def has_moved(then: Frame, now: Frame) -> bool:
    """Whether either arm stands somewhere else."""
    if then.other and now.other and has_moved(then.other, now.other):
        return True
    if then.position is not None and now.position is not None:
        return dist(then.position.tolist(), now.position.tolist()) > _METRES
    if then.joints is not None and now.joints is not None:
        return dist(then.joints.tolist(), now.joints.tolist()) > _RADIANS
    return False


def has_just_paused(frames: Sequence[Frame]) -> bool:
    """Whether the last frame is the first to show a pause after a movement."""
    return _is_paused(frames) and not _is_paused(frames[:-1])


def _is_paused(frames: Sequence[Frame]) -> bool:
    moved = [index for index, frame in enumerate(frames) if has_moved(frame, frames[-1])]
    return bool(moved) and frames[-1].time - frames[moved[-1] + 1].time >= _PAUSE


def is_level(path: Vector) -> bool:
    """Whether a path keeps its height. A hand that carries something lifts it first."""
    return bool(len(path) and np.ptp(path[:, 2]) < _LEVEL)
