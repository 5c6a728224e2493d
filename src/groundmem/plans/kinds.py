"""The kinds of subgoal. Each is one record here, and no other code tests for a kind's name."""

from typing import Literal

from groundmem.errors import PlanError
from groundmem.records import Record

Need = Literal[
    "grip", "target", "hand position", "moving object", "hand path", "hand orientation", "two hands"
]


class Kind(Record, frozen=True):
    """How the loop treats the subgoals of one kind.

    For example `Kind("stack", opens="release", hand="empties", retry_from="grasp")`.
    """

    name: str
    verifier: str | None = None
    """The default verifier's class, as `module:Class`. Without one, `verify=` must give a verifier."""
    opens: Literal["start", "close", "release"] = "start"
    """What opens an attempt: the start of the subgoal, the gripper closing, or the object leaving it."""
    hand: Literal["keeps", "fills", "empties"] = "keeps"
    """What achieving it does to the hand."""
    retry_from: Literal["here", "grasp"] = "here"
    """Where the pointer goes after a failure: it stays, or goes back to the subgoal that filled the hand."""
    needs: tuple[Need, ...] = ()
    """What the default verifier cannot do without. Whatever is missing is reported at the start."""
    terminal: bool = False
    """At the end of a plan it only says "finished", so a repeated plan has it once."""
    evidence: str = "the verifier that you give"
    """What the default verifier goes by, in words for `groundmem plan`."""
    passes: bool = False
    """Achieving it leaves the object in the other hand."""
    goal: Literal["grasp", "place", "change"] | None = None
    """What it leaves behind for a camera to see. With a detector, nothing then needs to be pointed out."""


def _shipped(path: str) -> str:
    return f"groundmem.verifiers.{path}"


def _fixture(name: str, verifier: str, need: Need, evidence: str) -> Kind:
    return Kind(name, _shipped(f"fixtures:{verifier}"), needs=(need,), evidence=evidence, goal="change")


_AT_TARGET: tuple[Need, ...] = ("target", "hand position")
_MOVING: tuple[Need, ...] = ("target", "moving object")
_SWUNG = "the handle is pulled and let go, or the thing is seen to have moved"
_SHUT = "the thing looks as it did before it was opened, or else as for an opening"
_SWITCHED = "the target's light, or else the hand turns a knob and lets go"
_TIPPED = "the hand tips what it holds over the target, and rights it"

GRASP = Kind(
    "grasp",
    _shipped("by_name:NamedGraspVerifier"),
    "close",
    "fills",
    needs=("grip",),
    evidence="the fingers rest on something, and it rises with the hand",
    goal="grasp",
)
PLACE = Kind(
    "place",
    _shipped("by_name:NamedPlaceVerifier"),
    "release",
    "empties",
    "grasp",
    needs=("target",),
    evidence="the object that was let go is seen at rest at its place",
    goal="place",
)
OTHER = Kind(
    "other",
    _shipped("by_name:GoalVerifier"),
    evidence="how the scene has changed, or a person",
    goal="change",
)
SHOWN = Kind("shown", _shipped("by_name:GoalVerifier"), evidence="it becomes the steps of a demonstration")
_ALL = (
    GRASP,
    PLACE,
    Kind(
        "visit", _shipped("visit:VisitVerifier"), needs=_AT_TARGET, evidence="the hand stops over the target"
    ),
    Kind(
        "press",
        _shipped("visit:PressVerifier"),
        needs=_AT_TARGET,
        terminal=True,
        evidence="the hand comes down on the target, and goes no further",
    ),
    Kind(
        "push",
        _shipped("passing:PushVerifier"),
        needs=_MOVING,
        evidence="it comes to rest at the target",
        goal="place",
    ),
    Kind("pass", _shipped("passing:PassVerifier"), needs=_MOVING, evidence="it is seen to cross the target"),
    Kind("arrival", _shipped("passing:ArrivalVerifier"), needs=_MOVING, evidence="its speed and its path"),
    _fixture("open", "OpenVerifier", "hand path", _SWUNG),
    _fixture("close", "CloseVerifier", "hand path", _SHUT),
    _fixture("turn_on", "TurnOnVerifier", "hand orientation", _SWITCHED),
    _fixture("turn_off", "TurnOffVerifier", "hand orientation", _SWITCHED),
    _fixture("pour", "PourVerifier", "hand orientation", _TIPPED),
    Kind(
        "handover",
        _shipped("grasp:HandoverVerifier"),
        "release",
        retry_from="grasp",
        needs=("two hands",),
        evidence="one hand lets go, and the other holds it alone",
        passes=True,
    ),
    OTHER,
    SHOWN,
)
KINDS = {kind.name: kind for kind in _ALL}


def register_kind(kind: Kind) -> None:
    """Make a kind of your own known to every plan in this process. A name can be given only one meaning."""
    if KINDS.setdefault(kind.name, kind) != kind:
        raise PlanError(f"There is already another kind of subgoal named {kind.name!r}.")
