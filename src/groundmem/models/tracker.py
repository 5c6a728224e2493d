"""Point tracking."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Image

Points = NDArray[np.float32]
"""(n, 2) of x, y in pixels."""
_WINDOW, _LEVELS = (11, 11), 3
_ROUND_TRIP = 1.5
"""Pixels by which the way back may miss."""
_RESIDUAL = 18.0
"""Mean grey levels by which a point's surroundings may change in one step."""


class Tracks(NamedTuple):
    """Where each point ended, and whether it still shows."""

    ends: Points
    """Where each point is in the last image."""
    visible: NDArray[np.bool_]
    """Whether it was followed all the way."""


class Tracker(Protocol):
    """Whatever follows points through images."""

    def track(self, images: Sequence[Image], points: Points) -> Tracks:
        """Follow points of the first image through the rest."""


class LucasKanade:
    """OpenCV's pyramidal Lucas-Kanade. A point is lost when tracking it back does not return."""

    def track(self, images: Sequence[Image], points: Points) -> Tracks:
        """Where these points of the first image are in the last, and which were never lost."""
        visible = np.ones(len(points), dtype=bool)
        for earlier, later in pairwise(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images):
            # Coarse levels drag a small still object along with its background, so the finest level
            # also tries alone, and the better match wins.
            far, far_error = self._step(earlier, later, points, _LEVELS)
            near, near_error = self._step(earlier, later, points, 0)
            points = np.where((near_error < far_error)[:, None], near, far)
            visible &= np.minimum(near_error, far_error) < _RESIDUAL
        return Tracks(points, visible)

    def _step(
        self, earlier: np.ndarray, later: np.ndarray, points: Points, levels: int
    ) -> tuple[Points, Points]:
        def flow(source: np.ndarray, goal: np.ndarray, start: Points) -> tuple[np.ndarray, ...]:
            return cv2.calcOpticalFlowPyrLK(
                source, goal, start, start.copy(), winSize=_WINDOW, maxLevel=levels
            )

        ends, found, error = flow(earlier, later, points)
        back, returned, _ = flow(later, earlier, ends)
        good = (found & returned).ravel().astype(bool) & (np.hypot(*(back - points).T) < _ROUND_TRIP)
        return ends, np.where(good, error.ravel(), np.inf)
