"""What goes wrong: faults that disturb the arm, and a camera that is badly calibrated.

A fault only changes where the arm goes. What comes of it is up to the physics.
"""

from collections.abc import Mapping
from functools import lru_cache
from math import cos, sin, tau
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import asdict

from groundmem.errors import Error
from groundmem.frame import Vector
from groundmem.records import Record, convert
from groundmem.robot.settings import Fraction
from groundmem.sim.arm import Arm

CLEAR = 0.12
"""Above this height in metres the hand touches nothing, so a fault may change its course."""
_DRIFT_SPEED = 0.02  # Metres a step.
_SCATTER = 0.012  # Even a good placement is up to this far off, in metres.

_Length = Annotated[float, Meta(ge=0, le=1)]
_TURN = 6.0  # Radians by which the error's direction turns in a metre of table.


class SimulatorError(Error):
    """The simulator cannot use a setting or an action."""


class Faults(Record, frozen=True):
    """The share of attempts that have each fault."""

    miss: Fraction = 0.0
    """Of grasps: the fingers close above the cube, beside it or on its edge."""
    slip: Fraction = 0.0
    """Of carries: the fingers lose their friction on the way."""
    misplace: Fraction = 0.0
    """Of carries: the cube is let go at the usual height, 6 to 11 cm from where it should be."""
    noise: float = 0.0
    """Sensor noise. 1 is 0.5 mm on the hand's position and width, and up to 3 levels on each pixel."""

    def __post_init__(self) -> None:
        if self.slip + self.misplace > 1:
            raise SimulatorError(
                "slip and misplace are shares of the same carries, so their sum is at most 1."
            )
        if not 0 <= self.noise <= 40:
            raise SimulatorError(f"noise must lie between 0 and 40, not {self.noise}.")

    @classmethod
    def of(cls, given: "Faults | Mapping[str, float] | float") -> "Faults":
        """Check faults, or make them from their fields or from one share of all attempts, with noise of 1."""
        if isinstance(given, Faults):
            given = asdict(given)
        elif isinstance(given, int | float):
            share = float(given)
            given = {"miss": share, "slip": share / 2, "misplace": share / 2, "noise": float(share > 0)}
        return convert(given, cls, "faults", SimulatorError)


class FaultInjector:
    """Disturbs the arm's commands. A seed's nth attempt has the same fault whatever the policy did before.

    The distances of a miss and a misplacement suit a 4 cm cube. `scale` multiplies them for larger objects.
    """

    def __init__(self, faults: Faults, arm: Arm, random: np.random.Generator, scale: float = 1.0) -> None:
        self._faults, self._arm, self._random, self._scale = faults, arm, random, scale
        self._draw()
        self._has_closed = False
        self.attempt = self.carried_for = 0
        """How often the fingers have reopened, and the steps for which they have carried something since."""
        self._drift = self._aim = np.zeros(3)

    def disturb(self, command: Vector, carrying: bool) -> Vector:
        """Where the hand really goes on this command."""
        height, yaw, grip = command[2:]
        if self._has_closed and grip > 0.9:
            self._draw()
            self.attempt, self.carried_for, self._has_closed = self.attempt + 1, 0, False
        self._has_closed |= grip < 0.5
        self.carried_for += carrying and self._has_closed
        self._arm.set_slippery(self.carried_for > self._slips_after)
        if height > CLEAR:
            along, up = (0, 0) if self._has_closed else self._reaching
            self._aim = self._carrying if carrying else np.array([along * cos(yaw), along * sin(yaw), up])
        self._drift = self._drift + np.clip(self._aim - self._drift, -_DRIFT_SPEED, _DRIFT_SPEED)
        return np.append(command[:3] + self._drift, command[3:])

    def _draw(self) -> None:
        """Choose the faults of one closing and opening of the hand."""
        faults = self._faults
        grasp, carry, way, side, size, heading, when = self._random.random(7)
        above, beside, edge = (
            (0.0, 0.04 + 0.01 * size),
            (0.035 + 0.01 * size, 0.0),
            (0.024 + 0.006 * size, 0.0),
        )
        along, up = (above, beside, edge)[int(3 * way)] if grasp < faults.miss else (0.0, 0.0)
        off = self._scale * (0.06 + 0.05 * size) if carry < faults.misplace else _SCATTER * size
        self._reaching = self._scale * (along if side < 0.5 else -along), self._scale * up
        """How far the open hand is off, along the finger pads and upward."""
        self._carrying = off * np.array([cos(tau * heading), sin(tau * heading), 0])
        """How far the full hand is off."""
        self._slips_after = 2 + 12 * when if 1 - carry <= faults.slip else np.inf
        """Steps from the lift."""


class Miscalibration(Record, frozen=True):
    """A camera's error. It is horizontal, and its direction and length vary smoothly across the table."""

    size: _Length = 0.0
    """Metres, on average. Across the table it runs from half of this to one and a half times it."""
    scatter: _Length = 0.0
    """The standard deviation, in metres along x and y, of a part that is new at each look."""
    mount: Annotated[int, Meta(ge=0)] = 0
    """Seeds the pattern. Another number is the same camera after a knock."""

    @classmethod
    def of(cls, given: "Miscalibration | Mapping[str, float]") -> "Miscalibration":
        """Check a miscalibration, or make one from its fields."""
        return convert(
            asdict(given) if isinstance(given, Miscalibration) else given, cls, "camera", SimulatorError
        )

    def bias(self, position: Vector) -> Vector:
        """The error in metres that is the same whenever something stands at this position."""
        heading, phase, *slopes = _pattern(self.mount)
        turn, swell = (_TURN * (cos(slope) * position[0] + sin(slope) * position[1]) for slope in slopes)
        length = self.size * (1 + 0.5 * sin(phase + swell))
        return np.array([length * cos(heading + turn), length * sin(heading + turn), 0.0])

    def jitter(self, random: np.random.Generator) -> Vector:
        """The random error of one look, in metres."""
        return np.append(random.normal(0, self.scatter, 2), 0.0)


@lru_cache(maxsize=16)
def _pattern(mount: int) -> tuple[float, ...]:
    return tuple(np.random.default_rng(mount).uniform(0, tau, 4).tolist())
