"""The scene without its objects, and what stands out from it in an image."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Image
from groundmem.perception.blobs import CHANGED, Mask
from groundmem.perception.colours import HUES

NEUTRAL = 1
SHADES = NEUTRAL + 1 + len(HUES)
"""A pixel's shade is 0 for the backdrop, `NEUTRAL` for white, grey or black, and then one for each hue."""
SMALLEST, LARGEST = 2.5e-4, 0.08
"""An object's share of the image."""
_PALE, _DULL = 60, 30
"""The saturation, and the range of its channels, below which a pixel has no hue. Both are out of 255."""
_SPREADS = 5
"""A pixel is not of the surface if it is off by so many times the surface's own median deviation."""
_LEAST, _MOST = (14, 14, 14, 45), (30, 30, 30, 75)
"""The limits of that, in levels of its three tints and its brightness."""
_COARSE, _WINDOW = 64, 25
"""The surface is the median of a window, in an image of so many pixels across."""
_EDGED = 0.7
"""The share of an object's surroundings that has another colour."""
_MOST_GHOSTS = 16
"""Patches that are tried in one image."""
_APART = np.abs((np.arange(256)[:, None] * 2 - [hue for hue, _ in HUES.values()] + 180) % 360 - 180)
_SHADE_OF_HUE = (NEUTRAL + 1 + (_APART - [width for _, width in HUES.values()]).argmin(axis=1)).astype(
    np.uint8
)


class Patches(NamedTuple):
    """The connected parts of a mask. Part 0 is what lies outside it."""

    labels: NDArray[np.int32]
    stats: NDArray[np.int32]
    """A row for each: left, top, width, height and area."""


@dataclass
class Foreground:
    """What one image shows in front of the backdrop."""

    image: Image
    hsv: Image
    shades: NDArray[np.uint8]
    arm: Mask
    """Whatever has one shade and reaches the image's edge, or is too large for an object."""

    @cached_property
    def patches(self) -> Patches:
        return patches(self.shades > 0)

    @cached_property
    def on_arm(self) -> Mask:
        """For each of the `patches`, whether it touches the arm."""
        return np.bincount(self.patches.labels[self.arm], minlength=len(self.patches.stats)) > 0


@dataclass
class Backdrop:
    """The first image, with the surface around its objects painted over them until it has been seen."""

    image: Image
    surface: Image
    tolerance: Image
    """Of each pixel's three tints and its brightness."""
    unsure: Mask
    """Where the first image showed something other than the surface, and no later one has."""
    fixtures: NDArray[np.uint8]
    """The shades of what reached into the first image from its edge, such as the arm and its base."""

    @classmethod
    def of(cls, first: Image) -> "Backdrop":
        height, width = first.shape[:2]
        small = cv2.resize(
            first, (_COARSE, max(_COARSE * height // width, 1)), interpolation=cv2.INTER_NEAREST
        )
        median = _median(small)
        spread = _median(cv2.absdiff(_tints(small), _tints(median))).astype(int)
        tolerance = np.clip(_SPREADS * spread, _LEAST, _MOST).astype(np.uint8)
        surface, tolerance = (
            np.asarray(cv2.resize(coarse, (width, height))) for coarse in (median, tolerance)
        )
        unlike = _unlike(first, surface, tolerance)
        shades = _shades(_hsv(first), opened(unlike))
        sprawling = _sprawling(shades)
        objects = _edged((shades > 0) & ~sprawling, first)
        painted = np.where((grown(objects, 1) & unlike)[..., None], surface, first)
        labels, stats = patches(sprawling)
        fixtures = shades * (sprawling & (stats[:, 4] < 2 * LARGEST * labels.size)[labels])
        return cls(painted, surface, tolerance, grown(shades > 0, 1), fixtures)

    def subtract(self, image: Image) -> Foreground:
        """What stands out in an image. Where it shows the surface for the first time, that is learned."""
        gain = np.median(self.image[::8, ::8].sum(axis=2) / (image[::8, ::8].sum(axis=2) + 1e-3))
        if 0.04 < abs(gain - 1) < 1:  # The exposure has changed.
            image = np.asarray(cv2.convertScaleAbs(image, alpha=float(gain)))
        red, green, blue = cv2.split(cv2.absdiff(image, self.image))
        differs = np.asarray(cv2.max(cv2.max(red, green), blue) > CHANGED)
        if (doubtful := np.flatnonzero(differs & self.unsure)).size:
            pixels = (
                whole.reshape(1, differs.size, -1)[:, doubtful]
                for whole in (image, self.surface, self.tolerance)
            )
            bare = np.unravel_index(doubtful[~_unlike(*pixels)[0]], differs.shape)
            self.image[bare], self.unsure[bare], differs[bare] = image[bare], False, False
        hsv = _hsv(image)
        shades = _shades(hsv, opened(differs))
        # The arm does not differ from the backdrop where it stood at first, but it is joined through there.
        joined = np.where(self.unsure & (shades == 0), self.fixtures, shades)
        return Foreground(image, hsv, shades, _sprawling(joined) & (shades > 0))

    def absorb(self, novel: Mask, seen: Foreground) -> Mask:
        """Learn, and leave out, the patches that are only the surface where something used to be."""
        solid = opened(novel)
        if not solid.any():
            return novel
        (labels, stats), novel = patches(solid), novel.copy()
        for label in range(1, min(len(stats), _MOST_GHOSTS)):
            near = _around(stats[label])
            patch = labels[near] == label
            if _contrast(seen.image[near], patch) < min(_contrast(self.image[near], patch), 1 - _EDGED / 2):
                whole = grown(patch, 2) & (patch | (seen.shades[near] == 0) | novel[near])
                self.image[near][whole], novel[near][whole] = seen.image[near][whole], False
        return novel


def patches(mask: Mask) -> Patches:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return Patches(np.asarray(labels), np.asarray(stats))


def opened(mask: Mask, radius: int = 1) -> Mask:
    """The mask without what is thinner than a square of that radius."""
    return np.asarray(cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _square(radius))).view(bool)


def grown(mask: Mask, radius: int) -> Mask:
    return np.asarray(cv2.dilate(mask.view(np.uint8), _square(radius))).view(bool)


def _square(radius: int) -> NDArray[np.uint8]:
    return np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)


