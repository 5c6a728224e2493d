"""Cutting a demonstration into subgoals, by the loop that will judge the policy at run time."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from groundmem.curate.task import Task
from groundmem.episode import Answer, EpisodeRecord, Event
from groundmem.frame import Vector
from groundmem.logs.episode import Episode, frames_of
from groundmem.memory import Memory
from groundmem.plans import Plan
from groundmem.progress import Progress
from groundmem.records import Record
from groundmem.robot import Robot
from groundmem.robot.profile import Readings
from groundmem.verifiers import Attempt, Verdict
from groundmem.verifiers.baselines import LiftAndLoad
from groundmem.verifiers.by_name import NamedPlaceVerifier
from groundmem.verifiers.registry import Cascade, Verify

Evidence = Literal["evidence", "proprioception"]
Cut = Literal["release", "verdict"]

_NO_CAMERA = (
    "None of the profile's cameras was recorded, so labels go by the signals and no outcome is verified."
)
_CHUNK = 50
"""Rows. LeRobot weights a row by the rise in progress over a chunk of actions, which for pi0 is this long."""
_SLOPES = {"achieved": 1.0, "unknown": 0.0, "failed": -0.1}


class Segment(Record, frozen=True):
    """One attempt at a subgoal. An episode's segments cover its rows without a gap."""

    start: int
    stop: int
    """The first row after it."""
    subgoal: int
    """The place in the plan."""
    kind: str
    text: str
    prompt: str
    """What the policy is sent at run time: `text` in the profile's template."""
    verdict: Answer
    reason: str


class Annotation(Record, frozen=True):
    """One episode's subgoals, each with the frames that it spans."""

    episode: str
    instruction: str
    success: bool | None
    """None unless the verdicts settle it."""
    segments: tuple[Segment, ...]
    warnings: tuple[str, ...]
    """What could not be verified with this recording and profile."""

    def by_row(self, values: Sequence[Any]) -> list[Any]:
        """A value for each row, from one for each segment."""
        pairs = zip(self.segments, values, strict=True)
        return [value for segment, value in pairs for _ in range(segment.start, segment.stop)]

    def progress(self) -> Vector:
        """For each row, from 0 to 1. It rises evenly through what was achieved, and falls through a failure.

        An unknown attempt is level, unless the outcome tells: in a success it rises, and at the end of a
        failure it falls. Only a success reaches 1.
        """
        verdicts = [
            "achieved" if self.success and s.verdict == "unknown" else s.verdict for s in self.segments
        ]
        if self.success is False and verdicts[-1] == "unknown":
            verdicts[-1] = "failed"
        steps = np.array(self.by_row([_SLOPES[verdict] for verdict in verdicts]))
        # Without this drop, a failure's last rows would be weighted by the rise of the retry.
        steps[[s.stop - 1 for s, one in zip(self.segments, verdicts, strict=True) if one == "failed"]] -= (
            _CHUNK
        )
        height = np.cumsum(steps) - steps
        height -= height.min()
        return np.asarray(height / (max(height.max(), 1) + (0 if self.success else _CHUNK)))


class _ByRelease:
    """A live run stops at a placement that cannot be judged. Labels go on, and say so."""

    def judge(self, attempt: Attempt) -> Verdict:
        scene = attempt.scene
        is_pointed_out = attempt.robot.cameras and scene.is_pointed_out(attempt.subgoal.target)
        if is_pointed_out or (scene.vision and not attempt.final):
            return Verdict("unknown", "")
        if attempt.dropped:
            return Verdict("failed", "dropped")
        return Verdict("achieved", "released, but not seen at a target", unchecked=("target",))


