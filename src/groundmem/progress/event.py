"""The record of one verdict."""

from typing import Literal

from groundmem.frame import Mark
from groundmem.records import Record
from groundmem.robot.settings import Side
from groundmem.verifiers.base import Answer, Unchecked

_CAVEATS = {"identity": "the object's identity was not checked", "target": "the target was not checked"}


class Event(Record, frozen=True):
    """A verdict as it is logged and stored, with where it fell and what it did to the pointer."""

    frame: int
    """Where the verdict fell."""
    kind: str
    verdict: Answer
    pointer: int
    """How many subgoals are done after it."""
    time: float
    subgoal: int
    """The place in the plan of the subgoal that was judged."""
    start: int
    """The frame at which the attempt began: the fingers closed, or last held the object."""
    reason: str
    evidence: tuple[int, ...] = ()
    """The frames that the verdict rests on."""
    dropped: bool = False
    stuck: bool = False
    unverified: bool = False
    """The pointer advanced for want of progress, without evidence."""
    source: Literal["verifier", "person"] = "verifier"
    due: float | None = None
    """Of an `arrival`: the time at which the object will be at the target."""
    unchecked: tuple[Unchecked, ...] = ()
    """What an `achieved` took on trust: the object's `identity`, or the `target`."""
    marks: tuple[Mark, ...] = ()
    """Where the object and the target show in the evidence."""
    hand: Side | None = None
    """Which hand made the attempt, on a robot with two. Of a handover, the one that gave."""

    @property
    def caveats(self) -> list[str]:
        """`unchecked`, in words for people."""
        return [_CAVEATS[what] for what in self.unchecked]
