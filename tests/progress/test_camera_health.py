"""A camera in trouble is reported once, and gives no wrong verdict."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import groundmem as gm
from groundmem.frame import Picture
from groundmem.logs import read_log
from groundmem.perception.camera_health import CameraHealth
from groundmem.progress import Progress
from tests.stage import Stage, robot

ONSET = 20
"""The step at which the trouble begins: after the grasp, and before the release."""


def replay(change, camera="front", lands=None, onset=ONSET):
    """`change(image, steps)` gives what the camera shows from the onset on."""
    steps, profile = Stage().pick().put(lands=lands).wait(10).steps, robot()
    spoiled = [
        {**step, camera: partial(change, step[camera], steps)} if index >= onset else step
        for index, step in enumerate(steps)
    ]
    plan, bowl = gm.parse_instruction("put the block in the bowl"), gm.Target(pixel=(180, 150), radius=25)
    progress = Progress(plan, profile, {"bowl": bowl})
    progress.replay(profile.frame(step, index / 10, index) for index, step in enumerate(spoiled))
    return [event.verdict for event in progress.events], list(progress.faults)


def unplugged(*_):
    raise OSError("no such device")


NOISE = np.random.default_rng(0)
CORRECTED = {
    "bumped": lambda image, _: np.roll(image, (30, -26), (0, 1)),
    "different light": lambda image, _: image // 2,
}
LOST = {
    "black": lambda image, _: np.zeros_like(image),
    "blank": lambda image, _: np.full_like(image, 128),
    "repeats an image": lambda _, steps: steps[ONSET - 5]["front"],
    "covered": lambda image, _: NOISE.integers(100, 200, image.shape, np.uint8),
    "too dark": lambda image, _: image // 6,
    "size": lambda image, _: image[::2, ::2],
    "OSError: no such device": unplugged,
}


@pytest.mark.parametrize(("lands", "verdict"), [(None, "achieved"), ((110, 200), "failed")])
@pytest.mark.parametrize("trouble", CORRECTED)
def test_a_bump_or_a_change_of_light_is_undone(trouble, lands, verdict):
    verdicts, (fault,) = replay(CORRECTED[trouble], lands=lands)
    assert verdicts == ["achieved", verdict]
    assert fault.startswith("The front camera") and trouble in fault


@pytest.mark.parametrize("lands", [None, (110, 200)])
@pytest.mark.parametrize("trouble", LOST)
def test_without_the_scene_camera_a_placement_is_unknown(trouble, lands):
    verdicts, (fault,) = replay(LOST[trouble], lands=lands)
    assert verdicts == ["achieved", "unknown"]
    assert trouble in fault


def test_the_verdict_rests_on_the_camera_that_is_left():
    verdicts, (fault,) = replay(LOST["black"], camera="wrist", onset=ONSET - 2)
    assert verdicts == ["achieved", "achieved"] and fault.startswith("The wrist camera is black")


def test_an_arm_over_a_plain_table_does_not_cover_the_camera():
    table = np.full((240, 320, 3), 235, np.uint8)
    table[:20], table[150:170, 40:60] = (220, 200, 200), (60, 200, 60)
    reached, turned = table.copy(), np.roll(table, 100, axis=0)
    reached[100:, 160:] = turned[200:] = 50
    first, health = {"front": Picture(table)}, CameraHealth(robot(), [].append)
    frames = (
        health.checked(gm.Frame(0.0, None, pictures={"front": Picture(i)}), first) for i in (reached, turned)
    )
    assert [frame.shows("front") for frame in frames] == [True, False]


def test_sound_cameras_are_not_reported():
    assert replay(lambda image, _: image) == (["achieved", "achieved"], [])


@pytest.fixture(scope="module")
def recording(episodes):
    (episode,), profile = read_log(episodes / "BinFill-train-05"), gm.load_robot("robomme")
    plan, frames = gm.parse_instruction(episode.instruction), list(episode.frames(profile))

    def verdicts(change):
        return [event.verdict for event in Progress(plan, profile).replay(map(change, frames))]

    return verdicts, verdicts(lambda frame: frame)


def test_a_black_first_image_is_not_taken_for_the_background(recording):
    verdicts, clean = recording
    black = dict.fromkeys(["front", "wrist"], Picture(np.zeros((256, 256, 3), np.uint8)))
    assert verdicts(lambda frame: replace(frame, pictures=black) if frame.index < 3 else frame) == clean


def test_swapped_red_and_blue_fail_no_grasp(recording):
    def swapped(frame):
        pictures = {name: Picture(lambda p=p: p.rgb[..., ::-1]) for name, p in frame.pictures.items()}
        return replace(frame, pictures=pictures)

    verdicts, clean = recording
    assert verdicts(swapped)[:2] == clean[:2] == ["failed", "achieved"]


def test_missing_readings_do_not_hide_shut_fingers(recording):
    verdicts, clean = recording
    assert verdicts(lambda frame: replace(frame, opening=None) if frame.index % 4 == 0 else frame) == clean


def test_a_picture_that_the_first_image_does_not_show_is_reported_at_once(episodes):
    robot = gm.load_robot("robomme")
    [episode] = read_log(episodes / "BinFill-train-05")
    first = next(episode.frames(robot))
    for image, reported in ((first.image("front"), False), (first.image("front")[::-1, :, ::-1], True)):
        progress = Progress(gm.parse_instruction(episode.instruction), robot)
        progress.update(replace(first, pictures={"front": Picture(image)}))
        assert any("does not show the bin" in fault for fault in progress.faults) == reported


def test_a_large_arm_before_a_still_camera_is_no_bump(shared_data):
    faults, profile = [], gm.load_robot("kitchen")
    for episode in read_log(shared_data / "rollouts/weaver"):
        health, frames = CameraHealth(profile, faults.append), episode.frames(profile, every=5)
        first = next(frames).pictures
        assert all(health.checked(frame, first).shows("front") for frame in frames)
    assert not [fault for fault in faults if "bumped" in fault]
