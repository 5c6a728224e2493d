from concurrent.futures import ThreadPoolExecutor

import cv2
import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import groundmem as gm
from groundmem.plans import parse_instruction
from groundmem.robot import load_robot
from groundmem.sim import TASKS, Tabletop
from groundmem.sim.counting import TableWorld
from groundmem.sim.tabletop import TableState


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("task", TASKS)
def test_gymnasium_accepts_it(task):
    check_env(gymnasium.make(f"groundmem/{task}-v0", faults=0.25).unwrapped)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("count", range(1, 11))
def test_the_parser_finds_the_true_subgoals_in_the_instruction(task, count):
    for seed in range(10):
        random = np.random.default_rng(seed)
        made = TASKS[task](count, random)
        assert (
            tuple(subgoal.text for subgoal in parse_instruction(made.instruction).subgoals) == made.subgoals
        )
        assert len(made.subgoals) == 2 * count + 1
        joints = TableWorld(made, random).snapshot().model.jnt_type
        assert sum(joints == int(mujoco.mjtJoint.mjJNT_FREE)) == len(made.cubes)


def test_a_lazy_image_shows_its_own_step_even_after_a_reset_and_from_another_thread():
    eager, lazy = (Tabletop("BinFill", faults=0.25, lazy_images=flag) for flag in (False, True))
    steps = []
    for env in (eager, lazy):
        env.reset(seed=1)
        steps.append([env.step([0, 0.02 * i, 0.2, 0, 1])[0] for i in range(5)])
    lazy.reset(seed=2)
    with ThreadPoolExecutor(3) as threads:
        for camera in ("front", "wrist"):
            late = list(threads.map(lambda render: render(), [step[camera] for step in steps[1]]))
            assert np.array_equal(late, [step[camera] for step in steps[0]])
            assert not np.array_equal(late[0], late[-1])


@pytest.mark.parametrize("seed", range(3))
def test_the_profiles_camera_matrices_point_at_the_cubes(seed):
    observation, _ = Tabletop().reset(seed=seed)
    image, camera = observation["front"].astype(int), load_robot("tabletop").cameras["front"]
    for channel, cube in enumerate(TableState.unpack(observation["scene"]).cubes):
        others = np.delete(image, channel, axis=2).max(axis=2)
        rows, columns = np.nonzero(image[..., channel] > 2 * others + 10)
        assert camera.project(cube.position, image) == pytest.approx((columns.mean(), rows.mean()), abs=1)


def test_a_held_cube_shows_inside_the_profiles_grip_box(rollout):
    observation, _ = rollout(until=lambda _, info: info["subgoal"].startswith("place"))[-1]
    image = observation["wrist"]().astype(int)
    rows, columns = np.nonzero(image.max(axis=2) > 2 * np.median(image, axis=2) + 10)
    left, top, right, bottom = np.multiply(load_robot("tabletop").cameras["wrist"].grip, len(image))
    assert len(rows) > 1000
    assert left < columns.min() < columns.max() < right and top < rows.min() < rows.max() < bottom


def test_the_hand_goes_where_it_is_sent():
    env = Tabletop(lazy_images=True)
    env.reset(seed=0)
    for pose in np.random.default_rng(0).uniform((-0.25, -0.35, 0.1, -1.5), (0.2, 0.35, 0.3, 1.5), (8, 4)):
        for _ in range(40):
            observation, *_ = env.step([*pose, 0.5])
        assert observation["hand"] == pytest.approx(pose, abs=1e-3)
        assert observation["gripper_width"] == pytest.approx(0.04, abs=1e-3)


def test_nothing_can_weld_a_cube_to_the_hand():
    env = Tabletop(lazy_images=True)
    env.reset(seed=0)
    model = env.snapshot().model
    assert list(model.eq_type) == [mujoco.mjtEq.mjEQ_JOINT]  # The two fingers move as one.
    assert set(model.actuator_trntype) == {int(mujoco.mjtTrn.mjTRN_JOINT)}


def test_wild_actions_leave_the_physics_sound():
    env = Tabletop("BinFill", count=10, lazy_images=True)
    env.reset(seed=0)
    for action in np.random.default_rng(0).normal(0, 0.5, (30, 5)).repeat(6, axis=0):
        observation, *_ = env.step(action)
        assert all(observation[key] in env.observation_space[key] for key in ("hand", "scene", "command"))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"task": "Juggle"}, "PickXtimes or BinFill"),
        *(({"count": count}, "from 1 to 10") for count in (0, 11, 2.5, (5, 1), (1, 2, 3), "3", None)),
        *(({"faults": faults}, "faults") for faults in (25, -0.1, float("nan"), "many", {"slips": 0.1})),
        ({"faults": {"slip": 0.6, "misplace": 0.6}}, "at most 1"),
        ({"faults": {"noise": -1}}, "noise"),
    ],
)
def test_bad_settings_are_refused(settings, complaint):
    with pytest.raises(gm.Error, match=complaint):
        Tabletop(**settings)


@pytest.mark.parametrize("action", [[0, 0, np.nan, 0, 1], [0, 0, 0.2], np.zeros((16, 5)), None, "up"])
def test_a_bad_action_is_refused(action):
    env = Tabletop(lazy_images=True)
    env.reset(seed=0)
    with pytest.raises(gm.Error, match="5 finite numbers"):
        env.step(action)


@pytest.mark.parametrize(("degrees", "right", "down"), [((5, 0), 1, 0), ((0, 5), 0, 1)])
def test_a_knocked_camera_shows_the_scene_shifted_and_changes_nothing_else(degrees, right, down):
    straight, knocked = (Tabletop(knock=knock).reset(seed=0)[0] for knock in (None, {"front": degrees}))
    middle = straight["front"][98:158, 98:158]
    found = cv2.minMaxLoc(cv2.matchTemplate(knocked["front"], middle, cv2.TM_SQDIFF))[2]
    pixels = load_robot("tabletop").cameras["front"].intrinsic[0][0] * np.tan(np.radians(5))
    assert np.subtract(found, 98) == pytest.approx([right * pixels, down * pixels], abs=1.5)
    assert np.array_equal(straight["wrist"], knocked["wrist"])


@pytest.mark.parametrize("knock", [{"side": (1, 1)}, {"front": 5}, {"front": (90, 0)}])
def test_a_knock_that_makes_no_sense_is_refused(knock):
    with pytest.raises(gm.Error, match="knock"):
        Tabletop(knock=knock)
