"""Colours in CIELAB, and histograms of them by which a thing is told from another."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Image, crop
from groundmem.models.detector import Floats
from groundmem.perception.blobs import Mask
from groundmem.perception.by_name import boxes

DIFFERENT = 9.0
"""The distance between two colours from which they are not the same surface."""
_LIGHTNESS = 0.5
"""Lightness counts half, since the arm's shadow falls on everything."""
_BIN, _BINS = 8.0, (7, 20, 20)
"""A palette's step in each direction, and its shape."""
_COARSE_BIN, _COARSE_BINS = 12.0, (5, 11, 11)
"""Those of a patch's palette, which has few pixels to fill it."""
_SPILL = 0.2
_OWN = 0.62
"""The chance from which a pixel of a box is taken for the thing's, and not the background's."""


class Figure(NamedTuple):
    """The pixels of a box whose colours are the thing's own, and not those around it."""

    box: list[float]
    mask: Mask
    palette: Floats
    around: Floats
    """The palette of a band around the box."""

    @classmethod
    def of(cls, places: NDArray[Any], box: Floats) -> "Figure":
        """`places` are the `bins` of an image."""
        within, wider = crop(places, box.tolist()), crop(places, boxes.grown(box, 1.4, 0.012).tolist())
        inner, around = _counts(within), _spread(_counts(wider) - _counts(within))
        mask = (_spread(inner) / (_spread(inner) + around + 1e-4))[within] > _OWN
        mask |= mask.mean() < 0.12
        return cls(box.tolist(), mask, of_bins(within[mask]), around)

    @property
    def size(self) -> int:
        """In pixels."""
        return int(self.mask.sum())

    def pixels(self, image: NDArray[Any]) -> NDArray[Any]:
        """Its pixels in an image of the same size."""
        return np.asarray(crop(image, self.box)[self.mask])


def shrunk(image: Image, width: int) -> Image:
    """The image at so many pixels across."""
    size = width, max(round(image.shape[0] * width / image.shape[1]), 1)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))


def lab_of(image: Image) -> Floats:
    """A smoothed copy, in which the distance between two pixels is how unlike they look."""
    lab = cv2.cvtColor(cv2.GaussianBlur(image * np.float32(1 / 255), (3, 3), 0), cv2.COLOR_RGB2Lab)
    return np.asarray(lab * np.array([_LIGHTNESS, 1, 1], np.float32))


def differs(first: Floats, second: Floats) -> Mask:
    """Where two CIELAB images do not show the same surface."""
    offsets = first - second
    return np.asarray(np.einsum("...i,...i->...", offsets, offsets) > DIFFERENT**2)


def bins(lab: Floats, step: float = _BIN, shape: tuple[int, int, int] = _BINS) -> NDArray[np.intp]:
    """Each colour's place in a palette."""
    places = (lab / np.float32(step) + np.array([0, shape[1] / 2 + 0.5, shape[2] / 2 + 0.5], "f4")).astype(
        np.intp
    )
    return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(places, -1, 0)), shape, mode="clip"))


def of_bins(places: NDArray[Any]) -> Floats:
    """A palette: the share of these `bins` in each. Some spills into the next, since light varies."""
    return _spread(_counts(places))


def of_cells(lab: Floats, grid: tuple[int, ...]) -> Floats:
    """A coarse palette for each cell of a grid over the image, row by row."""
    rows, columns = (
        np.arange(pixels) * cells // pixels for pixels, cells in zip(lab.shape[:2], grid, strict=True)
    )
    size = int(np.prod(_COARSE_BINS))
    places = (rows[:, None] * grid[1] + columns) * size + bins(lab, _COARSE_BIN, _COARSE_BINS)
    return _spread(np.bincount(places.ravel(), minlength=grid[0] * grid[1] * size).reshape(-1, *_COARSE_BINS))


def agreement(first: Floats, second: Floats) -> float:
    """Of two palettes, from 0 to 1: the Bhattacharyya coefficient."""
    return float(np.sqrt(first * second).sum())


def _counts(places: NDArray[Any]) -> NDArray[np.intp]:
    return np.bincount(places.ravel(), minlength=int(np.prod(_BINS))).reshape(_BINS)


def _spread(counts: NDArray[Any]) -> Floats:
    """Shares, with the last three axes made one."""
    spilt = counts.astype(np.float32)
    for axis in (-3, -2, -1):
        spilt += _SPILL * (np.roll(spilt, 1, axis) + np.roll(spilt, -1, axis))
    flat = spilt.reshape(*counts.shape[:-3], -1)
    return np.asarray(flat / (flat.sum(axis=-1, keepdims=True) + 1e-9))
