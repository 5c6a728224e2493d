"""Where in an image a thing's centre lies, if it is in, on, beside or between others."""

import numpy as np

from groundmem.models.detector import Floats
from groundmem.perception.by_name import boxes
from groundmem.perception.by_name.phrase import Side
from groundmem.perception.by_name.weights import sigmoid

SIDES: dict[str, Side] = {"left of": (-1, 0), "right of": (1, 0), "behind": (0, -1), "in front of": (0, 1)}
DIRECTIONS = SIDES | {"above": (0, -1), "under": (0, 1)}
RESTING = ("in", "on", None)
"""The relations in which a thing lies within its target's box."""
_BLUR = 0.03
"""Of the image: over this distance a relation turns from false to true."""


def holds(relation: str | None, points: Floats, targets: Floats, thing: Floats) -> Floats:
    """For each point, from 0 to 1: whether the relation holds for a thing that has its centre there.

    Args:
        relation: one of a subgoal's, or "over" for a thing that is about to go in.
        targets: a box a row. Only "between" and "next to" use a second one.
        thing: its box anywhere, for its size.
    """
    target, height = targets[0], float(thing[3] - thing[1])
    offsets, half = points - boxes.centre(target), (target[2:] - target[:2]) / 2
    if relation in RESTING:  # From the side, what is stacked on a block or stands in a bowl shows above it.
        foot = np.array([0, 0.25 * min(height, float(2 * half[1]))], np.float32)
        return inside(points + foot, target, 0.3 * height)
    if relation == "over":
        return inside(points, target, float(2 * half[1]) + height)
    outside = 1 - inside(points, target)
    if relation == "under":  # Between a shelf's legs, a thing shows within its box.
        return toward(DIRECTIONS[relation], offsets, float(half[0]))
    if relation in DIRECTIONS:
        return np.asarray(outside * toward(DIRECTIONS[relation], offsets, float(half.mean()) / 2))
    if relation == "between" and len(targets) > 1:
        line = boxes.centre(targets[1]) - boxes.centre(target)
        return sigmoid((0.45 * np.linalg.norm(line) - np.linalg.norm(offsets - line / 2, axis=-1)) / _BLUR)
    gap = np.linalg.norm((np.abs(offsets) - half).clip(0), axis=-1)
    near = sigmoid((np.sqrt(boxes.area(thing)) + half.mean() - gap) / _BLUR) * (0.3 + 0.7 * outside)
    return np.asarray(near * holds(relation, points, targets[1:], thing) if len(targets) > 1 else near)


def inside(points: Floats, box: Floats, headroom: float = 0.0) -> Floats:
    """From 0 to 1. A round or turned thing leaves its box's corners free, so those do not count."""
    raised = box - np.array([0, headroom, 0, 0], np.float32)
    radii = np.abs(points - boxes.centre(raised)) / ((raised[2:] - raised[:2]) / 2 + _BLUR / 4)
    return sigmoid(8 * (1 - np.cbrt((radii**3).sum(axis=-1))))


def toward(side: Side, offsets: Floats, slack: float) -> Floats:
    """From 0 to 1: whether each offset goes that way, give or take 60 degrees."""
    x, y = np.array(side) / max(float(np.hypot(*side)), 1)
    along, across = offsets @ np.array([x, y]), np.abs(offsets @ np.array([y, -x]))
    return np.asarray(sigmoid((1.5 * along - across + slack) / _BLUR) * sigmoid(2 * along / _BLUR))


def part(box: Floats, side: Side | None) -> Floats:
    """The part of a box that lies to one side, or in the middle. All of it, for no side."""
    if side is None:
        return box
    return np.asarray(boxes.grown(box, 0.6) + np.tile(0.2 * (box[2:] - box[:2]) * side, 2), np.float32)
