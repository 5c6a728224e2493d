"""What an image shows that no known object explains: a new object, one that is back, or a mark."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from groundmem.frame import Vector
from groundmem.perception.blobs import Mask
from groundmem.perception.objects.backdrop import LARGEST, SMALLEST, Foreground, grown, opened, patches
from groundmem.perception.objects.outline import Outline, paint, separate, window
from groundmem.perception.objects.tracked import TrackedObject

_RINGED = 0.2
"""The share of an object's rim that a mark takes up."""
_ONE_SIDED = 0.72
"""The length of the mean direction to that share. It is 0.64 for half a ring, and more for a neighbour."""
_REMNANT = 0.8
"""A patch that touches an object of its colour is part of it, if it has less than this share of its area."""
_MOST = 24
"""Patches that are looked at in one image."""


@dataclass(frozen=True, eq=False)
class Newcomer:
    outline: Outline
    centre: Vector
    on_arm: bool
    """It touches the arm, and so may be a part of it."""


def unexplained(showing: Sequence[TrackedObject], seen: Foreground) -> Mask:
    """The pixels in front of the backdrop that are neither the arm's nor those of these objects."""
    explained = seen.arm.copy()
    for thing in showing:
        outline = thing.outline
        own = outline.padded & outline.own[outline.under(seen.shades, thing.centre)]
        paint(explained, outline.corner(thing.centre), own | outline.mask)
    return (seen.shades > 0) & ~explained


def surrounded(thing: TrackedObject, novel: Mask, seen: Foreground) -> bool:
    """Whether something new shows on several sides of an object, as a spotlight or a ring does."""
    outline = thing.outline
    ring = outline.under(novel, thing.centre) & outline.rim
    if np.count_nonzero(ring) < _RINGED * np.count_nonzero(outline.rim):
        return False
    rows, columns = np.nonzero(ring)
    directions = np.exp(1j * np.arctan2(rows + 0.5 - outline.middle[1], columns + 0.5 - outline.middle[0]))
    clear = not outline.under(seen.arm, thing.centre).any()
    return clear and bool(abs(directions.mean()) < _ONE_SIDED)


def newcomers(novel: Mask, showing: Sequence[TrackedObject], seen: Foreground) -> list[Newcomer]:
    """The unexplained patches that may be objects."""
    solid = opened(novel)
    if not solid.any():
        return []
    labels, stats = patches(solid)
    sized = [n for n in range(1, len(stats)) if SMALLEST < stats[n, 4] / novel.size < 3 * LARGEST]
    found = []
    for label in sorted(sized, key=lambda n: -stats[n, 4])[:_MOST]:
        corner, shape = stats[label, :2] - 3.0, (stats[label, 3] + 6, stats[label, 2] + 6)
        pixels = window(labels, corner, shape) == label
        on_arm = bool(seen.on_arm[window(seen.patches.labels, corner, shape)[pixels]].any())
        for part in separate(pixels, window(seen.shades, corner, shape)):
            if SMALLEST < part.sum() / novel.size < LARGEST:
                new = Newcomer(*Outline.cut(part, corner, seen), on_arm)
                found += [] if any(_belongs(new, thing) for thing in showing) else [new]
    return found


def _belongs(new: Newcomer, thing: TrackedObject) -> bool:
    """Whether it is an object's mark, or a part of the object that its outline misses."""
    if thing.distance(new.centre) > 2 * (thing.outline.size + new.outline.size):
        return False
    there = np.zeros_like(new.outline.mask)
    thing.outline.paint(there, new.outline.corner(new.centre), thing.centre, rim=True)
    remnant = (
        new.outline.area < _REMNANT * thing.outline.area and new.outline.shades[thing.outline.own].sum() > 0.5
    )
    return (thing.marked or remnant) and bool((grown(there, 1) & new.outline.mask).any())
