"""Whether one box is in, on, beside or between others, as a camera sees them."""

import numpy as np

from groundmem.models.detector import Floats
from groundmem.perception.by_name import boxes

DIRECTIONS = {
    "left of": (-1, 0),
    "right of": (1, 0),
    "behind": (0, -1),
    "above": (0, -1),
    "in front of": (0, 1),
    "under": (0, 1),
}
"""In the image of a camera that looks at the table from the front and from above."""
_SQUARENESS = 3
"""The power of the superellipse that a target fills of its box. A round or turned one leaves corners."""


def base(box: Floats) -> Floats:
    """About where a thing touches what it stands on."""
    return np.asarray(boxes.centre(box) + np.array([0, 0.2], np.float32) * (box[3] - box[1]))


def holds(relation: str | None, thing: Floats, target: Floats, from_above: bool) -> bool:
    """`from_above` is for a camera that looks down on both, so that left and behind mean nothing."""
    if relation in ("in", "on"):
        return _rests_on(thing, target, from_above, 0.1 if relation == "in" else 0.0)
    if relation == "over":
        left, top, right, bottom = target
        return _rests_on(thing, np.array([left, 2 * top - bottom, right, bottom]), from_above)
    if relation in DIRECTIONS:
        return not _rests_on(thing, target, True) and toward(DIRECTIONS[relation], target, thing)
    gap = np.linalg.norm((np.maximum(thing[:2], target[:2]) - np.minimum(thing[2:], target[2:])).clip(0))
    near = bool(gap < 0.5 * (_size(thing) + _size(target)))
    return near and (relation is None or bool(boxes.shared(thing, target) < 0.7 * boxes.area(thing)))


def toward(direction: tuple[int, int], start: Floats, end: Floats) -> bool:
    """Whether the way from one box to another goes in that direction, give or take 60 degrees."""
    (x, y), offset, slack = direction, base(end) - base(start), _size(start) / 2
    along, across = offset[0] * x + offset[1] * y, abs(offset[0] * y + offset[1] * x)
    return bool(along > 0.02 and across - slack < 1.7 * along)


def toward_side(side: tuple[int, int], start: Floats, end: Floats) -> bool:
    """For a surface, whose edges are not known: whether a thing has come nearer to that side of it."""
    if side == (0, 0):
        return bool(np.linalg.norm(base(end) - 0.5) < np.linalg.norm(base(start) - 0.5))
    return toward(side, start, end)


def part(box: Floats, side: tuple[int, int] | None) -> Floats:
    """The part of a box that lies to one side, or in the middle. All of it, for no side."""
    if side is None:
        return box
    return np.asarray(boxes.grown(box, 0.6) + np.tile(0.2 * (box[2:] - box[:2]) * side, 2))


def between(thing: Floats, first: Floats, second: Floats) -> bool:
    """Whether a thing lies near the middle of the line between two others."""
    line, offset = boxes.centre(second) - boxes.centre(first), boxes.centre(thing) - boxes.centre(first)
    along, across = np.array([line @ offset, line[0] * offset[1] - line[1] * offset[0]]) / (
        line @ line + 1e-9
    )
    return bool(0.2 < along < 0.8 and abs(across) < 0.4)


def displaced(before: Floats, after: Floats) -> bool:
    """Whether a thing has moved by over half its own size."""
    return bool(np.linalg.norm(base(after) - base(before)) > 0.5 * _size(before))


def _rests_on(thing: Floats, target: Floats, from_above: bool, depth: float = 0.0) -> bool:
    if boxes.area(target) < 0.4 * boxes.area(thing):
        return False  # It may be a part of the thing itself.
    x, y = boxes.centre(thing) if from_above else base(thing)
    # From the side, what is stacked on a block or stands in a bowl shows above it, all but its foot.
    foot = y if from_above else thing[3]
    in_box = (
        target[0] < x < target[2] and target[1] + depth * (target[3] - target[1]) < foot and y < target[3]
    )
    (middle_x, middle_y), half = boxes.centre(target), (target[2:] - target[:2]) / 2
    offset = np.abs([x - middle_x, np.clip(middle_y, y, foot) - middle_y]) / half
    return bool(in_box and (offset**_SQUARENESS).sum() < 1)


def _size(box: Floats) -> float:
    return float(np.sqrt(boxes.area(box)))
