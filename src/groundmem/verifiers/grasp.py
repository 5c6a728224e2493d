"""Was the object picked up, or taken over? Lift and load, together with what the cameras saw move."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from math import dist

import numpy as np

from groundmem.frame import Frame, filmed
from groundmem.models.tracker import LucasKanade, Tracker
from groundmem.perception.changes import held_colour
from groundmem.perception.grips import is_level, positions
from groundmem.perception.point_motion import COHERENT, RidingPoints, front_motion, ride
from groundmem.robot import Gripper
from groundmem.verifiers.base import Attempt, Verdict

_LEAST_TRAVEL = 1.5
"""Lifts that the hand must travel during a clip, for what stays behind to show it clearly."""
_LOAD_SECONDS = 0.55
"""Seconds that a load must last. A jammed object pops out sooner, and a reading may come late."""
_HELD_UP = 0.15
"""Seconds for which a load must be held up, for its loss to be no sure failure of the grasp."""
_SLACK = 0.02
"""Of the gripper's range. A grip stops the fingers further than this from their command."""
_FRONT_MOTION = 0.008
"""Of the image's width."""
_APART, _BORNE = 0.3, 0.6
"""Metres between two hands that cannot both hold one thing, and seconds for which one must bear it alone."""


def loaded(frame: Frame, gripper: Gripper) -> bool | None:
    """Whether something keeps the resting fingers apart, or None where they cannot tell."""
    if frame.opening is None or not gripper.measured:
        return None
    if gripper.decisive:
        return frame.opening > gripper.empty_below
    blocked = frame.command is not None and frame.opening - max(frame.command, 0) > gripper.empty_below
    return True if blocked else None


def lifts(attempt: Attempt) -> float | None:
    """How far the hand has risen since it closed, in units of the rules' `lift`. A long carry counts too."""
    path = [frame.position for frame in (*attempt.before, *attempt.after) if frame.position is not None]
    if not path:
        return None
    lowest = min(path, key=lambda position: position[2])
    away = path[-1] - lowest
    # A pull on a handle is no carry. What is taken from a height may only go down.
    carried = 0 if is_level(np.array(path)) else max(dist(lowest, path[-1]), dist(path[0][:2], path[-1][:2]))
    return float(max(away[2], carried / 4)) / attempt.robot.rules.lift


def by_fingers(attempt: Attempt) -> Verdict | None:
    """What lift and load settle or hold up, before any camera is asked."""
    latest = [frame for frame in (*attempt.before, *attempt.after) if frame.opening is not None][-2:]
    shut = [loaded(frame, attempt.robot.gripper) is False for frame in latest]
    lift = lifts(attempt)
    if (any(shut) or (attempt.final and (lift or 0) < 1)) and _was_carried(attempt):
        return Verdict("unknown", "something was lifted, and lost before a camera confirmed it", latest[-1:])
    if shut == [True, True] or (any(shut) and attempt.final):
        return Verdict("failed", "the fingers shut on nothing", latest[-1:])
    if any(shut):
        return Verdict("unknown", "the fingers may have shut on nothing", latest[-1:])
    if not attempt.after and _mostly_gripping(attempt) and (lift is None or lift >= 1):
        return Verdict("unknown", "the fingers have not come to rest", latest[-1:])
    if not attempt.after or (lift is not None and lift < 1):
        over = attempt.final and not attempt.cut_off  # A grasp that the episode's end cut off has not failed.
        return Verdict("failed" if over else "unknown", "nothing was held and lifted", latest[-1:])
    if _is_slack(attempt.after[-1], attempt.robot.gripper):
        return Verdict(
            "unknown", "the fingers were told to stop half shut, and press on nothing", latest[-1:]
        )
    return None


def _is_slack(frame: Frame, gripper: Gripper) -> bool:
    """Whether the fingers stand at their command. Their gap then looks like a load, and is none."""
    if frame.opening is None or frame.command is None or not (gripper.measured and gripper.decisive):
        return False
    return abs(frame.opening - frame.command) < _SLACK


def _was_carried(attempt: Attempt) -> bool:
    """Whether the fingers held a load for a while, well above where they closed."""
    frames, robot = [f for f in (*attempt.before, *attempt.after) if f.position is not None], attempt.robot
    heights = positions(frames)[:, 2]
    raised = heights - np.minimum.accumulate(heights) >= robot.rules.lift
    held = [f.time for f, up in zip(frames, raised, strict=True) if up and _is_gripping(f, robot.gripper)]
    return bool(held) and held[-1] - held[0] >= _HELD_UP


def _is_gripping(frame: Frame, gripper: Gripper) -> bool:
    return bool(loaded(frame, gripper)) and (frame.opening or 0) <= gripper.open_above


def _mostly_gripping(attempt: Attempt) -> bool:
    gripper, openings = attempt.robot.gripper, [f.opening for f in attempt.before if f.opening is not None]
    return (
        sum(gripper.empty_below < opening <= gripper.open_above for opening in openings) > len(openings) / 2
    )


