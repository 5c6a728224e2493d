"""An object's shape and colours, and where in an image they fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Vector
from groundmem.perception.blobs import Mask
from groundmem.perception.colours import HUES
from groundmem.perception.objects.backdrop import NEUTRAL, SHADES, Foreground, grown, opened, patches

_OWN = 0.15
"""The share of an object from which a shade is one of its own."""
_NECK = 0.62
"""Two things touch where a patch narrows to this share of its width."""
_RIM = 2
"""Pixels around an outline, in which a blurred edge may still be its own."""
_WHITE, _BLACK = 190, 70


@dataclass(frozen=True, eq=False)
class Outline:
    """How an object looked when it was last seen whole."""

    mask: Mask
    """Its pixels, with a margin all round."""
    shades: Vector
    """The share of it that has each shade."""
    brightness: float

    @classmethod
    def cut(cls, pixels: Mask, corner: Vector, seen: Foreground) -> tuple["Outline", Vector]:
        """The outline of some pixels of a window that has this top left corner, and their centre."""
        left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
        mask, corner = pixels[top : top + height, left : left + width], corner + np.array([left, top])
        shades = np.bincount(window(seen.shades, corner, mask.shape)[mask], minlength=SHADES) / mask.sum()
        outline = cls(
            np.pad(mask, _RIM), shades, float(window(seen.hsv[..., 2], corner, mask.shape)[mask].mean())
        )
        return outline, corner - _RIM + outline.middle

    @cached_property
    def area(self) -> int:
        return int(self.mask.sum())

    @cached_property
    def size(self) -> float:
        """The side of a square of its area."""
        return float(self.area**0.5)

    @cached_property
    def middle(self) -> Vector:
        """The x and y of its centre in `mask`."""
        return np.array(np.nonzero(self.mask)[::-1]).mean(axis=1) + 0.5

    @cached_property
    def padded(self) -> Mask:
        """The mask and its rim."""
        return grown(self.mask, _RIM)

    @cached_property
    def rim(self) -> Mask:
        return self.padded & ~self.mask

    @cached_property
    def own(self) -> Mask:
        """For each shade, whether this object has it."""
        return self.shades >= min(_OWN, self.shades.max())

    @property
    def colour(self) -> str:
        """Its main hue, or how light it is if it has none."""
        if self.own[NEUTRAL + 1 :].any():
            return list(HUES)[self.shades[NEUTRAL + 1 :].argmax()]
        return "white" if self.brightness > _WHITE else "black" if self.brightness < _BLACK else "grey"

    def resembles(self, other: "Outline") -> bool:
        """Whether they have the same colours."""
        return bool(np.minimum(self.shades, other.shades).sum() > 0.6)

    def corner(self, centre: Vector) -> Vector:
        """The top left of `mask` in an image, for the object to have this centre."""
        return (centre - self.middle).round()

    def under(self, image: NDArray[Any], centre: Vector, margin: int = 0) -> NDArray[Any]:
        """The part of an image that `mask` covers, and a margin."""
        height, width = self.mask.shape
        return window(image, self.corner(centre) - margin, (height + 2 * margin, width + 2 * margin))

    def paint(self, canvas: Mask, corner: Vector, centre: Vector, rim: bool = False) -> None:
        """Set its pixels in a window that has this top left corner."""
        paint(canvas, self.corner(centre) - corner, self.padded if rim else self.mask)


def paint(canvas: Mask, corner: Vector, mask: Mask) -> None:
    """Set a mask's pixels in a canvas, with its top left at `corner`."""
    there, here = _overlap(canvas.shape, corner, mask.shape)
    canvas[there] |= mask[here]


def window(image: NDArray[Any], corner: Vector, shape: tuple[int, ...]) -> NDArray[Any]:
    """A part of an image. What lies beyond the image is zero."""
    there, here = _overlap(image.shape, corner, shape)
    if image[there].shape == shape:
        return image[there]
    part = np.zeros(shape, image.dtype)
    part[here] = image[there]
    return part


def separate(pixels: Mask, shades: NDArray[np.uint8]) -> Iterator[Mask]:
    """The objects of one patch: its solid parts of one shade, and what is left, which may be patterned."""
    rest = pixels.copy()
    for shade in np.unique(shades[pixels]):
        plain = pixels & (shades == shade)
        labels, stats = patches(grown(opened(plain, 2), 2) & plain)
        rest &= ~grown(labels > 0, 1)
        for label in range(1, len(stats)):
            yield from _cut_at_necks(labels == label)
    labels, stats = patches(opened(rest))
    yield from (labels == label for label in range(1, len(stats)))


def _cut_at_necks(pixels: Mask) -> list[Mask]:
    depth = cv2.distanceTransform(pixels.view(np.uint8), cv2.DIST_L2, 3)
    shallow = (depth <= _NECK * depth.max()).view(np.uint8)
    _, nearest = cv2.distanceTransformWithLabels(shallow, cv2.DIST_L2, 3)
    return [pixels & (nearest == label) for label in range(1, int(nearest.max()) + 1)]


def _overlap(whole: tuple[int, ...], corner: Vector, part: tuple[int, ...]) -> tuple[tuple[slice, ...], ...]:
    """Where a window and an image overlap: in the image, and in the window."""
    left, top = int(corner[0]), int(corner[1])
    x, y = max(left, 0), max(top, 0)
    right, bottom = max(min(left + part[1], whole[1]), x), max(min(top + part[0], whole[0]), y)
    return (slice(y, bottom), slice(x, right)), (slice(y - top, bottom - top), slice(x - left, right - left))
