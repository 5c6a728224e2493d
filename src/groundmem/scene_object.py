"""A thing in view, whichever source found it: a given target, the colour tracker or the detector."""

from typing import Literal

import numpy as np

from groundmem.frame import Vector
from groundmem.records import Record

Sight = Literal["seen", "hidden", "gone"]
Box = tuple[float, float, float, float]

DEFAULT_RADIUS = 0.05
"""In metres."""


class SceneObject(Record, frozen=True):
    """Where a thing is believed to be. What its source cannot tell is None."""

    pixel: tuple[float, float] | None
    """The x and y of its centre in the camera's image. What is covered has moved with its cover.

    Only a target that is given in metres, to a camera with no matrices, has none. `where` always gives one.
    """
    camera: str
    position: tuple[float, float, float] | None
    """In metres. It takes the camera's matrices. The height is 0 until the hand has taken the thing."""
    time: float
    """When it was last seen, in seconds since the episode began. A demonstration's times are negative."""
    covered_by: str | None = None
    """The `name` of what it is under or in."""
    sight: Sight = "seen"
    """`hidden` if something is in front of it, and `gone` if its place is bare, so that `pixel` is stale."""
    colour: str | None = None
    box: Box | None = None
    """Left, top, right and bottom, as fractions of the image."""
    name: str | None = None
    """The colour tracker's name for it, such as "grey 4", which `where` also knows."""
    reach: tuple[float, float] | None = None
    """How near its `pixel` counts as at a target: a half width and a half height, in pixels."""
    radius: float = DEFAULT_RADIUS
    """How near its `position` counts as at a target, in metres."""

    def radii(self, point: Vector) -> float:
        """How far beside its centre a point of the world lies."""
        assert self.position is not None
        return float(np.hypot(*(point - self.position)[:2])) / self.radius

    def offset(self, pixel: Vector) -> Vector:
        """The x and y of a pixel from its centre, in units of its `reach`."""
        assert self.pixel is not None and self.reach is not None
        return (pixel - self.pixel) / self.reach

    def corners(self, reaches: float = 1.0) -> Vector:
        """The top left and bottom right pixel of a box of so many times its `reach`, a row each."""
        assert self.pixel is not None and self.reach is not None
        return np.outer([-reaches, reaches], self.reach) + self.pixel

    def outside(self, radii: float) -> str:
        """In words, how far beyond its edge something lies that is so many radii from its centre."""
        if self.position is None:
            return "just outside" if radii < 2 else "well outside"
        return f"{max(100 * (radii - 1) * self.radius, 1):.0f} cm outside"


Whereabouts = SceneObject
