"""The presets against the keys under which their robots' standard datasets and clients give each signal."""

import numpy as np
import pytest

import groundmem as gm
from groundmem.logs import Episode, read_log

SCENE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)
RENDERED = SCENE[::-1]
HALF_TURNED = RENDERED[::-1, ::-1]
HAND = [0.1, 0.2, 0.3, 0, 0, 0]
LIBERO, ALOHA = [*HAND, 0.01, -0.01], [1] * 13 + [0.25]

# The preset, signals with the gripper a quarter open, the image, and the keys of the front and wrist cameras.
LAYOUTS = {
    "libero, openpi's client and RLDS": (
        "libero",
        {"observation/state": LIBERO},
        HALF_TURNED,
        "observation/image observation/wrist_image",
    ),
    "libero, openpi's dataset": ("libero", {"state": LIBERO}, HALF_TURNED, "image wrist_image"),
    "libero, LeRobot": (
        "libero",
        {"observation.state": LIBERO},
        HALF_TURNED,
        "observation.images.image observation.images.image2",
    ),
    "libero, vla-eval": ("libero", {"states": LIBERO}, HALF_TURNED, "images.agentview images.wrist"),
    "libero, the environment": (
        "libero",
        {"robot0_gripper_qpos": LIBERO[6:], "robot0_eef_pos": HAND[:3]},
        RENDERED,
        "agentview_image robot0_eye_in_hand_image",
    ),
    "droid, openpi's dataset": (
        "droid",
        {"gripper_position": [0.75], "joint_position": [0] * 7},
        SCENE,
        "exterior_image_1_left wrist_image_left",
    ),
    "droid, LeRobot": (
        "droid",
        {"observation.state.gripper_position": [0.75], "observation.state.cartesian_position": HAND},
        SCENE,
        "observation.images.exterior_1_left observation.images.wrist_left",
    ),
    "aloha, ACT": ("aloha", {"qpos": ALOHA}, SCENE, "images.cam_high images.cam_right_wrist"),
    "aloha, LeRobot's simulation": ("aloha", {"observation.state": ALOHA}, SCENE, "observation.images.top"),
    "so101, LeRobot": ("so101", {"observation.state": [0] * 5 + [10.25]}, SCENE, "observation.images.up"),
    "robomme, LeRobot": ("robomme", {"state": [0] * 7 + [0.01]}, SCENE, "image wrist_image"),
    "bridge, RLDS": ("bridge", {"observation/state": [*HAND, 0.25]}, SCENE, "observation/image_0"),
    "bridge, LeRobot": (
        "bridge",
        {"observation.state": [*HAND, 0, 0.25]},
        SCENE,
        "observation.images.image_0",
    ),
    "bridge, a folder": ("bridge", {"gripper_closedness": 0.75, "x": 0, "y": 0, "z": 0}, SCENE, "front"),
}


@pytest.mark.parametrize(("preset", "signals", "image", "keys"), LAYOUTS.values(), ids=LAYOUTS)
def test_live_and_recorded_give_the_opening_and_the_scene_as_it_is(preset, signals, image, keys, tmp_path):
    robot, keys = gm.load_robot(preset), keys.split()
    columns = {key: np.array([values]) for key, values in signals.items()}
    episode = Episode("one step", tmp_path, 1, columns, {key: [image] for key in keys})
    for frame in (robot.frame(signals | dict.fromkeys(keys, image)), *episode.frames(robot)):
        assert frame.opening == pytest.approx(0.25)
        assert frame.position is not None or preset == "aloha"
        assert list(frame.pictures) == ["front", "wrist"][: len(keys)]
        assert all((frame.image(camera) == SCENE).all() for camera in frame.pictures)


@pytest.mark.parametrize(("preset", "folder"), [("libero", "libero"), ("bridge", "real/bridge")])
def test_recordings_of_a_presets_robot_start_open_and_are_told_to(preset, folder, shared_data):
    for episode in read_log(shared_data / folder):
        frame = next(episode.frames(gm.load_robot(preset)))
        assert frame.opening > 0.9 and frame.command == 1 and frame.position is not None
        assert "front" in frame.pictures
