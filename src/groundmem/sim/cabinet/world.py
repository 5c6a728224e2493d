"""The physics of one episode at the cabinet, and the simulator's own account of it, by which it is scored."""

from math import atan2, dist, pi
from typing import NamedTuple

import mujoco
import numpy as np

from groundmem.frame import Vector
from groundmem.sim.arm import Arm
from groundmem.sim.rendering import MODELS, Snapshot
from groundmem.sim.world import HOME, RATE

TRAVEL, TURN = 0.15, pi / 2
"""How far the drawer slides, in metres, and how far the knob turns, in radians."""

_OPEN, _SHUT = 0.11, 0.015  # Metres that the drawer is out.
_INSIDE, _ON_THE_STOVE = 0.07, 0.06  # Metres from the middle of each.
_LIFTED, _STILL = 0.07, 0.01  # Metres, and metres a second.
_GLOWING = 0.01  # Metres that the stove's glow rises, to show above it.
_BLOCK_AREA = np.array([(-0.15, -0.15, -pi / 4), (0.15, -0.08, pi / 4)])  # x, y and yaw.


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


class CabinetWorld:
    """Nothing but friction holds the block, the handle or the knob in the hand."""

    def __init__(self, task: str, random: np.random.Generator) -> None:
        self.task, self._at_drawer = TASKS[task], task == "Drawer"
        self._model = mujoco.MjModel.from_xml_path(str(MODELS / "cabinet.xml"))
        self._data = mujoco.MjData(self._model)
        x, y, yaw = random.uniform(*_BLOCK_AREA)
        self._data.joint("block").qpos = x, y, 0.02, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
        self.arm = Arm(self._model, self._data)
        self.held: str | None = None
        """What both fingers touch: `block`, `handle` or `knob`."""
        self.carried = False
        """The block was lifted, and has not yet come to rest."""
        self._was_heated = False
        self.arm.start_at(np.array(HOME))
        mujoco.mj_forward(self._model, self._data)

    def step(self, command: Vector) -> None:
        """Run the physics for one control step."""
        self.arm.drive(command)
        mujoco.mj_step(self._model, self._data, round(1 / RATE / self._model.opt.timestep))
        self._data.joint("glow").qpos = _GLOWING * self.is_hot
        pinched = self.arm.pinched()
        self.held = next((n for n in ("block", "handle", "knob") if self._model.geom(n).id in pinched), None)
        if self.held == "block" and self.position("block")[2] > _LIFTED:
            self.carried = True
        elif self.held != "block" and np.linalg.norm(self._data.joint("block").qvel[:3]) < _STILL:
            self.carried = False
        self._was_heated |= self.is_hot and self._is_placed

    def position(self, body: str) -> Vector:
        """Of the block, the handle, the knob, the drawer or the stove."""
        return np.array((self._data.geom if body == "handle" else self._data.body)(body).xpos)

    def joint(self, name: str) -> float:
        """How far the `drawer` is out, or the `knob` is turned."""
        return float(self._data.joint(name).qpos[0])

    @property
    def block_yaw(self) -> float:
        """The heading of a side, whichever face the block lies on."""
        axes = self._data.body("block").xmat.reshape(3, 3).T
        x, y, _ = axes[np.abs(axes[:, 2]).argmin()]
        return (atan2(y, x) + pi / 4) % (pi / 2) - pi / 4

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

    def snapshot(self) -> Snapshot:
        """The present poses, for rendering later."""
        return Snapshot(self._model, self._data.qpos.copy())

    @property
    def _is_placed(self) -> bool:
        block = self.position("block")
        if self.carried or self.held == "block" or block[2] > 0.04:
            return False
        if self._at_drawer:
            return bool(np.abs(block - self.position("drawer"))[:2].max() < _INSIDE)
        return dist(block[:2], self.position("stove")[:2]) < _ON_THE_STOVE
