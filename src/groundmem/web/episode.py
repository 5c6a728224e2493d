"""A stored episode, read back for display."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from groundmem.agent.trace import VERSION
from groundmem.errors import StoreError
from groundmem.frame import Mark, newest_marks
from groundmem.memory import Decision, Entry, Memory
from groundmem.progress import Event
from groundmem.records import check_version, convert

_MAX_RECALLS = 10_000


class Signal(msgspec.Struct, frozen=True):
    """The samples of an episode, a column for each quantity. Times are in seconds, heights in metres."""

    frame: tuple[int, ...] = ()
    time: tuple[float, ...] = ()
    opening: tuple[float | None, ...] = ()
    height: tuple[float | None, ...] = ()

    def __post_init__(self) -> None:
        if not len(self.frame) == len(self.time) == len(self.opening) == len(self.height):
            raise ValueError("the signal's columns differ in length")

    def time_of(self, frame: int) -> float:
        """The seconds from the episode's start to a frame."""
        return float(np.interp(frame, self.frame, self.time)) if self.frame else 0.0


class StoredEpisode(msgspec.Struct, frozen=True):
    """An agent's trace of one episode."""

    instruction: str
    plan: tuple[str, ...]
    events: tuple[Event, ...]
    signal: Signal
    faults: tuple[str, ...] = ()
    version: int = 1
    objects: tuple[Mark, ...] = ()
    """Where the objects were believed to be, in some frames."""

    @property
    def pointer(self) -> int:
        """How many subgoals were done at the end."""
        return self.events[-1].pointer if self.events else 0

    def subgoal(self, event: Event) -> str:
        """The text of the subgoal that an event judged."""
        return self.plan[event.subgoal] if 0 <= event.subgoal < len(self.plan) else ""


@dataclass(frozen=True)
class StoredImage:
    """One of a memory's images. An episode's are named camera-frame, such as front-61."""

    name: str
    camera: str
    frame: int | None

    def marks(self, marks: Sequence[Mark]) -> list[Mark]:
        """Those of the boxes that show on this image, as they would in the video of a replay."""
        shown = newest_marks(marks, -1 if self.frame is None else self.frame)
        return [mark for mark in shown if mark.camera == self.camera]


def read_episode(trace: Mapping[str, Any] | None, id: str) -> StoredEpisode:
    """Read the trace of memory `id`. Raises StoreError unless an agent wrote it."""
    origin = f"The trace of memory {id!r}"
    if trace is None:
        raise StoreError(f"Memory {id!r} is not an episode that an agent recorded: it has no trace.")
    check_version(trace, VERSION, origin, StoreError)
    return convert(trace, StoredEpisode, f"{origin} is not an agent's", StoreError)


def shots(memory: Memory, id: str) -> Sequence[StoredImage]:
    """A memory's images, in the order in which they were taken."""
    parts = {name: name.rpartition("-") for name in memory.images(id)}
    found = [
        StoredImage(name, camera, int(frame))
        if camera and frame.isdecimal()
        else StoredImage(name, name, None)
        for name, (camera, _, frame) in parts.items()
    ]
    return sorted(found, key=lambda shot: (shot.frame or 0, shot.camera))


def recalls(memory: Memory, entry: Entry, episode: StoredEpisode | None) -> list[Decision]:
    """The decisions made for an episode, oldest first.

    In the first release, a correction's recall named no episode. For an episode of that release,
    those made while it ran are added.
    """
    found = memory.cards(episode=entry.id, limit=_MAX_RECALLS)[::-1]
    if found and episode and episode.version == 1:
        meanwhile = memory.cards(since=min(found[0].time, entry.time), until=entry.time, limit=_MAX_RECALLS)
        found += [one for one in meanwhile if one.episode is None and one.where.get("kind") == "correction"]
    return sorted(found, key=lambda one: one.time)
