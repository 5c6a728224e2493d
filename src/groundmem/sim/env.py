"""PickXtimes and BinFill as Gymnasium environments."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import gymnasium
import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from groundmem.frame import Vector
from groundmem.records import convert
from groundmem.sim.camera import MiscalibratedView, Miscalibration
from groundmem.sim.faults import FaultInjector, Faults, SimulatorError
from groundmem.sim.interface import Sensors, Step, action_space, checked
from groundmem.sim.referee import Referee
from groundmem.sim.rendering import Snapshot
from groundmem.sim.scene import SHAPE, TableState
from groundmem.sim.tasks import NUMBERS, bin_fill, lay_out, pick_x_times
from groundmem.sim.world import HOME, RATE, World

TASKS = {"PickXtimes": pick_x_times, "BinFill": bin_fill}

_CAMERAS = {"front": ("front", 256), "wrist": ("arm/wrist", 128)}
_STEPS_A_SUBGOAL = 10 * RATE
_LINGER = RATE // 2  # Steps from the deciding moment to the end, so that an observer sees it happen.
_Degrees = Annotated[float, Meta(ge=-45, le=45)]
_Knocks = dict[Literal["front", "wrist"], tuple[_Degrees, _Degrees]]


class Tabletop(gymnasium.Env[dict[str, Any], Vector]):
    """An arm, some cubes, a goal and a button. An action is the hand's x, y, z, yaw and grip (1 is open).

    `count` is how many placements are asked for, or the least and most that a seed may choose. With
    `lazy_images`, each image is a function that renders that step when it is called. `camera` makes the
    stand-in misjudge where the cubes are. `knock` really turns a camera, by degrees to the left and upward:
    `{"wrist": (5, 0)}`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": RATE}  # noqa: RUF012 (Gymnasium's own form)

    def __init__(
        self,
        task: str = "PickXtimes",
        *,
        count: int | Sequence[int] = (1, 5),
        faults: Faults | Mapping[str, float] | float = 0.0,
        camera: Miscalibration | Mapping[str, float] | None = None,
        lazy_images: bool = False,
        render_mode: str | None = None,
        knock: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        if task not in TASKS:
            raise SimulatorError(f"There is no task {task!r}. Choose {' or '.join(TASKS)}.")
        self._make_task, self._counts, self._faults = TASKS[task], _counts(count), Faults.of(faults)
        self._knocks = convert(knock or {}, _Knocks, "knock", SimulatorError)
        self.camera = Miscalibration.of(camera or {})
        self._sensors, self.render_mode = Sensors(_CAMERAS, self._faults.noise, lazy_images), render_mode
        self.action_space, self.observation_space = action_space(), self._sensors.space(SHAPE)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Lay out a new episode. `info["start"]` holds the positions by which trials are paired."""
        super().reset(seed=seed)
        setting, fault_random, self._noise, looks = map(
            np.random.default_rng, self.np_random.integers(2**63, size=4)
        )
        task = self._make_task(int(setting.choice(self._counts)), setting)
        layout = lay_out(task, setting)
        self._world = World(task, layout)
        for name, angles in self._knocks.items():
            self._world.turn_camera(_CAMERAS[name][0], *angles)
        self._referee = Referee(self._world)
        self._injector = FaultInjector(self._faults, self._world.arm, fault_random)
        self._view = MiscalibratedView(self.camera, looks)
        self._command = self._before = np.array(HOME)
        self._steps_left = _STEPS_A_SUBGOAL * len(task.subgoals)
        start = np.concatenate([layout.goal, layout.button, layout.cubes[0, :2]])
        return self._observe(), {**self._info(), "start": start}

    def step(self, action: ArrayLike) -> Step:
        """Run an action for 0.05 s. The reward is 1 at the last step of a success, and otherwise 0."""
        self._before, self._command = self._command, checked(action)
        self._world.step(self._injector.disturb(self._command, self._referee.carried is not None))
        self._referee.watch()
        decided = self._referee.success is not None
        self._steps_left = min(self._steps_left - 1, _LINGER) if decided else self._steps_left - 1
        over = self._steps_left <= 0
        reward = float(over and bool(self._referee.success))
        return self._observe(), reward, over and decided, over and not decided, self._info()

    def render(self) -> Any:
        """An onlooker's RGB view, or None without a `render_mode`."""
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
            "scene": self._view.at(TableState.of(self._world), self._command[4]).pack(),
        }

    def _info(self) -> dict[str, Any]:
        referee, asked = self._referee, len(self._world.task.wanted)
        outcome = {"success": referee.success is True, "failed": referee.success is False}
        return {**outcome, "subgoal": referee.subgoal, "placed": referee.placed, "count": asked}


def _counts(count: int | Sequence[int]) -> range:
    ends = np.ravel(count)
    if len(ends) not in (1, 2) or ends.dtype.kind != "i" or not 1 <= ends[0] <= ends[-1] <= len(NUMBERS):
        raise SimulatorError(f"count is a number from 1 to {len(NUMBERS)}, or two such, not {count!r}.")
    return range(ends[0], ends[-1] + 1)
