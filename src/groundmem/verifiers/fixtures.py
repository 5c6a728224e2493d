"""Steps in which the hand works something: a drawer or a door, a knob, or a vessel that it tips.

A hand that holds a handle and moves on the level is guided by rails or a hinge, and shows how far the thing
went. The scene camera says whether the named thing is what moved. It alone judges a push, a hook, or a lid
that swings up. An opening is taken to begin with the thing shut, and what was opened in this episode is
closed when it is as it was at first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import dist

import numpy as np

from groundmem.frame import Frame, Vector, filmed
from groundmem.perception.blobs import Mask, Slices, distances
from groundmem.perception.changes import IN_SIGHT, RegionView, region_of
from groundmem.perception.colours import coloured
from groundmem.perception.grips import Grip, grips, is_level, positions
from groundmem.perception.scene import Scene
from groundmem.verifiers.base import Attempt, Verdict

_REACH = 0.15
"""Metres beyond a target's radius within which its handle or its knob lies."""

_TRAVEL = 0.1
"""Metres that a handle must move."""
_CLEARING = 2.0
"""Seconds after letting go that the hand is given to clear the view."""
_UNCHANGED, _CLEARLY_CHANGED = 0.02, 0.2
"""Shares of the watched image that have changed: as good as none, and enough to go by alone."""
_OPENED = 0.08
"""The share of the watched image that an opening changes, at least."""
_AJAR = 0.07
"""The share of that change which may remain, once the thing is shut again."""
_HOME = 0.02
"""Metres from where a handle was first taken, within which it is back there."""

_LIT, _DARK = 0.15, 0.02
"""Shares of the target that show its light's colour."""
_TURN, _IN_PLACE = 0.5, 0.08
"""Radians that a knob must be turned, and metres that the hand may move meanwhile."""
_RESPONSE = 1.0
"""Seconds after letting go in which the light must come on, or go out."""

_TILT, _DURATION = 1.0, 0.4
"""Radians by which the vessel must lean from how it stood when it was taken, and for how many seconds."""


@dataclass(frozen=True)
class FixtureEvidence:
    """The last grip of one try, and how the thing looks now. No image is looked at before it is needed."""

    attempt: Attempt

    @property
    def name(self) -> str | None:
        """That of the fixture."""
        return self.attempt.subgoal.target

    @cached_property
    def grip(self) -> Grip | None:
        """The last closing of the fingers that began during the attempt, unless it was somewhere else."""
        frames = self.attempt.after
        begun = [grip for grip in grips(frames, self.attempt.robot) if grip.frames[0] is not frames[0]]
        return (
            begun[-1] if begun and reaches(self.attempt, positions(begun[-1].frames)) is not False else None
        )

    @property
    def pull(self) -> Grip | None:
        """That grip, if it surely held something that kept to one height, as a handle does."""
        return self.grip if self.grip and self.grip.firm and is_level(self.grip.path) else None

    @cached_property
    def since_grip(self) -> Sequence[Frame]:
        """The frames since the fingers opened again, or all if they never closed."""
        if self.grip is None:
            return self.attempt.after
        return [f for f in self.attempt.after if f.time > self.grip.frames[-1].time and f.opening is not None]

    @property
    def is_gripping(self) -> bool:
        """The fingers are still closed. A verdict now would change the prompt in mid-pull."""
        return not self.since_grip and not self.attempt.cut_off

    @cached_property
    def region(self) -> Slices | None:
        """That of the fixture, once the hand may have been there."""
        has_come = reaches(self.attempt, positions(self.attempt.after)) is not False
        return region_of(self.attempt.scene, self.name) if has_come else None

    @cached_property
    def now(self) -> RegionView | None:
        """None until the hand has moved on far enough to be told from the thing."""
        return self.view(self.since_grip[::-1])

    def view(self, frames: Sequence[Frame]) -> RegionView | None:
        """The fixture at the start of these frames."""
        return RegionView.of(self.attempt.scene, self.region, frames) if self.region else None

    def let_go_for(self, seconds: float) -> bool:
        """Whether the fingers opened at least so long ago, or no more frames will come."""
        if self.grip is None:
            return False
        return self.attempt.cut_off or self.attempt.after[-1].time - self.grip.frames[-1].time >= seconds

    def achieved(self, reason: str, checked: bool = True) -> Verdict:
        """`checked` says that it is known to have been the named thing, and the right way."""
        return Verdict("achieved", reason, self._ends, unchecked=() if checked else ("target",))

    def failed(self, reason: str) -> Verdict:
        """What the episode's end cut short has not failed."""
        return Verdict("failed" if self.since_grip else "unknown", reason, self._ends)

    @property
    def _ends(self) -> tuple[Frame, Frame]:
        return self.attempt.after[0], self.attempt.after[-1]


def reaches(attempt: Attempt, path: Vector) -> bool | None:
    """Whether a path comes to the subgoal's target, seen from above. None if either's place is not known."""
    target = attempt.scene.locate(attempt.subgoal.target, tracked=False)
    if target is None or target.position is None or not len(path):
        return None
    return min(map(target.radii, path)) < 1 + _REACH / target.radius


