"""Following points from photo to photo, by dense optical flow."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np

from groundmem.frame import Image
from groundmem.models.detector import Floats
from groundmem.perception.blobs import Mask
from groundmem.perception.by_name.photo import Photo


def follow(pixels: Mask, photos: Sequence[Photo]) -> Floats:
    """Where the first photo's `pixels` are in the last: x and y as fractions, a row a point still in view."""
    size = np.array(pixels.shape[::-1])
    points = np.argwhere(pixels)[:, ::-1].astype(np.float32)
    for earlier, later in pairwise(photos):
        x, y = points.round().astype(int).T
        points = points + _flow(earlier, later)[y, x]
        points = points[((points > 0) & (points < size - 1)).all(axis=1)]
    return np.asarray(points / size, np.float32)


@lru_cache(64)
def _flow(earlier: Photo, later: Photo) -> Floats:
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)
    estimator.setPatchStride(4)
    estimator.setVariationalRefinementIterations(2)
    return np.asarray(estimator.calc(_grey(earlier), _grey(later), np.zeros(0, np.float32)))


def _grey(photo: Photo) -> Image:
    """With its mean brightness fixed, since a camera on the hand changes its exposure as it moves."""
    grey = photo.hsv[..., 2]
    return np.asarray(cv2.convertScaleAbs(grey, alpha=100 / (grey.mean() + 1)))
