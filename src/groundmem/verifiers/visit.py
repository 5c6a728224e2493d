"""Did the hand, with whatever it carries, come over the target, or down on it?"""

from collections.abc import Sequence

import cv2
import numpy as np

from groundmem.frame import Frame, Vector
from groundmem.perception.blobs import IN_HAND, distances
from groundmem.perception.colours import coloured
from groundmem.perception.grips import positions
from groundmem.perception.scene import Scene
from groundmem.perception.template_match import likeness
from groundmem.robot import Target
from groundmem.robot.target import Colour
from groundmem.scene_object import SceneObject
from groundmem.verifiers.base import Attempt, Verdict
from groundmem.verifiers.grasp import loaded

_LIGHT_RANGE, _NEAR_MISS = 2.2, 4.0
"""In radii: within which a target's light is looked at, and within which a stop was meant for it."""
_STILL = 0.03
"""Metres a second."""
_TOUCH, _SUNK = 0.015, 0.05
"""Metres above and below a button's height between which the hand touches it."""
_ONWARD = 0.001
"""Metres from one frame to the next by which a hand that is still pressing moves."""
_DOWNWARD = 0.45
"""The sine of the least slope of a press from above."""


class VisitVerifier:
    """The hand's path decides. A target that lights up has the last word whenever it can be seen.

    A visit fails when the object is lost on the way, and once for each stop beside the target.
    """

    def judge(self, attempt: Attempt) -> Verdict:
        name, scene = attempt.subgoal.target, attempt.scene
        target = scene.locate(name, tracked=False)
        path = [frame for frame in (*attempt.before[-1:], *attempt.after) if frame.position is not None]
        if target is None or target.position is None or not path:
            return Verdict("unknown", f"the position of the {name}, or of the hand, is not known")
        now, settings = path[-1], scene.target(name) or Target(target.position)
        offsets = np.array([frame.position for frame in path]) - target.position
        radii = np.hypot(*offsets.T[:2]) / target.radius
        empty = attempt.dropped or (attempt.carrying and loaded(now, attempt.robot.gripper) is False)
        miss = np.inf if empty else _miss(offsets[-3:], target.radius, settings.headroom)
        lit = None
        if settings.lights_up and (miss < _LIGHT_RANGE or empty):
            lit = _lit(scene, target, now, settings.lights_up)
        if lit or (lit is None and miss <= 1):
            return Verdict(
                "achieved", f"the {name} lit up" if lit else f"the hand came over the {name}", (now,)
            )
        if attempt.dropped:
            return Verdict("failed", "the object was lost on the way", (now,))
        if not empty and 1 < radii[-1] < min(_NEAR_MISS, radii.max() - 1) and at_rest(path):
            return Verdict("failed", f"the hand stopped {target.outside(radii[-1])} the {name}", (now,))
        return Verdict("unknown", f"the hand has not come over the {name}")


def at_rest(path: Sequence[Frame]) -> bool:
    """Whether the hand stood still between the last two frames."""
    if len(path) < 2 or path[-2].position is None or path[-1].position is None:
        return False
    return bool(
        np.linalg.norm(path[-1].position - path[-2].position) < _STILL * (path[-1].time - path[-2].time)
    )


def _miss(offsets: Vector, radius: float, headroom: float) -> float:
    """How near a path came, between its samples too. Up to 1 is inside the cylinder above the target."""
    between = np.linspace(0, len(offsets) - 1, 40)
    x, y, z = (np.interp(between, np.arange(len(offsets)), axis) for axis in offsets.T)
    return float(np.maximum(np.hypot(x, y) / radius, 3 * z / headroom - 2).min())


def _lit(scene: Scene, target: SceneObject, frame: Frame, colour: Colour) -> bool | None:
    """None if the target cannot be seen. An object of that colour beside it covers one side only."""
    if not frame.shows(scene.camera) or target.pixel is None or target.reach is None:
        return None
    first, image = scene.first[scene.camera].rgb, scene.image(frame)
    if (hand := scene.pixel(frame.position)) is not None:
        held = distances(image, hand, [IN_HAND / 2 * image.shape[1]] * 2)
        if held[distances(image, target.pixel, target.reach) < 1].mean() < 1:
            return None
        image = np.where(held[..., None] < 1, first, image)
    size, centre = [round(2 * half) for half in target.reach], [at - 0.5 for at in target.pixel]
    was, now = (cv2.getRectSubPix(view, size, centre).astype(np.uint8) for view in (first, image))
    new = coloured(now, colour) & ~coloured(was, colour)
    quarters = sorted(part.mean() for half in np.array_split(new, 2) for part in np.array_split(half, 2, 1))
    if quarters[1] > 0.25:
        return True
    return False if likeness(was, now) > 0.75 else None


class PressVerifier:
    """The hand came to the button and went no further. Unless it came from above, that is `unchecked`."""

    def judge(self, attempt: Attempt) -> Verdict:
        name = attempt.subgoal.target
        button = attempt.scene.locate(name, tracked=False)
        if button is None or button.position is None:
            return Verdict("unknown", f"the position of the {name} is not known")
        frames = [frame for frame in attempt.after if frame.position is not None]
        path = positions(frames) - button.position
        touching = (np.hypot(*path.T[:2]) < button.radius) & (path[:, 2] < _TOUCH) & (path[:, 2] > -_SUNK)
        for at in np.flatnonzero(touching):
            # A hand that has not left the button since the last press makes no new one.
            away = path[:at][~touching[:at] & (np.linalg.norm(path[:at] - path[at], axis=1) > _TOUCH)]
            if not len(away):
                continue
            stroke = (path[at] - away[-1]) / np.linalg.norm(path[at] - away[-1])
            # Declaring it any sooner would hold the arm in mid-press.
            if attempt.final if at == len(path) - 1 else (path[at + 1] - path[at]) @ stroke < _ONWARD:
                if -stroke[2] > _DOWNWARD:
                    return Verdict("achieved", f"the hand came down on the {name}", [frames[at]])
                reason = f"the hand came to the {name} from the side, and may not have pressed it"
                return Verdict("achieved", reason, [frames[at]], unchecked=("target",))
        return Verdict("unknown", f"the hand has not come down on the {name} and stopped")
