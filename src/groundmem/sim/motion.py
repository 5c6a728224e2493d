"""The stand-in's moves, as routes of waypoints that can be taken up again from any point on them."""

from dataclasses import dataclass
from math import ceil, dist

import numpy as np

from groundmem.frame import Vector

_HOVER = 0.15  # Metres above the table.
_OPEN, _SHUT = 1.0, 0.0
_SPEEDS = np.array([0.02, 0.02, 0.012, 0.12, 0.17])  # x, y, z, yaw and grip, a step.
_OVER, _NEGLIGIBLE = 0.015, 0.001  # Metres.


@dataclass(frozen=True)
class Hand:
    """Plans routes from the last command and its change, which tells going down from coming up.

    A route is a list of waypoints, each an arm command.
    """

    command: Vector
    change: Vector

    @property
    def opening(self) -> bool:
        """Whether the fingers are being opened."""
        return bool(self.change[4] > 0)

    @property
    def _low(self) -> bool:
        return bool(self.command[2] < _HOVER - _NEGLIGIBLE)

    def hover(self) -> list[Vector]:
        """The route that opens the fingers and rises."""
        return self._rise(_OPEN)

    def lift(self) -> list[Vector]:
        """The route that shuts the fingers and rises."""
        return self._rise(_SHUT)

    def grasp(self, position: Vector, yaw: float) -> list[Vector]:
        """The route that takes whatever is at a position, and lifts it."""
        # Like a learned policy, it lifts before it notices that its fingers are empty.
        if self.command[4] < _OPEN and not self.opening and self._low:
            return self.lift()
        return self._reach(position, yaw, _OPEN) + _grip_and_rise(position, yaw, _SHUT)

    def close_on(self, position: Vector, yaw: float) -> list[Vector]:
        """The route that shuts the fingers on whatever is at a position, and stays there."""
        if self.command[4] < _OPEN and not self.opening and self._low:
            return [np.append(self.command[:4], _SHUT)]
        return [*self._reach(position, yaw, _OPEN), np.array([*position, yaw, _SHUT])]

    def release(self, position: Vector) -> list[Vector]:
        """The route that lets go at a position, and rises."""
        if self.opening or self.command[4] == _OPEN:
            return self.hover()
        yaw = self.command[3]
        return self._reach(position, yaw, _SHUT) + _grip_and_rise(position, yaw, _OPEN)

    def press(self, position: Vector) -> list[Vector]:
        """The route that brings the shut fingers down to a position."""
        if self.command[4] > _SHUT and self._low:  # Shutting the fingers this low might grasp a cube.
            return self.hover()
        return self._reach(position, 0.0, _SHUT)

    def work(self, start: Vector, end: Vector, is_done: bool) -> list[Vector]:
        """Take hold at one x, y, z and yaw, move to another, and let go, as with a handle or a knob."""
        if self._low and self.command[4] < _OPEN and not self.opening:
            take_hold = [np.append(self.command[:4], _SHUT)]
        elif is_done:
            return self.hover()
        else:
            take_hold = [*self._reach(start[:3], start[3], _OPEN), np.append(start, _SHUT)]
        return [*take_hold, np.append(end, _SHUT), *_grip_and_rise(end[:3], end[3], _OPEN)]

    def follow(self, route: list[Vector], steps: int) -> Vector:
        """The first `steps` commands along a route, which wait at its end."""
        legs, here = [], self.command
        for waypoint in route:
            length = ceil(np.max((np.abs(waypoint - here) - _NEGLIGIBLE) / _SPEEDS))
            legs.append(np.linspace(here, waypoint, length + 1)[1:])
            here = waypoint
        return np.concatenate([*legs, np.tile(here, (steps, 1))])[:steps]

    def _rise(self, grip: float) -> list[Vector]:
        return _grip_and_rise(self.command[:3], self.command[3], grip)

    def _reach(self, position: Vector, yaw: float, grip: float) -> list[Vector]:
        there = np.array([*position, yaw, grip])
        coming_down = self.change[2] < 0 and self._low and self.command[4] == grip
        arrived = np.allclose(self.command, there, atol=_NEGLIGIBLE)
        if arrived or (coming_down and dist(self.command[:2], position[:2]) < _OVER):
            return [there]
        return [*self._rise(grip), np.array([*position[:2], _HOVER, yaw, grip]), there]


def _grip_and_rise(position: Vector, yaw: float, grip: float) -> list[Vector]:
    return [np.array([*position, yaw, grip]), np.array([*position[:2], _HOVER, yaw, grip])]
