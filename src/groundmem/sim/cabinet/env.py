"""The cabinet and the stove as a Gymnasium environment."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from groundmem.frame import Vector
from groundmem.sim.cabinet.stand_in import SCENE_SHAPE, Scene
from groundmem.sim.cabinet.world import TASKS, CabinetWorld
from groundmem.sim.faults import FaultInjector, Faults, SimulatorError
from groundmem.sim.interface import Sensors, Step, action_space, checked
from groundmem.sim.rendering import Snapshot
from groundmem.sim.world import HOME, RATE

_CAMERAS = {"front": ("front", 256), "wrist": ("arm/wrist", 128)}
_STEPS = 60 * RATE
_LINGER = 2 * RATE  # Steps from success to the end, so that an observer sees the hand leave.
_CLEAR = 0.12  # Above this height the hand touches nothing.


class Cabinet(gymnasium.Env[dict[str, Any], Vector]):
    """An arm, a block, a drawer and a stove. `Drawer` shuts the block in, and `Stove` heats it.

    Actions, observations, `faults` and `lazy_images` are as in `Tabletop`. The handle and the knob are missed
    and slip as the block does. In place of a misplacement, a pull or a turn stops short.

    `info` has `success` and the true `subgoal`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": RATE}  # noqa: RUF012 (Gymnasium's own form)

    def __init__(
        self,
        task: str = "Drawer",
        *,
        faults: Faults | Mapping[str, float] | float = 0.0,
        lazy_images: bool = False,
        render_mode: str | None = None,
    ) -> None:
        if task not in TASKS:
            raise SimulatorError(f"The cabinet has no task {task!r}. Choose {' or '.join(TASKS)}.")
        self._task, self._faults, self.render_mode = task, Faults.of(faults), render_mode
        self._sensors = Sensors(_CAMERAS, self._faults.noise, lazy_images)
        self.action_space, self.observation_space = action_space(), self._sensors.space(SCENE_SHAPE)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Draw a new scene. Returns the first observation and `info`."""
        super().reset(seed=seed)
        setting, luck, self._noise, effort = map(
            np.random.default_rng, self.np_random.integers(2**63, size=4)
        )
        self._world = CabinetWorld(self._task, setting)
        self._injector = FaultInjector(self._faults, self._world.arm, luck)
        self._shortfall = _Shortfall(self._faults.misplace, effort)
        self._command = self._before = np.array(HOME)
        self._steps = self._steps_of_success = 0
        return self._observe(), self._info()

    def step(self, action: ArrayLike) -> Step:
        """Take one action, as in Gymnasium."""
        self._before, self._command = self._command, checked(action)
        world = self._world
        at_fixture = world.held in ("handle", "knob") and self._command[4] == 0
        command = self._shortfall.disturb(self._command, at_fixture)
        world.step(self._injector.disturb(command, world.carried or at_fixture))
        self._steps += 1
        self._steps_of_success = self._steps_of_success + 1 if world.success else 0
        terminated = self._steps_of_success >= _LINGER
        truncated = not world.success and self._steps >= _STEPS
        return self._observe(), float(terminated), terminated, truncated, self._info()

    def render(self) -> Any:
        """A spectator's view, if a `render_mode` was given."""
        return self.snapshot().render("spectator", 640, 480, shadows=True) if self.render_mode else None

    def snapshot(self) -> Snapshot:
        """This instant, to be rendered later from any camera."""
        return self._world.snapshot()

    def _observe(self) -> dict[str, Any]:
        return {
            **self._sensors.read(self._world.arm, self.snapshot(), self._noise),
            "command": self._command.copy(),
            "command_change": self._command - self._before,
            "prompt": self._world.task.instruction,
            "scene": np.array(Scene.of(self._world)),
        }

    def _info(self) -> dict[str, Any]:
        return {"success": self._world.success, "subgoal": self._world.subgoal}


class _Shortfall:
    """On a share of its pulls and turns, the hand goes only 20 to 70% of the way that it is told."""

    def __init__(self, share: float, random: np.random.Generator) -> None:
        self._share, self._random = share, random
        self._start: Vector | None = None
        self._reach = 1.0

    def disturb(self, command: Vector, at_fixture: bool) -> Vector:
        if command[2] > _CLEAR:
            self._start = None
        elif at_fixture and self._start is None:
            chance, size = self._random.random(2)
            self._start, self._reach = command, 0.2 + 0.5 * size if chance < self._share else 1.0
        if self._start is None:
            return command
        return command - (1 - self._reach) * (command - self._start) * (1, 1, 0, 1, 0)
