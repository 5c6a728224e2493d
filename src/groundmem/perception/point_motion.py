"""What moved with the hand, from points tracked in each view."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from groundmem.frame import Image, Vector
from groundmem.models.tracker import Points, Tracker
from groundmem.perception.blobs import SLIGHT, difference, distances, grown, opened, unpadded
from groundmem.scene_object import Box

COHERENT = 3
"""The least number of points that must move alike."""
_WIDTH = 192
"""Images are tracked at this width, and the distances below are in its pixels."""
_STILL = 2.5
_MOVED = 7.0


class RidingPoints(NamedTuple):
    """Counts of points in the grip that the scene's motion would have displaced."""

    riding: int
    left: int
    outlined: bool = False
    """A patch kept its colour and its outline. A plain object has no other points than its corners,
    and on a busy table those are lost."""

    @property
    def carried(self) -> bool:
        """Whether an outline or enough points have ridden with the hand."""
        return self.outlined or (self.riding >= COHERENT and self.riding * 10 >= self.left)


def ride(images: Sequence[Image], grip: Box, tracker: Tracker) -> RidingPoints:
    """To a wrist camera a held object stands still while the scene sweeps past.

    Stillness alone is no proof: the spot that the camera backs away from stands still too, and so does
    a frozen picture. A point counts only where the scene's own motion would have moved it.
    """
    views = [_scaled(unpadded(image)) for image in images]
    inside = np.zeros(views[0].shape[:2], bool)
    left, top, right, bottom = np.round(np.tile(inside.shape[::-1], 2) * grip).astype(int)
    inside[top:bottom, left:right] = True
    held, around = _corners(views[0], inside, 40), _corners(views[0], ~inside, 100)
    if not len(held):
        return RidingPoints(0, 0)
    points = np.concatenate([held, around])
    ends, visible = tracker.track(views, points)
    travel = np.hypot(*(ends - points).T)
    expected = _scene_travel(held, points, ends, visible, travel)
    would_move = expected > _MOVED
    travel, visible = travel[: len(held)], visible[: len(held)]
    riding = visible & (travel < np.clip(0.25 * expected, _STILL, _MOVED - 2))
    outlined = would_move.sum() >= COHERENT and _outline_stays(views, inside)
    return RidingPoints(int((would_move & riding).sum()), int((would_move & ~riding).sum()), bool(outlined))


def front_motion(images: Sequence[Image], tracker: Tracker, near: Vector | None) -> Vector:
    """The median x, y motion of the points that respond most, as a fraction of the image's width."""
    views = [_scaled(image) for image in images]
    mask = grown(difference(views[0], views[-1]) > 25, 2)
    if near is not None:
        mask &= distances(views[0], near * _WIDTH / images[0].shape[1], (1, 1)) < 0.15 * _WIDTH
    points = _corners(views[0], mask, 40)
    if len(points):
        ends, visible = tracker.track(views, points)
        motion = (ends - points)[visible]
        if len(motion) >= 3:
            responsive = np.argsort(-np.hypot(*motion.T))[: max(3, len(motion) // 3)]
            return np.asarray(np.median(motion[responsive], axis=0) / _WIDTH)
    return np.zeros(2)


def _scene_travel(held: Points, points: Points, ends: Points, visible: np.ndarray, travel: Vector) -> Vector:
    """How far the scene's motion would have taken each held point."""
    moving = visible & (travel > _STILL)
    if moving.sum() >= 4:
        motion, inliers = cv2.estimateAffinePartial2D(points[moving], ends[moving], ransacReprojThreshold=4)
        if motion is not None and inliers.sum() >= 4:
            return np.asarray(np.hypot(*(held @ motion[:, :2].T + motion[:, 2] - held).T))
    # A scene that moved too far to be followed has moved everywhere.
    swept = (~visible | (travel > _MOVED)).mean() > 0.4
    return np.full(len(held), 2 * _MOVED if swept else 0.0)


def _outline_stays(views: Sequence[Image], inside: np.ndarray) -> bool:
    """Whether the largest unchanged patch is bounded by an edge both before and after.

    What stays behind shrinks or slides, so its unchanged part is bounded by an edge only once.
    """
    kernel = np.ones((3, 3), np.uint8)
    first, last = (
        difference(np.asarray(cv2.dilate(view, kernel)), np.asarray(cv2.erode(view, kernel)))
        for view in (views[0], views[-1])
    )
    edges = np.minimum(first, last) > 40
    steady = difference(reduce(np.maximum, views), reduce(np.minimum, views)) < SLIGHT
    plain = opened(inside & ~edges & steady).view(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(plain, connectivity=4)
    areas = stats[1:, cv2.CC_STAT_AREA]
    if not len(areas) or areas.max() < 0.1 * inside.sum():
        return False
    patch = labels == 1 + areas.argmax()
    return bool(edges[grown(patch, 1) & ~patch].mean() > 0.8)


def _corners(image: Image, mask: np.ndarray, count: int) -> Points:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    # Sensor noise has corners too, so a corner needs contrast of its own and not just the most around.
    sharp = cv2.cornerMinEigenVal(grey, 5) > 6e-4
    found = cv2.goodFeaturesToTrack(grey, count, 0.01, 4, mask=(mask & sharp).astype(np.uint8), blockSize=5)
    return np.empty((0, 2), np.float32) if found is None else found.reshape(-1, 2).astype(np.float32)


def _scaled(image: Image) -> Image:
    height = max(16, round(image.shape[0] * _WIDTH / image.shape[1]))
    method = cv2.INTER_AREA if image.shape[1] > _WIDTH else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(image, (_WIDTH, height), interpolation=method))
