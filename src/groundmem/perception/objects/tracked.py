"""What the colour tracker knows of each object, and the timeline of what was done to them."""

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from math import dist, inf
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Image, Vector
from groundmem.perception.blobs import Mask, Slices, grown, paint, window
from groundmem.perception.colours import HUES, NEUTRAL, shares
from groundmem.perception.objects.backdrop import Foreground
from groundmem.reference import Deed
from groundmem.scene_object import Box, Sight

_OWN, _MOSTLY = 0.15, 0.7
"""The share of an object from which a shade is one of its own, and from which grey is so beside a hue."""
_RIM = 2
"""Pixels around an outline, in which a blurred edge may still be its own."""
_WHITE, _BLACK = 190, 70

MAX_ENTRIES = 500
"""Of each deed. The oldest are forgotten first."""


@dataclass(frozen=True, eq=False)
class Outline:
    """How an object looked when it was last seen whole."""

    mask: Mask
    """Its pixels, with a margin all round."""
    shades: Vector
    """The share of it that has each shade."""
    brightness: float

    @classmethod
    def cut(cls, pixels: Mask, near: Slices, seen: Foreground) -> tuple["Outline", Vector]:
        """The outline of some pixels of a window, and their centre in the image."""
        left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
        mask = np.zeros((height + 2 * _RIM, width + 2 * _RIM), bool)
        mask[_RIM:-_RIM, _RIM:-_RIM] = pixels[top : top + height, left : left + width]
        brightness = cv2.mean(seen.hsv[near], pixels.view(np.uint8))[2]
        outline = cls(mask, shares(seen.shades[near][pixels]), brightness)
        return outline, np.add((near[1].start + left - _RIM, near[0].start + top - _RIM), outline.middle)

    @cached_property
    def area(self) -> int:
        """In pixels."""
        return int(np.count_nonzero(self.mask))

    @cached_property
    def size(self) -> float:
        """The side of a square of its area."""
        return float(self.area**0.5)

    @cached_property
    def middle(self) -> tuple[float, float]:
        """The x and y of its centre in `mask`."""
        moments = cv2.moments(self.mask.view(np.uint8))
        return moments["m10"] / moments["m00"] + 0.5, moments["m01"] / moments["m00"] + 0.5

    @cached_property
    def padded(self) -> Mask:
        """The mask and its rim."""
        return grown(self.mask, _RIM)

    @cached_property
    def rim(self) -> Mask:
        """The pixels just outside it."""
        return self.padded & ~self.mask

    @cached_property
    def own(self) -> Mask:
        """For each shade, whether it tells this object. If it has a hue, its greys may be only shadow."""
        own = self.shades >= min(_OWN, self.shades.max())
        own[NEUTRAL] &= not own[NEUTRAL + 1 :].any() or self.shades[NEUTRAL] > _MOSTLY
        return own

    @cached_property
    def own_share(self) -> float:
        """How much of it has its own shades, from 0 to 1."""
        return float(self.shades[self.own].sum())

    @cached_property
    def colour(self) -> str:
        """Its main hue, or how light it is if it has none."""
        if self.own[NEUTRAL + 1 :].any():
            return list(HUES)[self.shades[NEUTRAL + 1 :].argmax()]
        return "white" if self.brightness > _WHITE else "black" if self.brightness < _BLACK else "grey"

    def resembles(self, other: "Outline") -> bool:
        """Whether they have the same colours."""
        return bool(np.minimum(self._palette, other._palette).sum() > 0.5)

    def corner(self, centre: Vector) -> tuple[int, int]:
        """The left and top of `mask` in an image, for the object to have this centre."""
        x, y = centre.tolist()
        return round(x - self.middle[0]), round(y - self.middle[1])

    def under(self, image: NDArray[Any], centre: Vector, margin: int = 0) -> NDArray[Any]:
        """The part of an image that `mask` covers, and a margin."""
        (left, top), (height, width) = self.corner(centre), self.mask.shape
        return window(image, left - margin, top - margin, height + 2 * margin, width + 2 * margin)

    def paint(self, canvas: Mask, corner: tuple[int, int], centre: Vector, rim: bool = False) -> None:
        """Set its pixels in a window that has this left and top."""
        left, top = self.corner(centre)
        paint(canvas, left - corner[0], top - corner[1], self.padded if rim else self.mask)

    @cached_property
    def _palette(self) -> Vector:
        return self.shades * self.own / self.own_share


@dataclass(eq=False)
class TrackedObject:
    """The colour tracker's state for one object. Pixels are x and y in the image as it is worked on."""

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

    def box(self, image: Image) -> Box:
        """Left, top, right and bottom, as fractions of the image."""
        corner = np.array(self.outline.corner(self.centre))
        corners = np.array([corner, corner + self.outline.mask.shape[::-1]]) / image.shape[1::-1]
        left, top, right, bottom = corners.ravel().round(3).tolist()
        return left, top, right, bottom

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


@dataclass(eq=False)
class TimelineEntry:
    """One action of the hand, or a mark: when it happened, to what, and where."""

    deed: Deed
    time: float
    thing: TrackedObject | None
    """None if the hand did it where no object was known."""
    pixel: Vector | None
    """Where it happened."""
    onto: TrackedObject | None = None
    """What the thing was put on, or pushed to."""
    path: list[Vector] = field(default_factory=list)
    """The hand's positions on its way there, in metres."""
    height: float = 0.0
    """The hand's, in metres."""
    shown: bool = False
    """It is part of a demonstration."""


@dataclass
class Timeline:
    """The latest entries of each deed."""

    by_deed: dict[Deed, deque[TimelineEntry]] = field(default_factory=dict)
    watching: bool = False
    """What is added now is part of a demonstration."""

    def add(self, entry: TimelineEntry) -> TimelineEntry:
        """Append an entry, marked with whether it was only shown, and return it."""
        entry.shown = self.watching
        self.by_deed.setdefault(entry.deed, deque(maxlen=MAX_ENTRIES)).append(entry)
        return entry

    @property
    def entries(self) -> list[TimelineEntry]:
        """All of them, the earliest first."""
        return sorted((entry for kept in self.by_deed.values() for entry in kept), key=lambda e: e.time)

    def of(self, deed: Deed) -> list[TimelineEntry]:
        """Those of one deed. If a demonstration had any, only those: they are what an instruction means."""
        entries = list(self.by_deed.get(deed, ()))
        return [entry for entry in entries if entry.shown] or entries
