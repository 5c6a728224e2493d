"""Moves of the stand-in's arm, as joint angles. The hand always points down."""

from dataclasses import dataclass, replace
from math import atan2, ceil, dist, hypot, pi

import numpy as np

from groundmem.frame import Vector

OPEN, SHUT = 1.0, -1.0
TRAVEL = 0.17
"""The height at which a carried cube clears everything, and is over no target yet."""
REACH = 0.8
BASE = (-0.615, 0.0)

_SHOULDER, _WRIST_OUT, _WRIST_UP = 0.333, 0.088, 0.2104
_UPPER_ARM, _FOREARM, _ELBOW_OUT = 0.316, 0.384, 0.0825
_SPEED, _TURN = 0.02, 0.12
"""Metres and radians a step, on average."""


@dataclass(frozen=True)
class Route:
    """Poses of x, y, z, yaw and grip, one for each step. The first is where the hand is."""

    poses: Vector

    @property
    def end(self) -> Vector:
        """The last pose."""
        end: Vector = self.poses[-1]
        return end

    def to(self, xy: Vector | None, z: float, yaw: float | None = None, steps: int | None = None) -> "Route":
        """This route, and then a smooth straight move. An `xy` or `yaw` of None stays as it is."""
        x, y = self.end[:2] if xy is None else xy
        goal = np.array([x, y, z, self.end[3] if yaw is None else yaw, self.end[4]])
        needed = max(dist(goal[:3], self.end[:3]) / _SPEED, abs(goal[3] - self.end[3]) / _TURN)
        share = np.linspace(0, 1, (steps or ceil(needed - 0.1)) + 1)[1:, None]
        return self._then(self.end + (goal - self.end) * share**2 * (3 - 2 * share))

    def over(self, xy: Vector, yaw: float | None = None) -> "Route":
        """This route, and then a move to above `xy` at the travelling height."""
        return self.to(None, max(self.end[2], TRAVEL)).to(xy, TRAVEL, yaw)

    def grip(self, command: float, steps: int = 1) -> "Route":
        """This route, and then a gripper command for some steps."""
        return self._then(np.tile([*self.end[:4], command], (steps, 1)))

    def wait(self, steps: int) -> "Route":
        """This route, and then some steps of standing still."""
        return self.grip(self.end[4], steps)

    def loosened(self, share: float) -> "Route":
        """This route, with the fingers loosened for a moment at `share` of its length."""
        poses, step = self.poses.copy(), 1 + int(share * len(self.poses))
        poses[step : step + 4, 4] = 0.4
        return replace(self, poses=poses)

    def actions(self) -> Vector:
        """Seven joint angles and the grip for each step."""
        return np.array([[*joint_angles(*pose[:4]), pose[4]] for pose in self.poses[1:]])

    def _then(self, poses: Vector) -> "Route":
        return Route(np.concatenate([self.poses, poses]))


def joint_angles(x: float, y: float, z: float, yaw: float) -> list[float]:
    """A Panda's joints for a hand that points down. With joints 3 and 5 at zero, it is a two-link arm."""
    turn = atan2(y - BASE[1], x - BASE[0])
    out, up = dist((x, y), BASE) - _WRIST_OUT, z + _WRIST_UP - _SHOULDER
    upper, lower = hypot(_UPPER_ARM, _ELBOW_OUT), hypot(_FOREARM, _ELBOW_OUT)
    bend = float(np.arccos(min((out**2 + up**2 - upper**2 - lower**2) / (2 * upper * lower), 0.999)))
    lean = atan2(out, up) - atan2(lower * np.sin(bend), upper + lower * np.cos(bend))
    shoulder = lean - atan2(_ELBOW_OUT, _UPPER_ARM)
    elbow = -bend - atan2(_ELBOW_OUT, _UPPER_ARM) - atan2(_ELBOW_OUT, _FOREARM)
    return [turn, shoulder, 0.0, elbow, 0.0, shoulder - elbow, turn + pi / 4 - yaw]
