"""A drawer to open and close, and a stove to turn on and off: the world, its environment and a stand-in."""

from collections.abc import Sequence
from math import dist, pi
from typing import NamedTuple

import numpy as np

from groundmem.frame import Observation, Vector
from groundmem.sim.base import ArmEnv, Randoms, World, load_model
from groundmem.sim.faults import CLEAR
from groundmem.sim.motion import Hand, Route, ScriptedPolicy

TRAVEL, TURN = 0.15, pi / 2
"""How far the drawer slides, in metres, and how far the knob turns, in radians."""

_OPEN, _SHUT = 0.11, 0.015  # Metres that the drawer is out.
_INSIDE, _ON_THE_STOVE = 0.07, 0.06  # Metres from the middle of each.
_LIFTED = 0.07  # Metres.
_GLOWING = 0.01  # Metres that the stove's glow rises, to show above it.
_BLOCK_AREA = np.array([(-0.15, -0.15, -pi / 4), (0.15, -0.08, pi / 4)])  # x, y and yaw.
_ACROSS = pi / 2  # The hand's yaw at which the fingers close across the handle.
_OVER_THE_RIM, _OVER_THE_STOVE = 0.1, 0.026  # Heights in metres at which the block is let go.
_DONE_METRES, _DONE_RADIANS = 0.008, 0.2


class Task(NamedTuple):
    """An instruction, and its four true subgoals."""

    instruction: str
    begin: str
    put: str
    end: str
    pick: str = "pick up the block"


TASKS = {
    "Drawer": Task(
        "open the drawer, put the block in it and close it",
        "open the drawer",
        "put it into the drawer",
        "close the drawer",
    ),
    "Stove": Task(
        "turn on the stove, put the block on it and turn it off",
        "turn on the stove",
        "put it onto the stove",
        "turn the stove off",
    ),
}


class CabinetWorld(World):
    """A hand can hold the `block`, the `handle` or the `knob`."""

    def __init__(self, task: str, random: np.random.Generator) -> None:
        super().__init__(load_model("cabinet"), TASKS[task].instruction, block=random.uniform(*_BLOCK_AREA))
        self.task, self._at_drawer, self._was_heated = TASKS[task], task == "Drawer", False

    def joint(self, name: str) -> float:
        """How far the `drawer` is out, or the `knob` is turned."""
        return float(self._data.joint(name).qpos[0])

    @property
    def is_hot(self) -> bool:
        """Whether the stove's knob is past half its turn."""
        return self.joint("knob") > TURN / 2

    @property
    def success(self) -> bool:
        """The block is in the shut drawer, or on a stove that has heated it and is off again."""
        if self._at_drawer:
            return self._is_placed and self.joint("drawer") < _SHUT
        return self._is_placed and self._was_heated and not self.is_hot

    @property
    def subgoal(self) -> str:
        """What should be done now. Once all is done, it stays at the last step."""
        is_ready = self.joint("drawer") > _OPEN if self._at_drawer else self.is_hot
        if self._is_placed and (self._at_drawer or self._was_heated):
            return self.task.end
        if self.carried:
            return self.task.put
        return self.task.pick if is_ready and self.held in (None, "block") else self.task.begin

    def _update(self) -> None:
        self._data.joint("glow").qpos = _GLOWING * self.is_hot
        self.held = self.arm.pinched(("block", "handle", "knob"))
        if self.held == "block" and self.origin("block")[2] > _LIFTED:
            self.carried = "block"
        elif self.held != "block" and self._is_still("block"):
            self.carried = None
        self._was_heated |= self.is_hot and self._is_placed

    @property
    def _is_placed(self) -> bool:
        block = self.origin("block")
        if self.carried or self.held == "block" or block[2] > 0.04:
            return False
        if self._at_drawer:
            return bool(np.abs(block - self.origin("drawer"))[:2].max() < _INSIDE)
        return dist(block[:2], self.origin("stove")[:2]) < _ON_THE_STOVE


