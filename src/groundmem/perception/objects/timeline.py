"""What was done to the objects, in order."""

from collections import deque
from dataclasses import dataclass, field

from groundmem.frame import Vector
from groundmem.perception.objects.tracked import TrackedObject
from groundmem.reference import Deed

MAX_ENTRIES = 500
"""Of each deed. The oldest are forgotten first."""


@dataclass(eq=False)
class TimelineEntry:
    """One deed: when it was done, to what, and where."""

    deed: Deed
    time: float
    thing: TrackedObject | None
    """None if the hand did it where no object was known."""
    pixel: Vector | None
    """Where it happened."""
    onto: TrackedObject | None = None
    """What the thing was put on, or pushed to."""
    path: list[Vector] = field(default_factory=list)
    """The hand's positions on its way there, in metres."""
    height: float = 0.0
    """The hand's, in metres."""
    shown: bool = False
    """It is part of a demonstration."""


@dataclass
class Timeline:
    """The latest entries of each deed."""

    by_deed: dict[Deed, deque[TimelineEntry]] = field(default_factory=dict)
    watching: bool = False
    """What is added now is part of a demonstration."""

    def add(self, entry: TimelineEntry) -> TimelineEntry:
        """Append an entry, marked with whether it was only shown, and return it."""
        entry.shown = self.watching
        self.by_deed.setdefault(entry.deed, deque(maxlen=MAX_ENTRIES)).append(entry)
        return entry

    @property
    def entries(self) -> list[TimelineEntry]:
        """All of them, the earliest first."""
        return sorted((entry for kept in self.by_deed.values() for entry in kept), key=lambda e: e.time)

    def of(self, deed: Deed) -> list[TimelineEntry]:
        """Those of one deed. If a demonstration had any, only those: they are what an instruction means."""
        entries = list(self.by_deed.get(deed, ()))
        return [entry for entry in entries if entry.shown] or entries
