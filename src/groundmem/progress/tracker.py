"""The progress loop: frames in, verdicts out, and the pointer between them."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from groundmem.errors import PlanError
from groundmem.frame import Frame
from groundmem.perception.scene import Scene
from groundmem.plans.plan import Plan, Subgoal
from groundmem.progress import reordering
from groundmem.progress.attempts import Pending, State
from groundmem.progress.event import Event
from groundmem.progress.frame_buffer import FrameBuffer
from groundmem.progress.gripper_events import Change
from groundmem.progress.pointer import Pointer
from groundmem.robot import Robot
from groundmem.robot.target import TargetLike
from groundmem.verifiers.base import Answer, Attempt, Verdict
from groundmem.verifiers.registry import Verify, choose


class Progress:
    """Follows one episode. Live runs, the proxy and replays all feed it the same frames."""

    def __init__(
        self,
        plan: Plan,
        robot: Robot,
        targets: Mapping[str, TargetLike] | None = None,
        verify: Verify = "evidence",
    ) -> None:
        self.plan, self.robot = plan, robot
        self.scene = Scene(robot, targets or {})
        self.history = FrameBuffer()
        self.state = State()
        self._verifiers = choose(verify)
        if unknown := {subgoal.kind for subgoal in plan.subgoals} - set(self._verifiers):
            raise PlanError(
                f"No verifier judges {sorted(unknown)}; the kinds are {', '.join(self._verifiers)}."
            )

    @property
    def pointer(self) -> Pointer:
        return self.state.pointer

    @property
    def events(self) -> list[Event]:
        return self.state.events

    @property
    def subgoal(self) -> Subgoal | None:
        """The one in hand, or None when the plan is done."""
        return self.plan[self.pointer.index] if self.pointer.index < len(self.plan) else None

    @property
    def success(self) -> bool | None:
        """The episode's outcome by its verdicts. None wherever they leave room for doubt."""
        if self.pointer.unverified or not self.events:
            return None
        if self.subgoal is None:
            return True
        only_terminal_left = all(s.kind == "press" for s in self.plan.subgoals[self.pointer.index :])
        return None if only_terminal_left or any(e.verdict == "unknown" for e in self.events) else False

    def update(self, frame: Frame) -> list[Event]:
        """Take the next frame, and return the verdicts that fell on it."""
        state, known = self.state, len(self.events)
        self.scene.notice(frame)
        change = state.gripper.update(frame.opening, frame.time, self.robot.gripper, frame.command)
        fresh = self.history.offer(frame)
        if change:
            self._react(change, frame)
        if fresh or change:
            self._watch(frame)
        return self.events[known:]

    def finish(self) -> list[Event]:
        """No more frames will come, so an open attempt gets its last word."""
        known, frame, pending = len(self.events), self.history.latest, self.state.pending
        if frame is not None and pending is not None and self.subgoal is not None:
            if not self.history or self.history[-1] is not frame:
                self.history.append(frame)
            # A grasp that the end cut off has not failed, and one still closing has not begun.
            verdict = self._ask(final=self.subgoal.kind != "grasp")
            begun = self._by_gripper and self.state.gripper.rest is not None
            if verdict.outcome != "unknown" or (begun and not pending.reported):
                self._record(verdict, self.pointer.after(verdict.outcome, self.plan, self.robot.rules), frame)
            self.state.pending = None
        return self.events[known:]

    def replay(self, frames: Iterable[Frame]) -> list[Event]:
        """A whole recording's verdicts."""
        for frame in frames:
            self.update(frame)
        self.finish()
        return self.events

    def confirm(self, achieved: bool) -> list[Event]:
        """A person's verdict on the subgoal in hand. Either answer ends being stuck."""
        if self.subgoal is None:
            return []
        verdict = Verdict("achieved" if achieved else "failed", "a person said so")
        pointer = self.pointer.forgiven()
        pointer = (
            pointer.after("achieved", self.plan, self.robot.rules)
            if achieved
            else pointer.rolled_back(self.plan)
        )
        self._record(verdict, pointer, self.history.latest or Frame(0.0, None))
        self.events[-1] = replace(self.events[-1], source="person")
        self.state.pending = self.state.quiet_since = self.state.let_go = None
        return self.events[-1:]

    @property
    def _by_gripper(self) -> bool:
        return self.subgoal is not None and self.subgoal.kind in ("grasp", "place")

    @property
    def _carrying(self) -> bool:
        return self.subgoal is not None and self.plan.carrying(self.pointer.index) is not None

    def _react(self, change: Change, frame: Frame) -> None:
        """Open or end an attempt. A change that does not fit the subgoal is ignored."""
        state = self.state
        kind = self.subgoal and self.subgoal.kind
        if state.pending and (kind, change) in (("grasp", "release"), ("place", "close")):
            self._cut_short(frame)
            kind = self.subgoal and self.subgoal.kind
        if change == "close" and kind == "grasp":
            state.open_grasp(frame, self.history, self.robot)
        elif change != "close" and self._carrying:
            state.let_go = state.let_go or change

    def _cut_short(self, frame: Frame) -> None:
        """The gripper has moved on, so it is now or never. Either way the hand is empty."""
        verdict, rules = self._ask(final=True), self.robot.rules
        assert self.subgoal is not None and self.state.pending is not None
        if verdict.outcome == "achieved" and self.subgoal.kind == "grasp":
            verdict = Verdict("unknown", "let go before the grasp was verified", verdict.evidence)
        outcome: Answer = "achieved" if verdict.outcome == "achieved" else "failed"
        self._record(verdict, self.pointer.after(outcome, self.plan, rules), frame)
        self.state.pending = None

    def _watch(self, frame: Frame) -> None:
        state, rules = self.state, self.robot.rules
        if self.subgoal is None:
            return
        if state.quiet_since is None:
            state.quiet_since = frame.time
        state.open_other(self.subgoal.kind, frame, self.history, self.robot)
        if state.pending is not None:
            self._judge(state.pending, frame)
        elif frame.time - state.quiet_since >= rules.timeout and not self.pointer.stuck:
            verdict = Verdict("unknown", f"nothing was attempted for {rules.timeout:g} s")
            self._record(verdict, self.pointer.rejected(rules), frame)

    def _judge(self, pending: Pending, frame: Frame) -> None:
        assert self.subgoal is not None
        rules, overdue = self.robot.rules, frame.time >= pending.deadline
        if pending.achieved_at is not None and frame.time < pending.achieved_at + rules.recheck - 1e-4:
            return
        verdict = self._ask(final=overdue and self.subgoal.kind == "place")
        if verdict.outcome == "achieved" and pending.achieved_at is None and self._leads_to_terminal():
            pending.achieved_at = frame.time
        elif verdict.outcome != "unknown":
            self._record(
                verdict, self.pointer.after(verdict.outcome, self.plan, rules, pending.dropped), frame
            )
        elif overdue and not (self.pointer.stuck and pending.reported):
            # A policy can still finish a slow grasp. An object that cannot be found stays unjudged.
            lost = self.subgoal.kind == "place"
            self._record(
                verdict, self.pointer.given_up(rules) if lost else self.pointer.rejected(rules), frame
            )
            pending.reported = True
            pending.deadline = frame.time + (rules.patience if self._by_gripper else rules.timeout)

    def _leads_to_terminal(self) -> bool:
        """Whether this is the last placement, after which nothing can be put right."""
        here, *rest = self.plan.subgoals[self.pointer.index :]
        return here.kind == "place" and all(subgoal.kind != "grasp" for subgoal in rest)

    def _ask(self, final: bool) -> Verdict:
        subgoal, pending = self.subgoal, self.state.pending
        assert subgoal is not None and pending is not None
        before, after = self.state.evidence(subgoal.kind, self.history)
        evidence = self.scene, before, after, pending.dropped, final, self._carrying
        self.plan, verdict = reordering.judge(
            self.plan,
            self.pointer,
            lambda asked: self._verifiers[asked.kind].judge(Attempt(asked, *evidence)),
        )
        return verdict

    def _record(self, verdict: Verdict, pointer: Pointer, frame: Frame) -> None:
        self.state.record(verdict, pointer, frame, self.plan)
