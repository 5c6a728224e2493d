"""Finding a known object again, although it may be half hidden or touch others that look the same."""

from collections.abc import Sequence

import cv2
import numpy as np

from groundmem.frame import Vector
from groundmem.perception.objects.backdrop import Foreground
from groundmem.perception.objects.outline import Outline
from groundmem.perception.objects.tracked import Sight, TrackedObject

BARE = 0.08
"""The share of an object's place that shows the backdrop once it has begun to leave."""
_GONE, _SHOWS = 0.45, 0.2
"""The share of its place that is bare if it has gone, and that has its colours if it is seen."""
_REACH = 1.6
"""How far from where it was expected it is looked for, in its own sizes."""
_OF_ARM, _OF_OTHER, _ON_BACKDROP = 0.25, 0.15, -1.5
"""What a pixel counts if it has the object's colour but may be the arm's or another's, and if it is bare."""
_EDGE, _ASTRAY = 0.35, 0.2
"""The gain for a rim that is all backdrop, and the loss for lying one size from where it was expected."""


def shares(outline: Outline, centre: Vector, seen: Foreground) -> tuple[float, float]:
    """How much of an object's place shows its own colours, and how much the backdrop."""
    shades, arm = (outline.under(layer, centre)[outline.mask] for layer in (seen.shades, seen.arm))
    return np.count_nonzero(outline.own[shades] & ~arm) / shades.size, 1 - np.count_nonzero(
        shades
    ) / shades.size


def sight(own: float, bare: float) -> Sight:
    """What the `shares` of a place say of the object."""
    return "gone" if bare > _GONE and own < bare else "seen" if own > _SHOWS else "hidden"


def fit(outline: Outline, expected: Vector, others: Sequence[TrackedObject], seen: Foreground) -> Vector:
    """The centre near `expected` at which an outline best explains what the other objects do not.

    It may lie behind anything, but never on the backdrop. That alone pins down much of what is hidden.
    """
    reach = round(_REACH * outline.size)
    corner, shades = outline.corner(expected) - reach, outline.under(seen.shades, expected, reach)
    taken = np.zeros(shades.shape, bool)
    for other in others:
        if other.distance(expected) < 2 * (reach + other.outline.size):
            other.outline.paint(taken, corner, other.centre)
    own, arm, bare = outline.own[shades], outline.under(seen.arm, expected, reach), shades == 0
    weights = np.select([bare, own & taken, own & arm, own], [_ON_BACKDROP, _OF_OTHER, _OF_ARM, 1])
    inside = _means(weights, outline.mask)
    score = inside + _EDGE * _means(bare, outline.rim) * (inside > _OF_OTHER)
    steps = (np.arange(-reach, reach + 1) / outline.size) ** 2
    row, column = np.unravel_index((score - _ASTRAY * (steps + steps[:, None])).argmax(), score.shape)
    return corner + np.array([column, row]) + outline.middle


def _means(image: cv2.typing.MatLike, mask: cv2.typing.MatLike) -> Vector:
    """The image's mean under the mask, for each place of the mask."""
    return cv2.matchTemplate(image.astype(np.float32), mask.astype(np.float32), cv2.TM_CCORR) / mask.sum()  # type: ignore[no-any-return]
