import json

import h5py
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import groundmem as gm
from benchmarks.curate import gripper_events
from benchmarks.curate.calibration import CHANGES, agreement, events, grasps, rewrite
from groundmem import curate
from groundmem.curate.calibration.live import Pace, Recordings
from groundmem.errors import LogError
from groundmem.logs import read_log
from tests.logs import writers

RATE = 30


def signal(*levels, rest=RATE, stroke=6):
    """Resting at each level in turn."""
    knots = np.cumsum([[stroke, rest]] * len(levels)) - stroke
    return np.interp(np.arange(knots[-1]), knots, np.repeat(levels, 2))


def save(folder, **columns):
    folder.mkdir(parents=True, exist_ok=True)
    rows = np.column_stack(list(columns.values()))
    np.savetxt(folder / "signals.csv", rows, "%.9g", ",", header=",".join(columns), comments="")
    (folder / "episode.json").write_text(json.dumps({"fps": RATE}))
    return folder


def changes(log, robot):
    return [transition.change for transition in events(read_log(log), robot)[0]]


def doubts(calibration):
    return {finding.key: finding.reason for finding in calibration.findings if finding.doubtful}


@pytest.mark.parametrize("named", [True, False], ids=["named", "unnamed"])
@pytest.mark.parametrize("change", ["as recorded", "inverted", "times 1000, plus 7"])
@pytest.mark.parametrize("preset", ["droid", "robomme"])
def test_the_same_gripper_events_as_the_preset(preset, change, named, shared_data, tmp_path):
    episodes = list(read_log(shared_data / preset))[:: 1 if preset == "droid" else 3]
    rewrite(episodes, tmp_path, CHANGES[change], named)
    ours = events(read_log(tmp_path), curate.calibrate(tmp_path).robot)
    same, frames_apart = agreement(ours, events(episodes, gm.load_robot(preset)))
    assert same == len(episodes) and frames_apart <= 1


def test_the_grip_that_is_found_tells_real_grasps_from_the_empty_one(shared_data):
    log = shared_data / "droid"
    assert grasps(read_log(log), curate.calibrate(log).robot) == [1, 1, 1, 1, 1, 0, 1]


@settings(max_examples=25)
@given(
    scale=st.sampled_from([-4096, -1, -0.001, 0.001, 0.08, 100]),
    offset=st.sampled_from([0, 1, -50]),
    holds=st.lists(st.sampled_from([0.2, 0.4, 0.6, 0.8]), min_size=2, max_size=4),
    noise=st.sampled_from([0, 0.004]),
)
def test_any_scale_and_polarity_among_signals_without_names(tmp_path_factory, scale, offset, holds, noise):
    opening = signal(1, 0, 1, *(level for hold in holds for level in (hold, 1)))
    rows, jitter = np.arange(len(opening)), np.random.default_rng(0).normal(0, noise, len(opening))
    opening[40], opening[50] = np.nan, 9
    turn = np.where(np.sin(rows / 40) > 0, 3.14, -3.14)
    log = save(
        tmp_path_factory.mktemp("log"), a=np.sin(rows / 30), b=turn, c=scale * (opening + jitter + offset)
    )
    robot = curate.calibrate(log).robot
    assert robot.signals.gripper == ("c",)
    assert robot.gripper.opening(scale * (offset + np.array([0, 1]))) == pytest.approx([0, 1], abs=0.02)
    assert changes(log, robot) == ["close", "release"] * (len(holds) + 1)


def test_an_arm_that_starts_shut_is_told_by_its_command(tmp_path):
    """An SO-101 with a cube: the command is 1 and the reading stays at 10."""
    for number, wide in enumerate([30, 39, 34]):
        save(
            tmp_path / str(number),
            gripper=signal(2, wide, 10.4, 10.4, 33, 2),
            action=signal(1, wide, 1, 1, 33, 1),
        )
    calibration = curate.calibrate(tmp_path)
    assert (calibration.robot.gripper.open, calibration.robot.gripper.shut) == (39, 2)
    assert "gripper.open" not in doubts(calibration)
    assert changes(tmp_path, calibration.robot) == ["close", "release", "close"]


def test_a_polarity_that_the_data_cannot_decide_says_what_to_set(tmp_path):
    """An SO-101 with cloth, which does not keep the fingers apart."""
    log = save(tmp_path, gripper=signal(2, 35, 2, 2, 35, 2))
    assert "--open low" in doubts(curate.calibrate(log))["gripper.open"]
    settled = curate.calibrate(log, open_at="low")
    assert settled.robot.gripper.open == 2 and "gripper.open" not in doubts(settled)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("commanded", [True, False])
