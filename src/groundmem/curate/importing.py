"""Recorded episodes as memories, stored as if an agent had lived them."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from groundmem.agent.experience import Experience
from groundmem.agent.trace import Trace
from groundmem.curate.task import Task
from groundmem.logs import Episode
from groundmem.memory import Memory
from groundmem.progress import Progress
from groundmem.progress.readiness import blind_spots
from groundmem.records import Record


class Imported(Record, frozen=True):
    episode: str
    id: str
    new: bool
    """False if the store had it already."""
    success: bool | None


def import_episode(
    episode: Episode, task: Task, memory: Memory, tags: Mapping[str, Any] | None = None
) -> Imported:
    """Each episode is one durable write, so an import that was stopped is simply run again."""
    id = fingerprint(episode)
    new = id not in memory
    if new:
        progress, trace = Progress(task.plan(episode), task.robot, task.targets), Trace()
        experience = Experience(id)
        for frame in episode.frames(task.robot):
            if frame.index == 0:
                start = frame.joints if frame.position is None else frame.position
                experience.state = [frame.opening or 0.0] if start is None else start.tolist()
                for blind_spot in blind_spots(progress, frame):
                    trace.fault(blind_spot)
            if frame.index in (0, episode.length - 1):
                trace.keep(frame)
            trace.sample(frame)
            trace.keep_evidence(progress.update(frame), progress.history)
        trace.keep_evidence(progress.finish(), progress.history)
        experience.write(memory, progress, trace, tags or {}, success=None, interrupted=False)
    return Imported(episode.name, id, new, memory.get(id).success)


def fingerprint(episode: Episode) -> str:
    """The same for a recording that was moved, renamed or read with another profile."""
    digest = hashlib.sha256((episode.instruction or "").encode(errors="replace"))
    for key in sorted(episode.signals):
        digest.update(np.nan_to_num(episode.signals[key] + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()[:32]
