"""Was the named thing picked up?"""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from groundmem.perception.by_name.view import View
from groundmem.perception.by_name.vision import UNNAMED, Vision
from groundmem.perception.camera_health import repeats
from groundmem.reference import parse_reference
from groundmem.verifiers.base import Attempt, Verdict
from groundmem.verifiers.by_name.identity import identify, wrong_object
from groundmem.verifiers.by_name.resolution import within_resolution
from groundmem.verifiers.grasp import GraspVerifier, by_fingers, loaded
from groundmem.verifiers.remembered import RememberedGraspVerifier

_PAUSE = 0.9
"""Seconds from one look to the next."""
_STILL = 0.01
"""Radians by which the joints of an arm at rest may differ."""
_SHUT = 0.1
"""Of the gripper's range: fingers this close together hold nothing, or something thin."""
_WRONG = 2.5
"""The rival's lead that fails a grasp. A closer call is left to the placement, which sees more."""
_UNSEEN = Verdict("unknown", "no camera shows an object moving with the hand")


class NamedGraspVerifier:
    """A thing must leave its place or ride with the hand, and no other may fit the name much better.

    Without a detector it is the `GraspVerifier`. So it is for a subgoal that gives only a colour.
    """

    def judge(self, attempt: Attempt) -> Verdict | Future[Verdict]:
        vision, subgoal = attempt.scene.vision, attempt.subgoal
        if parse_reference(subgoal.object):
            return RememberedGraspVerifier().judge(attempt)
        if vision is None or not attempt.approach or (subgoal.colour and not subgoal.object):
            return GraspVerifier().judge(attempt)
        if verdict := by_fingers(attempt):
            return verdict
        if not (attempt.final or _is_due(attempt)):
            return _UNSEEN
        return vision.submit(lambda: within_resolution(_look(vision, attempt), attempt), attempt.frames)


def _is_due(attempt: Attempt) -> bool:
    """Each look holds the arm, so there is no second one until the arm has moved on."""
    last, now = attempt.last_look or attempt.after[0], attempt.after[-1]
    if now.time - last.time < _PAUSE:
        return False
    if attempt.last_look is None and now.position is not None:
        return True  # It has been lifted, perhaps before the fingers came to rest.
    if last.position is not None and now.position is not None:
        return bool(np.linalg.norm(now.position - last.position) > attempt.robot.rules.lift / 2)
    return last.joints is None or now.joints is None or not np.allclose(last.joints, now.joints, atol=_STILL)


def _is_empty(attempt: Attempt, views: Sequence[View]) -> bool:
    """If neither the fingers nor a camera on the hand notice a thing, a doubtful one was the arm."""
    now = attempt.after[-1]
    unfelt = not loaded(now, attempt.robot.gripper) or (now.opening or 0) < _SHUT
    return unfelt and any(v.from_above for v in views) and not any(v.carried_plainly for v in views)


def _look(vision: Vision, attempt: Attempt) -> Verdict:
    name, gripper = attempt.subgoal.object or UNNAMED, attempt.robot.gripper
    views = vision.views(name, attempt.approach, attempt.after, [])
    carried = [view.carried for view in views if view.carried]
    working = any(not repeats(view.approach[-1].image, view.carry[-1].image) for view in views)
    evidence = attempt.approach[0], attempt.after[-1]
    firm = gripper.decisive and loaded(attempt.after[-1], gripper) and working
    if not (carried or firm) or _is_empty(attempt, views):
        return replace(_UNSEEN, evidence=evidence, ask_again=not attempt.final)
    identity = identify(views, vision.examples(name), vision.phrases_besides(name))
    if attempt.subgoal.object and identity.is_wrong(_WRONG):
        return wrong_object(attempt, carried, identity)
    marks = [thing.mark(name) for thing in carried]
    verdict = Verdict("achieved", f"the {name} moves with the hand", attempt.showing(marks) or evidence)
    if attempt.subgoal.object and identity.confirmed:
        return replace(verdict, marks=marks)
    reason = f"something moves with the hand; whether it is the {name} was not checked"
    return replace(verdict, reason=reason, unchecked=("identity",), marks=marks)
