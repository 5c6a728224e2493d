"""Finding a known object again, although it may be half hidden or touch others that look the same."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Vector
from groundmem.perception.objects.backdrop import Foreground
from groundmem.perception.objects.outline import Outline
from groundmem.perception.objects.tracked import Sight, TrackedObject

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
_EDGE, _ASTRAY = 0.35, 0.2
"""The gain for a rim that is all backdrop, and the loss for lying one size from where it was expected."""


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
    def is_being_left(self) -> bool:
        """Whether so much of the place is bare that the thing is on its way."""
        return self.bare > _LEAVING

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
    astray = _ASTRAY * (offsets / outline.size) ** 2
    score = inside + _EDGE * _means(shades == 0, rim) * (inside > _OF_OTHER) - astray - astray[:, None]
    row, column = divmod(int(score.argmax()), len(offsets))
    return np.add((left + offsets[column], top + offsets[row]), outline.middle)


def _means(image: NDArray[Any], mask: NDArray[Any]) -> Vector:
    """The image's mean under the mask, for each place of the mask."""
    sums = cv2.matchTemplate(image.astype(np.float32), mask.astype(np.float32), cv2.TM_CCORR)
    return np.asarray(sums / max(int(np.count_nonzero(mask)), 1), float)
