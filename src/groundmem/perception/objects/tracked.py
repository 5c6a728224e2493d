"""What is known of one object."""

from dataclasses import dataclass, field
from math import dist, inf
from typing import Literal

import numpy as np

from groundmem.frame import Vector
from groundmem.perception.objects.outline import Outline

Sight = Literal["seen", "hidden", "gone"]
"""It shows, something is in front of its place, or its place is bare."""


@dataclass(eq=False)
class TrackedObject:
    """Pixels are x and y in the image as it is worked on."""

    number: int
    outline: Outline
    centre: Vector
    """Where it is believed to be."""
    seen_at: Vector
    found_at: Vector
    time: float
    """When it was last seen."""
    sight: Sight = "seen"
    velocity: Vector = field(default_factory=lambda: np.zeros(2))
    """In pixels a second."""
    cover: "TrackedObject | None" = None
    """What it went under or into, and so moves with."""
    offset: Vector = field(default_factory=lambda: np.zeros(2))
    """From the centre of its cover."""
    carried: bool = False
    """It is in a hand whose pixel is known, and is placed by that."""
    marked: bool = False
    """Something that was not there before shows around it."""
    height: float = 0.0
    """In metres: the hand's when it last took it."""
    whole: bool = False
    """It has been seen apart from everything else, so it is no part of another."""
    moved: float = -inf
    """When it was last seen to move."""

    @property
    def name(self) -> str:
        """For people, such as "green 2"."""
        return f"{self.outline.colour} {self.number}"

    @property
    def moving(self) -> bool:
        """Whether it moved in the latest frame."""
        return any(self.velocity.tolist())

    @property
    def covers(self) -> list["TrackedObject"]:
        """Its cover, the cover of that, and so on."""
        return [self.cover, *self.cover.covers] if self.cover else []

    def reappear(self, centre: Vector) -> None:
        """It shows again at this pixel, uncovered and at rest."""
        self.centre, self.sight, self.cover, self.velocity = centre, "seen", None, np.zeros(2)

    def distance(self, pixel: Vector) -> float:
        """In pixels, from its centre."""
        return dist(self.centre.tolist(), pixel.tolist())

    def holds(self, pixel: Vector) -> bool:
        """Whether a pixel lies within the box around it."""
        (left, top), (height, width) = self.outline.corner(self.centre), self.outline.mask.shape
        return bool(0 <= pixel[0] - left < width and 0 <= pixel[1] - top < height)