class Scene(NamedTuple):
    """A row for each thing: x, y, z, yaw, and one number more."""

    block: Vector
    """And whether it is held."""
    handle: Vector
    """And how far the drawer is out."""
    knob: Vector
    drawer: Vector
    stove: Vector


class Cabinet(ArmEnv[CabinetWorld]):
    """An arm, a block, a drawer and a stove. `Drawer` shuts the block in, and `Stove` heats it.

    Actions, observations, `faults` and `lazy_images` are as in `Tabletop`. The handle and the knob are missed
    and slip as the block does. In place of a misplacement, a pull or a turn stops short.

    `info` has `success` and the true `subgoal`.
    """

    tasks = TASKS
    _scene_shape = (5, 5)

    def _lay_out(self, randoms: Randoms) -> CabinetWorld:
        self._shortfall = _Shortfall(self._faults.misplace, randoms["scene"])
        return CabinetWorld(self._task, randoms["layout"])

    def _disturbed(self, command: Vector) -> Vector:
        at_fixture = self._world.held in ("handle", "knob") and command[4] == 0
        carrying = self._world.carried is not None or at_fixture
        return self._injectors["arm"].disturb(self._shortfall.disturb(command, at_fixture), carrying)

    def _scene(self) -> Vector:
        world = self._world
        block_yaw = (world.yaw("block") + pi / 4) % (pi / 2) - pi / 4
        scene = Scene(
            block=np.append(world.origin("block"), (block_yaw, world.held == "block")),
            handle=np.append(world.position("handle"), (_ACROSS, world.joint("drawer"))),
            knob=np.append(world.origin("knob"), (world.joint("knob"), 0)),
            drawer=np.append(world.origin("drawer"), (0, 0)),
            stove=np.append(world.origin("stove"), (0, 0)),
        )
        return np.array(scene)


class _Shortfall:
    """On a share of its pulls and turns, the hand goes only 20 to 70% of the way that it is told."""

    def __init__(self, share: float, random: np.random.Generator) -> None:
        self._share, self._random = share, random
        self._start: Vector | None = None
        self._reach = 1.0

    def disturb(self, command: Vector, at_fixture: bool) -> Vector:
        if command[2] > CLEAR:
            self._start = None
        elif at_fixture and self._start is None:
            chance, size = self._random.random(2)
            self._start, self._reach = command, 0.2 + 0.5 * size if chance < self._share else 1.0
        if self._start is None:
            return command
        return command - (1 - self._reach) * (command - self._start) * (1, 1, 0, 1, 0)


class CabinetStandIn(ScriptedPolicy):
    """Once its fingers are shut it goes through with a pull or a turn, whether or not they hold anything."""

    def _routes(self, observation: Observation, hands: Sequence[Hand]) -> Sequence[Route]:
        return [_route(observation["subgoal"].split(), Scene(*np.asarray(observation["scene"])), *hands)]


def _route(words: list[str], scene: Scene, hand: Hand) -> Route:
    if "open" in words or "close" in words:
        to_go = TRAVEL * ("open" in words) - scene.handle[4]
        end = scene.handle[:4] - (0, to_go, 0, 0)
        return hand.work(scene.handle[:4], end, is_done=abs(to_go) < _DONE_METRES)
    if "turn" in words:
        end = np.append(scene.knob[:3], 0 if "off" in words else TURN)
        return hand.work(scene.knob[:4], end, is_done=abs(end[3] - scene.knob[3]) < _DONE_RADIANS)
    if "drawer" in words:
        return hand.release(np.append(scene.drawer[:2], _OVER_THE_RIM))
    if "stove" in words:
        return hand.release(np.append(scene.stove[:2], _OVER_THE_STOVE))
    if "block" not in words:
        return hand.hover()
    return hand.grasp(scene.block[:3], scene.block[3], held=bool(scene.block[4]))
