import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import groundmem as gm
from groundmem.robot.kinematics import Kinematics

TURNS = Rotation.random(20, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("robot", "observation"),
    [
        ("libero", lambda turn: {"state": np.r_[0, 0, 0, turn.as_rotvec(), 0, 0]}),
        ("libero", lambda turn: {"gripper_width": 0, "robot0_eef_quat": -turn.as_quat()}),
        ("bridge", lambda turn: {"state": np.r_[0, 0, 0, turn.as_euler("xyz"), 1]}),
    ],
)
def test_every_form_of_orientation_agrees_with_scipy(robot, observation):
    robot = gm.load_robot(robot)
    for turn in (*TURNS, Rotation.identity()):
        assert np.allclose(robot.rotation(robot.frame(observation(turn))), turn.as_matrix())


@pytest.mark.parametrize("arm", ["panda", "so101"])
def test_joints_give_the_direction_in_which_the_tool_points(arm):
    joints = np.random.default_rng(0).uniform(-1, 1, (1, 7))
    pointing = Kinematics(arm, tool=1.0).position(joints) - Kinematics(arm).position(joints)
    assert np.allclose(Kinematics(arm).rotation(joints[0])[:, 2], pointing[0])


def test_joints_agree_with_a_real_arms_own_orientation(shared_data):
    rows = np.genfromtxt(min(shared_data.glob("droid/*/signals.csv")), delimiter=",", names=True)
    robot = gm.load_robot("droid")
    angles = []
    for row in rows[::20]:
        frame = robot.frame({name: row[name] for name in rows.dtype.names})
        apart = robot.rotation(frame).T @ robot.kinematics.rotation(frame.joints)
        angles.append(Rotation.from_matrix(apart).magnitude())
    assert np.median(angles) < 0.05  # They are read at different instants, so fast turns differ more.