class OpenVerifier:
    """Achieved when the handle is let go after a long pull, or when much has changed at the thing."""

    def judge(self, attempt: Attempt) -> Verdict:
        evidence = FixtureEvidence(attempt)
        return _by_fingers(evidence) or _by_movement(evidence)


def _by_fingers(evidence: FixtureEvidence) -> Verdict | None:
    """What the fingers settle or hold up, before any camera is asked."""
    if evidence.is_gripping:
        return Verdict("unknown", "the fingers are still closed")
    if evidence.grip and evidence.grip.slipped:
        return evidence.failed("the handle slipped out of the fingers")
    return None


def _by_movement(evidence: FixtureEvidence) -> Verdict:
    """Whether the thing has been moved a long way, in whichever direction."""
    grip, name = evidence.grip, evidence.name
    if evidence.pull:
        return _by_stroke(evidence, evidence.pull)
    path = positions(evidence.attempt.after)
    has_travelled = len(path) and np.linalg.norm(np.ptp(path, axis=0)) >= _TRAVEL
    change = _change(evidence) if has_travelled else None
    if change is not None and change >= _CLEARLY_CHANGED:
        return evidence.achieved(f"the hand has moved, and the {name} has changed")
    if change is not None and change < _UNCHANGED and grip:
        return evidence.failed(f"the fingers let go, and the {name} is as it was")
    return Verdict("unknown", f"the {name} has not been seen to move")


def _by_stroke(evidence: FixtureEvidence, grip: Grip) -> Verdict:
    name = evidence.name
    places = [*evidence.attempt.scene.handle_path(name), grip.path[0]]
    moved = max(dist(place, grip.path[-1]) for place in places)
    if moved < _TRAVEL:
        return evidence.failed(f"the handle moved only {moved * 100:.0f} cm")
    if evidence.region and not evidence.now and not evidence.let_go_for(_CLEARING):
        return Verdict("unknown", f"the hand hides the {name}")
    change = _change(evidence)
    if change is not None and change < _UNCHANGED and np.linalg.norm(grip.stroke) >= _TRAVEL:
        return evidence.failed(f"the hand pulled something, but the {name} is as it was")
    located = change is not None or bool(reaches(evidence.attempt, grip.path))
    return evidence.achieved(f"the handle moved {moved * 100:.0f} cm, and was let go", located)


def _change(evidence: FixtureEvidence) -> float | None:
    """The share of the thing's image that has changed during the attempt. None if it is hidden."""
    before = evidence.now and evidence.view(evidence.attempt.after)
    if not before or not evidence.now or (evidence.now.still & before.still).mean() < IN_SIGHT:
        return None
    return float((evidence.now.changes(before.image) & before.still).mean())


class CloseVerifier:
    """What was never seen or felt shut is judged as an opening is, and its target stays `unchecked`."""

    def judge(self, attempt: Attempt) -> Verdict:
        evidence = FixtureEvidence(attempt)
        verdict = _by_fingers(evidence) or _by_first_image(evidence)
        if verdict is None or (verdict.outcome == "unknown" and evidence.let_go_for(_CLEARING)):
            verdict = self._by_handle(evidence) or verdict
        if verdict is not None:
            return verdict
        verdict = _by_movement(evidence)
        return replace(verdict, unchecked=("target",)) if verdict.outcome == "achieved" else verdict

    def _by_handle(self, evidence: FixtureEvidence) -> Verdict | None:
        path = evidence.attempt.scene.handle_path(evidence.name)
        if not evidence.pull or len(path) < 4 or max(dist(path[0], place) for place in path[:-1]) < _TRAVEL:
            return None
        if (out := dist(path[0], path[-1])) > _HOME:
            return evidence.failed(f"the handle was let go {out * 100:.0f} cm from where it began")
        return evidence.achieved("the handle is back where it began")


def _by_first_image(evidence: FixtureEvidence) -> Verdict | None:
    now, name = evidence.now, evidence.name
    if evidence.region is None:
        return None
    if now is None:
        return None if evidence.let_go_for(_CLEARING) else Verdict("unknown", f"the hand hides the {name}")
    opened = _opening(evidence)
    if opened is None or _stood_open(now, opened):
        return None
    remains = ~now.as_at_first[opened]
    if remains.mean() <= _AJAR:
        return evidence.achieved(f"the {name} looks as it did before it was opened")
    if (remains & now.still[opened]).mean() > _AJAR and evidence.let_go_for(_CLEARING):
        return evidence.failed(f"the fingers let go, and the {name} is not shut")
    return Verdict("unknown", f"the {name} does not look shut")