def annotate(episode: Episode, task: Task, verify: Evidence = "evidence", cut: Cut = "verdict") -> Annotation:
    """Cut an episode into attempts.

    Args:
        verify: with "proprioception" no video is opened, and every release counts as a placement.
        cut: where a placement ends. With "verdict", each row has the subgoal that a live run would send.
            With "release", it ends as the fingers let go.
    """
    plan, robot = task.plan(episode), task.robot
    readings, times = episode.read(robot), episode.clock(robot)
    views = episode.views(robot) if verify == "evidence" else {}
    if views:
        progress = Progress(
            plan, robot, task.targets, {"place": Cascade((NamedPlaceVerifier(), _ByRelease()))}
        )
        warnings = tuple(progress.blind_spots(next(frames_of(readings, times, views, [0]))))
    else:
        placed = {name: target for name, target in robot.targets.items() if target.position}
        unseen: Verify = {"grasp": LiftAndLoad(), "place": _ByRelease()}
        by_signals = unseen if verify == "evidence" else verify
        progress = Progress(plan, replace(robot, cameras={}, targets=placed), task.targets, by_signals)
        warnings = (_NO_CAMERA,) if verify == "evidence" else ()
    events = [
        replace(event, verdict="unknown") if "target" in event.unchecked else event
        for event in progress.replay(frames_of(readings, times, views, range(episode.length)))
        if not event.goal_check
    ]
    plan = progress.plan  # Things that may come in any order now stand in the one they were taken in.
    # Of each attempt, its last verdict.
    endings = list({(event.subgoal, event.start): event for event in events}.values())
    if cut == "release":
        endings = [_at_release(event, plan, readings, robot) for event in endings]
    segments = tuple(_segments(endings, episode.length, plan, task))
    unverified = _NO_CAMERA in warnings or any("target" in event.unchecked for event in events)
    unverified |= episode.cut_short and not progress.success
    warnings += tuple(progress.faults)
    return Annotation(episode.name, plan.task, None if unverified else progress.success, segments, warnings)


def follow_labels(annotation: Annotation, memory: Memory, id: str) -> Annotation:
    """The annotation with a person's word on the stored episode `id`, and on its attempts, laid over it."""
    if id not in memory:
        return annotation
    entry, segments = memory.get(id), list(annotation.segments)
    if entry.source == "person":
        agreeing = {True: "achieved", False: "failed", None: "unknown"}[entry.success]
        if entry.success != annotation.success and segments[-1].verdict not in (agreeing, "unknown"):
            segments[-1] = replace(segments[-1], verdict="unknown", reason="a person's label contradicts it")
        annotation = replace(annotation, success=entry.success)
    events = EpisodeRecord.from_trace(memory.trace(id), id).events
    for attempt in memory.attempts(episode=id, limit=len(events)):
        if attempt.corrected_at is None:
            continue
        for place, one in enumerate(segments):
            # An attempt begins before its segment ends, and is judged after that has begun.
            if (
                one.kind == attempt.kind
                and one.start < attempt.frame
                and events[attempt.number].start <= one.stop
            ):
                segments[place] = replace(one, verdict=attempt.verdict, reason="a person said so")
                break
    return replace(annotation, segments=tuple(segments))


def _at_release(event: Event, plan: Plan, readings: Readings, robot: Robot) -> Event:
    """A placement's verdict, dated back to when the fingers let go. Any other stays as it is."""
    if plan.kind(plan[event.subgoal]).opens != "release":
        return event
    other = readings.other if event.hand != robot.side else None
    opening, gripper = (other.opening, robot.swapped.gripper) if other else (readings.opening, robot.gripper)
    since = opening[event.start : event.frame + 1]
    gone = np.flatnonzero(since <= gripper.empty_below if event.dropped else since > gripper.open_above)
    return replace(event, frame=event.start + int(gone[0])) if len(gone) else event


def _segments(endings: Sequence[Event], length: int, plan: Plan, task: Task) -> Iterator[Segment]:
    prompts = task.conditioning.prompts(plan)

    def segment(start: int, stop: int, index: int, verdict: Answer, reason: str) -> Segment:
        return Segment(
            start, stop, index, plan[index].kind, plan[index].text, prompts[index], verdict, reason
        )

    start = pointer = 0
    for event in endings:
        left_open = event is endings[-1] and event.verdict == "unknown" and event.pointer == event.subgoal
        stop = length if left_open or event.pointer == len(plan) else max(event.frame, start)
        if stop > start:
            yield segment(start, stop, event.subgoal, event.verdict, event.reason)
        start, pointer = stop, event.pointer
    if start < length:
        yield segment(start, length, pointer, "unknown", "the recording ends without a verdict")
