"""The stand-in's moves. Each is planned whole from one observation, together with its fault."""

from functools import cached_property
from math import dist, pi, tau

import numpy as np

from groundmem.frame import Observation, Vector
from groundmem.sim.faults import Faults
from groundmem.sim.robomme.arm import BASE, OPEN, REACH, SHUT, TRAVEL, Route
from groundmem.sim.robomme.stand_in_perception import DepthPerception, Detection

_HEIGHTS = {"target": 0.026, "bin": 0.09, "button": 0.06, "right-side target": 0.09, "left-side target": 0.09}
"""Of the hand, when it lets go or visits."""
_LOOKOUT = (-0.3, 0.0), 0.28
_SCATTER = 0.012
_PRESS_STEPS, _HORIZON = 4, 14
"""How long a press takes from above the button, and how far ahead the moving cube is predicted."""


class Moves:
    """The moves that can be made from one request. Each returns a `Route`."""

    def __init__(self, request: Observation, faults: Faults, random: np.random.Generator) -> None:
        self._request, self._faults, self.random = request, faults, random
        x, y, z, *_, yaw = request["eef_state_list"][-1]
        self.width = float(np.sum(request["gripper_state_list"][-1]))
        self.here = Route(np.array([[x, y, z, yaw, OPEN if self.width > 0.06 else SHUT]]))

    @cached_property
    def perception(self) -> DepthPerception:
        """The things that show in the request's depth images."""
        return DepthPerception(self._request)

    @property
    def holding(self) -> bool:
        """Whether the fingers are as far apart as a cube is wide."""
        return 0.02 < self.width <= 0.06

    def wait(self) -> Route:
        """Stand still briefly."""
        return self.here.wait(4)

    def pick(self, colour: str) -> Route:
        """Grasp and lift a cube of this colour. A cube of another colour is dropped first."""
        if self.holding:
            return self.wait() if self.perception.holds(colour) else self.here.grip(OPEN, 8)
        cubes = [cube for cube in self.perception.cubes(colour) if dist(cube.xy, BASE) < REACH]
        if not cubes:
            return self._look_again()
        grips = [(cube, (cube.yaw + turn) % pi - pi / 2) for cube in cubes for turn in (0, pi / 2)]
        cube, yaw = max(grips, key=self._ease)
        xy, z = cube.xy, max(cube.top - 0.02, 0.018)
        if self.random.random() < self._faults.miss:
            beside = xy + self.random.uniform(0.035, 0.045) * self.random.choice([-1, 1]) * _heading(yaw)
            if self.random.random() < 0.5 and self.perception.room(_fingers(beside, yaw), cube) > 0.03:
                xy = beside
            else:
                z += self.random.uniform(0.04, 0.05)
        return (
            self.here.grip(OPEN).over(xy, yaw).wait(2).to(xy, z).wait(4).grip(SHUT, 6).to(xy, TRAVEL).wait(2)
        )

    def put(self, name: str) -> Route:
        """Let go at the named place. Like a learned policy, it does so even if its shut fingers are empty."""
        if self.width > 0.06:
            return self.wait()
        there = self.here.to(None, _HEIGHTS["target"]) if name == "table" else self._carry(name)
        return there.wait(2).grip(OPEN, 6).to(None, TRAVEL + 0.03).wait(4) if there else self._look_again()

    def visit(self, name: str) -> Route:
        """Move over the named place."""
        there = self._carry(name)
        return there.wait(4) if there else self._look_again()

    def press(self) -> Route:
        """Press the button."""
        button = self.perception.fixture("button")
        if button is None:
            return self._look_again()
        return self.here.to(None, TRAVEL).grip(SHUT).over(button.xy, 0).wait(3).to(None, 0.025).wait(6)

    def arrival(self) -> tuple[float, float] | None:
        """In how many steps the moving cube will be on the target, and its speed along y, if that is soon."""
        span = min(len(self._request["eef_state_list"]) - 1, 3)
        earlier, now = (DepthPerception(self._request, step, ["front"]) for step in (-1 - span, -1))
        was, cube, target = earlier.mover(), now.mover(), now.fixture("target")
        if not (span and was and cube and target):
            return None
        velocity = (cube.xy - was.xy) / span
        steps = float((target.xy - cube.xy) @ velocity / (velocity @ velocity + 1e-9))
        return (steps, velocity[1]) if 0 < steps < _HORIZON and dist(cube.xy, target.xy) < 0.16 else None

    def stop(self, steps: float) -> Route:
        """Press, from above the button, so many steps from now."""
        return self.here.wait(max(round(steps) - _PRESS_STEPS, 0)).to(None, 0.015, steps=2).wait(8)

    def _carry(self, name: str) -> Route | None:
        goal = self.perception.fixture(name)
        if goal is None:
            return None
        luck = self.random.random()
        xy = goal.xy + self.random.uniform(0, _SCATTER) * _heading(self.random.uniform(0, tau))
        if luck < self._faults.misplace:
            ring = goal.xy + self.random.uniform(0.06, 0.11) * _heading(self.random.uniform(0, tau, 12))
            xy = next((spot for spot in ring if self._can_reach(spot, _HEIGHTS[name])), xy)
        route = self.here.grip(SHUT).over(xy, 0).wait(2).to(xy, _HEIGHTS[name]).wait(2)
        return route.loosened(self.random.uniform(0, 0.6)) if 1 - luck <= self._faults.slip else route

    def _can_reach(self, spot: Vector, height: float) -> bool:
        clear = height > 0.05 or self.perception.room(np.vstack([spot, _fingers(spot, 0)])) > 0.035
        return clear and 0.3 < dist(spot, BASE) < REACH - 0.03

    def _ease(self, grip: tuple[Detection, float]) -> float:
        """Room for the fingers comes first, then a short way and a small turn."""
        cube, yaw = grip
        room = min(self.perception.room(_fingers(cube.xy, yaw), cube), 0.025)
        return 100 * room - dist(cube.xy, self.here.end[:2]) - 0.1 * abs(yaw) - 20 * abs(cube.top - 0.04)

    def _look_again(self) -> Route:
        """Draw the arm out of the way, to a slightly different spot each time."""
        xy, z = _LOOKOUT
        return (
            self.here.to(None, max(self.here.end[2], TRAVEL))
            .to(xy + self.random.normal(0, 0.04, 2), z, 0)
            .wait(4)
        )


def _heading(angle: float | Vector) -> Vector:
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


def _fingers(xy: Vector, yaw: float) -> Vector:
    return np.asarray(xy + np.outer([-0.06, -0.045, 0.045, 0.06], _heading(yaw + pi / 2)))
