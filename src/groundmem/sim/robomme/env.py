"""One episode of RoboMME, with its own scene, physics and success checks."""

from math import dist
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from groundmem.sim.robomme.installed import LazyRenderer, observation, robomme, unrendered

TASKS = ("PickXtimes", "BinFill", "SwingXtimes", "StopCube")

_CARRYING = ("place ", "put ", "move to the top of the right", "move to the top of the left")
_OUT_OF_REACH = 0.12
"""Metres from the hand beyond which no cube can touch both fingers."""


class RoboMME:
    """One episode of a RoboMME task.

    `observation` has the keys of the challenge interface for one step, and its images are functions. `over`
    says whether the episode has ended, and `success` how.
    """

    def __init__(self, task: str, episode: int, split: str = "test", max_steps: int = 1300) -> None:
        self._env = env = unrendered(task, episode, split, TASKS)
        env.use_demonstrationwrapper = True
        env.reset()
        self._renderer, self._is_grasping = LazyRenderer(env), env.agent.is_grasping
        env.observer, env.agent.is_grasping = self._observe, self._grasps
        self.goals: list[str] = robomme("robomme_env.utils.task_goal").get_language_goal(
            SimpleNamespace(env=env), task
        )
        """The instruction, in each of its wordings."""
        self.start: list[float] = env.button.pose.p[0].tolist()
        """Where the button stands, which tells one scene from another."""
        self.steps, self._max_steps = -1, max_steps
        self.step(robomme("robomme_env.utils.reset_panda").get_reset_panda_param("action"))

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
        views = self._renderer.snapshot()
        self.observation = observation(self._env, views)
        self.intrinsics = {f"{name}_camera_intrinsic": view.intrinsic for name, view in views.items()}