def test_an_arm_that_parks_shut_is_not_turned_over(tmp_path, sign, commanded):
    """Most of each episode is spent parked, and the release is brief and partial."""
    for number, (wide, brief) in enumerate([(38, 27), (33, 24), (35, 30), (30, 25)]):
        told = np.concatenate([signal(1, rest=120), signal(wide, 1, 1), [brief] * 9, signal(1, rest=90)])
        read = np.maximum(told, np.where((np.arange(len(told)) - 150) % 1000 < 75, 10.5, 2))
        save(tmp_path / str(number), gripper=sign * read, **({"action": sign * told} if commanded else {}))
    robot = curate.calibrate(tmp_path).robot
    assert (robot.gripper.open, robot.gripper.shut) == (sign * 38, sign * 2)
    assert changes(tmp_path, robot) == ["close", "release", "close"]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_twitch_before_a_long_approach_does_not_turn_the_gripper_over(tmp_path, sign):
    """Fingers that close all the way round a small thing, and that the table can bend backwards."""
    approach, carry = signal(0, rest=200), signal(0, 3, 0, rest=60)
    for number, start in enumerate([[0] * 5 + [1.2] * 5] * 3 + [signal(0, -0.5)]):
        save(tmp_path / str(number), gripper=sign * np.concatenate([start, approach, carry]))
    assert curate.calibrate(tmp_path).robot.gripper.shut == sign * 3


@pytest.mark.parametrize("options", [{}, {"open_at": "high"}])
def test_a_log_that_holds_no_grasp_says_so(tmp_path, options):
    calibration = curate.calibrate(save(tmp_path, gripper=signal(-20, -11, -10)), **options)
    assert "No episode holds a grasp" in doubts(calibration)["gripper.open"]


@pytest.mark.parametrize("spoil", ["inverted, unnamed", "noise, 5%", "command only"])
@pytest.mark.parametrize("robot", ["bridge", "droid", "g1"])
def test_events_fall_on_the_labelled_attempts_of_real_robots(shared_data, robot, spoil):
    counts = gripper_events.count(shared_data / "real" / robot, gripper_events.SPOILS[spoil])
    assert counts["found"] == counts["attempts"] > 10 and counts["unlabelled"] <= 1


def test_two_arms_are_both_found_unless_one_is_named(tmp_path):
    left, right = signal(1, 0.3, 1, 1, 1), signal(1, 1, 1, 0.4, 1)
    places = {f"{side}_{axis}": 0 * left + n for n, side in enumerate(("left", "right")) for axis in "xyz"}
    log = save(tmp_path / "log", left_gripper=left, right_gripper=right, **places)
    curate.calibrate(log).save(tmp_path / "robot.toml")
    robot = gm.load_robot(tmp_path / "robot.toml")
    found = {hand.side: (hand.gripper.shut, hand.signals.position) for hand in (robot, robot.swapped)}
    assert found == {
        "left": (0.3, ("left_x, left_y, left_z",)),
        "right": (0.4, ("right_x, right_y, right_z",)),
    }
    assert curate.calibrate(log, gripper="right_gripper").robot.other_hand is None


def test_two_grippers_of_no_side_are_a_doubt(tmp_path):
    log = save(tmp_path, gripper_a=signal(1, 0.3, 1, 1, 1), gripper_b=signal(1, 1, 1, 0.4, 1))
    assert "might be the gripper instead" in doubts(curate.calibrate(log))["signals.gripper"]


def test_an_array_of_two_arms_is_taken_to_begin_with_the_left(tmp_path):
    qpos = np.zeros((len(signal(1, 1, 1, 1, 1)), 14))
    qpos[:, 6], qpos[:, 13] = signal(1, 0.3, 1, 0.2, 1), signal(0.4, 1, 0.4, 1, 1)
    with h5py.File(tmp_path / "episode_0.hdf5", "w") as file:
        file["observations/qpos"] = qpos
    calibration = curate.calibrate(tmp_path)
    robot = calibration.robot
    found = {hand.side: hand.signals.gripper for hand in (robot, robot.swapped)}
    assert (found, "side" in doubts(calibration)) == ({"left": ("qpos[6]",), "right": ("qpos[13]",)}, True)


