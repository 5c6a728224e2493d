"""An episode's dealings with memory: a recall at its start, and a write at its end."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from groundmem.agent.trace import Trace
from groundmem.frame import Frame
from groundmem.memory import Decision, Memory
from groundmem.progress import Progress


@dataclass
class Experience:
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    state: list[float] | None = None
    """Where the episode began."""
    decision: str | None = None

    def recall(self, memory: Memory, progress: Progress, frame: Frame, tags: Mapping[str, Any]) -> Decision:
        start = frame.joints if frame.position is None else frame.position
        self.state = [frame.opening or 0.0] if start is None else start.tolist()
        where = _tags(progress, tags)
        decision = memory.recall(
            None, state=self.state, where=where, goal=progress.plan.task, episode=self.id
        )
        self.decision = decision.id
        return decision

    def write(
        self,
        memory: Memory,
        progress: Progress,
        trace: Trace,
        tags: Mapping[str, Any],
        success: bool | None,
        interrupted: bool,
    ) -> None:
        """Store the episode, labelled by `success` or else by its verdicts, and score its recall."""
        source: Literal["verifier", "environment"] = "verifier" if success is None else "environment"
        success = progress.success if success is None and not interrupted else success
        memory.add(
            None,
            id=self.id,
            state=self.state,
            lesson=recap(progress),
            success=success,
            source=source,
            tags=_tags(progress, tags),
            trace=trace.document(progress),
            images=trace.images,
        )
        if self.decision is not None:
            memory.feedback(self.decision, success=success)


def recap(progress: Progress) -> str:
    """The episode in a few words, from its verdicts."""
    plan = progress.plan
    failures = [
        f"'{plan[e.subgoal].text}' failed: {e.reason}." for e in progress.events if e.verdict == "failed"
    ]
    return " ".join([f"{progress.pointer.index} of {len(plan)} subgoals done.", *failures[:3]])


def _tags(progress: Progress, tags: Mapping[str, Any]) -> dict[str, Any]:
    return {"kind": "episode", "embodiment": progress.robot.name, "task": progress.plan.task, **tags}
