"""Telling the arm from the things that it handles, in a fixed camera's photos."""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.models.detector import Floats
from groundmem.perception.blobs import Mask
from groundmem.perception.by_name import boxes
from groundmem.perception.by_name.palette import agreement, differs, palette
from groundmem.perception.by_name.photo import Photo, Thing

_BEYOND = 0.5
"""How much change, in a thing's own areas, lies beyond a thing that is part of something larger."""
_MOVED, _STAYED = 0.6, 0.4
"""The shares of a thing's pixels that have changed."""
_SAME_LOOK, _SAME_COLOURS = 0.8, 0.8
"""The likeness and the agreement of palettes from which a thing is taken for a known part of the arm."""
_SMALL = 0.01
"""Of an image."""


class Change:
    """The pixels of a photo whose colour is in none of the `others`, and the patches that they form."""

    def __init__(self, photo: Photo, others: Sequence[Photo]) -> None:
        self.mask: Mask = np.all([differs(photo.lab, other.lab) for other in others], axis=0)

    def share_of(self, thing: Thing) -> float:
        """How much of a thing has changed, from 0 to 1."""
        return float(self.mask[thing.figure].mean())

    def joins(self, thing: Thing) -> bool:
        """Whether the thing's patch goes on well beyond it. Every part of an arm joins the rest."""
        own = np.bincount(self._patches[thing.figure], minlength=2)[1:]
        beyond = (self._patches == own.argmax() + 1) & ~thing.pixels & ~thing.surroundings
        return bool(own.any() and beyond.sum() > _BEYOND * thing.pixels.sum())

    @cached_property
    def _patches(self) -> NDArray[np.int32]:
        solid = cv2.morphologyEx(self.mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
        return np.asarray(cv2.connectedComponents(solid)[1], np.int32)


class Arm:
    """What the arm looks like. It is learned from an episode's first approach, when nothing else moves."""

    def __init__(self, approach: Sequence[Photo], carry: Sequence[Photo]) -> None:
        self.first, self._approach, self._carry = approach[0], approach, carry

    @cached_property
    def palette(self) -> Floats:
        """The colours of whatever moved during the approach."""
        before = np.array([photo.lab for photo in self._approach])
        usual = np.median([photo.lab for photo in (*self._approach, *self._carry)], axis=0)
        moving = differs(before, before[0]).any(axis=0) & differs(before, usual)
        return palette(before[moving & differs(before, self._carry[-1].lab)])

    def resembles(self, thing: Thing) -> bool:
        """Whether the thing looks like a part of the arm."""
        return any(
            part.likeness(thing) > _SAME_LOOK and agreement(part.palette, thing.palette) > _SAME_COLOURS
            for part in self._parts
        )

    def stood_apart(self, thing: Thing) -> bool:
        """Whether the first photo shows this thing apart from the arm, in the same place or another."""
        since = Change(self.first, [thing.photo])
        return since.share_of(thing) < _STAYED or any(
            since.share_of(earlier) > _MOVED and not since.joins(earlier)
            for earlier in self.first.things
            if boxes.same_size(earlier.box, thing.box, 3) and agreement(earlier.palette, thing.palette) > 0.7
        )

    @cached_property
    def _parts(self) -> list[Thing]:
        """The things that were somewhere else earlier in the approach, and moved on."""
        approach, later = self._approach, [self._approach[-1], self._carry[-1]]
        # A small thing that the first photo shows may only have been hidden by the arm since.
        parts = [t for t in _passing(approach[0], [*approach[-3:-2], *later]) if boxes.area(t.box) > _SMALL]
        return parts + _passing(approach[len(approach) // 2], [approach[0], *later])


def _passing(photo: Photo, others: Sequence[Photo]) -> list[Thing]:
    """The things that are part of something larger, which none of the other photos shows in that place."""
    change = Change(photo, others)
    return [thing for thing in photo.things if change.share_of(thing) > _MOVED and change.joins(thing)]
