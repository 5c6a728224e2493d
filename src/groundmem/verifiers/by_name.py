"""Verdicts on things that nobody pointed out: cues from the cameras, a probability, and two thresholds."""

import re
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from groundmem.episode import Unchecked
from groundmem.perception.by_name.naming import Candidates
from groundmem.perception.by_name.phrase import Phrase
from groundmem.perception.by_name.views import PUT_BACK, Goal
from groundmem.perception.by_name.vision import Evidence
from groundmem.perception.grips import has_just_paused
from groundmem.plans import Subgoal
from groundmem.plans.grammar.things import is_several
from groundmem.plans.kinds import KINDS
from groundmem.reference import parse_reference
from groundmem.verifiers.base import ACHIEVED_FROM, Attempt, Verdict, answer_for
from groundmem.verifiers.grasp import GraspVerifier, RememberedGraspVerifier, by_fingers, lifts, loaded
from groundmem.verifiers.place import PlaceVerifier
from groundmem.verifiers.reasons import reason_for

_ANYTHING = "object"
"""What is looked for when a subgoal names nothing."""
_PAUSE = 0.9
"""Seconds from one look at a grasp to the next."""
_CARRY = 2.5
"""Seconds after which a grasp should show."""
_WRONG_OBJECT = 0.08
"""The probability of being the named thing below which what the hand holds fails a grasp."""
_RIVAL = 0.1
"""The chance of being what the names mean from which a thing that did as it should rules out a failure."""
_DOUBTED = 0.4
"""The probability of a goal that seems unmet, but may have been missed. About so many of those were met."""
_SAME_END = 0.5
"""The likeness to the examples' ends that confirms the names in their instruction."""
_STILL = 0.01
"""Radians by which the joints of an arm at rest may differ."""
_LOOKS = (0.75, 1.5, 2.5, 3.75)
"""Seconds after a release at which to look, while the hand may still hide the object."""
_LEAST_SIDE = 96
"""Pixels. Below this a thing that a hand can hold is a few pixels wide, and cannot be named."""
_BROUGHT = re.compile(
    r"\S+ (.+?) (?:(in)|into|(on)|onto|to) (?!\w+ the |.*\b(?:to|in|into|on|onto) )(.+?)\.?"
)
_FIRST_THING = re.compile(
    r"\S+ (?:(?:up|down|off|out|over) )?(.+?)(?: (?:to|with|over|up|down|off|out|away|and|so)\b.*)?\.?"
)


class NamedGraspVerifier:
    """The named thing must leave its place, or ride with the hand.

    Without a detector it is the `GraspVerifier`. So it is for a subgoal that gives only a colour.
    """

    def judge(self, attempt: Attempt) -> Verdict | Future[Verdict]:
        subgoal = attempt.subgoal
        if parse_reference(subgoal.object):
            return RememberedGraspVerifier().judge(attempt)
        if attempt.scene.vision is None or not attempt.approach or (subgoal.colour and not subgoal.object):
            return GraspVerifier().judge(attempt)
        if verdict := by_fingers(attempt):
            return verdict
        # The arm is held once the plan is done, so a last pull out of a box must first run its course.
        pulling = attempt.last and Phrase.of(subgoal.object or "").anchors
        if attempt.final or (has_just_paused(attempt.after) if pulling else _has_moved_on(attempt)):
            return _look(attempt, may_fail=has_carried_far(attempt))
        return Verdict("unknown", "no camera has shown an object moving with the hand")


class NamedPlaceVerifier:
    """The named thing must be seen to have come to the named place.

    Without a detector, or for a target whose position is known, it is the `PlaceVerifier`.
    """

    def judge(self, attempt: Attempt) -> Verdict | Future[Verdict]:
        given = attempt.scene.locate(attempt.subgoal.target, tracked=False)
        if given is None and parse_reference(attempt.subgoal.target):
            return Verdict("unknown", f"it is not known which is the {attempt.subgoal.target}")
        if attempt.scene.vision is None or not attempt.approach or (given and given.position is not None):
            return PlaceVerifier().judge(attempt)
        since = attempt.after[-1].time - attempt.last_look.time if attempt.last_look else attempt.elapsed
        due = any(attempt.elapsed - since < seconds <= attempt.elapsed for seconds in _LOOKS)
        if attempt.settled and (attempt.final or due):
            return _look(attempt, may_fail=attempt.final or attempt.elapsed >= _LOOKS[1])
        return Verdict("unknown", "the object has not been seen at rest")


