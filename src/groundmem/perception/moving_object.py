"""Following an object that moves outside the hand, in the front view."""

from collections.abc import Iterable, Iterator
from math import hypot

import cv2
import numpy as np

from groundmem.frame import Frame, Image, Vector
from groundmem.perception.blobs import IN_HAND, Mask, blobs, changed
from groundmem.perception.scene import Region, Scene, Spot

_SPACING = 0.195
"""Seconds from one look to the next."""


def extend_trail(scene: Scene, name: str | None, frames: Iterable[Frame]) -> None:
    """Note where, of all that has moved since the first image, the thing nearest a target is."""
    region = scene.region(name)
    if region is None or region.pixel is None:
        return
    trail = scene.trails.setdefault(str(name), [])
    for frame in frames:
        if (not trail or frame.time >= trail[-1].time + _SPACING) and frame.shows(scene.camera):
            offsets = [tuple(_offset(scene, region, pixel).tolist()) for pixel in _movers(scene, frame)]
            trail.append(Spot(frame.time, min(offsets, key=lambda offset: hypot(*offset), default=())))


def _movers(scene: Scene, frame: Frame) -> Iterator[Vector]:
    first, image, hand = scene.first[scene.camera].rgb, scene.image(frame), scene.pixel(frame.position)
    for pixel, blob in blobs(changed(image, first)):
        part_of_hand = hand is not None and np.hypot(*(pixel - hand)) < IN_HAND * image.shape[1] / 2
        # The place that an object has left differs from the first image too, but no longer stands out.
        if not part_of_hand and _contrast(image, blob) > _contrast(first, blob):
            yield pixel


def _contrast(image: Image, blob: Mask) -> float:
    around = (cv2.dilate(blob.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0) & ~blob
    return float(np.abs(image[blob] - np.median(image[around], axis=0)).mean())


def _offset(scene: Scene, region: Region, pixel: Vector) -> Vector:
    assert region.pixel is not None and region.reach is not None
    position = None if region.position is None else scene.position(pixel, region.position[2])
    if position is None or region.position is None:
        return (pixel - region.pixel) / region.reach
    return (position - region.position)[:2] / region.radius
