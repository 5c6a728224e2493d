"""Where an object should go, or where the hand should act."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, get_args

import numpy as np

from groundmem.errors import PlanError
from groundmem.records import Record

Colour = Literal["red", "orange", "yellow", "green", "blue", "purple", "pink"]
TargetLike = Any
"""A `Target`, its fields in a mapping, (x, y, z), an (x, y) pixel, a picture or a picture's path."""


class Target(Record, frozen=True):
    """Give one of `position`, `pixel` and `picture`."""

    position: tuple[float, float, float] | None = None
    """x, y, z in metres, in the frame of the hand's position."""
    pixel: tuple[float, float] | None = None
    """x from the left and y from the top of the front image."""
    picture: Any = None
    """A close crop of the target as the front camera sees it: an image, or its path."""
    radius: float | None = None
    """How near counts as there: pixels for `pixel`, otherwise metres."""
    height: float = 0.0
    """The z of what the pixel or picture shows. It matters only with camera matrices."""
    within: tuple[float, float, float, float] = (0.0, 0.0, 1.0, 1.0)
    """Left, top, right and bottom of where to look for the picture, as fractions of the front image."""
    headroom: float = 0.2
    """How far above it, in metres, the hand still visits it."""
    lights_up: Colour | None = None
    """The colour that it shows once it is visited, if it does."""

    def __post_init__(self) -> None:
        if sum(way is not None for way in (self.position, self.pixel, self.picture)) != 1:
            raise PlanError("A target needs exactly one of position, pixel and picture.")
        for name, length in (("position", 3), ("pixel", 2)):
            value = getattr(self, name)
            if value is not None and (np.shape(value) != (length,) or not np.isfinite(value).all()):
                raise PlanError(f"A target's {name} is {length} finite numbers, not {value!r}.")
        if self.radius is not None and not 0 < self.radius < np.inf:
            raise PlanError(f"A target's radius must be above 0, not {self.radius}.")
        left, top, right, bottom = self.within
        if not (0 <= left <= right - 0.05 <= 0.95 and 0 <= top <= bottom - 0.05 <= 0.95):
            raise PlanError(
                f"A target's within is [left, top, right, bottom] from 0 to 1, not {self.within}."
            )
        if not self.headroom > 0 or self.lights_up not in (None, *get_args(Colour)):
            raise PlanError(f"A target's headroom is above 0, and its lights_up one of {get_args(Colour)}.")

    @classmethod
    def of(cls, given: TargetLike) -> "Target":
        if isinstance(given, Target):
            return given
        if isinstance(given, str | PathLike) or (isinstance(given, np.ndarray) and given.ndim > 1):
            return cls(picture=given)
        try:
            if not isinstance(given, Sequence | np.ndarray):
                return cls(**given)
            numbers: Any = tuple(map(float, given))
            return cls(pixel=numbers) if len(numbers) == 2 else cls(position=numbers)
        except (TypeError, ValueError) as cause:
            raise PlanError(
                f"{given!r} is no target. Give (x, y, z) in metres, an (x, y) pixel or a picture."
            ) from cause