def test_persistence_passes_over_flickers_and_keeps_brief_grasps(tmp_path):
    opening = signal(*[1, 0.3] * 6, 1, rest=6, stroke=1)
    opening[1:3] = 0.3
    log = save(tmp_path, gripper=np.append(np.ones(30), opening).tolist() + [1] * 30)
    assert changes(log, curate.calibrate(log).robot) == ["close", "release"] * 6


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        (
            {"a": np.sin(np.arange(300) / 9)},
            {},
            "No signal moves like a gripper.*--gripper; the signals are: a",
        ),
        ({"gripper": np.ones(300)}, {}, "gripper never changes"),
        ({"gripper": np.random.default_rng(0).normal(5, 0.01, 300)}, {}, "never goes from one level"),
        ({"gripper": [1, 0]}, {}, "gripper never changes"),
        ({"a": signal(1, 0, 1)}, {"gripper": "b"}, "'b' does not give.*keys are: a"),
        ({"a": signal(1, 0, 1)}, {"gripper": "a["}, "is no selector"),
    ],
)
def test_a_log_without_a_gripper_says_so(columns, options, cause, tmp_path):
    with pytest.raises(LogError, match=cause):
        curate.calibrate(save(tmp_path, **columns), **options)


def test_cameras_without_telling_names_are_told_by_their_motion(episodes, tmp_path):
    for name, source in {
        "signals.csv": "signals.csv",
        "a.mp4": "wrist.mp4",
        "b.mp4": "front.mp4",
        "c 2.mp4": "front.mp4",
    }.items():
        (tmp_path / name).symlink_to(episodes / "BinFill-train-05" / source)
    calibration = curate.calibrate(tmp_path)
    assert {name: camera.mount for name, camera in calibration.robot.cameras.items()} == {
        "a": "hand",
        "b": "fixed",
        "c_2": "fixed",
    }
    assert calibration.robot.rate == 20
    assert "cameras.a.grip" in doubts(calibration)


def test_the_command_writes_a_profile_that_loads_and_keeps_the_old_one(cli, tmp_path):
    writers.folder(tmp_path / "log" / "$good$ [red]", writers.Recording.numbered(80))
    (tmp_path / "log" / "bad").mkdir()
    (tmp_path / "log" / "bad" / "signals.csv").touch()
    (tmp_path / "robot.toml").write_text("# mine")
    done = cli("calibrate", "log", "--json", cwd=tmp_path)
    assert done.returncode == 1 and "bad/signals.csv is empty" in done.stderr
    written = json.loads(done.stdout)
    assert (tmp_path / written["backup"]).read_text() == "# mine"
    assert (tmp_path / written["plot"]).read_bytes().startswith(b"\x89PNG")
    assert "# CHECK: " in (tmp_path / "robot.toml").read_text()
    robot = gm.load_robot(tmp_path / "robot.toml")
    assert (robot.gripper.open, robot.gripper.command_shut, robot.signals.position) == (
        0.08,
        -1,
        ("x, y, z",),
    )


def test_a_named_gripper_is_not_its_own_command(tmp_path):
    log = save(tmp_path, frame=np.arange(90), jaw=np.repeat([0.08, 0, 0.08], 30))
    assert not curate.calibrate(log, gripper="jaw").robot.signals.command


def test_a_command_alone_is_not_taken_for_a_width(tmp_path):
    robot = curate.calibrate(save(tmp_path, gripper_command=signal(0, 1, 0, 1, 0, stroke=1))).robot
    assert (robot.gripper.open, robot.gripper.measured, robot.gripper.decisive) == (0, False, False)


def test_track_calibrates_when_no_robot_is_given(cli, episodes):
    done = cli("track", episodes / "BinFill-train-05", "--verify", "proprioception", "--json")
    assert "gripper_width is open at 0.08" in done.stderr and "wrist (hand)" in done.stderr
    assert [e["verdict"] for e in json.loads(done.stdout)["events"]][:3] == ["failed", "achieved", "achieved"]


@pytest.mark.parametrize("holds", [[0.503, 0.497, 0.512, 0.49], [0.5] * 4, [0.5, 0.3, 0.51, 0.3]])
def test_an_objects_width_is_not_taken_for_empty_fingers(holds, tmp_path):
    for number, hold in enumerate(holds):
        save(tmp_path / str(number), finger_joint=signal(0, hold, hold, 0))
    calibration = curate.calibrate(tmp_path)
    task = curate.Task(calibration.robot, "put the cube in the bin")
    outcomes = [curate.annotate(episode, task, "proprioception").success for episode in read_log(tmp_path)]
    assert False not in outcomes and "an object's width" in doubts(calibration)["gripper.shut"]


def test_an_arm_that_is_bent_while_it_carries_is_no_command(tmp_path):
    width = signal(0.08, 0.08, 0.08, 0, 0, 0.08, 0.08, 0.08)
    elbow = np.interp(np.arange(len(width)), [40, 140, 240], [0, -0.3, 0])
    assert not curate.calibrate(save(tmp_path, gripper=width, action_2=elbow)).robot.signals.command


