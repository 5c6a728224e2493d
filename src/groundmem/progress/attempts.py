"""The bookkeeping of an episode: when an attempt opens, which frames are its evidence, and how it ended."""

from dataclasses import dataclass, field
from math import inf

from groundmem.frame import Frame
from groundmem.plans.plan import Plan
from groundmem.progress.event import Event
from groundmem.progress.frame_buffer import FrameBuffer
from groundmem.progress.gripper_events import Change, GripperMachine
from groundmem.progress.pointer import Pointer
from groundmem.robot import Robot
from groundmem.verifiers.base import Verdict


@dataclass
class Pending:
    """An attempt that awaits its verdict."""

    since: float
    frame: int
    deadline: float
    dropped: bool = False
    achieved_at: float | None = None
    """When a placement that must be rechecked was first seen to hold."""
    reported: bool = False


@dataclass
class State:
    """All that changes during an episode, apart from the frames."""

    pointer: Pointer = field(default_factory=Pointer)
    gripper: GripperMachine = field(default_factory=GripperMachine)
    pending: Pending | None = None
    quiet_since: float | None = None
    let_go: Change | None = None
    """How the object that the plan has in the hand left it."""
    events: list[Event] = field(default_factory=list)

    def open_grasp(self, frame: Frame, history: FrameBuffer, robot: Robot) -> None:
        history.forget_before(frame.time - robot.gripper.persistence)
        start = history[0] if history else frame
        self.pending = Pending(start.time, start.index, frame.time + robot.rules.patience)

    def open_other(self, kind: str, frame: Frame, history: FrameBuffer, robot: Robot) -> None:
        """A placement opens once the object is let go. What involves no gripper is always open."""
        if kind == "place" and self.let_go and not self.pending:
            held_until = self.gripper.rest[1] if self.gripper.rest else frame.time
            start = (history.between(-inf, held_until) or [frame])[-1]
            self.pending = Pending(start.time, start.index, frame.time + robot.rules.patience)
            self.pending.dropped = self.let_go == "drop"
        elif kind not in ("grasp", "place"):
            self.pending = self.pending or Pending(frame.time, frame.index, frame.time + robot.rules.timeout)
            self.pending.dropped = self.let_go is not None

    def evidence(self, kind: str, history: FrameBuffer) -> tuple[list[Frame], list[Frame]]:
        """The open attempt's `before` and `after`."""
        assert self.pending is not None
        if kind == "grasp":
            start, end = self.gripper.rest or (inf, inf)
        else:
            start, end = self.pending.since + (1e-9 if kind == "place" else 0), inf
        return [frame for frame in history if frame.time < start], history.between(start, end)

    def record(self, verdict: Verdict, pointer: Pointer, frame: Frame, plan: Plan) -> None:
        index = self.pointer.index
        self.events.append(
            Event(
                frame=frame.index,
                kind=plan[index].kind,
                verdict=verdict.outcome,
                pointer=pointer.index,
                time=frame.time,
                subgoal=index,
                start=self.pending.frame if self.pending else frame.index,
                reason=verdict.reason,
                evidence=tuple(seen.index for seen in verdict.evidence),
                dropped=bool(self.pending and self.pending.dropped),
                stuck=pointer.stuck,
                unverified=index in pointer.unverified,
                due=verdict.due,
            )
        )
        if verdict.outcome != "unknown" or pointer.index != index:
            self.pending = None
        if plan.carrying(pointer.index) is None:
            self.let_go = None
        self.pointer, self.quiet_since = pointer, frame.time