def _median(image: cv2.typing.MatLike) -> Image:
    half = _WINDOW // 2
    mirrored = cv2.copyMakeBorder(image, half, half, half, half, cv2.BORDER_REFLECT)
    return np.asarray(cv2.medianBlur(mirrored, _WINDOW))[half:-half, half:-half]


def _edged(mask: Mask, image: Image) -> Mask:
    """The patches that differ from what is right beside them. The others are corners of some surface."""
    labels, stats = patches(mask)
    edged = np.zeros(len(stats), bool)
    for label in np.flatnonzero(stats[1:, 4] > SMALLEST * mask.size) + 1:
        near = _around(stats[label])
        edged[label] = _contrast(image[near], labels[near] == label) > _EDGED
    return edged[labels]


def _around(stats: NDArray[np.int32]) -> tuple[slice, slice]:
    left, top, width, height, _ = stats
    return np.s_[max(top - 3, 0) : top + height + 3, max(left - 3, 0) : left + width + 3]


def _contrast(image: Image, patch: Mask) -> float:
    """The share of the pixels beside a patch that have another colour."""
    beside = image[grown(patch, 3) & ~grown(patch, 1)]
    return float((np.abs(beside - np.median(image[patch], axis=0)).max(axis=1, initial=0) > CHANGED).mean())


def _tints(image: Image) -> Image:
    """Each channel's share of the light, which shading and grain leave alone, and the brightness."""
    total = image.sum(axis=2, keepdims=True, dtype=np.float32)
    return np.concatenate([255 * (image + np.float32(10)) / (total + 30), total / 3], axis=2).astype(np.uint8)


def _unlike(image: Image, surface: Image, tolerance: Image) -> Mask:
    return np.asarray((cv2.absdiff(_tints(image), _tints(surface)) > tolerance).any(axis=2))


def _hsv(image: Image) -> Image:
    return np.asarray(cv2.cvtColor(cv2.medianBlur(image, 3), cv2.COLOR_RGB2HSV))


def _shades(hsv: Image, mask: Mask) -> NDArray[np.uint8]:
    hue, saturation, brightness = cv2.split(hsv)
    shades = np.asarray(cv2.LUT(hue, _SHADE_OF_HUE))
    shades[(saturation < _PALE) | (cv2.multiply(saturation, brightness, scale=1 / 255) < _DULL)] = NEUTRAL
    return shades * mask


def _sprawling(shades: NDArray[np.uint8]) -> Mask:
    edge = np.concatenate([shades[0], shades[-1], shades[:, 0], shades[:, -1]])
    sprawling = np.zeros(shades.shape, bool)
    areas, at_edge = (
        cv2.calcHist([shades], [0], None, [SHADES], [0, SHADES]),
        np.bincount(edge, minlength=SHADES),
    )
    for shade in range(1, SHADES):
        if at_edge[shade] or areas[shade] > LARGEST * shades.size:
            labels, stats = patches(shades == shade)
            left, top, width, height, area = stats.T
            inside = (left > 0) & (top > 0) & (left + width < shades.shape[1]) & (top + height < len(shades))
            for label in np.flatnonzero(~inside | (area > LARGEST * shades.size)):
                sprawling |= labels == label if label else False
    return sprawling
