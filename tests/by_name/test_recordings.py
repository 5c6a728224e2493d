"""A few verdicts of each kind on real robots, as the recordings' labels have them."""

from dataclasses import replace

import pytest

from benchmarks.by_name.cues import plan_of
from groundmem import curate, load_robot
from groundmem.agent.examples import Examples
from groundmem.logs import read_log
from groundmem.progress import Progress


@pytest.fixture
def follow(shared_data, detector):
    def followed(name, instruction=None, example=None, failure=None):
        folder = shared_data / name
        [episode] = read_log(folder)
        robot = curate.calibrate(folder.parent if episode.signals else folder).robot
        plan = plan_of(instruction or episode.instruction)
        shown, failed = (Examples(robot, one and folder.with_name(one))() for one in (example, failure))
        examples = [*shown, *(replace(one, success=False) for one in failed)]
        progress = Progress(plan, robot, detector=detector, examples=lambda: examples)
        progress.replay(episode.frames(robot))
        return progress

    return followed


@pytest.mark.parametrize(
    ("name", "success"),
    [
        ("openvla-franka/openvla-franka-27e81", True),
        ("openvla-franka/openvla-franka-4d713", False),
        ("openvla-widowx/openvla-widowx-0c0e6", True),
        ("tracevla/tracevla-4d47f", False),
        ("tracevla/tracevla-8a302", True),
        ("tracevla/tracevla-6c0cc", False),
        ("openvla-franka/openvla-franka-cc997", False),
    ],
    ids=["placed", "not placed", "lifted", "not lifted", "beside", "not beside", "not covered"],
)
def test_a_video_alone_gets_its_outcome(follow, name, success):
    progress = follow(f"rollouts/{name}")
    assert (progress.success, progress.probability > 0.5) == (success, success)


@pytest.mark.parametrize(
    ("name", "example", "success"),
    [
        ("openvla-widowx/openvla-widowx-fff43", "openvla-widowx-bdc84", True),
        ("openvla-franka/openvla-franka-e252d", "openvla-franka-78008", False),
    ],
    ids=["placed", "not poured"],
)
def test_an_example_settles_what_words_leave_open(follow, name, example, success):
    assert follow(f"rollouts/{name}").success is None
    assert follow(f"rollouts/{name}", example=example).success is success


@pytest.mark.parametrize(
    ("name", "opposite"),
    [("pi0-wild/pi0-wild-efd52", "close the right cabinet"), ("pi0-wild/pi0-wild-48ce1", "open the drawer")],
)
def test_opening_is_told_from_closing(follow, name, opposite):
    assert follow(f"rollouts/{name}").probability > 0.7
    assert follow(f"rollouts/{name}", opposite).probability < 0.5


def test_a_large_change_of_no_known_direction_is_no_success(follow):
    progress = follow("rollouts/openvla-franka/openvla-franka-9f2c1", "fold the white bowl")
    assert (progress.success, "manner" in progress.events[-1].unchecked) == (None, True)


def test_an_example_may_idle_after_its_task(shared_data, detector):
    folder = shared_data / "rollouts/openvla-widowx"
    robot, [episode] = curate.calibrate(folder).robot, read_log(folder / "openvla-widowx-fff43")
    [shown] = Examples(robot, folder / "openvla-widowx-bdc84")()
    images = shown.film("front")
    idling = replace(shown, film=lambda _: [*images, *[images[-1]] * 2 * len(images)])
    progress = Progress(plan_of(episode.instruction), robot, detector=detector, examples=lambda: [idling])
    progress.replay(episode.frames(robot))
    assert progress.success is True


def test_a_failure_that_was_labelled_is_not_passed_again(follow):
    name, shown = "rollouts/frs/frs-2270f", "frs-85a97"  # The tape falls off its stand, or stays.
    assert follow(name, example=shown, failure="frs-2270f").success is not True
    assert follow("rollouts/frs/frs-85a97", example=shown, failure="frs-2270f").success is True


def test_a_camera_on_the_hand_alone_sees_a_placement(follow):
    assert follow("real/cr5/flashdrive-030").success is True
    assert follow("real/cr5/flashdrive-028", "put the flash drive on the red card").success is not True


def test_what_a_camera_on_the_hand_does_not_show_has_not_failed(follow):
    events = follow("real/cr5/flashdrive-030", "put the flash drive on the plate").events
    assert {event.verdict for event in events if event.kind == "place"} == {"unknown"}


def test_tiny_images_show_a_grasp_but_confirm_no_name(shared_data, detector):
    def followed(name):
        robot, [episode] = load_robot("droid"), read_log(shared_data / "droid" / name)
        progress = Progress(plan_of(episode.instruction), robot, detector=detector)
        progress.replay(episode.frames(robot))
        return progress

    assert followed("droid-04").events[0].verdict == "achieved"
    assert followed("droid-05").success is None  # It leaves its block on the table.


def test_an_empty_grasp_fails_and_the_next_try_succeeds(follow):
    progress = follow("real/cr5/banana-024")
    assert [event.verdict for event in progress.events] == ["failed", "achieved", "achieved"]
    assert progress.success is True


@pytest.mark.parametrize(
    ("instruction", "success"),
    [(None, True), ("put the fish piece in the pot", False), ("put the pot on the blue cloth", False)],
)
def test_only_the_instruction_that_was_carried_out_succeeds(follow, instruction, success):
    assert follow("real/bridge/bridge-train-2277", instruction).success is success
