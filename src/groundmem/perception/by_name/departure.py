"""Two signs that a thing in a fixed camera's photo has since left its place."""

import cv2
import numpy as np

from groundmem.models.detector import Floats
from groundmem.perception.blobs import Mask
from groundmem.perception.by_name import boxes
from groundmem.perception.by_name.palette import DIFFERENT, belongs, palette
from groundmem.perception.by_name.photo import Photo, Thing

_SHIFT, _ONWARD = 2.5, 1.5
"""Pixels that a thing must have moved in all, and in the later part of the carry."""
_BETTER = 0.4
"""A thing has moved if its mismatch at another place is below this share of that at its own."""


def uncovered(thing: Thing, photo: Photo, fresh: Mask, arm: Floats) -> float:
    """The share of a thing's place where `photo` shows, among its `fresh` pixels, the surface around it."""
    surface = palette(thing.photo.lab[thing.surroundings & ~fresh])
    bare = belongs(photo.lab[thing.figure], surface, 0.3 * (thing.palette + arm)) > 0.5
    return float((bare & fresh[thing.figure]).mean())


def is_moving(thing: Thing, earlier: Photo, last: Photo) -> bool:
    """Whether it shows a little way from its place, and has gone on between the two photos."""
    then, now = _offset(thing, earlier), _offset(thing, last)
    return bool(np.hypot(*now) >= _SHIFT and np.hypot(*(now - then)) >= _ONWARD)


def _offset(thing: Thing, photo: Photo) -> Floats:
    """In pixels, by template matching. 0 unless the thing plainly shows elsewhere nearby."""
    left, top, width, height = cv2.boundingRect(thing.pixels.astype(np.uint8))
    x, y, reach_x, reach_y = cv2.boundingRect(
        boxes.inside(boxes.grown(thing.box, 3), photo.lab.shape).astype(np.uint8)
    )
    own = np.s_[top : top + height, left : left + width]
    mask = thing.figure[own].astype(np.float32)
    nearby = photo.lab[y : y + reach_y, x : x + reach_x]
    mismatch = cv2.matchTemplate(nearby, thing.photo.lab[own], cv2.TM_SQDIFF, mask=mask) / mask.sum()
    least, _, (across, down), _ = cv2.minMaxLoc(mismatch)
    plain = least < min(_BETTER * mismatch[top - y, left - x], DIFFERENT**2)
    return np.array([x + across - left, y + down - top], np.float32) * plain
