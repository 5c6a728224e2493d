"""Masks: the pixels that differ between images, and their connected patches.

Corners and centres are x and y.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Image, Vector

Mask = NDArray[np.bool_]

SLIGHT, CHANGED = 20, 30
"""Levels of a channel: within which a colour is the same, and from which a pixel has changed."""
IN_HAND = 0.08
"""Image widths from the hand within which a held object shows. Its centre lies within half of that."""
_SMALLEST_BLOB, _LARGEST_BLOB = 1.5e-4, 0.05
"""The share of the image that one of `blobs` takes up."""

SMALLEST, LARGEST = 2.5e-4, 0.08
"""A tracked object's share of the image."""
_FILLED = 255

Slices = tuple[slice, slice]


def difference(image: Image, other: Image) -> Image:
    """For each pixel, the most by which any of its channels differs between two images."""
    red, green, blue = cv2.split(cv2.absdiff(image, other))
    return np.asarray(cv2.max(cv2.max(red, green), blue))


def changed(image: Image, background: Image) -> Mask:
    """The pixels in which any channel differs from the background by more than `CHANGED`."""
    return difference(image, background) > CHANGED


def from_the_edge(labels: NDArray[np.uint8]) -> Mask:
    """The arm: each patch of one label, other than 0, that reaches the image's edge."""
    filled, (height, width) = labels.copy(), labels.shape
    seeds = [(x, y) for y in (0, height - 1) for x in _run_starts(labels[y])]
    seeds += [(x, y) for x in (0, width - 1) for y in _run_starts(labels[:, x])]
    for x, y in seeds:
        if 0 < filled[y, x] < _FILLED:
            cv2.floodFill(filled, None, (x, y), (_FILLED,), flags=8)
    return np.asarray(filled == _FILLED)


def blobs(mask: Mask) -> list[tuple[Vector, Mask]]:
    """Patches of an object's size that are not the arm, with their centres."""
    solid = opened(mask).view(np.uint8)
    _, labels, stats, centres = cv2.connectedComponentsWithStats(solid * ~from_the_edge(solid))
    shares = stats[:, cv2.CC_STAT_AREA] / mask.size
    sized = np.flatnonzero((shares > _SMALLEST_BLOB) & (shares < _LARGEST_BLOB))
    return [(centres[label] + 0.5, labels == label) for label in sized]


def distances(image: Image, centre: Vector | Sequence[float], reach: Sequence[float]) -> Vector:
    """Of each pixel from a centre, in units of a half width and a half height."""
    rows, columns = np.ogrid[: image.shape[0], : image.shape[1]]
    return np.asarray(np.hypot((columns - centre[0]) / reach[0], (rows - centre[1]) / reach[1]))


def unpadded(image: Image) -> Image:
    """Without the black bars that clients add above and below to make an image square."""
    lit = np.flatnonzero(image.reshape(len(image), -1).any(axis=1))
    bar = min(lit[0], len(image) - 1 - lit[-1]) if len(lit) > 16 else 0
    return image[bar : len(image) - bar]


class Components(NamedTuple):
    """The connected parts of a mask. Part 0 is what lies outside it."""

    labels: NDArray[np.uint16]
    boxes: list[list[int]]
    """For each: left, top, width, height and area."""

    @classmethod
    def of(cls, mask: Mask) -> "Components":
        """The connected parts of a mask."""
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), ltype=cv2.CV_16U)
        return cls(np.asarray(labels, np.uint16), boxes.tolist())

    def largest(self, count: int) -> list[int]:
        """The labels of so many that are not too small for an object, the largest first."""
        sized = [n for n, box in enumerate(self.boxes) if n and box[4] > SMALLEST * self.labels.size]
        return sorted(sized, key=lambda n: -self.boxes[n][4])[:count]

    def around(self, label: int) -> tuple[Slices, Mask]:
        """A window with a margin around a patch, and the patch's pixels in it."""
        left, top, width, height, _ = self.boxes[label]
        near = np.s_[max(top - 3, 0) : top + height + 3, max(left - 3, 0) : left + width + 3]
        return near, self.labels[near] == label


def resized(image: Image, width: int, height: int) -> Image:
    """The image at this size, by averaging its pixels."""
    if image.shape[:2] == (height, width):
        return image
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def opened(mask: Mask, radius: int = 1) -> Mask:
    """The mask without what is thinner than a square of that radius."""
    return np.asarray(cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _square(radius))).view(bool)


def grown(mask: Mask, radius: int) -> Mask:
    """The mask, grown by so many pixels in every direction."""
    return np.asarray(cv2.dilate(mask.view(np.uint8), _square(radius))).view(bool)


def contrast(image: Image, patch: Mask) -> float:
    """The share of the pixels beside a patch that have another colour."""
    beside = grown(patch, 3) & ~grown(patch, 1)
    colour = np.array(cv2.mean(image, patch.view(np.uint8))[:3])
    alike = cv2.inRange(image, colour - SLIGHT, colour + SLIGHT) > 0
    return int(np.count_nonzero(beside & ~alike)) / max(int(np.count_nonzero(beside)), 1)


def window(image: NDArray[Any], left: int, top: int, height: int, width: int) -> NDArray[Any]:
    """A part of an image. What lies beyond the image is zero."""
    if min(left, top) >= 0 and top + height <= len(image) and left + width <= image.shape[1]:
        return image[top : top + height, left : left + width]
    part = np.zeros((height, width), image.dtype)
    there, here = _overlap(image.shape, left, top, part.shape)
    part[here] = image[there]
    return part


def paint(canvas: Mask, left: int, top: int, mask: Mask) -> None:
    """Set a mask's pixels in a canvas."""
    there, here = _overlap(canvas.shape, left, top, mask.shape)
    canvas[there] |= mask[here]


def _run_starts(line: NDArray[np.uint8]) -> list[int]:
    return [0, *(np.flatnonzero(line[1:] != line[:-1]) + 1).tolist()]


def _square(radius: int) -> NDArray[np.uint8]:
    return np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)


def _overlap(whole: tuple[int, ...], left: int, top: int, part: tuple[int, ...]) -> tuple[Slices, Slices]:
    """Where a window and an image overlap: in the image, and in the window."""
    x, y = max(left, 0), max(top, 0)
    right, bottom = max(min(left + part[1], whole[1]), x), max(min(top + part[0], whole[0]), y)
    return np.s_[y:bottom, x:right], np.s_[y - top : bottom - top, x - left : right - left]
