"""A stored episode, read back for display."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from groundmem.agent.trace import VERSION
from groundmem.errors import StoreError
from groundmem.memory import Memory
from groundmem.progress import Event
from groundmem.records import check_version, convert


class Signal(msgspec.Struct, frozen=True):
    frame: tuple[int, ...] = ()
    time: tuple[float, ...] = ()
    opening: tuple[float | None, ...] = ()
    height: tuple[float | None, ...] = ()

    def __post_init__(self) -> None:
        if not len(self.frame) == len(self.time) == len(self.opening) == len(self.height):
            raise ValueError("the signal's columns differ in length")

    def time_of(self, frame: int) -> float:
        return float(np.interp(frame, self.frame, self.time)) if self.frame else 0.0


class StoredEpisode(msgspec.Struct, frozen=True):
    instruction: str
    plan: tuple[str, ...]
    events: tuple[Event, ...]
    signal: Signal
    faults: tuple[str, ...] = ()

    @property
    def pointer(self) -> int:
        return self.events[-1].pointer if self.events else 0

    def subgoal(self, event: Event) -> str:
        return self.plan[event.subgoal] if 0 <= event.subgoal < len(self.plan) else ""


@dataclass(frozen=True)
class Shot:
    """One of a memory's images. An episode's are named camera-frame, such as front-61."""

    name: str
    camera: str
    frame: int | None


def read_episode(trace: Mapping[str, Any] | None, id: str) -> StoredEpisode:
    origin = f"The trace of memory {id!r}"
    if trace is None:
        raise StoreError(f"Memory {id!r} is not an episode that an agent recorded: it has no trace.")
    check_version(trace, VERSION, origin, StoreError)
    return convert(trace, StoredEpisode, f"{origin} is not an agent's", StoreError)


def shots(memory: Memory, id: str) -> Sequence[Shot]:
    """In the order in which they were taken."""
    parts = {name: name.rpartition("-") for name in memory.images(id)}
    found = [
        Shot(name, camera, int(frame)) if camera and frame.isdecimal() else Shot(name, name, None)
        for name, (camera, _, frame) in parts.items()
    ]
    return sorted(found, key=lambda shot: (shot.frame or 0, shot.camera))
