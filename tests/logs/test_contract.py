"""What every format's reader promises."""

import dataclasses
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace

import groundmem as gm
from groundmem import curate
from groundmem.curate.calibration.channels import transitions
from groundmem.curate.tracking import Replay
from groundmem.logs import map_log, read_log
from groundmem.progress import Progress
from tests.logs import rlds_writer, writers
from tests.logs.writers import Recording, number_in

BAG = {"gripper": "joint_states.position.finger", "position": "hand.point.x, hand.point.y, hand.point.z"}
BAG_CAMERAS = {name: {"keys": f"{name}/compressed"} for name in ("front", "wrist")}


def in_bag(write, **options):
    return lambda path, recording: write(path, writers.traffic(recording), **options)


def real(version, cameras):
    write = partial(writers.by_lerobot, version=version, cameras=cameras)
    return pytest.param((write, "lerobot"), id=f"lerobot package {version} {cameras}", marks=pytest.mark.full)


FORMATS = {
    "folder": (writers.folder, "robomme"),
    "robomme": (partial(writers.robomme, demonstration=3), "robomme"),
    "robomimic": (writers.robomimic, "libero"),
    "libero": (partial(writers.robomimic, libero=True), "libero"),
    "rlds": (rlds_writer.rlds, "libero"),
    "rosbags mcap": (in_bag(writers.bag), "bag"),
    "rosbags sqlite3": (in_bag(writers.bag, storage="SQLITE3"), "bag"),
    "ros 1": (in_bag(writers.ros1_bag), "bag"),
    "mcap package": (in_bag(writers.bare_mcap), "bag"),
    "lerobot v3.0 video": (writers.lerobot, "lerobot"),
    "lerobot v2.1 images": (partial(writers.lerobot, version="v2.1", cameras="image"), "lerobot"),
}
EVERY_FORMAT = [pytest.param(format, id=name) for name, format in FORMATS.items()] + [
    real(version, cameras) for version in ("v2.1", "v3.0") for cameras in ("video", "image")
]


def profile(layout):
    """RoboMME's robot and scene, under each layout's keys."""
    if layout == "bag":
        return gm.load_robot("robomme", signals=BAG, cameras=BAG_CAMERAS)
    if layout == "lerobot":
        return gm.load_robot("robomme", signals={"command": "action"})
    robot, keys = gm.load_robot("robomme"), gm.load_robot(layout)
    cameras = {
        name: replace(camera, keys=keys.cameras[name].keys, mirrored=keys.cameras[name].mirrored)
        for name, camera in robot.cameras.items()
    }
    gripper = replace(
        robot.gripper, command_open=keys.gripper.command_open, command_shut=keys.gripper.command_shut
    )
    return replace(robot, signals=keys.signals, cameras=cameras, gripper=gripper)


def verdicts(episode, robot, instruction):
    events = Progress(gm.parse_instruction(instruction), robot).replay(episode.frames(robot))
    return [(event.frame, event.kind, event.verdict, event.pointer) for event in events]


@pytest.fixture(scope="module")
def recorded(episodes):
    return Recording.load(episodes / "BinFill-train-05")


@pytest.mark.parametrize("format", EVERY_FORMAT)
def test_a_recording_gives_the_same_events_in_every_format(format, recorded, episodes, tmp_path):
    write, layout = format
    (original,) = read_log(episodes / "BinFill-train-05")
    (episode,) = read_log(write(tmp_path / "log", recorded))  # No suffix: the content must tell.
    expected = verdicts(original, gm.load_robot("robomme"), recorded.instruction)
    assert [verdict for _, _, verdict, _ in expected] == ["failed", "achieved", "achieved", "achieved"]
    assert verdicts(episode, profile(layout), recorded.instruction) == expected
    assert episode.instruction == (None if write is writers.robomimic else recorded.instruction)


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
def test_frames_hold_their_own_signals_and_images_in_any_order(format, tmp_path):
    (write, layout), recording = format, Recording.numbered()
    recording.width[5] = np.nan
    (episode,) = read_log(write(tmp_path / "log", recording))
    frames = list(episode.frames(profile(layout), every=5))
    assert [frame.index for frame in frames] == list(range(0, 40, 5))
    assert frames[1].opening is None
    for frame in [*frames[:1:-1], frames[0]]:
        assert frame.time == pytest.approx(frame.index / 20)
        assert frame.opening == pytest.approx(recording.width[frame.index] / 0.08)
        assert frame.position == pytest.approx(recording.hand[frame.index])
        assert number_in(frame.image("front")) == number_in(frame.image("wrist")) == frame.index


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
def test_calibrate_finds_its_way_in_every_format(format, tmp_path):
    log = format[0](tmp_path / "log", Recording.numbered(80))
    robot, (episode,) = curate.calibrate(log).robot, read_log(log)
    found = transitions(episode.read(robot), episode.clock(robot), robot.gripper)
    assert [(transition.row, transition.change) for transition in found] == [(24, "close"), (64, "release")]
    if format[0] is not rlds_writer.rlds:  # Its state has no names, and could as well be joints.
        assert episode.read(robot).position[30] == pytest.approx([0.3, 0, 0.3])
    assert [robot.cameras[name].mount for name in episode.views(robot)] == ["fixed", "hand"]


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
def test_whichever_file_is_cut_the_error_names_it_and_other_logs_are_read(format, tmp_path):
    write, layout = format
    log, robot = write(tmp_path / "a", Recording.numbered()), profile(layout)
    write(tmp_path / "b", Recording.numbered())

    def look(episode):
        return [number_in(frame.image("front")) for frame in episode.frames(robot) if frame.pictures]

    for file in [log] if log.is_file() else [file for file in log.rglob("*") if file.is_file()]:
        whole = file.read_bytes()
        for share in (0, 0.01, 0.5, 0.99):
            file.write_bytes(whole[: int(share * len(whole))])
            errors = []
            *cut, other = map_log(tmp_path, look, errors.append)
            assert other == list(range(40))
            assert cut == [list(range(len(seen))) for seen in cut]
            assert all(str(log) in str(error) for error in errors)
        file.write_bytes(whole)


def test_a_bag_that_lost_its_end_is_no_failure(episodes, tmp_path):
    recording = Recording.load(episodes / "BinFill-train-05")
    whole = writers.bare_mcap(tmp_path / "whole.mcap", writers.traffic(recording), use_chunking=False)
    (tmp_path / "cut.mcap").write_bytes(whole.read_bytes()[: whole.stat().st_size // 3])
    [cut], task = read_log(tmp_path / "cut.mcap"), curate.Task(profile("bag"), recording.instruction)

    def outcomes(episode):
        replayed = Replay(task, 1, lambda: "evidence")(episode)
        with gm.Memory(":memory:") as memory:
            imported = curate.import_episode(episode, task, memory)
        return {replayed.success, imported.success, curate.annotate(episode, task).success}

    assert outcomes(cut) == {None}
    assert outcomes(dataclasses.replace(cut, cut_short=False)) == {False}
