"""Finding each known object in the next image, although it may be half hidden or touch look-alikes.

Outlines are then updated, since an object turns and comes nearer, and its parts may have been taken for
several objects.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import log
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Vector
from groundmem.perception.blobs import LARGEST
from groundmem.perception.colours import NEUTRAL
from groundmem.perception.objects.backdrop import Foreground
from groundmem.perception.objects.tracked import Outline, TrackedObject
from groundmem.scene_object import Sight

_LEAVING, _GONE = 0.08, 0.45
"""The share of an object's place that is bare once it has begun to leave, and once it has gone."""
_SHOWS = 0.2
"""The share of an object that must show for it to be seen."""
_REACH = 1.6
"""How far from where it was expected it is looked for, in its own sizes."""
_DETAIL = 13
"""An object of twice so many pixels across is looked for in every second pixel."""
_OF_ARM, _OF_OTHER, _ON_BACKDROP = 0.25, 0.15, -1.5
"""What a pixel counts if it has the object's colour but may be the arm's or another's, and if it is bare."""
_RIM_BONUS, _OFFSET_PENALTY = 0.35, 0.2
"""The gain for a rim that is all backdrop, and the loss for lying one size from where it was expected."""
_MOST_MOVING = 8
"""Objects that are looked for in one image. In a cluttered scene, more seem to move."""
_SLOW = 0.08
"""A step of fewer of its own sizes is no movement."""
_CROWDED = 1.6
"""Objects that are fewer of their sizes apart may take each other's pixels."""

RESIZED = 2.5
"""The factor by which an object's area may change while it is not seen whole."""
_SAME_AREA, _SMALLER = 0.05, 0.8
_RECOLOURED = 0.1, 0.5
"""The share of an outline that may take on other shades: at rest, where that is a mark, and in motion."""


class Occupancy(NamedTuple):
    """What shows where an object is thought to be, in shares of the object."""

    own: float
    """Its colours, other than on the arm."""
    bare: float
    coloured: bool
    """Any of its colours, be that only the arm's."""

    @classmethod
    def of(cls, outline: Outline, centre: Vector, seen: Foreground) -> "Occupancy":
        """What an image shows under an outline that is put at `centre`."""
        shades = outline.under(seen.shades, centre) * outline.mask
        own = outline.own.take(shades)
        free = np.count_nonzero(own & ~outline.under(seen.arm, centre)) / outline.own_share
        bare = 1 - np.count_nonzero(shades) / outline.area
        return cls(free / outline.area, bare, bool(free or own.any()))

    @property
    def sight(self) -> Sight:
        """Whether the thing shows in its place, is hidden there, or has gone."""
        if self.bare > max(_GONE, self.own):
            return "gone"
        return "seen" if self.own > _SHOWS else "hidden"


def fit(outline: Outline, expected: Vector, others: Sequence[TrackedObject], seen: Foreground) -> Vector:
    """The centre near `expected` at which an outline best explains what the other objects do not.

    It may lie behind anything, but never on the backdrop. That alone pins down much of what is hidden.
    """
    step = max(int(outline.size / _DETAIL), 1)
    reach = step * round(_REACH * outline.size / step)
    left, top = outline.corner(expected)
    shades, arm = (outline.under(layer, expected, reach) for layer in (seen.shades, seen.arm))
    taken = np.zeros(shades.shape, bool)
    for other in others:
        if other.distance(expected) < 2 * (reach + other.outline.size):
            other.outline.paint(taken, (left - reach, top - reach), other.centre)
    shades, arm, taken, mask, rim = (
        a[::step, ::step] for a in (shades, arm, taken, outline.mask, outline.rim)
    )
    weights = np.where(taken, _OF_OTHER, np.where(arm, _OF_ARM, 1)) * outline.own.take(shades)
    inside = _means(weights + _ON_BACKDROP * (shades == 0), mask)
    offsets = np.arange(-reach, reach + 1, step)
    penalty = _OFFSET_PENALTY * (offsets / outline.size) ** 2
    score = inside + _RIM_BONUS * _means(shades == 0, rim) * (inside > _OF_OTHER) - penalty - penalty[:, None]
    row, column = divmod(int(score.argmax()), len(offsets))
    return np.add((left + offsets[column], top + offsets[row]), outline.middle)


