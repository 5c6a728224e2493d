"""What a verifier is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from groundmem.frame import Frame
from groundmem.perception.scene import Scene
from groundmem.plans.plan import Subgoal
from groundmem.robot import Robot
from groundmem.robot.target import Colour

Answer = Literal["achieved", "failed", "unknown"]


@dataclass(frozen=True)
class Attempt:
    """The evidence so far on one try at a subgoal. Frames are oldest first, thinned to about 10 a second."""

    subgoal: Subgoal
    scene: Scene
    before: Sequence[Frame]
    """A grasp: while the fingers closed. A placement: the carry, up to the last frame that held."""
    after: Sequence[Frame]
    """A grasp: since the fingers came to rest. A placement: since they let go. Else: since it began."""
    dropped: bool = False
    """The object left fingers that never opened."""
    final: bool = False
    """Time is up, or no more evidence will come."""
    carrying: bool = False
    """The plan has an object in the hand at this point."""

    @property
    def robot(self) -> Robot:
        return self.scene.robot


@dataclass(frozen=True)
class Verdict:
    outcome: Answer
    reason: str
    """For people to read."""
    evidence: Sequence[Frame] = ()
    """The frames that it rests on."""
    colour: Colour | None = None
    """Of what was grasped, if that is plain to see."""
    due: float | None = None
    """When a moving object will next be at the target."""


class Verifier(Protocol):
    def judge(self, attempt: Attempt) -> Verdict:
        """Called as frames come, until the answer is not `unknown`. Missing evidence is `unknown`."""