def _opening(evidence: FixtureEvidence) -> Mask | None:
    """The pixels that changed before this attempt, if they are many. The arm hides some in each look."""
    frames, count = (*evidence.attempt.before, *evidence.attempt.after), len(evidence.attempt.before)
    looks = [evidence.view(frames[start:]) for start in {0, count // 2, count}]
    opened = max((look.changes(look.first) for look in looks if look), key=np.count_nonzero, default=None)
    return opened if opened is not None and opened.mean() >= _OPENED else None


def _stood_open(now: RegionView, opened: Mask) -> bool:
    """Whether more is new than had changed before. Then that was no opening, but something put inside."""
    return bool((now.changes(now.first) & ~opened).sum() > opened.sum())


class TurnOnVerifier:
    """A target with `lights_up` is judged by its light, whatever switches it. Anything else needs a knob."""

    lit = True
    """What the light should be."""

    def judge(self, attempt: Attempt) -> Verdict:
        evidence, target = FixtureEvidence(attempt), attempt.scene.target(attempt.subgoal.target)
        if evidence.is_gripping:
            return Verdict("unknown", "the fingers are still closed")
        has_light = target is not None and target.lights_up is not None
        return self._by_light(evidence) if has_light else self._by_turn(evidence)

    def _by_light(self, evidence: FixtureEvidence) -> Verdict:
        lit = _is_lit(evidence.attempt)
        if lit is None:
            return Verdict("unknown", f"the light of the {evidence.name} cannot be seen")
        state = f"the light of the {evidence.name} is {'on' if lit else 'off'}"
        if lit == self.lit:
            return evidence.achieved(state)
        if evidence.let_go_for(_RESPONSE):
            return evidence.failed(f"the fingers let go, and {state}")
        return Verdict("unknown", state)

    def _by_turn(self, evidence: FixtureEvidence) -> Verdict:
        grip = evidence.grip
        if grip and not grip.held and evidence.attempt.robot.gripper.decisive:
            return evidence.failed("the fingers shut on nothing")
        if not (grip and grip.firm and grip.rotations) or np.linalg.norm(grip.stroke) > _IN_PLACE:
            return Verdict("unknown", "nothing shows that the hand turned a knob")
        _, rotation = grip.rotations[-1]
        turned = np.arccos(np.clip((np.trace(rotation) - 1) / 2, -1, 1))
        reason = f"the knob was turned by {np.degrees(turned):.0f} degrees"
        if turned < _TURN:
            return evidence.failed(reason)
        # Knobs differ in which way is on, so only a light can confirm it.
        return evidence.achieved(f"{reason}, but which way is on is not known", checked=False)


class TurnOffVerifier(TurnOnVerifier):
    """As `TurnOnVerifier`, for a light that goes out."""

    lit = False


def _is_lit(attempt: Attempt) -> bool | None:
    """None unless two recent frames agree. A light that does not show is off only if nothing hides it."""
    scene, name = attempt.scene, attempt.subgoal.target
    shown = filmed(attempt.after[-3:], scene.camera, at_most=2)
    glows = [share for frame in shown if (share := _glow(scene, name, frame)) is not None]
    if glows and min(glows) > _LIT:
        return True
    region = region_of(scene, name, around=1.0) if glows and max(glows) < _DARK else None
    look = region and RegionView.of(scene, region, attempt.after[::-1])
    return False if look and look.still.mean() > IN_SIGHT else None


def _glow(scene: Scene, name: str | None, frame: Frame) -> float | None:
    """The share of a target that shows its `lights_up` colour, or None if that cannot be seen."""
    settings, target = scene.target(name), scene.locate(name, tracked=False)
    if not (settings and settings.lights_up and target and target.pixel and target.reach):
        return None
    image = scene.image(frame)
    inside = distances(image, target.pixel, target.reach) <= 1
    return float(np.mean(coloured(image, settings.lights_up)[inside])) if inside.any() else None


class PourVerifier:
    """A vessel was tipped over the target. What flowed is not seen.

    It judges once the vessel is upright again or let go, so that the arm is never held in mid-pour.
    """

    def judge(self, attempt: Attempt) -> Verdict:
        name, closings = attempt.subgoal.target, grips((*attempt.before, *attempt.after), attempt.robot)
        if attempt.dropped:
            return Verdict("failed", "the vessel was lost on the way", attempt.after[-1:])
        leans = [
            (f, np.arccos(np.clip(turn[2, 2], -1, 1))) for grip in closings[-1:] for f, turn in grip.rotations
        ]
        tipped = [frame for frame, lean in leans if lean >= _TILT and frame.time >= attempt.after[0].time]
        if not tipped or tipped[-1].time - tipped[0].time < _DURATION:
            return Verdict("unknown", "the hand has not tipped a vessel")
        last, lean = leans[-1]
        if last is attempt.after[-1] and lean > _TILT / 2 and not attempt.cut_off:
            return Verdict("unknown", "the vessel is still tipped")
        evidence, at_target = (tipped[0], tipped[-1]), reaches(attempt, positions(tipped))
        if at_target is False:
            return Verdict("failed", f"the vessel was tipped away from the {name}", evidence)
        return Verdict(
            "achieved",
            f"the vessel was tipped for {tipped[-1].time - tipped[0].time:.1f} s",
            evidence,
            unchecked=("identity",) if at_target else ("identity", "target"),
        )
