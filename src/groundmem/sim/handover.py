"""Two arms, and a bar to pass from one to the other: the world, its environment and a stand-in."""

from collections.abc import Sequence
from math import atan2, cos, dist, pi, sin
from typing import ClassVar

import numpy as np

from groundmem.frame import Observation, Vector
from groundmem.sim.base import ArmEnv, Cameras, Randoms, World, load_model
from groundmem.sim.motion import Hand, Route, ScriptedPolicy

INSTRUCTION = "pick up the bar with the left hand, hand it over to the right hand and put it on the target"
PICK, PASS, PUT = (
    "pick up the bar with the left hand",
    "hand it over to the right hand",
    "put it onto the target",
)
HOMES = {"left": (-0.2, 0.25, 0.2, pi / 2, 1.0), "right": (-0.2, -0.25, 0.2, pi / 2, 1.0)}

_LIFTED, _ON_THE_TARGET = 0.07, 0.07  # Metres.
_BAR_AREA = np.array([(-0.05, 0.12, pi / 3), (0.15, 0.25, 2 * pi / 3)])  # x, y and yaw.
_END = 0.04  # Metres from the middle of the bar to where a hand takes it.
_MEETING = np.array([0.0, _END, 0.1, pi / 2, 0.0])  # The left hand's command while it offers the bar.
_ON_THE_TABLE = 0.024


class HandoverWorld(World):
    """The bar, its target and both arms."""

    homes = HOMES

    def __init__(self, random: np.random.Generator) -> None:
        super().__init__(load_model("handover"), INSTRUCTION, bar=random.uniform(*_BAR_AREA))
        self.holding: set[str] = set()
        """The hands whose fingers both touch the bar."""
        self.carrier: str | None = None
        """The hand that last bore it alone, until it has come to rest."""
        self._was_passed = False

    def is_carrying(self, arm: str) -> bool:
        """Whether this hand is the `carrier`."""
        return self.carrier == arm

    @property
    def heading(self) -> float:
        """Of the bar's end that points to the left, from 0 to pi."""
        x, y, _ = self._data.body("bar").xmat[::3]
        return atan2(y, x) % pi

    @property
    def success(self) -> bool:
        """The bar rests on the target, and the right hand carried it last."""
        there = dist(self.position("bar")[:2], self.origin("target")[:2]) < _ON_THE_TARGET
        return there and self._was_passed and self.carrier is None and not self.holding

    @property
    def subgoal(self) -> str:
        """What should be done now. Once all is done, it stays at the last step."""
        return PUT if self.success else {None: PICK, "left": PASS, "right": PUT}[self.carrier]

    def _update(self) -> None:
        self.holding = {side for side, arm in self.arms.items() if arm.pinched(["bar"])}
        if len(self.holding) == 1 and self.position("bar")[2] > _LIFTED:
            [self.carrier] = self.holding
            self._was_passed = self.carrier == "right"
        elif not self.holding and self._is_still("bar"):
            self.carrier = None


class Handover(ArmEnv[HandoverWorld]):
    """The left arm picks a bar up and passes it to the right, which puts it on a target.

    An action is the left arm's command and then the right's, each as in `Tabletop`, and so are `hand`,
    `gripper_width` and `command`. Each arm has the `faults` of `Tabletop`. `info` has `success` and the true
    `subgoal`.
    """

    tasks = ("Handover",)
    _cameras: ClassVar[Cameras] = {
        "left": {"left_wrist": ("left/wrist", 128)},
        "right": {"front": ("front", 256), "wrist": ("right/wrist", 128)},
    }
    _scene_shape = (7,)
    _streams = ("layout", "noise", "left", "right")
    _fault_scale = 1.5

    def _lay_out(self, randoms: Randoms) -> HandoverWorld:
        return HandoverWorld(randoms["layout"])

    def _scene(self) -> Vector:
        world, target = self._world, self._world.origin("target")[:2]
        return np.hstack([world.position("bar"), world.heading, target, "left" in world.holding])


class HandoverStandIn(ScriptedPolicy):
    """The left hand lets go once the right is shut, whether or not that holds anything."""

    def _routes(self, observation: Observation, hands: Sequence[Hand]) -> Sequence[Route]:
        verb, scene = observation["subgoal"].split()[0], np.asarray(observation["scene"])
        left, right = hands
        bar, heading, target, held = scene[:3], scene[3], scene[4:6], scene[6]
        leftward = _END * np.array([cos(heading), sin(heading), 0])
        if verb == "pick":
            return left.grasp(bar + leftward, heading, held), _home(right, "right")
        if verb == "put":
            return _home(left, "left"), right.release(np.array([target[0], target[1] - _END, _ON_THE_TABLE]))
        if left.opening or left.command[4] == 1 or right.command[4] == 0:
            return _home(left, "left"), right.lift() if left.command[4] == 1 else []
        offering = np.allclose(left.command, _MEETING, atol=0.002)
        return [_MEETING], right.close_on(bar - leftward, heading) if offering else right.hover()


def _home(hand: Hand, side: str) -> Route:
    home = np.array(HOMES[side])
    return [*hand.hover(), home] if hand.command[4] < 1 or hand.command[2] < 0.149 else [home]
