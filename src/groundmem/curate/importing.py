"""Recorded episodes as memories, stored as if an agent had lived them."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from groundmem.agent.episode import LiveEpisode
from groundmem.agent.recorder import Recorder
from groundmem.curate.task import Task
from groundmem.lessons.notebook import Experience
from groundmem.lessons.settings import Lessons
from groundmem.logs import Episode
from groundmem.memory import Memory
from groundmem.memory.filters import UNDATED
from groundmem.progress import Progress
from groundmem.records import Record


class Imported(Record, frozen=True):
    """What became of one episode: its memory's id, and whether that is new."""

    episode: str
    id: str
    new: bool
    """False if the store had it already."""
    success: bool | None


def import_episode(
    episode: Episode,
    task: Task,
    memory: Memory,
    *,
    tags: Mapping[str, Any] | None = None,
    lessons: Lessons | None = None,
    as_example: bool = False,
    begin: Callable[[Episode], Progress] | None = None,
    every: int = 1,
) -> Imported:
    """Each episode is one durable write, so an import that was stopped is simply run again.

    `as_example` vouches that it succeeded, so that it teaches the judge. A person's label overrules that.
    `begin` sets up the judge, as `Replay.begin` does, and it is shown one frame in `every`.
    """
    id = fingerprint(episode)
    new = id not in memory
    if new:
        progress = (begin or task.begin)(episode)
        tags = {**(tags or {}), **({UNDATED: True} if episode.date is None else {})}
        recorder = Recorder(memory, tags, lessons, imported=True)
        lived = LiveEpisode(progress, experience=Experience(id, time=episode.date), hooks=[recorder])
        for frame in episode.frames(task.robot, every):
            lived.update(frame)
            lived.note(progress.wait(replaying=True))
        lived.note(progress.finish(wait=False) + progress.wait(replaying=True))
        lived.finish()
        lived.reported, lived.ending = as_example or None, "interrupted" if episode.cut_short else "whole"
        # Another import may have got there first.
        new = recorder.store(lived, episode.name)
        recorder.notebook.wait()
    if as_example and memory.get(id).source == "verifier":
        memory.relabel(id, True)
    return Imported(episode.name, id, new, memory.get(id).success)


def fingerprint(episode: Episode) -> str:
    """The same for a recording that was moved, renamed or read with another profile."""
    digest = hashlib.sha256((episode.instruction or "").encode(errors="replace"))
    for key in sorted(episode.signals):
        digest.update(np.nan_to_num(episode.signals[key] + 0.0).astype("<f8").tobytes())
    if not episode.signals:
        with episode.path.open("rb") as video:
            while block := video.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()[:32]
