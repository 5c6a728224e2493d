"""One episode of RoboMME under `multi_choice`: it takes a line of a menu, and the planner moves the arm."""

from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from groundmem.sim.robomme.installed import LazyRenderer, observation, robomme, unrendered

SUITES = {
    "Counting": ("BinFill", "PickXtimes", "SwingXtimes", "StopCube"),
    "Permanence": ("VideoUnmask", "ButtonUnmask", "VideoUnmaskSwap", "ButtonUnmaskSwap"),
    "Reference": ("PickHighlight", "VideoRepick", "VideoPlaceButton", "VideoPlaceOrder"),
    "Imitation": ("MoveCube", "InsertPeg", "PatternLock", "RouteStick"),
}
_ALL_TASKS = tuple(task for suite in SUITES.values() for task in suite)


class ChoiceEnv:
    """RoboMME's own wrappers, planners and success checks, with images that are rendered on demand.

    Attributes:
        request: what an entrant is given. It has the steps since the last choice, the instruction, and the
            menu under `available_multi_choices`. At first, all steps but the last are the demonstration.
        status: `ongoing`, `success`, `fail`, `timeout` or `error`.
        core: RoboMME's own environment, which only scoring may read.
    """

    def __init__(self, task: str, episode: int, split: str = "test", max_steps: int = 1300) -> None:
        self.core = core = unrendered(task, episode, split, _ALL_TASKS)
        core.spec = SimpleNamespace(id=task)
        mend_stick_planner()
        wrappers = robomme("env_record_wrapper.OraclePlannerDemonstrationWrapper")
        shown = _lazy_demonstration()(core, max_steps + 2, gui_render=False)  # As RoboMME's builder counts.
        planned = wrappers.OraclePlannerDemonstrationWrapper(shown, env_id=task, gui_render=False)
        self._env = robomme("env_record_wrapper.FailAwareWrapper").FailAwareWrapper(planned)
        steps, info = self._env.reset()
        self._take(steps, info, first=True)
        # The wrapper would take the size from an image, which is a function here.
        planned._front_rgb_shape = 256, 256

    def step(self, choice: dict[str, Any]) -> None:
        """Carry out `{"choice": label, "point": [row, column]}`."""
        steps, *_, info = self._env.step(choice)
        self._take(steps or {}, info, first=False)

    def close(self) -> None:
        """Free the simulator."""
        self._env.close()

    @property
    def steps(self) -> int:
        """How many steps have been simulated, those of the demonstration included."""
        return int(self.core.elapsed_steps)

    def _take(self, steps: dict[str, Any], info: dict[str, Any], first: bool) -> None:
        self.status: str = info.get("status", "ongoing")
        given = ("task_goal", "available_multi_choices", "front_camera_intrinsic")
        self.request = {**steps, **{key: info.get(key) for key in given}, "is_first_step": first}


@cache
def _lazy_demonstration() -> Any:
    """RoboMME's wrapper that plays the demonstration, without the two methods that read every image."""
    original = robomme("env_record_wrapper.DemonstrationWrapper").DemonstrationWrapper
    goals = robomme("robomme_env.utils.task_goal").get_language_goal

    class LazyDemonstration(original):
        def get_demonstration_trajectory(self) -> Any:
            renderer = LazyRenderer(self.unwrapped)
            self.unwrapped.observer = lambda: self._observe(renderer)
            self._goals = goals(self, self.unwrapped.spec.id)
            return super().get_demonstration_trajectory()

        def _observe(self, renderer: LazyRenderer) -> dict[str, Any]:
            views = renderer.snapshot()
            self._intrinsic = views["front"].intrinsic
            return {f"{key}_list": value for key, value in observation(self.unwrapped, views).items()}

        def _compute_segmentation_and_fill_subgoal(self, steps: Any) -> tuple[None, bool]:
            return None, False

        def _augment_obs_and_info(self, steps: Any, info: Any, action: Any) -> tuple[Any, Any]:
            subgoal = getattr(self.unwrapped, "current_task_name", "")  # It marks the steps to leave out.
            more = {"task_goal": self._goals, "front_camera_intrinsic": self._intrinsic}
            return steps, {**info, **more, "simple_subgoal_online": subgoal}

    return LazyDemonstration


def mend_stick_planner() -> None:
    """In mani-skill 3.0.1, the stick's planner gives its base class an argument too many."""
    planners = import_module("mani_skill.examples.motionplanning.panda.motionplanner_stick")

    def construct(self: Any, env: Any, visualize_target_grasp_pose: bool = False, **settings: Any) -> None:
        planners.BaseMotionPlanningSolver.__init__(self, env, **settings)

    if hasattr(planners, "BaseMotionPlanningSolver"):
        planners.PandaStickMotionPlanningSolver.__init__ = construct
