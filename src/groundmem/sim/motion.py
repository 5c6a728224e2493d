"""The stand-ins' base, and their moves: routes of waypoints that can be taken up again from any point."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, dist
from typing import Any, ClassVar

import numpy as np

from groundmem.frame import Observation, Vector
from groundmem.sim.faults import SimulatorError

Route = list[Vector]
"""Waypoints, each an arm command."""

_HOVER = 0.15  # Metres above the table.
_OPEN, _SHUT = 1.0, 0.0
_SPEEDS = np.array([0.02, 0.02, 0.012, 0.12, 0.17])  # x, y, z, yaw and grip, a step.
_OVER, _NEGLIGIBLE = 0.015, 0.001  # Metres.


@dataclass(frozen=True)
class Hand:
    """Plans routes from the last command and its change, which tells going down from coming up."""

    command: Vector
    change: Vector

    @property
    def opening(self) -> bool:
        """Whether the fingers are being opened."""
        return bool(self.change[4] > 0)

    @property
    def _low(self) -> bool:
        return bool(self.command[2] < _HOVER - _NEGLIGIBLE)

    @property
    def _closing(self) -> bool:
        return bool(self.command[4] < _OPEN) and not self.opening and self._low

    def hover(self) -> Route:
        """The route that opens the fingers and rises."""
        return self._rise(_OPEN)

    def lift(self) -> Route:
        """The route that shuts the fingers and rises."""
        return self._rise(_SHUT)

    def grasp(self, position: Vector, yaw: float, held: bool = False) -> Route:
        """The route that takes whatever is at a position, unless that is `held` already, and lifts it."""
        # Like a learned policy, it lifts before it notices that its fingers are empty.
        if self._closing or (held and not self.opening):
            return self.lift()
        return self._reach(position, yaw, _OPEN) + _grip_and_rise(position, yaw, _SHUT)

    def close_on(self, position: Vector, yaw: float) -> Route:
        """The route that shuts the fingers on whatever is at a position, and stays there."""
        return self.grasp(position, yaw)[:-1]

    def release(self, position: Vector) -> Route:
        """The route that lets go at a position, and rises."""
        if self.opening or self.command[4] == _OPEN:
            return self.hover()
        yaw = self.command[3]
        return self._reach(position, yaw, _SHUT) + _grip_and_rise(position, yaw, _OPEN)

    def press(self, position: Vector) -> Route:
        """The route that brings the shut fingers down to a position."""
        if self.command[4] > _SHUT and self._low:  # Shutting the fingers this low might grasp a cube.
            return self.hover()
        return self._reach(position, 0.0, _SHUT)

    def work(self, start: Vector, end: Vector, is_done: bool) -> Route:
        """Take hold at one x, y, z and yaw, move to another, and let go, as with a handle or a knob."""
        if is_done and not self._closing:
            return self.hover()
        take_hold = self.close_on(start[:3], start[3])
        return [*take_hold, np.append(end, _SHUT), *_grip_and_rise(end[:3], end[3], _OPEN)]

    def follow(self, route: Route, steps: int) -> Vector:
        """The first `steps` commands along a route, which wait at its end."""
        legs, here = [], self.command
        for waypoint in route:
            length = ceil(np.max((np.abs(waypoint - here) - _NEGLIGIBLE) / _SPEEDS))
            legs.append(np.linspace(here, waypoint, length + 1)[1:])
            here = waypoint
        return np.concatenate([*legs, np.tile(here, (steps, 1))])[:steps]

    def _rise(self, grip: float) -> Route:
        return _grip_and_rise(self.command[:3], self.command[3], grip)

    def _reach(self, position: Vector, yaw: float, grip: float) -> Route:
        there = np.array([*position, yaw, grip])
        coming_down = self.change[2] < 0 and self._low and self.command[4] == grip
        arrived = np.allclose(self.command, there, atol=_NEGLIGIBLE)
        if arrived or (coming_down and dist(self.command[:2], position[:2]) < _OVER):
            return [there]
        return [*self._rise(grip), np.array([*position[:2], _HOVER, yaw, grip]), there]


class ScriptedPolicy(ABC):
    """A stand-in for a frozen policy. Each chunk of actions depends on one observation alone.

    It does what the observation's `subgoal` says, and then hovers. It reads `scene` instead of the images.
    """

    _needs: ClassVar = "subgoal"

    def __init__(self, horizon: int = 16) -> None:
        self._horizon = horizon

    def infer(self, observation: Observation) -> dict[str, Any]:
        """The next `horizon` actions, under `actions`."""
        if missing := {"scene", "command", "command_change", self._needs} - set(observation):
            raise SimulatorError(f"{type(self).__name__} needs the simulator's {', '.join(sorted(missing))}.")
        commands, changes = (np.reshape(observation[key], (-1, 5)) for key in ("command", "command_change"))
        hands = list(map(Hand, commands, changes))
        routes = zip(hands, self._routes(observation, hands), strict=True)
        return {"actions": np.hstack([hand.follow(route, self._horizon) for hand, route in routes])}

    @abstractmethod
    def _routes(self, observation: Observation, hands: Sequence[Hand]) -> Sequence[Route]:
        """A route for each hand."""


def _grip_and_rise(position: Vector, yaw: float, grip: float) -> Route:
    return [np.array([*position, yaw, grip]), np.array([*position[:2], _HOVER, yaw, grip])]
