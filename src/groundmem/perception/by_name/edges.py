"""Edges, and which of them two images have in common."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.models.detector import Floats
from groundmem.perception.blobs import Mask

_EDGE = 1.2
"""The change of colour from one pixel to the next that makes an edge."""
_ASKEW = 0.12
"""By how much the sum of their directions may fall short, for edges that count as parallel."""


class Edges(NamedTuple):
    """Where an image has an edge, and in which direction."""

    mask: Mask
    direction: NDArray[np.complex64]
    """On an edge, a unit number at twice its angle, so that either side may be the brighter. Elsewhere 0."""

    @classmethod
    def of(cls, lab: Floats) -> "Edges":
        """From the structure tensor of a CIELAB image."""
        across, down = (cv2.Sobel(lab, cv2.CV_32F, x, y, scale=1 / 8) for x, y in ((1, 0), (0, 1)))
        tensor = np.stack([(across**2 - down**2).sum(axis=2), (2 * across * down).sum(axis=2)], axis=2)
        tensor = cv2.GaussianBlur(tensor, (3, 3), 0)
        gradient = tensor.view(np.complex64)[..., 0]
        mask = np.abs(gradient) > _EDGE**2
        return cls(mask, gradient * mask / (np.abs(gradient) + 1e-6))


def lasting(images: Sequence[Edges], at_least: int | None = None) -> Mask:
    """The edges that so many of these have in the same place and direction. By default, all."""
    summed = np.sum([edges.direction for edges in images], axis=0)
    return np.asarray(np.abs(summed) > (at_least or len(images)) - _ASKEW)


def widened(mask: Mask, pixels: int) -> Mask:
    """The mask, grown by so many pixels in every direction."""
    return np.asarray(cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0)
