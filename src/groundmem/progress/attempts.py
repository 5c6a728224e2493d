"""The bookkeeping of an episode: when an attempt opens, and which frames are its evidence."""

import uuid
from collections import deque
from dataclasses import dataclass, field
from math import inf

from groundmem.episode import Event
from groundmem.frame import Frame, spread_over
from groundmem.plans import Plan
from groundmem.plans.kinds import Kind
from groundmem.progress.frame_buffer import FrameBuffer, Overview
from groundmem.progress.gripper_events import Change, GripperCheck, GripperMachine
from groundmem.progress.pointer import Pointer
from groundmem.robot import Robot

_APPROACH = 7
"""Frames that are kept of the way to an object."""
_AT_ONCE = 1.0
"""Seconds after a release within which a closing has no approach of its own."""


@dataclass
class OpenAttempt:
    """An attempt that awaits its verdict. Times are the episode's, in seconds."""

    since: float
    frame: int
    deadline: float
    dropped: bool = False
    achieved_at: float | None = None
    """When a placement that must be rechecked was first seen to hold."""
    reported: bool = False
    """It has been recorded as `unknown` at least once."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass
class State:
    """All that changes during an episode, apart from the plan's order and the scene."""

    pointer: Pointer = field(default_factory=Pointer)
    gripper: GripperMachine = field(default_factory=GripperMachine)
    attempt: OpenAttempt | None = None
    quiet_since: float | None = None
    """When the last verdict fell."""
    let_go: Change | None = None
    """How the object that the plan has in the hand left it."""
    events: list[Event] = field(default_factory=list)
    change: Change | None = None
    """What the gripper did in the current frame, until that has been acted on."""
    due: bool = False
    """The current frame has yet to be judged."""
    put_down: float = 0.0
    """When the last object that was let go had settled."""
    idle: GripperMachine = field(default_factory=GripperMachine)
    """Of the hand that is not at work, on a robot with two. `gripper` follows the one that is."""
    swapped: bool = False
    """The profile's `other_hand` is the one at work."""
    check: GripperCheck = field(default_factory=GripperCheck)

    def __post_init__(self) -> None:
        self.frames = FrameBuffer()
        """The current frame and those before it."""
        self.approach: list[Frame] = []
        """A few frames from the way to the object of the last closing."""
        self.overview, self.stretch = Overview(), Overview()
        """Of the whole episode, and of the time since a subgoal was last done with the hand empty."""
        self.backlog = deque[Frame]()
        """Frames that came while a verdict was pending."""

    def kind(self, plan: Plan) -> Kind | None:
        """Of the subgoal at the pointer. None when the plan is done."""
        index = self.pointer.index  # Read once, since the console's thread may move it.
        return plan.kind(plan[index]) if index < len(plan) else None

    def at_work(self, frame: Frame) -> Frame:
        """The frame with the signals of the hand that is at work."""
        return frame.swapped() if self.swapped else frame

    def change_hands(self) -> None:
        """From now on the other hand is the one at work."""
        self.gripper, self.idle, self.swapped = self.idle, self.gripper, not self.swapped
        self.let_go = None

    def open_at_closing(self, frame: Frame, robot: Robot) -> None:
        """Open the attempt of a kind that waits for the fingers to close."""
        began = frame.time - robot.gripper.persistence
        # A hand that closes again at once has hidden the object all along, so the earlier approach serves.
        if not self.approach or frame.time - self.put_down > _AT_ONCE:
            known = {f.time: f for f in (*self.approach, *self.frames) if f.time < began}
            earlier = [known[time] for time in sorted(known)]
            # The scene before an earlier object was put down would show that one leaving too.
            since = [f for f in earlier if f.time >= self.put_down]
            self.approach = spread_over(since or earlier[-1:], _APPROACH)
        self.frames.forget_before(began)
        start = self.frames[0] if self.frames else frame
        self.attempt = OpenAttempt(start.time, start.index, frame.time + robot.rules.patience)

    def open_if_due(self, kind: Kind, frame: Frame, robot: Robot) -> None:
        """Open the attempt of a kind that waits for a release, or for nothing."""
        if kind.opens == "release" and self.let_go and not self.attempt:
            held_until = self.gripper.rest[1] if self.gripper.rest else frame.time
            held = [earlier for earlier in self.frames if earlier.time <= held_until and earlier is not frame]
            start = held[-1] if held else frame
            self.attempt = OpenAttempt(start.time, start.index, frame.time + robot.rules.patience)
            self.attempt.dropped, self.put_down = self.let_go == "drop", frame.time + robot.rules.settle
        elif kind.opens == "start":
            deadline = frame.time + robot.rules.timeout
            self.attempt = self.attempt or OpenAttempt(frame.time, frame.index, deadline)
            self.attempt.dropped = self.let_go is not None

    def evidence(self, kind: Kind, cut_off: bool) -> tuple[tuple[Frame, ...], tuple[Frame, ...]]:
        """The open attempt's `before` and `after`."""
        assert self.attempt is not None
        if kind.opens == "close":
            start, end = self.gripper.rest or (inf, inf)
            if cut_off and self.change is None:  # The fingers may still be closing.
                start, end = min(start, self.frames[-1].time), inf
        else:
            start, end = self.attempt.since + (1e-9 if kind.opens == "release" else 0), inf
        before, after = [f for f in self.frames if f.time < start], self.frames.between(start, end)
        return tuple(map(self.at_work, before)), tuple(map(self.at_work, after))

    def postpone(self, seconds: float) -> None:
        """Leave the time that was spent waiting for a verdict out of every time-out."""
        if self.attempt is not None:
            self.attempt.deadline += seconds
        if self.quiet_since is not None:
            self.quiet_since += seconds
