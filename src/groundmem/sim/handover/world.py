"""The physics of one handover, and the simulator's own account of it, by which it is scored."""

from math import atan2, dist, pi

import mujoco
import numpy as np

from groundmem.frame import Vector
from groundmem.sim.arm import Arm
from groundmem.sim.rendering import MODELS, Snapshot
from groundmem.sim.world import RATE

INSTRUCTION = "pick up the bar with the left hand, hand it over to the right hand and put it on the target"
PICK, PASS, PUT = (
    "pick up the bar with the left hand",
    "hand it over to the right hand",
    "put it onto the target",
)
HOMES = {"left": (-0.2, 0.25, 0.2, pi / 2, 1.0), "right": (-0.2, -0.25, 0.2, pi / 2, 1.0)}

_LIFTED, _ON_THE_TARGET, _STILL = 0.07, 0.07, 0.01  # Metres, and metres a second.
_BAR_AREA = np.array([(-0.05, 0.12, pi / 3), (0.15, 0.25, 2 * pi / 3)])  # x, y and yaw.


class HandoverWorld:
    """Nothing but friction holds the bar in a hand."""

    def __init__(self, random: np.random.Generator) -> None:
        self._model = mujoco.MjModel.from_xml_path(str(MODELS / "handover.xml"))
        self._data = mujoco.MjData(self._model)
        x, y, yaw = random.uniform(*_BAR_AREA)
        self._data.joint("bar").qpos = x, y, 0.02, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
        self.arms = {side: Arm(self._model, self._data, f"{side}/") for side in HOMES}
        self.holding: set[str] = set()
        """The hands whose fingers both touch the bar."""
        self.carrier: str | None = None
        """The hand that last bore it alone, until it has come to rest."""
        self._was_passed = False
        for side, arm in self.arms.items():
            arm.start_at(np.array(HOMES[side]))
        mujoco.mj_forward(self._model, self._data)

    def step(self, commands: dict[str, Vector]) -> None:
        """Advance the physics by one control step under a command for each arm."""
        for side, arm in self.arms.items():
            arm.drive(commands[side])
        mujoco.mj_step(self._model, self._data, round(1 / RATE / self._model.opt.timestep))
        self.holding = {
            side for side, arm in self.arms.items() if self._model.geom("bar").id in arm.pinched()
        }
        if len(self.holding) == 1 and self.position("bar")[2] > _LIFTED:
            [self.carrier] = self.holding
            self._was_passed = self.carrier == "right"
        elif not self.holding and np.linalg.norm(self._data.joint("bar").qvel[:3]) < _STILL:
            self.carrier = None

    def position(self, body: str) -> Vector:
        """Of the bar or the target."""
        return np.array(self._data.body(body).xpos)

    @property
    def heading(self) -> float:
        """Of the bar's end that points to the left, from 0 to pi."""
        x, y, _ = self._data.body("bar").xmat[::3]
        return atan2(y, x) % pi

    @property
    def success(self) -> bool:
        """The bar rests on the target, and the right hand carried it last."""
        there = dist(self.position("bar")[:2], self.position("target")[:2]) < _ON_THE_TARGET
        return there and self._was_passed and self.carrier is None and not self.holding

    @property
    def subgoal(self) -> str:
        """What should be done now. Once all is done, it stays at the last step."""
        return PUT if self.success else {None: PICK, "left": PASS, "right": PUT}[self.carrier]

    def snapshot(self) -> Snapshot:
        """This instant, to be rendered later."""
        return Snapshot(self._model, self._data.qpos.copy())
