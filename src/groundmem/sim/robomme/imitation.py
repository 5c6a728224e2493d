"""A demonstration's timeline in the words of the menus of RoboMME's four Imitation tasks."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile

import numpy as np

from groundmem.frame import Vector
from groundmem.perception.objects.timeline import Timeline, TimelineEntry
from groundmem.plans import Subgoal

_CUBE = "red cube"
_DIAGONAL = 0.4
"""The share of a step's length from which an axis is named."""
_LOW = 0.04
"""Metres above where a peg ended, within which the hand has come down beside the box."""


def imitate(timeline: Timeline, menu: Sequence[str]) -> list[Subgoal]:
    """The steps that repeat a demonstration. The menu tells which kind of task it is."""
    visits, puts = timeline.of("visited"), timeline.of("put on")
    if "move forward" in menu:
        return [Subgoal("visit", f"move {_direction(visit.path[-1] - visit.path[0])}") for visit in visits]
    if any("circling" in action for action in menu):
        return [Subgoal("visit", _detour(visit.path)) for visit in visits]
    if "insert the peg from the left side" in menu:
        return _insertion(puts[0]) if puts and puts[0].path else []
    return _manner(puts[0] if puts else None)


def _direction(step: Vector) -> str:
    forward, left = step[:2] / np.hypot(*step[:2])
    words = [("backward", "forward")[int(forward > 0)]] * int(abs(forward) > _DIAGONAL)
    return "-".join(words + [("right", "left")[int(left > 0)]] * int(abs(left) > _DIAGONAL))


def _detour(path: Sequence[Vector]) -> str:
    (x, y, _), middle = path[-1] - path[0], np.mean(path, axis=0) - path[0]
    turn = "clockwise" if x * middle[1] - y * middle[0] > 0 else "counterclockwise"
    return f"move to the nearest {'left' if y > 0 else 'right'} target by circling around the stick {turn}"


def _insertion(put: TimelineEntry) -> list[Subgoal]:
    """The pegs are put back where they lay, so the same end is at the same spot."""
    end = put.path[-1]
    *_, lined_up = takewhile(lambda stop: stop[2] < end[2] + _LOW, reversed(put.path))
    side = "left" if lined_up[1] > end[1] else "right"
    return [
        Subgoal("grasp", "pick up the peg by grasping one end", object="first spot where it was picked"),
        Subgoal("place", f"insert the peg from the {side} side", "first spot where it was put"),
    ]


def _manner(put: TimelineEntry | None) -> list[Subgoal]:
    """Whether the hand carried nothing, the cube, or something else, which can only be the peg."""
    push = partial(Subgoal, "push", target="target", object=_CUBE)
    if put is None:
        return [push("close gripper and push the cube to the target")]
    if put.thing is not None and put.thing.outline.colour == "red" and put.onto is not None:
        take = Subgoal("grasp", "pick up the cube", object=_CUBE)
        return [take, Subgoal("place", "place the cube onto the target", "target")]
    return [Subgoal("grasp", "pick up the peg"), push("hook the cube to the target with the peg")]
