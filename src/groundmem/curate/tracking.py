"""Replaying a log's episodes, and what a curator wants to know at the end."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nsmallest
from pathlib import Path

from msgspec.structs import replace

from groundmem.agent.examples import Examples
from groundmem.agent.trace import Trace
from groundmem.curate.importing import fingerprint
from groundmem.curate.task import Task
from groundmem.curate.videos import Videos
from groundmem.episode import EpisodeRecord
from groundmem.logs import Episode
from groundmem.memory import Memory
from groundmem.progress import Progress
from groundmem.verifiers.registry import Verify

_SHORTLIST = 10
"""Episodes that a summary names."""


@dataclass(frozen=True)
class Replay:
    """Called with an episode, it runs the progress loop over every `every`-th frame."""

    task: Task
    every: int
    verifiers: Callable[[], Verify]
    """Called once in each process, since a model cannot be sent from one to another."""
    videos: Videos | None = None
    memory: str | None = None
    """A store whose examples teach the judge, and whose labels by a person overrule it."""
    examples: Path | None = None
    """A log of episodes that succeeded."""

    @cached_property
    def _verify(self) -> Verify:
        return self.verifiers()

    @cached_property
    def _store(self) -> Memory | None:
        return None if self.memory is None else Memory(self.memory, read_only=True)

    @cached_property
    def _examples(self) -> Examples:
        return Examples(self.task.robot, self.examples, self._store)

    def begin(self, episode: Episode) -> Progress:
        """The progress loop for an episode, with these verifiers and examples."""
        return self.task.begin(episode, self._verify, self._examples)

    def __call__(self, episode: Episode) -> EpisodeRecord:
        task, progress = self.task, self.begin(episode)
        warnings = tuple(progress.blind_spots(next(episode.frames(task.robot))))
        progress.replay(episode.frames(task.robot, self.every))
        if self.videos:
            self.videos.write(episode, progress)
        record = replace(Trace(faults=[*warnings, *progress.faults]).record(progress), name=episode.name)
        if episode.cut_short and record.success is False:
            record = replace(record, success=None, probability=0.5)
        store, id = self._store, fingerprint(episode) if self._store else ""
        stored = store.get(id) if store and id in store else None
        if stored is None or stored.source != "person":
            return record
        probability = record.probability if stored.success is None else float(stored.success)
        return replace(record, success=stored.success, probability=probability, labelled=True)


@dataclass
class Summary:
    """The outcomes so far, and the episodes to look at first."""

    outcomes: Counter[bool | None] = field(default_factory=Counter)
    first: list[EpisodeRecord] = field(default_factory=list)
    """Failures, then unknown outcomes, then successes with retries. More failed attempts come first."""

    def add(self, record: EpisodeRecord) -> None:
        """Count one more episode."""
        self.outcomes[record.success] += 1
        if not record.success or record.failures:
            self.first = nsmallest(_SHORTLIST, [*self.first, record], key=_urgency)


def shortfall(record: EpisodeRecord) -> tuple[int | None, str, str]:
    """The frame, subgoal and reason of the last verdict that fell short, or of a subgoal that got none."""
    short = [event for event in record.events if event.verdict != "achieved"]
    if record.pointer < len(record.plan) and not (short and short[-1].pointer == record.pointer):
        return None, record.plan[record.pointer], "no verdict"
    if short:  # After a missed grasp the goal check fails too, but the grasp is the cause.
        last = ([event for event in record.failures if event.subgoal == record.pointer] or short)[-1]
        return last.frame, record.subgoal(last), last.reason
    caveats = "; ".join(caveat for event in record.events for caveat in event.caveats)
    return None, "", caveats or "not verified"


def trouble(record: EpisodeRecord) -> str:
    """An episode's `shortfall` in one line."""
    frame, subgoal, reason = shortfall(record)
    if frame is not None:
        return f"frame {frame}, {subgoal!r}: {reason}"
    return f"{reason} on {subgoal!r}" if subgoal else reason


def _urgency(record: EpisodeRecord) -> tuple[int, int, float]:
    return (False, None, True).index(record.success), -len(record.failures), record.pointer / len(record.plan)