def test_one_wide_opening_does_not_hide_a_modest_release(tmp_path):
    for number, (wide, released) in enumerate([(42, 32), (98, 60), (50, 38), (55, 48), (48, 45)]):
        told = signal(1, wide, 1, 1, released + 1)
        save(tmp_path / str(number), gripper=signal(1, wide, 15, 15, released), action_gripper=told)
    assert changes(tmp_path, curate.calibrate(tmp_path).robot) == ["close", "release"]


def test_a_command_is_found_although_slow_fingers_lag_behind_it(tmp_path):
    told = np.repeat([1.0, -1.0] * 4 + [1.0], [60, 45] * 4 + [60])
    fingers = np.convolve(np.pad(told, (15, 0), "edge"), np.ones(15) / 15, "valid")[:-1]
    log = save(tmp_path, gripper_width=0.04 * (1 + np.pad(fingers, (4, 0), "edge")[:-4]), action_6=-told)
    assert curate.calibrate(log).robot.signals.command == ("action_6",)


@pytest.mark.parametrize("held", [0.0, 0.004, 0.03], ids=["nothing", "a thin object", "an object"])
def test_without_a_hand_position_a_reversed_profile_is_refused(held, tmp_path):
    def read(log, **gripper):
        profile = {"name": "own", "rate": RATE, "signals": {"gripper": ["width"]}, "gripper": gripper}
        return next(read_log(log)).read(msgspec.convert(profile, gm.Robot)).opening

    log = save(tmp_path / "open", width=signal(0.08, held, 0.08))
    assert read(log, open=0.08, shut=0)[0] == 1
    with pytest.raises(LogError, match="may be reversed"):
        read(log, open=0, shut=0.08)
    parked = save(tmp_path / "parked", width=signal(0, 0.08, held, 0.08, 0))
    assert read(parked, open=0.08, shut=0, parks_shut=held < 0.03)[0] == 0
    assert curate.calibrate(parked, open_at="high").robot.gripper.parks_shut


def test_a_command_that_calibrates_by_itself_goes_by_no_guess(cli, tmp_path):
    sure = save(tmp_path / "sure", gripper_width=signal(0.08, 0.03, 0.08, 0, 0.08))
    curate.calibrate(sure).require_certain()
    with pytest.raises(LogError, match=r"does not settle gripper\.open"):
        curate.calibrate(save(tmp_path / "one way", gripper=signal(0, 1))).require_certain()
    (sure / "episode.json").unlink()
    done = cli("track", sure, "--instruction", "pick up the cube")
    assert done.returncode == 1 and "does not settle rate" in done.stderr and not done.stdout
    done = cli("serve", "--examples", sure, "--upstream", "no such scheme://")
    assert done.returncode == 1 and "does not settle rate" in done.stderr


@pytest.mark.parametrize("stride", [1, 4, 12])
def test_the_stride_is_found_on_a_path_that_bends(stride):
    angles = 0.15 * np.arange(300)
    path = np.column_stack([np.cos(angles), np.sin(angles), 0.02 * angles])
    pace = Pace(["hand"], [path])
    assert [pace.stride({"hand": pose}) for pose in path[::stride]][-1] == stride


def test_a_fixed_camera_that_looks_like_no_recording_is_not_taken(tmp_path):
    scene = np.tile(np.linspace(30, 230, 96, dtype=np.uint8)[:, None, None], (1, 128, 3))
    writers.encode(tmp_path / "0" / "front.mp4", [scene] * 5)
    recordings, other = Recordings(curate.calibrate(tmp_path)), scene.swapaxes(0, 1)
    assert recordings.fitted(recordings.robot, {"image": other}).cameras["front"].keys == ("front",)
    assert recordings.fitted(recordings.robot, {"image": scene}).cameras["front"].keys == ("image",)


def test_a_client_that_flips_its_fixed_camera_has_no_other_taken_on_its_name(tmp_path):
    scene = np.tile(np.linspace(30, 230, 96, dtype=np.uint8)[:, None, None], (1, 128, 3))
    for camera in ("front", "wrist"):
        writers.encode(tmp_path / "0" / f"{camera}.mp4", [scene] * 5)
    recordings, other = Recordings(curate.calibrate(tmp_path)), scene.swapaxes(0, 1)
    upright = recordings.fitted(recordings.robot, {"image": scene, "wrist_image": other})
    assert upright.cameras["wrist"].keys == ("wrist_image",)
    flipped = recordings.fitted(recordings.robot, {"image": scene[::-1], "wrist_image": other})
    assert list(flipped.cameras) == ["front"] and flipped.cameras["front"].upside_down == ("image",)
