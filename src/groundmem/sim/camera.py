"""A badly calibrated camera, which tells a policy that things are where they are not."""

from math import cos, sin, tau
from typing import Annotated

import numpy as np
from msgspec import Meta

from groundmem.frame import Vector
from groundmem.records import Record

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

    def bias(self, position: Vector) -> Vector:
        """The part of the error that is the same whenever something stands here."""
        heading, phase, *slopes = np.random.default_rng(self.mount).uniform(0, tau, 4)
        turn, swell = (_TURN * (cos(slope) * position[0] + sin(slope) * position[1]) for slope in slopes)
        length = self.size * (1 + 0.5 * sin(phase + swell))
        return np.array([length * cos(heading + turn), length * sin(heading + turn), 0.0])

    def jitter(self, random: np.random.Generator) -> Vector:
        return np.append(random.normal(0, self.scatter, 2), 0.0)
