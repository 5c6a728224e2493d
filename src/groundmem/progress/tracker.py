"""The progress loop: when to ask for a verdict, and what each does to the pointer."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent import futures
from contextlib import AbstractContextManager, nullcontext

from msgspec.structs import replace

from groundmem.episode import Event
from groundmem.frame import Frame
from groundmem.models.detector import Detector
from groundmem.perception.by_name.examples import Example
from groundmem.perception.grips import Grip
from groundmem.perception.objects.memory import ObjectMemory
from groundmem.plans import Plan, Subgoal
from groundmem.plans.kinds import Kind
from groundmem.progress.attempts import OpenAttempt, State
from groundmem.progress.frame_buffer import Overview, is_due
from groundmem.progress.intake import Intake
from groundmem.progress.judging import MAX_WAIT, Judge, Pending, judge_in_any_order
from groundmem.progress.outcome import goals_left, outcome_of
from groundmem.progress.pointer import Pointer
from groundmem.progress.preflight import blind_spots
from groundmem.progress.spelling_out import Spelling
from groundmem.robot import Robot
from groundmem.robot.target import TargetLike
from groundmem.verifiers import Attempt, Verdict
from groundmem.verifiers.registry import Verify

_BACKLOG_IMAGES = 24
"""While a verdict is pending, images are kept at least the time waited over this number apart."""
_JUST_BEGUN = 1.5
"""Seconds. A grasp that the episode's end cuts off sooner has not failed."""
_REPLAY_WAIT = 600.0
"""Seconds that a replay or a simulator waits for a verdict. No arm is held meanwhile."""
_NO_LOCK = nullcontext()


