"""One episode of RoboMME: its own scene, physics and success checks, without the images that nobody uses."""

from functools import cache
from importlib import import_module
from math import dist
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from groundmem.errors import MissingExtraError, StudyError
from groundmem.sim.robomme.lazy_render import LazyRenderer

TASKS = ("PickXtimes", "BinFill", "SwingXtimes", "StopCube")
SPLITS = ("train", "val", "test")

_CARRYING = ("place ", "put ", "move to the top of the right", "move to the top of the left")
_OUT_OF_REACH = 0.12
"""Metres from the hand beyond which no cube can touch both fingers."""


class RoboMME:
    """One episode of a RoboMME task.

    `observation` has the keys of the challenge interface for one step, and its images are functions. `over`
    says whether the episode has ended, and `success` how.
    """

    def __init__(self, task: str, episode: int, split: str = "test", max_steps: int = 1300) -> None:
        if task not in TASKS or split not in SPLITS:
            raise StudyError(f"RoboMME has {', '.join(TASKS)} in {', '.join(SPLITS)}; not {task} in {split}.")
        episodes = _robomme("env_record_wrapper").BenchmarkEnvBuilder(task, split)
        seed, difficulty = episodes.resolve_episode(episode)
        if seed is None:
            raise StudyError(f"{task} has {episodes.get_episode_num()} {split} episodes, and no {episode}.")
        self._env = env = _unrendered(task)(
            seed=seed,
            difficulty=difficulty,
            control_mode="pd_joint_pos",
            obs_mode="none",
            reward_mode="none",
            render_backend="cuda" if import_module("torch").cuda.is_available() else "cpu",
            sensor_configs={"hand_camera": {"width": 256, "height": 256}},
        )
        env.use_demonstrationwrapper = True
        env.reset()
        self._renderer, self._is_grasping = LazyRenderer(env), env.agent.is_grasping
        env.observer, env.agent.is_grasping = self._observe, self._grasps
        self.goals: list[str] = _robomme("robomme_env.utils.task_goal").get_language_goal(
            SimpleNamespace(env=env), task
        )
        """The instruction, in each of its wordings."""
        self.start: list[float] = env.button.pose.p[0].tolist()
        """Where the button stands, which tells one scene from another."""
        self.steps, self._max_steps = -1, max_steps
        self.step(_robomme("robomme_env.utils.reset_panda").get_reset_panda_param("action"))

    def step(self, action: ArrayLike) -> None:
        """Run seven joint angles and the gripper's command, and update `observation`."""
        *_, info = self._env.step(np.asarray(action, dtype=float))
        self.steps += 1
        self.success = bool(info["success"])
        self.over = self.success or bool(info["fail"]) or self.steps >= self._max_steps

    def close(self) -> None:
        """Free the simulator."""
        self._env.close()

    @property
    def subgoal(self) -> str:
        """RoboMME's own subgoal, except that this returns to the grasp once the cube is lost."""
        names, index = self._names, int(self._env.current_task_index)
        if names[index].startswith(_CARRYING) and not self.holding:
            return next(name for name in names[index::-1] if name.startswith("pick "))
        return names[index]

    @property
    def holding(self) -> bool:
        """Whether the fingers hold a cube."""
        return any(self._grasps(cube) for cube in getattr(self._env, "all_cubes", ()))

    @property
    def placed(self) -> int:
        """How many placements RoboMME has counted."""
        return sum(name.startswith(("place ", "put ")) for name in self._names[: self._env.timestep])

    @property
    def _names(self) -> list[str]:
        return [*(task["name"] for task in self._env.task_list), "All tasks completed"]

    def _grasps(self, cube: Any) -> Any:
        """RoboMME's own check, which is slow, skipped for cubes that are far from the hand."""
        near = dist(cube._objs[0].pose.p, self._env.agent.tcp._objs[0].pose.p) < _OUT_OF_REACH
        return near and self._is_grasping(cube)

    def _observe(self) -> None:
        hand, joints = self._env.agent.tcp._objs[0].pose, self._env.agent.robot._objs[0].qpos
        angles = Rotation.from_quat(np.roll(hand.q, -1)).as_euler("xyz")
        self.observation = {
            "joint_state": joints[:7],
            "eef_state": np.concatenate([hand.p, angles]),
            "gripper_state": joints[7:9],
        }
        self.intrinsics = {}
        for name, view in self._renderer.snapshot().items():
            self.intrinsics[f"{name}_camera_intrinsic"] = view.intrinsic
            self.observation |= {
                f"{name}_rgb": view.rgb,
                f"{name}_depth": view.depth,
                f"{name}_camera_extrinsic": view.extrinsic,
            }


@cache
def _unrendered(task: str) -> Any:
    """A subclass of the task that calls its `observer` at the point of a step where it would render."""

    def get_obs(self: Any, *_: object, **__: object) -> dict[str, Any]:
        self.observer()
        return {}

    original = getattr(_robomme(f"robomme_env.{task}"), task)
    return type(task, (original,), {"get_obs": get_obs, "observer": staticmethod(lambda: None)})


def _robomme(module: str) -> Any:
    try:
        return import_module(f"robomme.{module}")
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. Get RoboMME from github.com/RoboMME/robomme_benchmark; "
            "docs/robomme.md says what it needs."
        ) from error
