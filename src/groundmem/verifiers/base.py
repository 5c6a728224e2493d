"""What a verifier is asked, and what it answers."""

import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from math import isnan, nan
from typing import Protocol

from groundmem.episode import Answer, Unchecked
from groundmem.frame import Frame, Mark
from groundmem.migrations import CERTAIN
from groundmem.perception.scene import Scene
from groundmem.plans import Subgoal
from groundmem.plans.kinds import OTHER, Kind
from groundmem.robot import Robot
from groundmem.robot.target import Colour

ACHIEVED_FROM, FAILED_UP_TO = 0.7, 0.3
"""The probabilities that decide. Moving them apart gives fewer wrong verdicts, and more that are unknown."""
_PARTED = 0.05
"""Of the gripper's range: fingers that have opened by this much no longer grip."""


@dataclass(frozen=True)
class Attempt:
    """The evidence so far on one try at a subgoal. Frames are oldest first, thinned to about 10 a second."""

    subgoal: Subgoal
    scene: Scene
    """What perception knows of the targets. A verifier only reads it."""
    before: Sequence[Frame]
    """A grasp: while the fingers closed. A placement: the carry, up to the last frame that held."""
    after: Sequence[Frame]
    """A grasp: since the fingers came to rest. A placement: since they let go. Else: since it began."""
    dropped: bool = False
    """The object left fingers that never opened."""
    final: bool = False
    """Time is up, or no more evidence will come."""
    carrying: bool = False
    """The plan has an object in the hand at this point."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The same each time that this try is asked about."""
    cut_off: bool = False
    """The episode has ended, perhaps before the fingers had moved. `after` holds at least the last frame."""
    approach: Sequence[Frame] = ()
    """A few frames from before the fingers closed on this object, spread over the way to it."""
    last_look: Frame | None = None
    """The last frame of `after` when this verifier last answered `ask_again`."""
    last: bool = False
    """No subgoal follows this one."""
    overview: Sequence[Frame] = ()
    """A few frames that are spread over the whole episode so far."""
    goal_check: bool = False
    """The episode ended with this subgoal open. `after` spans the time since the last was done."""
    kind: Kind = OTHER
    """The subgoal's, as its plan treats it."""

    @property
    def frames(self) -> tuple[Frame, ...]:
        """All of its evidence, oldest first."""
        return (*self.approach, *self.before, *self.after)

    def showing(self, marks: Sequence[Mark]) -> list[Frame]:
        """The frames that these marks are on, for a verdict's evidence."""
        frames = {frame.index: frame for frame in self.frames}
        return [frames[index] for index in sorted({mark.frame for mark in marks} & frames.keys())]

    @property
    def robot(self) -> Robot:
        """The profile."""
        return self.scene.robot

    @property
    def elapsed(self) -> float:
        """Seconds from the last frame of `before` to the last of `after`, or 0 if either is empty."""
        return self.after[-1].time - self.before[-1].time + 1e-4 if self.before and self.after else 0.0

    @property
    def let_go(self) -> bool:
        """For a placement: whether the fingers were seen to leave the object, and not only told to."""
        if not self.cut_off or self.dropped:
            return True
        held = next((frame.opening for frame in reversed(self.before) if frame.opening is not None), 1.0)
        return any(frame.opening is not None and frame.opening > held + _PARTED for frame in self.after)

    @property
    def settled(self) -> bool:
        """Whether an object that was let go has had time to come to rest, or will get no more."""
        return self.elapsed > 0 and (self.final or self.elapsed >= self.robot.rules.settle)


@dataclass(frozen=True)
class Verdict:
    """A verifier's answer, such as `Verdict("failed", "the fingers shut on nothing", [frame])`."""

    outcome: Answer
    """Missing evidence is `unknown`, never `failed`."""
    reason: str
    """For people to read."""
    evidence: Sequence[Frame] = ()
    """The frames that it rests on."""
    colour: Colour | None = None
    """Of what was grasped, if that is plain to see."""
    due: float | None = None
    """When a moving object will next be at the target."""
    unchecked: tuple[Unchecked, ...] = ()
    """What an `achieved` takes on trust: that it was the named object, or the named place."""
    marks: Sequence[Mark] = ()
    """Where the things that it speaks of show in those frames."""
    ask_again: bool = False
    """For an `unknown` that a future gives: later frames may settle it, so the verifier is asked again."""
    wrong_object: bool = False
    """For a `failed`: another thing was taken. Where the order is open, a later subgoal may want that one."""
    probability: float = field(default=nan, kw_only=True)
    """That the subgoal was achieved. Unless it is given, it is 1, 0 or a half, by the outcome."""

    def __post_init__(self) -> None:
        if isnan(self.probability):
            object.__setattr__(self, "probability", CERTAIN.get(self.outcome, 0.5))


def answer_for(probability: float) -> Answer:
    """The outcome that a probability gives."""
    return (
        "achieved" if probability >= ACHIEVED_FROM else "failed" if probability <= FAILED_UP_TO else "unknown"
    )


class Verifier(Protocol):
    """Anything with a `judge` method. Give one for a kind of subgoal with `verify={kind: verifier}`."""

    def judge(self, attempt: Attempt) -> Verdict | Future[Verdict]:
        """Called on the control thread as frames come, until the answer is not `unknown`.

        Work that takes more than a few milliseconds returns a future. The arm is held while that is
        pending, and the verifier is not asked about this attempt again. If it raises, that is `unknown`.
        """
