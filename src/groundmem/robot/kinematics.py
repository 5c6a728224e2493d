"""Forward kinematics, for clients that send joint angles and no hand pose."""

from functools import cache
from math import cos, pi, sin
from typing import Literal

import numpy as np

from groundmem.errors import ObservationError
from groundmem.frame import Vector
from groundmem.records import Record

Arm = Literal["panda"]

# x, y, z, roll, pitch, yaw of each joint in the one before, as a URDF gives them, then of the flange.
# Every joint turns about its own z.
_CHAINS: dict[Arm, list[tuple[float, ...]]] = {
    "panda": [
        (0, 0, 0.333, 0, 0, 0),
        (0, 0, 0, -pi / 2, 0, 0),
        (0, -0.316, 0, pi / 2, 0, 0),
        (0.0825, 0, 0, pi / 2, 0, 0),
        (-0.0825, 0.384, 0, -pi / 2, 0, 0),
        (0, 0, 0, pi / 2, 0, 0),
        (0.088, 0, 0, pi / 2, 0, 0),
        (0, 0, 0.107, 0, 0, 0),
    ],
}


class Kinematics(Record, frozen=True):
    arm: Arm
    base: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Where the arm stands in the world."""
    tool: float = 0.0
    """How far beyond the flange the hand's position is taken."""

    def position(self, joints: Vector) -> Vector:
        """(rows, 3) hand positions for (rows, joints) angles in radians."""
        *origins, flange = _origins(self.arm)
        if joints.shape[1] < len(origins):
            raise ObservationError(f"A {self.arm} has {len(origins)} joints; {joints.shape[1]} came.")
        turns = np.zeros((*joints.shape, 4, 4))
        turns[..., 0, 0] = turns[..., 1, 1] = np.cos(joints)
        turns[..., 1, 0] = np.sin(joints)
        turns[..., 0, 1] = -turns[..., 1, 0]
        turns[..., 2, 2] = turns[..., 3, 3] = 1
        point = flange @ np.array([[0], [0], [self.tool], [1]])
        for joint in reversed(range(len(origins))):
            point = origins[joint] @ (turns[:, joint] @ point)
        position: Vector = point[:, :3, 0] + self.base
        return position


@cache
def _origins(arm: Arm) -> list[Vector]:
    return [_transform(*origin) for origin in _CHAINS[arm]]


def _transform(x: float, y: float, z: float, roll: float, pitch: float, yaw: float) -> Vector:
    about_x = np.array([[1, 0, 0], [0, cos(roll), -sin(roll)], [0, sin(roll), cos(roll)]])
    about_y = np.array([[cos(pitch), 0, sin(pitch)], [0, 1, 0], [-sin(pitch), 0, cos(pitch)]])
    about_z = np.array([[cos(yaw), -sin(yaw), 0], [sin(yaw), cos(yaw), 0], [0, 0, 1]])
    transform = np.eye(4)
    transform[:3, :3] = about_z @ about_y @ about_x
    transform[:3, 3] = x, y, z
    return transform
