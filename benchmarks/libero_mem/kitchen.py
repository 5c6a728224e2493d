"""LIBERO-Mem's tasks that repeat a placement, seen as openpi's LIBERO client sees them."""

from contextlib import contextmanager
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
import robosuite
from libero.libero import envs
from robosuite.utils.transform_utils import quat2axisangle

RATE, SIZE = 20, 256
CAMERAS = {"observation/image": "agentview", "observation/wrist_image": "robot0_eye_in_hand"}
OPEN, SHUT = -1.0, 1.0
TABLE = 0.9
PLATES = "plate_1", "plate_2", "plate_3"
STANDS_ON = {"akita_black_bowl_1": "plate_1", "wine_bottle_1": "plate_2"}


class Task(NamedTuple):
    number: int
    instruction: str
    thing: str
    times: int
    steps: int
    """That the benchmark allows, which is what a demonstration without a fault takes."""


_BOWL, _BOTTLE = STANDS_ON
TASKS = {
    "bowl-3": Task(3, "lift the bowl and place it back on the plate 3 times", _BOWL, 3, 320),
    # The benchmark says "put it down the plate", which groundmem's grammar refuses.
    "bottle-3": Task(4, "pick up the bottle and put it down on the plate 3 times", _BOTTLE, 3, 370),
    "bowl-5": Task(5, "lift the bowl and place it back on the plate 5 times", _BOWL, 5, 450),
    "bowl-7": Task(6, "pick up the bowl and place it on the plate 7 times", _BOWL, 7, 655),
}


@cache
def _simulator(number):
    [problem] = Path(envs.__file__).parents[1].glob(f"bddl_files/libero_mem/KITCHEN_SCENE1_{number}_*")
    env = envs.TASK_MAPPING["libero_kitchen_tabletop_manipulation"](
        str(problem),
        robots=["Panda"],
        controller_configs=robosuite.load_controller_config(default_controller="OSC_POSE"),
        initialization_noise=None,
        use_camera_obs=False,
        camera_names=list(CAMERAS.values()),
        control_freq=RATE,
        hard_reset=False,
        ignore_done=True,
    )
    env.sim.model.vis.quality.offsamples = 0  # Smooth edges would double the cost of an image.
    env.sim._render_context_offscreen.update_offscreen_size(SIZE, SIZE)
    return env


@contextmanager
def _solving_once(sim):
    """robosuite 1.4 solves the same physics three times in each substep. Once gives the same motion."""
    model, data, prepared = sim.model._model, sim.data._data, set()

    def prepare():
        if data.time not in prepared:
            prepared.add(data.time)
            mujoco.mj_step1(model, data)

    sim.forward, sim.step = prepare, lambda: mujoco.mj_step2(model, data)
    yield
    del sim.forward, sim.step


class Kitchen:
    """One episode. Only `observation` and `pictures` reach groundmem; the rest is the simulator's state."""

    def __init__(self, task, seed):
        self.task, self.steps, self.success = TASKS[task], 0, False
        self.carrying = False
        """From the thing's lift until the fingers have opened."""
        self._env = env = _simulator(self.task.number)
        env.seed([seed, self.task.number])
        while not self._lay_out():
            pass
        with _solving_once(env.sim):
            for _ in range(20):
                self._state, *_ = env.step([0, 0, 0, 0, 0, 0, OPEN])
        env.reset_subgoal_progress()
        env._overshot = False  # The benchmark's reset leaves it as the last episode did.
        self.start = np.round([self.position(plate)[:2] for plate in PLATES], 4).ravel()

    def step(self, action):
        """As the benchmark's evaluation does. Its check fails an episode that goes on after the count."""
        self._env._check_success(inc=True)
        with _solving_once(self._env.sim):
            self._state, _, self.success, _ = self._env.step(action)
        self.steps += 1
        is_lifted = action[6] == SHUT and self.thing[2] > TABLE + 0.04
        self.carrying = is_lifted or (self.carrying and self.width < 0.07)

    @property
    def count(self):
        """The placements that the benchmark has counted."""
        return len(self._env._satisfied_subgoals)

    @property
    def hand(self):
        return self._state["robot0_eef_pos"]

    @property
    def orientation(self):
        return self._state["robot0_eef_quat"]

    @property
    def width(self):
        return -np.diff(self._state["robot0_gripper_qpos"])[0]

    @property
    def thing(self):
        return self.position(self.task.thing)

    @property
    def plate(self):
        return self.position(STANDS_ON[self.task.thing])

    def position(self, name):
        return self._env.sim.data.body_xpos[self._env.obj_body_id[name]].copy()

    def observation(self):
        state = self.hand, quat2axisangle(self.orientation.copy()), self._state["robot0_gripper_qpos"]
        return {"observation/state": np.concatenate(state), "prompt": self.task.instruction}

    def pictures(self):
        """Turned by half a turn, as that client does, which leaves them upright and mirrored."""
        render = self._env.sim.render
        return {key: render(SIZE, SIZE, camera_name=name)[::-1, ::-1].copy() for key, name in CAMERAS.items()}

    def _lay_out(self):
        """Draw the benchmark's layout, and say whether its plates are clear of each other and the cabinet.

        Its own starts were picked by a person. Its sampler drops things from 18 cm, so they are set down.
        """
        self._env.reset()
        plates = [self.position(plate)[:2] for plate in PLATES]
        for name, height in (dict.fromkeys(PLATES, 0.004) | dict.fromkeys(STANDS_ON, 0.012)).items():
            pose = self._env.sim.data.get_joint_qpos(joint := self._env.objects_dict[name].joints[-1])
            self._env.sim.data.set_joint_qpos(joint, [*pose[:2], TABLE + height, *pose[3:]])
        apart = min(np.linalg.norm(one - other) for one, other in combinations(plates, 2))
        return apart > 0.16 and min(y for _, y in plates) > -0.11
