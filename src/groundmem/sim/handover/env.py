"""The handover as a Gymnasium environment."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from groundmem.frame import Vector
from groundmem.sim.faults import FaultInjector, Faults, SimulatorError
from groundmem.sim.handover.world import HOMES, INSTRUCTION, HandoverWorld
from groundmem.sim.interface import Sensors, Step, action_space, checked
from groundmem.sim.world import RATE

_CAMERAS = {
    "left": {"left_wrist": ("left/wrist", 128)},
    "right": {"front": ("front", 256), "wrist": ("right/wrist", 128)},
}
_STEPS = 60 * RATE
_LINGER = 2 * RATE  # Steps from success to the end, so that an observer sees the hand leave.
_FAULT_SCALE = 1.5  # The bar and its target are larger than a cube and its target.


class Handover(gymnasium.Env[dict[str, Any], Vector]):
    """The left arm picks a bar up and passes it to the right, which puts it on a target.

    An action is the left arm's command and then the right's, each as in `Tabletop`, and so are `hand`,
    `gripper_width` and `command`. Each arm has the `faults` of `Tabletop`. `info` has `success` and the true
    `subgoal`.
    """

    def __init__(
        self, *, faults: Faults | Mapping[str, float] | float = 0.0, lazy_images: bool = False
    ) -> None:
        self._faults = Faults.of(faults)
        self._sensors = {
            side: Sensors(own, self._faults.noise, lazy_images) for side, own in _CAMERAS.items()
        }
        self.action_space = action_space(arms=2)
        both = Sensors(_CAMERAS["left"] | _CAMERAS["right"], 0, lazy_images)
        self.observation_space = both.space(scene=(7,), arms=2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Lay the bar down anew."""
        super().reset(seed=seed)
        setting, self._noise, *luck = map(np.random.default_rng, self.np_random.integers(2**63, size=4))
        self._world = HandoverWorld(setting)
        self._injectors = {
            side: FaultInjector(self._faults, arm, random, _FAULT_SCALE)
            for (side, arm), random in zip(self._world.arms.items(), luck, strict=True)
        }
        self._command = self._before = np.ravel(list(HOMES.values()))
        self._steps = self._steps_of_success = 0
        return self._observe(), self._info()

    def step(self, action: ArrayLike) -> Step:
        """Run an action for 0.05 s. The reward is 1 at the last step of a success, and otherwise 0."""
        if np.shape(action) != self._command.shape:
            raise SimulatorError(f"An action is 10 numbers, five for each arm, not {action!r:.80}.")
        commands, world = (
            dict(zip(HOMES, map(checked, np.reshape(action, (2, -1))), strict=True)),
            self._world,
        )
        self._before, self._command = self._command, np.ravel(list(commands.values()))
        world.step(
            {side: self._injectors[side].disturb(c, world.carrier == side) for side, c in commands.items()}
        )
        self._steps += 1
        self._steps_of_success = self._steps_of_success + 1 if world.success else 0
        terminated = self._steps_of_success >= _LINGER
        truncated = not world.success and self._steps >= _STEPS
        return self._observe(), float(terminated), terminated, truncated, self._info()

    def _observe(self) -> dict[str, Any]:
        world, snapshot = self._world, self._world.snapshot()
        left, right = (
            self._sensors[side].read(arm, snapshot, self._noise) for side, arm in world.arms.items()
        )
        scene = [
            *world.position("bar"),
            world.heading,
            *world.position("target")[:2],
            "left" in world.holding,
        ]
        return {
            **left,
            **right,
            **{key: np.append(left[key], right[key]) for key in ("hand", "gripper_width")},
            "command": self._command.copy(),
            "command_change": self._command - self._before,
            "prompt": INSTRUCTION,
            "scene": np.array(scene, float),
        }

    def _info(self) -> dict[str, Any]:
        return {"success": self._world.success, "subgoal": self._world.subgoal}