class Progress:
    """Follows one episode. Live runs, the proxy and replays all feed it the same frames.

    While a verdict is pending, new frames wait in a backlog, so a late verdict has the same effect as a
    prompt one.

    `detector` finds things by name, in place of the profile's. `examples` gives those that teach the judge.
    The objects are followed if the plan refers to them, or after `follow`.
    """

    def __init__(
        self,
        plan: Plan,
        robot: Robot,
        targets: Mapping[str, TargetLike] | None = None,
        verify: Verify = "evidence",
        *,
        detector: Detector | None = None,
        examples: Callable[[], Sequence[Example]] = list,
        state: State | None = None,
    ) -> None:
        self.plan, self.robot = plan, robot
        self.faults: dict[str, None] = {}
        """What went wrong beside the verdicts, each once and in order."""
        self.state = state or State()
        """For checkpoints. `Progress(..., state=state)` goes on from it."""
        report = self.faults.setdefault
        self._intake = Intake(plan, robot, targets or {}, verify, detector, examples, self.state, report)
        self.scene, self._judge = self._intake.scene, Judge(verify, plan, report)
        self._intake.keeps_overview = any(
            self._judge.checks_goal(plan.kind(subgoal), self._sees) for subgoal in plan.subgoals
        )
        self._repeats: list[Event] = []
        """Goal checks that only repeat the last attempt's failure. They count only for the outcome."""
        self._evidence: dict[int, Frame] = {}
        self._pending: Pending[None] | None = None
        """The work that has stopped for a verdict, which is `_awaited`."""
        self._awaited: futures.Future[Verdict] | None = None
        self._asked_at = 0.0
        self._ended = self._concluding = False
        self._hurried = False
        """The next frame is already at hand."""
        self._last_command: float | None = None
        self._spelling = Spelling()
        if plan.needs_memory:
            self.follow(ObjectMemory(robot))

    @property
    def left_to_a_person(self) -> list[str]:
        """The subgoals that no verifier can judge."""
        return [s.text for s in self.plan.subgoals if self._judge.needs_person(self.plan.kind(s), self._sees)]

    @property
    def pointer(self) -> Pointer:
        """Where the plan stands."""
        return self.state.pointer

    @property
    def events(self) -> list[Event]:
        """The verdicts so far, oldest first."""
        return self.state.events

    @property
    def subgoal(self) -> Subgoal | None:
        """The current one, or None when the plan is done."""
        index = self.pointer.index  # Read once, since the console's thread may move it.
        return self.plan[index] if index < len(self.plan) else None

    @property
    def kind(self) -> Kind | None:
        """Of the current subgoal."""
        return self.state.kind(self.plan)

    @property
    def working(self) -> Robot:
        """The robot, described from the hand that is at work."""
        return self.scene.robot

    @property
    def attempting(self) -> bool:
        """Whether an attempt is open, and awaits its verdict."""
        return self.state.attempt is not None

    @property
    def verifying(self) -> bool:
        """Whether a verdict is pending."""
        return self._awaited is not None

    @property
    def latest(self) -> Frame | None:
        """The last frame that came."""
        return self.state.backlog[-1] if self.state.backlog else self.state.frames.latest

    @property
    def latest_filmed(self) -> Frame | None:
        """The last of those that are kept to have an image."""
        kept = *self.state.frames, self.state.frames.latest, *self.state.backlog
        return next((frame for frame in reversed(kept) if frame and frame.pictures), None)

    @property
    def frames(self) -> Sequence[Frame]:
        """The frames that are still kept, among them the evidence of the verdicts that just fell."""
        kept = map(self.state.at_work, filter(None, [*self.state.frames, self.latest]))
        return [*kept, *self._evidence.values()]

    @property
    def success(self) -> bool | None:
        """The episode's outcome by its verdicts. None wherever they leave room for doubt."""
        return None if self.state.due else outcome_of(self.plan, self.pointer, self._verdicts)[0]

    @property
    def probability(self) -> float:
        """That the episode has succeeded, by its verdicts."""
        return outcome_of(self.plan, self.pointer, self._verdicts)[1]

    @property
    def has_plainly_failed(self) -> bool:
        """Whether it is a failure even if its last few steps were not seen."""
        holding = self._carrying and self.state.gripper.closed
        checked = any(event.goal_check and event.verdict == "failed" for event in self._verdicts)
        return self.success is False and (self.pointer.stuck or (checked and not holding))

    def blind_spots(self, first: Frame) -> list[str]:
        """A warning for each thing that the plan needs and the first frame lacks."""
        return list(blind_spots(self.plan, self.scene, first, self.left_to_a_person))

    def follow(self, objects: ObjectMemory) -> None:
        """Feed this object memory from now on. It may have seen a demonstration."""
        self._intake.follow(objects)
        self._refer()

    def update(self, frame: Frame, *, more: bool = False) -> list[Event]:
        """Take the next frame, and return the verdicts that have fallen. It never waits for one.

        `more` says that the next frame is already at hand, as in a batch.
        """
        backlog, asked = self.state.backlog, self.state.frames.latest
        if self.verifying:  # Images thin out as the wait goes on, or they would fill the memory.
            kept = next((earlier for earlier in reversed(backlog) if earlier.pictures), asked)
            spacing = 0.0 if asked is None else (frame.time - asked.time) / _BACKLOG_IMAGES
            frame = frame if is_due(frame, kept, spacing) else frame.without_pictures()
        backlog.append(frame)
        self._hurried, self._evidence = more, {}
        return self._catch_up(give_up=time.monotonic() - self._asked_at > MAX_WAIT)

    def wait(self, replaying: bool = False, lock: AbstractContextManager[object] = _NO_LOCK) -> list[Event]:
        """Wait until no verdict is pending, and return those that fell. A replay waits longer for each.

        `lock` is held while a verdict is taken in, and not during the wait.
        """
        events = []
        while (awaited := self._awaited) is not None:
            futures.wait([awaited], _REPLAY_WAIT if replaying else MAX_WAIT)
            with lock:
                events += self._catch_up(give_up=self._awaited is awaited)
        return events

    def finish(self, *, wait: bool = True, command: float | None = None) -> list[Event]:
        """No more frames will come, so an attempt that is open, or has just begun, gets its final verdict.

        `command` is the opening that the gripper was told to take after the last frame, if that is known.
        """
        self._ended, self._last_command, self._evidence = True, command, {}
        return self._catch_up() + (self.wait() if wait else [])

    def replay(self, frames: Iterable[Frame]) -> list[Event]:
        """A whole recording's verdicts."""
        for frame in frames:
            self.update(frame)
            self.wait(replaying=True)
        self.finish(wait=False)
        self.wait(replaying=True)
        return self.events

    def confirm(self, achieved: bool) -> list[Event]:
        """A person's verdict on the current subgoal. It replaces a pending one, and ends being stuck."""
        if self.subgoal is None:
            return []
        state, pointer = self.state, self.pointer.forgiven()
        if self._awaited is not None:
            self._awaited.cancel()
        self._pending = self._awaited = None
        while state.backlog:
            self._take_next()
        if achieved:
            pointer = pointer.after("achieved", self.plan, self.robot.rules)
        else:
            pointer = pointer.rolled_back(self.plan)
        evidence = [frame] if (frame := self.latest_filmed) else []
        self._record(Verdict("achieved" if achieved else "failed", "a person said so", evidence), pointer)
        self.events[-1] = replace(self.events[-1], source="person")
        state.attempt = state.quiet_since = state.let_go = state.change = None
        state.due, state.check.over = False, True
        return self.events[-1:]

    def take_back(self) -> list[Event]:
        """A person says that the last subgoal which counts as done is not. It counts as a failed try."""
        index = self.pointer.index - 1
        passed = [n for n, event in enumerate(self.events) if event.subgoal == index < event.pointer]
        if not passed:
            return []
        unverified = tuple(other for other in self.pointer.unverified if other != index)
        self.state.pointer, self.state.attempt = Pointer(index, unverified=unverified), None
        self.confirm(False)
        wrong, reason = self.events[passed[-1]], "a person took it back"
        self.events[-1] = replace(self.events[-1], reason=reason, marks=wrong.marks, overrules=passed[-1])
        return self.events[-1:]

    @property
    def _frame(self) -> Frame:
        """The one that is being judged."""
        return self.state.frames.latest or Frame(0.0, None)

    @property
    def _verdicts(self) -> list[Event]:
        return [*self.events, *self._repeats]

    @property
    def _sees(self) -> bool:
        return self.scene.vision is not None

    @property
    def _carrying(self) -> bool:
        return self.subgoal is not None and self.plan.carrying(self.pointer.index) is not None

    def _catch_up(self, give_up: bool = False) -> list[Event]:
        """Work off the backlog, up to a verdict that is pending. `give_up` goes on without that."""
        if self._awaited is not None and not (give_up or self._awaited.done()):
            return []
        known, work = len(self.events), self._pending or self._work()
        self._pending = self._awaited = None
        if (awaited := next(work, None)) is not None:
            self._pending, self._awaited, self._asked_at = work, awaited, time.monotonic()
        return self.events[known:]

    def _work(self) -> Pending[None]:
        state = self.state
        while state.due or state.backlog:
            if not state.due:  # A saved episode goes on with the frame whose verdict was pending.
                self._take_next()
            waits = self._judge.waits
            if wrong := self._intake.misreading(self._frame, self.plan):  # It would give wrong verdicts.
                reason = f"{wrong}. Check the profile's gripper.open and gripper.shut"
                self._record(Verdict("unknown", reason), replace(self.pointer, stuck=True))
            if state.change:
                yield from self._react()
            if state.due and self.kind is not None:
                yield from self._watch(self.kind)
            state.due = False
            if self._judge.waits > waits and state.backlog:
                state.postpone(state.backlog[-1].time - self._frame.time)
        if self._ended and not self._concluding:
            yield from self._conclude()

    def _take_next(self) -> None:
        frame = self.state.backlog.popleft()
        self._intake.take(frame, self.plan, self._hurried or bool(self.state.backlog))
        self._refer()

    def _react(self) -> Pending[None]:
        """Open or end an attempt. A change of the gripper that does not fit the subgoal is ignored."""
        state, change = self.state, self.state.change
        if state.attempt and self.kind and {self.kind.opens, change} == {"close", "release"}:
            yield from self._cut_short(self.kind)
        if change == "close" and self.kind and self.kind.opens == "close":
            state.open_at_closing(self._frame, self.working)
        elif change != "close" and self._carrying:
            state.let_go = state.let_go or change
        state.change = None

    def _cut_short(self, kind: Kind) -> Pending[None]:
        """The gripper has reversed, so the open attempt gets its final verdict."""
        index, verdict, late = yield from self._ask(final=True)
        # A slow verifier is not asked at every frame, so it may see the lift only now.
        if verdict.outcome == "achieved" and kind.opens == "close" and not late:
            verdict = Verdict("unknown", "let go before the grasp was verified", verdict.evidence)
        if verdict.outcome != "achieved" and kind.opens == "close" and self._was_a_pull(kind):
            self._record(Verdict("unknown", "a pull on a handle, and no try at a grasp"), self.pointer)
        else:
            self._accept(index, verdict, achieved=verdict.outcome == "achieved")
        self.state.attempt = None

    def _was_a_pull(self, kind: Kind) -> bool:
        closing, closed = self.state.evidence(kind, self._concluding)
        return Grip((*closing, *closed), self.working).is_pull

    def _watch(self, kind: Kind) -> Pending[None]:
        state, rules, now = self.state, self.robot.rules, self._frame.time
        if state.quiet_since is None:
            state.quiet_since = now
        state.open_if_due(kind, self._frame, self.robot)
        if state.attempt is not None:
            yield from self._judge_open(state.attempt, kind)
        elif now - state.quiet_since >= rules.timeout and not self.pointer.stuck and self.robot.has_gripper:
            verdict = Verdict("unknown", f"nothing was attempted for {rules.timeout:g} s")
            self._intake.doubt_gripper(self.plan)
            self._record(verdict, self.pointer.rejected(rules))

    def _judge_open(self, attempt: OpenAttempt, kind: Kind) -> Pending[None]:
        rules, now = self.robot.rules, self._frame.time
        rechecking = attempt.achieved_at is not None and now < attempt.achieved_at + rules.recheck - 1e-4
        if rechecking or (self._hurried and self._judge.slow):
            return
        overdue, released = now >= attempt.deadline, kind.opens == "release"
        index, verdict, late = yield from self._ask(final=overdue and released)
        unchecked = attempt.achieved_at is None and not late
        if verdict.outcome == "achieved" and unchecked and self._is_last_release():
            attempt.achieved_at = now
        elif verdict.outcome != "unknown":
            self._accept(index, verdict, verdict.outcome == "achieved", lost=attempt.dropped)
        elif overdue and not (self.pointer.stuck and attempt.reported):
            # A policy can still finish a slow grasp. An object that cannot be found stays unjudged.
            self._record(verdict, self.pointer.given_up(rules) if released else self.pointer.rejected(rules))
            attempt.reported = True
            attempt.deadline = now + (rules.timeout if kind.opens == "start" else rules.patience)

    def _conclude(self) -> Pending[None]:
        """Judge the open attempt, and then one that the gripper's last, unconfirmed movement begins."""
        state = self.state
        self._concluding = True
        state.frames.keep_latest()
        told = None if state.swapped else self._last_command  # It is the first hand's.
        command = state.at_work(self._frame).command if told is None else told
        state.change = None if state.let_go else state.gripper.under_way(self.working.gripper, command)
        yield from self._judge_last()
        if state.change:
            yield from self._react()
            if self.kind is not None and self.kind.opens == "release":
                state.open_if_due(self.kind, self._frame, self.robot)
            yield from self._judge_last()
        self._intake.doubt_gripper(self.plan)
        yield from self._check_goals()

    def _judge_last(self) -> Pending[None]:
        state, kind = self.state, self.kind
        if state.attempt is not None and kind is not None:
            state.due = True
            index, verdict, _ = yield from self._ask(final=True)
            begun = kind.opens == "release" or (kind.opens == "close" and state.gripper.rest is not None)
            if (
                kind.opens == "close"
                and verdict.outcome == "failed"
                and self._frame.time - state.attempt.since < _JUST_BEGUN
            ):
                verdict = Verdict("unknown", f"the episode ended: {verdict.reason}", verdict.evidence)
            if verdict.outcome != "unknown":
                self._accept(index, verdict, verdict.outcome == "achieved")
            elif begun and not state.attempt.reported:
                self._record(verdict, self.pointer)
        state.attempt, state.due = None, False

    def _check_goals(self) -> Pending[None]:
        """Judge the subgoals that are still open, by how the scene has changed since the last was done."""
        state, frames = self.state, tuple(map(self.state.at_work, self.state.stretch))
        holding = self._carrying and state.gripper.closed and not state.let_go
        for index, countable in goals_left(self.plan, self.pointer.index) if len(frames) > 1 else ():
            subgoal, kind, pointer = self.plan[index], self.plan.kind(self.plan[index]), self.pointer
            if not self._judge.checks_goal(kind, self._sees):
                continue
            state.due, state.attempt = True, OpenAttempt(frames[0].time, frames[0].index, self._frame.time)
            asked = Attempt(
                subgoal,
                self.scene,
                (),
                frames,
                final=True,
                carrying=holding,
                cut_off=True,
                overview=tuple(state.overview),
                goal_check=True,
                kind=kind,
            )
            verdict = yield from self._judge.ask(asked)
            if verdict.outcome == "achieved" and not countable:
                verdict = Verdict("unknown", f"{verdict.reason}, but one look cannot count", verdict.evidence)
            is_next = pointer.index == index or pointer.index == index - 1 == self.plan.carrying(index)
            if verdict.outcome == "achieved" and is_next:
                pointer = replace(pointer.forgiven(), index=index + 1, resume=None)
            last = self.events[-1] if self.events else None
            self._record(verdict, pointer, checked=index)
            if last and (last.subgoal, last.verdict) == (index, "failed") and verdict.outcome != "achieved":
                self._repeats.append(self.events.pop())
        state.attempt, state.due = None, False

    def _is_last_release(self) -> bool:
        """Whether this empties the hand for the last time, after which nothing can be put right."""
        here, *rest = (self.plan.kind(subgoal).hand for subgoal in self.plan.subgoals[self.pointer.index :])
        return here == "empties" and "fills" not in rest

    def _ask(self, final: bool) -> Pending[tuple[int, Verdict, bool]]:
        """The place in the plan of the subgoal that was judged, its verdict, and whether that took a wait."""
        attempt, kind = self.state.attempt, self.kind
        assert attempt is not None and kind is not None
        before, after = self.state.evidence(kind, self._concluding)
        approach = tuple(map(self.state.at_work, self.state.approach))

        def ask(subgoal: Subgoal) -> Pending[Verdict]:
            flags = attempt.dropped, final, self._carrying
            asked = Attempt(
                subgoal,
                self.scene,
                before,
                after,
                *flags,
                attempt.id,
                self._concluding,
                approach,
                last=self.pointer.index == len(self.plan) - 1,
                overview=tuple(self.state.overview),
                kind=self.plan.kind(subgoal),
            )
            return self._judge.ask(asked)

        waits = self._judge.waits
        index, verdict = yield from judge_in_any_order(self.plan, self.pointer, ask)
        return index, verdict, self._judge.waits > waits

    def _accept(self, index: int, verdict: Verdict, achieved: bool, lost: bool = False) -> None:
        """Move the pointer. A subgoal that was achieved out of turn moves up in the plan first."""
        if achieved and index != self.pointer.index:
            self.plan = self.plan.brought_forward(index, self.pointer.index)
        pointer = self.pointer.after("achieved" if achieved else "failed", self.plan, self.robot.rules, lost)
        self._record(verdict, pointer)

    def _record(self, verdict: Verdict, pointer: Pointer, checked: int | None = None) -> None:
        """Log a verdict on the current subgoal, or on the one that a goal check has `checked`."""
        state, frame, index = self.state, self._frame, self.pointer.index if checked is None else checked
        unchecked = verdict.unchecked if verdict.outcome == "achieved" else ()
        self._evidence |= {seen.index: seen for seen in verdict.evidence}
        state.events.append(
            Event(
                frame=frame.index,
                kind=self.plan[index].kind,
                verdict=verdict.outcome,
                pointer=pointer.index,
                time=frame.time,
                subgoal=index,
                start=state.attempt.frame if state.attempt else frame.index,
                reason=verdict.reason,
                evidence=tuple(seen.index for seen in verdict.evidence),
                dropped=bool(state.attempt and state.attempt.dropped),
                stuck=pointer.stuck,
                unverified=index in pointer.unverified or bool(unchecked),
                probability=verdict.probability,
                goal_check=checked is not None,
                due=verdict.due,
                unchecked=unchecked,
                marks=tuple(verdict.marks),
                hand=self.working.side if self.robot.other_hand else None,
            )
        )
        if verdict.outcome != "unknown" or pointer.index != index:
            state.attempt = None
        if self.plan.carrying(pointer.index) is None:
            state.let_go = None
            if pointer.index > self.pointer.index:
                state.stretch = Overview(state.stretch[-1:])
        state.pointer, state.quiet_since = pointer, frame.time
        self._refer()
        if pointer.index > index and self.plan.kind(self.plan[index]).passes and self.robot.other_hand:
            self._intake.change_hands(self.plan)
            state.frames.forget_before(min(frame.time, state.frames[-1].time))  # A new carry begins.

    def _refer(self) -> None:
        """Have the object memory say what the current subgoal means."""
        if self.scene.objects is not None and self.plan.needs_memory and self.subgoal is not None:
            self.plan = self._spelling.updated(self.plan, self.pointer.index, self.scene.objects)
            self.scene.objects.refer(self.subgoal.names, self.subgoal.object)