@dataclass(frozen=True)
class GraspVerifier:
    """The wrist view decides where it can. Where it cannot, a firm load and the front view do."""

    tracker: Tracker = field(default_factory=LucasKanade)

    def judge(self, attempt: Attempt) -> Verdict:
        if verdict := by_fingers(attempt):
            return verdict
        verdict = self._by_sight(attempt)
        is_asked = verdict.outcome == "achieved" and attempt.subgoal.colour
        colour = held_colour(attempt.scene, attempt.after) if is_asked else None
        if colour not in (None, attempt.subgoal.colour) and attempt.scene.sends_bgr:
            reason = f"{verdict.reason}; its colour was not checked, since the cameras seem to send BGR"
            return replace(verdict, reason=reason, unchecked=("identity",))
        return replace(verdict, colour=colour)

    def _by_sight(self, attempt: Attempt) -> Verdict:
        wrist = filmed(attempt.after, attempt.robot.hand_camera, at_most=5)
        front = filmed(attempt.after, attempt.robot.scene_camera, at_most=5)
        rides = []
        # An object may swing or settle in the grip at first, so the later part is tried alone too.
        clips = [wrist, wrist[len(wrist) // 2 :]] if len(wrist) > 2 else [wrist]
        for clip in clips:
            rides.append(self._ride(attempt, clip))
            if rides[-1].carried:
                return Verdict("achieved", "the object rides with the hand", (clip[0], clip[-1]))
        load = loaded(attempt.after[-1], attempt.robot.gripper)
        firm = attempt.final or attempt.after[-1].time - attempt.after[0].time >= _LOAD_SECONDS
        # Points are lost once the hand is fast, so the start of the lift is tried alone too.
        start = [frame for frame in attempt.after if frame.time - attempt.after[0].time < _LOAD_SECONDS]
        early = filmed(start, attempt.robot.scene_camera, at_most=5) if load and firm else []
        if load and firm and (self._rose(attempt, front) or self._rose(attempt, early)):
            return Verdict("achieved", "the fingers are loaded and were seen to rise", (front[0], front[-1]))
        behind = rides[0].left >= COHERENT and not any(seen.riding for seen in rides)
        if behind and not load and (attempt.final or (lifts(attempt) or 0) > 2):
            return Verdict("failed", "all that showed in the grip stayed behind", (wrist[0], wrist[-1]))
        return Verdict("unknown", "no camera shows an object moving with the hand")

    def _ride(self, attempt: Attempt, frames: Sequence[Frame]) -> RidingPoints:
        name = attempt.robot.hand_camera or ""
        camera = attempt.robot.cameras.get(name)
        if camera is None or camera.grip is None or len(frames) < 2:
            return RidingPoints(0, 0)
        start, end = frames[0].position, frames[-1].position
        if (
            start is not None
            and end is not None
            and np.linalg.norm(end - start) < _LEAST_TRAVEL * attempt.robot.rules.lift
        ):
            return RidingPoints(0, 0)
        return ride([frame.pictures[name].rgb for frame in frames], camera.grip, self.tracker)

    def _rose(self, attempt: Attempt, frames: Sequence[Frame]) -> bool:
        if len(frames) < 2:
            return False
        images = [frame.pictures[attempt.scene.camera].rgb for frame in frames]
        hand = attempt.scene.pixel(frames[0].position)
        right, down = front_motion(images, self.tracker, hand)
        # With a hand position the lift is already known, and the camera may hang any way up.
        return bool((-down if lifts(attempt) is None else np.hypot(right, down)) > _FRONT_MOTION)


class RememberedGraspVerifier:
    """For a name such as "the cup hiding the ball": the object memory must see the hand take that one."""

    def judge(self, attempt: Attempt) -> Verdict:
        verdict, objects = GraspVerifier().judge(attempt), attempt.scene.objects
        name = str(attempt.subgoal.object)
        if verdict.outcome == "unknown" and objects and objects.handling.is_seen_carrying:
            verdict = Verdict("achieved", "", attempt.after[-1:])
        if verdict.outcome != "achieved":
            return verdict
        meant = objects.locate(name) if objects else None
        if objects is None or meant is None:
            return Verdict("unknown", f"it is not known which is the {name}", verdict.evidence)
        if meant.name is None:  # A spot, where no object was told from the surface.
            return replace(verdict, unchecked=("identity",))
        if (picked := objects.handling.picked) is None or (held := picked.thing) is None:
            return Verdict("unknown", "it is not clear which object the hand has taken", verdict.evidence)
        if held.name != meant.name:
            reason = f"the hand took {held.name}, and the {name} is {meant.name}"
            return Verdict("failed", reason, verdict.evidence, wrong_object=True)
        return replace(verdict, reason=f"the {name} moves with the hand")


class HandoverVerifier:
    """Asked once the giving hand has let go.

    The receiving fingers must stay loaded. Where they cannot tell, it is judged as a grasp.
    """

    def judge(self, attempt: Attempt) -> Verdict:
        receiver = [
            frame.swapped() for frame in attempt.after if frame.other and frame.other.opening is not None
        ]
        if not receiver or not attempt.settled:
            return Verdict("unknown", "the other hand has not been seen with it")
        robot, first, last = attempt.robot.swapped, receiver[0], receiver[-1]
        evidence, load = (attempt.before[-1], attempt.after[-1]), loaded(last, robot.gripper)
        if load is False or (first.opening or 0) > robot.gripper.open_above:
            return Verdict("failed", "the other hand does not hold it", evidence)
        giver = first.swapped().position
        if giver is not None and first.position is not None and dist(giver, first.position) > _APART:
            return Verdict("failed", "it was let go far from the other hand", evidence)
        if load and (attempt.final or attempt.elapsed >= _BORNE):
            return Verdict("achieved", "the other hand holds it alone", evidence)
        scene = copy(attempt.scene)
        scene.robot = robot
        if (
            not load
            and GraspVerifier().judge(replace(attempt, scene=scene, before=(), after=receiver)).outcome
            == "achieved"
        ):
            return Verdict("achieved", "it rides with the other hand", evidence)
        return Verdict("unknown", "nothing shows that the other hand holds it", evidence)