def follow(present: Sequence[TrackedObject], seen: Foreground, elapsed: float) -> None:
    """Update the centre, sight and velocity of these objects. What is at rest and not leaving stays put."""
    leaving = []
    for thing in present:
        place = Occupancy.of(thing.outline, thing.centre, seen)
        thing.sight = place.sight
        leaving += [thing] if place.bare > _LEAVING or thing.moving else []
    leaving.sort(key=lambda thing: (not thing.whole, -thing.outline.area))
    starts = {thing: thing.centre for thing in leaving[:_MOST_MOVING]}
    for thing in leaving:
        thing.velocity = thing.velocity * (thing in starts)
        thing.centre = thing.centre + thing.velocity * elapsed
    expected = {thing: thing.centre for thing in starts}
    for thing in starts:
        thing.centre = fit(thing.outline, expected[thing], [t for t in present if t is not thing], seen)
    for thing in starts:  # Now each can take what the others have turned out to leave.
        if any(_is_within(_CROWDED, thing, other) for other in starts):
            thing.centre = fit(thing.outline, expected[thing], [t for t in present if t is not thing], seen)
    _undo_swaps(expected)
    for thing, start in starts.items():
        _settle(thing, start, present, seen, elapsed)


def _means(image: NDArray[Any], mask: NDArray[Any]) -> Vector:
    """The image's mean under the mask, for each place of the mask."""
    sums = cv2.matchTemplate(image.astype(np.float32), mask.astype(np.float32), cv2.TM_CCORR)
    return np.asarray(sums / max(int(np.count_nonzero(mask)), 1), float)


def _settle(
    thing: TrackedObject, start: Vector, present: Sequence[TrackedObject], seen: Foreground, elapsed: float
) -> None:
    """Fitting always finds a place. What stood still has not leapt onto another, or out of sight."""
    place, size = Occupancy.of(thing.outline, thing.centre, seen), thing.outline.size
    leapt = not thing.moving and thing.distance(start) > size / 2
    thing.sight = "gone" if leapt and any(_is_within(0.5, thing, t) for t in present) else place.sight
    if thing.sight == "gone" or not (thing.moving or place.coloured):
        thing.centre = start
    moved = thing.distance(start) > max(_SLOW * size, 1)
    thing.velocity = (thing.centre - start) / elapsed if moved else np.zeros(2)


def _undo_swaps(expected: dict[TrackedObject, Vector]) -> None:
    """Of two that look the same, each is the one that moved more as it was expected to."""
    for one, other in combinations(expected, 2):
        kept = one.distance(expected[one]) ** 2 + other.distance(expected[other]) ** 2
        swapped = one.distance(expected[other]) ** 2 + other.distance(expected[one]) ** 2
        if swapped < kept and one.outline.resembles(other.outline):
            one.centre, other.centre = other.centre, one.centre


def _is_within(sizes: float, thing: TrackedObject, other: TrackedObject) -> bool:
    return other is not thing and other.distance(thing.centre) < sizes * thing.outline.size


def by_patch(objects: Sequence[TrackedObject], seen: Foreground) -> dict[int, list[TrackedObject]]:
    """The objects that lie in each of the image's patches."""
    members: dict[int, list[TrackedObject]] = {}
    for thing in objects:
        labels = thing.outline.under(seen.patches.labels, thing.centre)[thing.outline.mask]
        counts = np.bincount(labels, minlength=1)
        counts[0] = 0
        members.setdefault(int(counts.argmax()), []).append(thing)
    members.pop(0, None)
    return members


def parts(members: Sequence[TrackedObject]) -> Iterator[tuple[TrackedObject, TrackedObject]]:
    """The pairs in one patch that are one object, the one to keep first."""
    for pair in combinations(members, 2):
        one, other = sorted(pair, key=lambda thing: -thing.outline.area)
        if _move_as_one(one, other) or _rest_as_one(one, other):
            yield one, other


def refresh(thing: TrackedObject, label: int, seen: Foreground) -> None:
    """Take an object's outline anew from a patch that it has to itself."""
    outline, area = thing.outline, seen.patches.boxes[label][4]
    growth = abs(log(area / outline.area))
    if area > LARGEST * seen.shades.size or (thing.whole and growth > log(RESIZED)):
        return
    if growth > _SAME_AREA:
        near, pixels = seen.patches.around(label)
        new, centre = Outline.cut(pixels, near, seen)
        if (outline.shades - new.shades)[outline.own].sum() > _RECOLOURED[thing.moving]:
            return
        thing.outline, thing.centre = new, centre
    thing.whole = True


def _move_as_one(larger: TrackedObject, smaller: TrackedObject) -> bool:
    alike = np.hypot(*(larger.velocity - smaller.velocity)) < np.hypot(*larger.velocity) / 2
    like_a_shadow = smaller.outline.own[NEUTRAL] and smaller.outline.size < _SMALLER * larger.outline.size
    return bool(alike and (like_a_shadow or not smaller.whole))


def _rest_as_one(larger: TrackedObject, smaller: TrackedObject) -> bool:
    inside = larger.distance(smaller.centre) < larger.outline.size / 2
    return inside and not (larger.moving or smaller.moving) and larger.outline.resembles(smaller.outline)
