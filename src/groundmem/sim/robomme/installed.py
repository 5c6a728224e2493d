"""RoboMME's own classes, which are installed apart, and its scenes without the images that nobody uses."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from groundmem.errors import MissingExtraError, StudyError
from groundmem.sim.robomme.lazy_render import LazyView

SUITES = {
    "Counting": ("BinFill", "PickXtimes", "SwingXtimes", "StopCube"),
    "Permanence": ("VideoUnmask", "ButtonUnmask", "VideoUnmaskSwap", "ButtonUnmaskSwap"),
    "Reference": ("PickHighlight", "VideoRepick", "VideoPlaceButton", "VideoPlaceOrder"),
    "Imitation": ("MoveCube", "InsertPeg", "PatternLock", "RouteStick"),
}
SPLITS = ("train", "val", "test")


def robomme(module: str) -> Any:
    """One of RoboMME's modules, such as `env_record_wrapper`."""
    try:
        return import_module(f"robomme.{module}")
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. Get RoboMME from github.com/RoboMME/robomme_benchmark; "
            "docs/robomme.md says what it needs."
        ) from error


def unrendered(task: str, episode: int, split: str, among: tuple[str, ...]) -> Any:
    """An episode's environment. It calls its `observer` at the point of a step where it would render."""
    if task not in among or split not in SPLITS:
        raise StudyError(f"RoboMME has {', '.join(among)} in {', '.join(SPLITS)}; not {task} in {split}.")
    episodes = robomme("env_record_wrapper").BenchmarkEnvBuilder(task, split)
    seed, difficulty = episodes.resolve_episode(episode)
    if seed is None:
        raise StudyError(f"{task} has {episodes.get_episode_num()} {split} episodes, and no {episode}.")
    return _observed(task)(
        seed=seed,
        difficulty=difficulty,
        control_mode="pd_joint_pos",
        obs_mode="none",
        reward_mode="none",
        render_backend="cuda" if import_module("torch").cuda.is_available() else "cpu",
        sensor_configs={"width": 256, "height": 256},
    )


def observation(env: Any, views: dict[str, LazyView]) -> dict[str, Any]:
    """One step, under the keys of the challenge interface. Its images are functions."""
    hand, joints = env.agent.tcp._objs[0].pose, env.agent.robot._objs[0].qpos
    angles = Rotation.from_quat(np.roll(hand.q, -1)).as_euler("xyz")
    step = {
        "joint_state": joints[:7],
        "eef_state": np.concatenate([hand.p, angles]),
        "gripper_state": joints[7:9] if len(joints) > 7 else np.zeros(2),  # A stick has no fingers.
    }
    for name, view in views.items():
        step |= {
            f"{name}_rgb": view.rgb,
            f"{name}_depth": view.depth,
            f"{name}_camera_extrinsic": view.extrinsic,
        }
    return step


def mend_stick_planner() -> None:
    """In mani-skill 3.0.1, the stick's planner gives its base class an argument too many."""
    planners = import_module("mani_skill.examples.motionplanning.panda.motionplanner_stick")

    def construct(self: Any, env: Any, visualize_target_grasp_pose: bool = False, **settings: Any) -> None:
        planners.BaseMotionPlanningSolver.__init__(self, env, **settings)

    if hasattr(planners, "BaseMotionPlanningSolver"):
        planners.PandaStickMotionPlanningSolver.__init__ = construct


@cache
def _observed(task: str) -> Any:
    def get_obs(self: Any, *_: object, **__: object) -> Any:
        return self.observer() or {}

    original = getattr(robomme(f"robomme_env.{task}"), task)
    return type(task, (original,), {"get_obs": get_obs, "observer": staticmethod(lambda: None)})
