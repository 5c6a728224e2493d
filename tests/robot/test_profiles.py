import numpy as np
import pytest

import groundmem as gm
from groundmem.frame import to_rgb
from groundmem.logs import read_log

RGB = np.random.default_rng(0).integers(0, 256, (20, 30, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("name", "observation"),
    [
        ("robomme", {"gripper_state": [0.01, 0.01]}),
        ("robomme", {"observation/state": [0] * 7 + [0.01]}),
        ("droid", {"observation/gripper_position": np.float32(0.75)}),
        ("libero", {"observation/state": [0] * 6 + [0.01, -0.01]}),
        ("aloha", {"state": [1] * 13 + [0.25]}),
        ("so101", {"gripper.pos": 10.25}),
    ],
)
def test_each_preset_reads_a_quarter_open(name, observation):
    assert gm.load_robot(name).frame(observation).opening == pytest.approx(0.25)


@pytest.mark.parametrize(
    "image",
    [
        RGB,
        RGB.transpose(2, 0, 1),
        RGB / 255,
        RGB / 127.5 - 1,
        RGB.astype(np.float32),
        RGB[None],
        RGB.tolist(),
    ],
)
def test_images_come_in_any_layout(image):
    if isinstance(image, np.ndarray):
        image = image.copy()
        image.flags.writeable = False
    frame = gm.load_robot("aloha").frame({"state": np.ones(14), "images": {"cam_high": image}})
    assert np.array_equal(frame.image("front"), RGB)
    assert frame.image("wrist") is None


def test_a_camera_may_reuse_its_buffer():
    buffer = RGB.copy()
    frame = gm.load_robot("robomme").frame({"gripper_width": 0, "front": buffer})
    buffer[:] = 0
    assert np.array_equal(frame.image("front"), RGB)


@pytest.mark.parametrize("image", [np.zeros(5), np.zeros((5, 6, 7)), np.zeros((0, 0, 3)), "front.png"])
def test_what_is_no_image_says_so(image):
    with pytest.raises(gm.Error, match="image"):
        to_rgb(image)


def test_a_named_action_may_be_called_like_a_setting():
    named = {"gripper": "repeat", "joints": "state", "position": "zero"}
    assert gm.load_robot("droid", action={"named": named}).action.named == named


def test_a_missing_key_lists_those_that_came():
    with pytest.raises(gm.Error, match=r"gripper_position.*came: qpos, images\.top"):
        gm.load_robot("droid").frame({"qpos": [0], "images": {"top": RGB}})


def test_lists_are_steps_only_if_the_gripper_is_among_them():
    agent = gm.Agent(None, "robomme")
    agent.reset("put the cube in the bin")
    agent.observe({"gripper_width": 0.08, "object_list": ["cube", "bin"]})
    with pytest.raises(gm.Error, match="came: task_goal, front_rgb_list"):
        agent.observe({"task_goal": ["put the cube in the bin"], "front_rgb_list": [RGB]})


def test_a_short_state_says_how_short():
    with pytest.raises(gm.Error, match="'state' holds 7 values"):
        gm.load_robot("aloha").frame({"state": np.zeros(7)})


def test_nan_is_absent():
    frame = gm.load_robot("robomme").frame({"gripper_width": np.nan, "x": 0, "y": np.inf, "z": 0})
    assert (frame.opening, frame.position) == (None, None)


def test_joint_angles_give_the_recorded_hand_position(episodes):
    (episode,), robot = read_log(episodes / "BinFill-train-05"), gm.load_robot("robomme")
    readings = episode.read(robot)
    assert np.allclose(robot.kinematics.position(readings.joints), readings.position, atol=1e-4)


def test_a_demonstration_is_not_progress():
    robot, lists = gm.load_robot("robomme"), {"gripper_state_list": [[0, 0], [0.01, 0.01], [0.04, 0.04]]}
    assert len(robot.steps({**lists, "is_first_step": False})) == 3
    assert [robot.frame(step).opening for step in robot.steps({**lists, "is_first_step": True})] == [1]


def test_a_profile_extends_a_preset(tmp_path):
    text = 'extends = "droid"\n[signals]\ngripper = "hand[1]"\n[targets.bowl]\npicture = "bowl.png"\n'
    (tmp_path / "mine.toml").write_text(text)
    robot = gm.load_robot(tmp_path / "mine.toml", rules={"patience": 9})
    assert (robot.name, robot.rate, robot.rules.patience) == ("mine", 15, 9)
    assert robot.frame({"hand": [0, 1]}).opening == 0
    assert robot.targets["bowl"].picture == str(tmp_path / "bowl.png")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("rate = ", "not valid TOML"),
        ("version = 3", "version 3"),
        ('extends = "mine.toml"', "extends itself"),
        ("rate = 10", "signals"),
        ('extends = "droid"\nrate = 0', "rate"),
        ('extends = "droid"\n[gripper]\nopne = 1', "opne"),
        ('extends = "droid"\n[gripper]\nclose_below = 0.9', "thresholds must rise"),
        ('extends = "droid"\n[signals]\ngripper = "state[a]"', "no selector"),
        ('extends = "droid"\n[targets.bowl]\nradius = 1', "exactly one"),
    ],
)
def test_a_wrong_profile_names_itself_and_the_cause(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(gm.Error, match=rf"mine\.toml.*{cause}"):
        gm.load_robot(tmp_path / "mine.toml")


def test_an_unknown_name_lists_the_presets():
    with pytest.raises(gm.Error, match=r"aloha, bridge, .*droid"):
        gm.load_robot("franka")
