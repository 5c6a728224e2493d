"""Where an object should go, or where the hand should act."""

from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from typing import Any, Literal, get_args

import numpy as np
from msgspec.structs import force_setattr

from groundmem.errors import PlanError
from groundmem.records import Record

Colour = Literal["red", "orange", "yellow", "green", "blue", "purple", "pink"]
TargetLike = Any
"""A `Target`, its fields in a mapping, (x, y, z), an (x, y) pixel, a picture or a picture's path."""
_SHAPES = {"position": (3,), "pixel": (2,), "within": (4,), "radius": (), "height": (), "headroom": ()}


class Target(Record, frozen=True):
    """A place or a thing. Point it out by one of `position`, `pixel` and `picture`, or describe it."""

    position: tuple[float, float, float] | None = None
    """x, y, z in metres, in the frame of the hand's position."""
    pixel: tuple[float, float] | None = None
    """x from the left and y from the top of the camera's image."""
    picture: Any = None
    """A close crop of the target as the camera sees it: an image, or its path."""
    radius: float | None = None
    """How near counts as there: pixels for `pixel`, otherwise metres."""
    height: float = 0.0
    """The z of what the pixel or picture shows. It matters only with camera matrices."""
    within: tuple[float, float, float, float] = (0.0, 0.0, 1.0, 1.0)
    """Left, top, right and bottom of where to look for the picture, as fractions of the image."""
    headroom: float = 0.2
    """How far above it, in metres, the hand still visits it."""
    lights_up: Colour | None = None
    """The colour that it shows once it is visited, if it does."""
    text: str | None = None
    """What its name means, such as "the grey bowl". It is looked for by these words if not pointed out."""
    camera: str | None = None
    """The camera that the pixel or the picture is from. By default, the robot's `scene_camera`."""

    @property
    def pointed_out(self) -> bool:
        """Whether it has a position, a pixel or a picture, and not only words."""
        return any(way is not None for way in (self.position, self.pixel, self.picture))

    def __post_init__(self) -> None:
        ways = sum(way is not None for way in (self.position, self.pixel, self.picture))
        if ways > 1 or (not ways and self.text is None):
            raise PlanError("A target needs exactly one of position, pixel and picture, or else a text.")
        if self.text is not None and not (isinstance(self.text, str) and self.text.strip()):
            raise PlanError(f"A target's text is a few words, not {self.text!r}.")
        for name, shape in _SHAPES.items():
            if (value := getattr(self, name)) is not None:
                force_setattr(self, name, _plain(name, value, shape))
        if self.radius is not None and self.radius <= 0:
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
        """From a position in metres, a pixel, a picture or its path, or a `Target`."""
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


def _plain(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    """NumPy's numbers as Python's, which can be saved."""
    with suppress(TypeError, ValueError):
        numbers = np.asarray(value, dtype=float)
        if numbers.shape == shape and np.isfinite(numbers).all():
            return tuple(numbers.tolist()) if shape else float(numbers)
    wanted = f"{shape[0]} finite numbers" if shape else "a finite number"
    raise PlanError(f"A target's {name} is {wanted}, not {value!r}.")
