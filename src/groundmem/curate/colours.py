"""Asked for red and green cubes, a demonstration may take the green first. Its labels must say so."""

import re
from collections.abc import Collection, Sequence

import cv2
import numpy as np

from groundmem.frame import Image, to_rgb
from groundmem.logs import Footage
from groundmem.progress import Event, Plan
from groundmem.progress.motion import Box, box_mask
from groundmem.robot import Robot

_HUES = {"red": 0, "orange": 28, "yellow": 55, "green": 120, "blue": 225, "purple": 280}
_COLOUR = re.compile(rf"\b({'|'.join(_HUES)})\b")


def in_order_taken(plan: Plan, events: Sequence[Event], wrist: Footage | None, robot: Robot) -> Plan:
    """The plan with its grasps in the order that the wrist camera saw. In any doubt, the plan as it is."""
    grasps = [index for index, subgoal in enumerate(plan.subgoals) if subgoal.kind == "grasp"]
    named = {index: match[1] for index in grasps if (match := _COLOUR.search(plan[index].text))}
    placements = {subgoal for subgoal in plan.subgoals if subgoal.kind == "place"}
    if len(set(named.values())) < 2 or len(named) < len(grasps) or len(placements) != 1:
        return plan
    if wrist is None or (grip := robot.cameras["wrist"].grip) is None:
        return plan
    lifted = {event.subgoal: event.frame for event in events if event.verdict == "achieved"}
    subgoals, left = list(plan.subgoals), list(grasps)
    for index in grasps:
        if index in lifted:
            colour = _colour(to_rgb(wrist[lifted[index]]), grip, set(named.values()))
            taken = next((other for other in left if named[other] == colour), None)
        else:
            taken = left[0]
        if taken is None:
            return plan
        left.remove(taken)
        subgoals[index] = plan[taken]
    return Plan(plan.task, tuple(subgoals))


def _colour(image: Image, grip: Box, choices: Collection[str]) -> str | None:
    hue, saturation, value = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2HSV)[
        box_mask(image, grip)
    ].T
    vivid = (saturation > 0.5) & (value > 40)
    shares = {
        name: (vivid & (np.abs((hue - _HUES[name] + 180) % 360 - 180) < _tolerance(name))).mean()
        for name in choices
    }
    best, runner_up, *_ = sorted(shares, key=shares.__getitem__, reverse=True)
    return best if shares[best] > max(0.05, 2 * shares[runner_up]) else None


def _tolerance(colour: str) -> int:
    """Degrees of hue. The warm colours lie close together, and close to wood."""
    return 12 if _HUES[colour] < 90 else 30
