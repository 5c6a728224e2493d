"""Colours in CIELAB, and histograms of them by which a thing is told from another."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from groundmem.frame import Image
from groundmem.models.detector import Floats
from groundmem.perception.blobs import Mask

WIDTH = 160
"""Pixels across an image when it is compared with another."""
DIFFERENT = 9.0
"""The distance between two colours from which they are not the same surface."""
_LIGHTNESS = 0.5
"""Lightness counts half, since the arm's shadow falls on everything."""
_BIN, _BINS = 8.0, (7, 20, 20)
"""A palette's step in each direction, and its shape."""
_SPILL = 0.2


def shrunk(image: Image) -> Image:
    """The image at `WIDTH` pixels across."""
    size = WIDTH, max(round(image.shape[0] * WIDTH / image.shape[1]), 1)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))


def lab_of(image: Image) -> Floats:
    """A smoothed copy, in which the distance between two pixels is how unlike they look."""
    lab = cv2.cvtColor(cv2.GaussianBlur(image * np.float32(1 / 255), (3, 3), 0), cv2.COLOR_RGB2Lab)
    return np.asarray(lab * np.array([_LIGHTNESS, 1, 1], np.float32))


def differs(first: Floats, second: Floats) -> Mask:
    """Where two CIELAB images do not show the same surface."""
    offsets = first - second
    return np.asarray(np.einsum("...i,...i->...", offsets, offsets) > DIFFERENT**2)


def bins(lab: Floats) -> NDArray[np.intp]:
    """Each colour's place in a palette."""
    places = (lab / _BIN + np.array([0, _BINS[1] / 2 + 0.5, _BINS[2] / 2 + 0.5])).astype(np.intp)
    return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(places, -1, 0)), _BINS, mode="clip"))


def palette(colours: Floats, weights: ArrayLike | None = None) -> Floats:
    """The share of these colours in each bin. Some spills into the next bins, since light varies."""
    each = None if weights is None else np.ravel(weights)
    counts = np.bincount(bins(colours).ravel(), each, np.prod(_BINS)).reshape(_BINS).astype(np.float32)
    for axis in range(3):
        counts = counts + _SPILL * (np.roll(counts, 1, axis) + np.roll(counts, -1, axis))
    return np.asarray(counts.ravel() / max(counts.sum(), 1e-9))


def belongs(colours: Floats, own: Floats, other: Floats) -> Floats:
    """For each colour, the chance that it comes from the palette `own` and not from `other`."""
    return np.asarray((own / (own + other + 1e-4))[bins(colours)])


def agreement(first: Floats, second: Floats) -> float:
    """Of two palettes, from 0 to 1: the Bhattacharyya coefficient."""
    return float(np.sqrt(first * second).sum())
