"""The surface that things stand on, as one image suggests it: the usual colour around each pixel."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Image
from groundmem.perception.blobs import Mask

_COARSE, _WINDOW = 64, 25
"""It is the median of a window, in an image of so many pixels along its longer side."""
_SPREADS = 5
"""A pixel is not of the surface if it is off by so many times the surface's own median deviation."""
_LEAST, _MOST = (14, 14, 14, 28), (30, 30, 30, 75)
"""The limits of that, in levels of its three tints and its brightness."""
_CLUTTERED = 0.06
"""The share of an image that is not of the surface, from which it is more than some things on a table."""


class Surface(NamedTuple):
    """Its colour at each pixel, the tints of that, and how far a pixel may differ from them."""

    image: Image
    tints: Image
    tolerance: Image

    @classmethod
    def coarse(cls, image: Image) -> "Surface":
        """The table's colour and its spread, estimated on a shrunk image."""
        small = _shrunk(image)
        median = _median(small)
        spread = _median(cv2.absdiff(_tints(small), _tints(median))).astype(int)
        return cls(median, _tints(median), np.clip(_SPREADS * spread, _LEAST, _MOST).astype(np.uint8))

    @classmethod
    def of(cls, image: Image) -> "Surface":
        """The `coarse` estimate, at the image's own size."""
        return cls(
            *(np.asarray(cv2.resize(part, image.shape[1::-1]), np.uint8) for part in cls.coarse(image))
        )

    def differs(self, image: Image) -> Mask:
        """Where an image does not show it."""
        within = cv2.subtract(cv2.absdiff(_tints(image), self.tints), self.tolerance)
        return np.asarray(within.view(np.uint32)[..., 0] > 0)

    def at(self, pixels: NDArray[np.intp]) -> "Surface":
        """Those of its flattened pixels, as one row."""
        return Surface(*(row_of(part, pixels) for part in self))


def is_cluttered(image: Image) -> bool:
    """Whether much of the image is unlike a plain surface."""
    return bool(Surface.coarse(image).differs(_shrunk(image)).mean() > _CLUTTERED)


def row_of(image: Image, pixels: NDArray[np.intp]) -> Image:
    """These pixels, by their flat index, as an image of one row."""
    return image.reshape(-1, image.shape[2]).take(pixels, axis=0)[None]


def _shrunk(image: Image) -> Image:
    size = [max(_COARSE * side // max(image.shape[:2]), 1) for side in image.shape[1::-1]]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_NEAREST), np.uint8)


def _median(image: cv2.typing.MatLike) -> Image:
    half = _WINDOW // 2
    mirrored = cv2.copyMakeBorder(image, half, half, half, half, cv2.BORDER_REFLECT)
    return np.ascontiguousarray(cv2.medianBlur(mirrored, _WINDOW)[half:-half, half:-half], np.uint8)


def _tints(image: Image) -> Image:
    """Each channel's share of the light, which shading and grain leave alone, and the brightness."""
    channels = [channel + np.float32(10) for channel in cv2.split(image)]  # Or the dark would be all noise.
    total = sum(channels[1:], channels[0])
    parts = [*(255 * channel / total for channel in channels), total / 3 - 10]
    return np.asarray(cv2.merge([part.astype(np.uint8) for part in parts]), np.uint8)
