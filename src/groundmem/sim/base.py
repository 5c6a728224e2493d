"""What the scenes share: a world of arms and things, and a Gymnasium environment around it."""

import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import partial
from math import atan2
from string import Template
from typing import Any, ClassVar, Generic, TypeVar

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from groundmem.frame import Image, Vector
from groundmem.sim.arm import Arm
from groundmem.sim.faults import FaultInjector, Faults, SimulatorError
from groundmem.sim.rendering import MODELS, Snapshot, stage

RATE = 20
"""Control steps a second."""
HOME = (-0.26, 0.0, 0.2, 0.0, 1.0)

Step = tuple[dict[str, Any], float, bool, bool, dict[str, Any]]
Randoms = Mapping[str, np.random.Generator]
Cameras = Mapping[str, Mapping[str, tuple[str, int]]]
"""By arm and by key of the observation: the model's camera, and the side of its image in pixels."""

_LOW, _HIGH = np.array([-0.34, -0.45, 0.014, -np.pi, 0]), np.array([0.3, 0.45, 0.35, np.pi, 1])
_STILL = 0.01  # Metres a second.
_LINGER = 2 * RATE  # Steps from success to the end, so that an observer sees the hand leave.


class World(ABC):
    """The physics of one episode, and the simulator's own account of it, by which it is scored.

    Only the environment, the faults and the stand-in policy may know of it. Nothing but friction holds a
    thing in a hand.
    """

    homes: Mapping[str, tuple[float, ...]] = {"arm": HOME}
    """The command at which each arm starts."""
    assets: Callable[[], mujoco.MjModel] = staticmethod(stage)
    """As in a `Snapshot`."""

    def __init__(self, model: mujoco.MjModel, instruction: str, **blocks: Vector) -> None:
        """`blocks` lays free bodies that are 4 cm high on the table, each at an x, y and yaw."""
        self._model, self._data, self.instruction = model, mujoco.MjData(model), instruction
        for name, (x, y, yaw) in blocks.items():
            self._data.joint(name).qpos = x, y, 0.02, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
        self.arms = {name: Arm(model, self._data, f"{name}/") for name in self.homes}
        for name, arm in self.arms.items():
            arm.start_at(np.array(self.homes[name]))
        self.held: str | None = None
        """On a robot with one arm, what both fingers touch."""
        self.carried: str | None = None
        """What that arm lifted, until it has come to rest."""
        mujoco.mj_forward(model, self._data)

    @property
    def arm(self) -> Arm:
        """The only arm."""
        return self.arms["arm"]

    @property
    @abstractmethod
    def success(self) -> bool:
        """Whether the task is done."""

    @property
    def subgoal(self) -> str:
        """What should be done now. Once all is done, it stays at the last step."""
        return self.instruction

    def step(self, command: Vector, steps: int = 1) -> None:
        """Advance the physics by so many control steps, under five numbers for each arm."""
        for arm, own in zip(self.arms.values(), command.reshape(-1, 5), strict=True):
            arm.drive(own)
        mujoco.mj_step(self._model, self._data, round(steps / RATE / self._model.opt.timestep))
        self._update()

    def is_carrying(self, arm: str) -> bool:
        """Whether what an arm lifted has not yet come to rest."""
        return self.carried is not None

    def position(self, geom: str) -> Vector:
        """A geom's centre, in metres."""
        return np.array(self._data.geom(geom).xpos)

    def origin(self, body: str) -> Vector:
        """A body's origin, in metres."""
        return np.array(self._data.body(body).xpos)

    def yaw(self, cube: str) -> float:
        """The heading of a side, whichever face a cube lies on."""
        axes = self._data.geom(cube).xmat.reshape(3, 3).T
        x, y, _ = axes[np.abs(axes[:, 2]).argmin()]
        return atan2(y, x)

    def snapshot(self) -> Snapshot:
        """This instant, to be rendered later."""
        return Snapshot(self._model, self._data.qpos.copy(), self.assets)

    @abstractmethod
    def _update(self) -> None:
        """Bring the account up to date, after a step of the physics."""

    def _is_still(self, name: str) -> bool:
        return bool(np.linalg.norm(self._data.joint(name).qvel[:3]) < _STILL)


_World = TypeVar("_World", bound=World)