class GoalVerifier:
    """Compares the scene now with its start, and needs no gripper.

    It judges what is left when an episode ends. A step that no event ends, such as folding, is also judged
    whenever the arm pauses, and until the end it cannot fail.
    """

    def judge(self, attempt: Attempt) -> Verdict | Future[Verdict]:
        if attempt.scene.vision is None or goal_of(attempt.subgoal) is None:
            return Verdict("unknown", "only a person or a VLM can judge this step")
        if attempt.goal_check:
            return _look(attempt, may_fail=True)
        if not attempt.cut_off and has_just_paused(attempt.after):
            return _look(attempt, may_fail=False)
        return Verdict("unknown", "the arm has not paused")


def has_carried_far(attempt: Attempt) -> bool:
    """Whether a thing in the hand would by now have left its place."""
    return (
        (attempt.final and not attempt.cut_off)
        or attempt.after[-1].time - attempt.after[0].time >= _CARRY
        or (lifts(attempt) or 0) >= 3
    )


def goal_of(subgoal: Subgoal) -> Goal | None:
    """What a subgoal should do to the scene. None if nothing of it would last, or only memory knows where."""
    kind = KINDS[subgoal.kind].goal if subgoal.kind in KINDS else None
    if kind is None or any(map(parse_reference, (subgoal.target, subgoal.second_target))):
        return None
    reference = parse_reference(subgoal.object)
    name = reference.name if reference else subgoal.object or subgoal.target
    if kind != "change":
        targets = (
            Phrase.of(one) for one in (subgoal.target, subgoal.second_target) if one and kind == "place"
        )
        thing = name if subgoal.object else " ".join(filter(None, (subgoal.colour, _ANYTHING)))
        return Goal(kind, Phrase.of(str(thing)), subgoal.relation, tuple(targets))
    text = subgoal.text.lower()
    if name is None and (match := _BROUGHT.fullmatch(text)):  # The grammar has refused it.
        return Goal("place", Phrase.of(match[1]), match[2] or match[3], (Phrase.of(match[4]),))
    match = _FIRST_THING.fullmatch(text)
    return Goal(kind, Phrase.of(name or (match[1] if match else _ANYTHING)), text=text)


def measure(attempt: Attempt) -> Evidence:
    """The cues of an attempt. It is slow."""
    scene, goal, gripper = attempt.scene, goal_of(attempt.subgoal), attempt.robot.gripper
    assert scene.vision is not None and goal is not None
    given, cues = {}, {}
    if (
        goal.kind == "place"
        and (target := scene.locate(attempt.subgoal.target, tracked=False))
        and target.pixel
    ):
        given[scene.camera] = (
            (target.corners() / scene.first[scene.camera].rgb.shape[1::-1]).ravel().astype("f4")
        )
    now = attempt.after[-1]
    if goal.kind == "grasp" and loaded(now, gripper):
        cues["load"] = 1.0
    if goal.kind == "place" and attempt.goal_check and attempt.carrying:
        cues = {"still held": 1.0}
    earlier = (*attempt.approach, *attempt.before) if goal.kind != "grasp" else attempt.approach
    first = (attempt.overview or attempt.frames)[0]
    evidence = scene.vision.measure(goal, first, earlier, attempt.after, given, cues)
    # An example's end shows the whole task done.
    return evidence if attempt.last or attempt.goal_check else evidence._replace(taught={})


def decide(evidence: Evidence, attempt: Attempt) -> Verdict:
    """The verdict that these cues give."""
    assert attempt.scene.vision is not None
    subgoal, goal = attempt.subgoal, evidence.goal
    if not evidence.views:
        let_go = goal.kind == "grasp" and attempt.final and not attempt.cut_off
        if let_go and "load" not in evidence.cues and _stayed(attempt):
            return Verdict(
                "failed", "the fingers opened again before anything was carried", attempt.after[-1:]
            )
        return Verdict("unknown", "no working camera shows it", attempt.after[-1:])
    weights = attempt.scene.vision.models.weights
    probability = evidence.probability(weights)
    outcome, met = answer_for(probability), probability > 0.5
    side = max(min(picture.rgb.shape[:2]) for picture in attempt.scene.first.values())
    unchecked = _unchecked(evidence, subgoal, met, can_name=side >= _LEAST_SIDE)
    if goal.kind == "grasp" and outcome != "achieved" and not attempt.goal_check:
        # The placement shows more, so a doubt about the object lets the pointer go on.
        held, wrong = answer_for(evidence.held(weights)), evidence.right_object(weights) < _WRONG_OBJECT
        outcome = "failed" if held == "achieved" and wrong and not unchecked else held
        met, unchecked = outcome == "achieved", ("identity",)
    elif goal.kind == "grasp" and outcome == "achieved" and any(view.logit < 0 for view in evidence.views):
        unchecked = ("identity",)  # An arm that hides a thing from one camera may seem to have taken it.
    elif outcome == "failed" and _may_have_missed_it(evidence, unchecked):
        outcome, probability = "unknown", _DOUBTED
    name, target = subgoal.object or goal.object.words, subgoal.target or (goal.target and goal.target.words)
    agreeing = [view for view in evidence.views if (view.logit > 0) == met] or evidence.views
    marks = [mark for view in agreeing for mark in view.marks(view.pair(met), name, target)]
    reason = "at the end, " * attempt.goal_check + reason_for(evidence, outcome, met, name, target)
    if outcome == "achieved" and "identity" in unchecked:
        reason = f"{reason}; whether it is the {name} was not checked"
    if outcome == "failed" and side < _LEAST_SIDE:
        outcome, probability = "unknown", _DOUBTED
        reason = f"images of {side} pixels are too small to be sure, but it seems that {reason}"
    return Verdict(
        outcome,
        reason,
        attempt.showing(marks),
        probability=probability,
        unchecked=() if outcome == "failed" else unchecked,
        marks=marks,
        wrong_object=goal.kind == "grasp" and outcome != "achieved",
    )


