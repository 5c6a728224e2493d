"""A badly calibrated camera, which tells a policy that things are where they are not."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from math import cos, sin, tau
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import asdict

from groundmem.frame import Vector
from groundmem.records import Record, convert
from groundmem.sim.faults import SimulatorError
from groundmem.sim.scene import TableState

_Length = Annotated[float, Meta(ge=0, le=1)]
_TURN = 6.0  # Radians by which the error's direction turns in a metre of table.


class Miscalibration(Record, frozen=True):
    """The error is horizontal. Its direction and length change smoothly from place to place."""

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


class MiscalibratedView:
    """Moves the cubes to where a miscalibrated camera sees them. Noise is redrawn when the fingers reopen."""

    def __init__(self, camera: Miscalibration, random: np.random.Generator) -> None:
        self._camera, self._random = camera, random
        self._jitter, self._has_closed = camera.jitter(random), False

    def at(self, scene: TableState, grip: float) -> TableState:
        """The state as the stand-in sees it, given the grip that was last commanded."""
        if not (self._camera.size or self._camera.scatter):
            return scene
        if self._has_closed and grip > 0.9:
            self._jitter, self._has_closed = self._camera.jitter(self._random), False
        self._has_closed |= grip < 0.5
        cubes = (
            cube._replace(position=cube.position + self._camera.bias(cube.position) + self._jitter)
            for cube in scene.cubes
        )
        return replace(scene, cubes=tuple(cubes))