class ArmEnv(gymnasium.Env[dict[str, Any], Vector], Generic[_World], ABC):
    """A world, its sensors and its faults. An action is each hand's x, y, z, yaw and grip (1 is open).

    With `lazy_images`, each image is a function that renders that step when it is called.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": RATE}  # noqa: RUF012 (Gymnasium's own form)

    tasks: ClassVar[Collection[str]]
    """The names of its tasks. The first is the default."""
    _cameras: ClassVar[Cameras] = {"arm": {"front": ("front", 256), "wrist": ("arm/wrist", 128)}}
    _scene_shape: ClassVar[tuple[int, ...]]
    _streams: ClassVar = ("layout", "arm", "noise", "scene")
    """The random streams that a seed is split into. An arm's is for its faults."""
    _fault_scale: ClassVar = 1.0
    """The size of the things and their targets, relative to a cube and its target."""
    _step_limit = 60 * RATE

    def __init__(
        self,
        task: str | None = None,
        *,
        faults: Faults | Mapping[str, float] | float = 0.0,
        lazy_images: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self._task = next(iter(self.tasks)) if task is None else known_task(task, self.tasks)
        self._faults, self._lazy, self.render_mode = Faults.of(faults), lazy_images, render_mode
        arms = len(self._cameras)
        self._actions = spaces.Box(np.tile(_LOW, arms), np.tile(_HIGH, arms), dtype=np.float64)
        sizes = {"hand": 4, "gripper_width": 1, "command": 5, "command_change": 5}
        sides = {key: side for own in self._cameras.values() for key, (_, side) in own.items()}
        self.action_space = self._actions
        shapes = {key: (size * arms,) for key, size in sizes.items()} | {"scene": self._scene_shape}
        self.observation_space = observation_space(sides, shapes, 10)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Lay out a new episode. Returns the first observation and `info`."""
        super().reset(seed=seed)
        seeds = self.np_random.integers(2**63, size=len(self._streams))
        randoms = dict(zip(self._streams, map(np.random.default_rng, seeds), strict=True))
        self._world, self._noise = self._lay_out(randoms), randoms["noise"]
        self._injectors = {
            name: FaultInjector(self._faults, arm, randoms[name], self._fault_scale)
            for name, arm in self._world.arms.items()
        }
        self._command = self._before = np.ravel(list(self._world.homes.values()))
        self._steps = self._steps_of_success = 0
        return self._observe(), self._info()

    def step(self, action: ArrayLike) -> Step:
        """Run an action for 0.05 s. The reward is 1 at the last step of a success, and otherwise 0."""
        command = checked(action, self._actions, "x, y, z, yaw and grip, for each arm")
        self._before, self._command = self._command, command
        self._world.step(self._disturbed(command))
        self._steps += 1
        terminated, truncated = self._ending()
        return self._observe(), float(terminated and self._world.success), terminated, truncated, self._info()

    def render(self) -> Any:
        """An onlooker's RGB view, or None without a `render_mode`."""
        return self.snapshot().render("spectator", 640, 480, shadows=True) if self.render_mode else None

    def snapshot(self) -> Snapshot:
        """This instant, to be rendered later from any camera."""
        return self._world.snapshot()

    @abstractmethod
    def _lay_out(self, randoms: Randoms) -> _World:
        """The world of a new episode."""

    @abstractmethod
    def _scene(self) -> Vector:
        """What the stand-in policy is told in place of perception."""

    def _disturbed(self, command: Vector) -> Vector:
        """Where the hands really go."""
        arms = zip(self._injectors.items(), command.reshape(-1, 5), strict=True)
        return np.ravel([faults.disturb(own, self._world.is_carrying(name)) for (name, faults), own in arms])

    def _ending(self) -> tuple[bool, bool]:
        """Whether this step terminates the episode, and whether it truncates it."""
        success = self._world.success
        self._steps_of_success = self._steps_of_success + 1 if success else 0
        return self._steps_of_success >= _LINGER, not success and self._steps >= self._step_limit

    def _info(self) -> dict[str, Any]:
        return {"success": self._world.success, "subgoal": self._world.subgoal}

    def _observe(self) -> dict[str, Any]:
        snapshot, noise, random = self.snapshot(), self._faults.noise, self._noise
        images: dict[str, Callable[[], Image]] = {}
        hands, widths = [], []
        for name, arm in self._world.arms.items():
            x, y, z, width = np.append(arm.position, arm.width) + random.normal(0, 0.0005 * noise, 4)
            hands += [x, y, z, arm.yaw]
            widths.append(width)
            for key, camera in self._cameras[name].items():
                seed = random.integers(2**63)
                images[key] = partial(_noisy_image, snapshot, *camera, round(3 * noise), seed)
        return {
            **{key: image if self._lazy else image() for key, image in images.items()},
            "hand": np.array(hands),
            "gripper_width": np.array(widths),
            "command": self._command.copy(),
            "command_change": self._command - self._before,
            "prompt": self._world.instruction,
            "scene": self._scene(),
        }


def load_model(name: str, **blanks: str) -> mujoco.MjModel:
    """A scene from `models/`, with its blanks filled in."""
    files = {path.name: path.read_bytes() for path in MODELS.iterdir()}
    return mujoco.MjModel.from_xml_string(Template(files[f"{name}.xml"].decode()).substitute(blanks), files)


def observation_space(
    sides: Mapping[str, int], shapes: Mapping[str, tuple[int, ...]], most: float
) -> spaces.Dict:
    """Square images with these sides, arrays of numbers up to `most` with these shapes, and the `prompt`."""
    images = {key: spaces.Box(0, 255, (side, side, 3), np.uint8) for key, side in sides.items()}
    numbers = {key: spaces.Box(-most, most, shape, np.float64) for key, shape in shapes.items()}
    prompt = spaces.Text(200, charset=string.ascii_lowercase + " ,")
    return spaces.Dict({**images, **numbers, "prompt": prompt})


def known_task(task: str, tasks: Collection[str]) -> str:
    """The task's name. One that is not among `tasks` raises."""
    if task not in tasks:
        raise SimulatorError(f"There is no task {task!r}. Choose {' or '.join(tasks)}.")
    return task


def checked(action: ArrayLike, space: spaces.Box, meaning: str) -> Vector:
    """The action, clipped to the space. Anything but the right count of finite numbers raises."""
    command = np.asarray(action)
    if command.shape != space.shape or command.dtype.kind not in "fiu" or not np.isfinite(command).all():
        raise SimulatorError(f"An action is {space.low.size} finite numbers ({meaning}), not {action!r:.80}.")
    within_reach: Vector = np.clip(command, space.low, space.high)
    return within_reach


def _noisy_image(snapshot: Snapshot, camera: str, size: int, levels: int, seed: np.int64) -> Image:
    image = snapshot.render(camera, size, size)
    if not levels:
        return image
    noise = np.random.default_rng(seed).integers(-levels, levels + 1, image.shape, np.int16)
    noisy: Image = (image + noise).clip(0, 255).astype(np.uint8)
    return noisy