def _look(attempt: Attempt, may_fail: bool) -> Future[Verdict]:
    vision = attempt.scene.vision
    assert vision is not None

    def verdict() -> Verdict:
        evidence = measure(attempt)
        found = decide(evidence, attempt)
        # Half a fold looks like a whole one, unless examples show the end. To stop the arm there does harm.
        early = evidence.goal.kind == "change" and attempt.last and not attempt.goal_check
        # A camera on the hand is too near to recognise things at first, so a later look may check more.
        near = found.unchecked and evidence.is_from_hand_alone
        near = near and not attempt.final and attempt.elapsed < _LOOKS[-1]
        if (found.outcome == "failed" and not may_fail) or (early and not evidence.taught) or near:
            found = replace(found, outcome="unknown", unchecked=())
        return replace(found, ask_again=found.outcome == "unknown" and not attempt.final)

    return vision.submit(verdict, attempt.frames)


def _may_have_missed_it(evidence: Evidence, unchecked: Sequence[Unchecked]) -> bool:
    """Whether the view is too narrow to fail a goal, or another thing met it and may be the named one."""
    if evidence.is_from_hand_alone and not evidence.cues:
        return True
    if unchecked and any(view.of_anything > 0 for view in evidence.views):
        return True
    return not evidence.taught and any(view.share_above(ACHIEVED_FROM) > _RIVAL for view in evidence.views)


def _stayed(attempt: Attempt) -> bool:
    """Whether a camera on the hand works, so that it has no view only because the hand has hardly moved."""
    return any(map(attempt.after[-1].shows, attempt.robot.cameras_on("hand")))


def _has_moved_on(attempt: Attempt) -> bool:
    """Each look holds the arm, so there is no second one until the arm has moved on."""
    last, now = attempt.last_look or attempt.after[0], attempt.after[-1]
    if now.time - last.time < _PAUSE:
        return False
    if attempt.last_look is None and now.position is not None:
        return True  # It has been lifted, perhaps before the fingers came to rest.
    if last.position is not None and now.position is not None:
        return bool(np.linalg.norm(now.position - last.position) > attempt.robot.rules.lift / 2)
    return last.joints is None or now.joints is None or not np.allclose(last.joints, now.joints, atol=_STILL)


def _unchecked(evidence: Evidence, subgoal: Subgoal, met: bool, can_name: bool) -> tuple[Unchecked, ...]:
    """What no camera has confirmed: that things are what and where their names say, and changed as told."""
    if evidence.taught.get("same end", 0) > _SAME_END:
        return ()
    goal, pairs = evidence.goal, [(view, *view.pair(met)) for view in evidence.views]
    objects = [(view.objects, row) for view, row, _ in pairs]
    targets = [(view.targets, column) for view, _, column in pairs if view.targets and view.targets.cues]
    any_change = goal.kind == "change" and "new state" not in evidence.views[0].cues
    # Only one thing is followed, so the rest of "all the blocks" may still be where they were.
    uncounted = subgoal.object is None and is_several(goal.object.words)
    doubts: dict[Unchecked, bool] = {
        "identity": not can_name or _is_doubtful(goal.object, objects),
        "target": _is_doubtful(goal.target, targets),
        "manner": met and (any_change or uncounted),
    }
    if any(view.model == PUT_BACK for view in evidence.views):  # That view never sees the target.
        doubts["target"] = met and (doubts["target"] or not targets)
    return tuple(what for what, doubtful in doubts.items() if doubtful)


def _is_doubtful(name: Phrase | None, chosen: Sequence[tuple[Candidates, int]]) -> bool:
    """Whether no camera has recognised the thing of this name, or seen it where the name says."""
    if name is None or name.words == _ANYTHING or not chosen:
        return False
    placed = any(some.cues["misplaced"][row] < 0.5 for some, row in chosen if "misplaced" in some.cues)
    return not any(some.is_recognised(row) for some, row in chosen) or bool(
        (name.which or name.relation) and not placed
    )
