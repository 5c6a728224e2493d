"""From demonstrations to a live run, for a client whose keys are not those of the recordings."""

import json
from functools import cache

import numpy as np
import pytest

from groundmem.curate import calibrate
from groundmem.curate.calibration.live import Recordings
from tests.logs import writers
from tests.serve.peers import Client, Server
from tests.stage import Stage

TASK = "put the block in the bowl"
ACTIONS = {
    "pose": lambda now, then: then,
    "delta": lambda now, then: 20 * (then - now),
    "offset": lambda now, then: np.add(then, [0.16, 0, 0]),
    "other units": lambda now, then: 1000 * then,
    "mixed": lambda now, then: np.append((then - now)[:2], then[2]),
}


@cache
def steps(block=0):
    return Stage().wait(5).pick(block).put().steps


def actions(episode, kind):
    later = [*episode[1:], episode[-1]]
    pairs = zip(episode, later, strict=True)
    return np.array(
        [[*ACTIONS[kind](now["hand"], then["hand"]), 1 - 2 * then["width"]] for now, then in pairs]
    )


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    @cache
    def write(kind):
        log = tmp_path_factory.mktemp("demos")
        for block in range(3):
            episode, folder = steps(block), log / str(block)
            for camera in ("front", "wrist"):
                writers.encode(folder / f"{camera}.mp4", [step[camera] for step in episode])
            rows = np.column_stack(
                [[[*step["hand"], step["width"]] for step in episode], actions(episode, kind)]
            )
            header = "x,y,z,gripper_width,action_0,action_1,action_2,action_3"
            np.savetxt(folder / "signals.csv", rows, "%.6g", ",", header=header, comments="")
            (folder / "episode.json").write_text(json.dumps({"instruction": TASK, "fps": 10}))
        return log

    return write


def live(step):
    """One unnamed array, a mirrored image, and names that say nothing of the scene camera."""
    return {
        "observation/wrist_image": step["wrist"],
        "observation/image": step["front"][:, ::-1].copy(),
        "observation/state": np.array([7.0, *step["hand"], step["width"]]),
        "language": TASK,
    }


@pytest.mark.parametrize(
    ("kind", "space"),
    [("pose", "hand_pose"), ("delta", "hand_delta"), ("other units", None), ("mixed", None)],
)
def test_the_action_space_is_found_or_left_open(demos, kind, space):
    action = calibrate(demos(kind)).robot.action
    assert (action and action.space) == space


def test_a_fitted_profile_reads_a_live_step_as_the_recorded_one(demos):
    recordings = Recordings(calibrate(demos("pose")))
    robot, step = recordings.fitted(recordings.robot, live(steps()[0])), steps()[20]
    frame = robot.frame(live(step))
    assert frame.opening == pytest.approx(recordings.robot.gripper.opening(step["width"]))
    assert frame.position == pytest.approx(step["hand"]) and robot.instruction(live(step)) == TASK
    assert all(np.array_equal(frame.image(camera), step[camera]) for camera in ("front", "wrist"))


@pytest.mark.parametrize(
    ("recorded", "given", "state", "held"),
    [
        ("pose", "pose", 1, True),
        ("delta", "delta", 1, True),
        ("pose", "delta", 1, False),
        ("delta", "pose", 1, False),
        ("pose", "offset", 1, False),
        ("pose", "pose", 1000, False),
    ],
    ids=["poses", "steps", "steps for poses", "poses for steps", "another origin", "other readings"],
)
def test_the_arm_is_held_only_if_the_hold_is_sure(demos, rig, logged, recorded, given, state, held):
    recordings, episode = Recordings(calibrate(demos(recorded))), steps() + steps()[-1:] * 9
    chunks = actions(episode, given)
    ends = rig(
        robot=recordings.robot,
        recordings=recordings,
        policy=lambda heard: {"actions": chunks[heard["row"] : heard["row"] + 4]},
    )
    client, sent = ends.client(), [{**live(step), "row": row} for row, step in enumerate(episode)]
    last = client.actions(*({**one, "observation/state": state * one["observation/state"]} for one in sent))
    assert (len(ends.server.raw) < len(sent), bool(logged("shadow"))) == (held, not held)
    stopped_at = episode[len(ends.server.raw) if held else 0]["hand"] * (recorded == "pose")
    assert not held or last[0, :3] == pytest.approx(stopped_at)


def test_a_client_that_comes_back_far_from_its_start_stays_held(demos, rig):
    recordings, chunks = Recordings(calibrate(demos("pose"))), actions(steps(), "pose")
    ends = rig(robot=recordings.robot, recordings=recordings, policy=lambda _: {"actions": chunks[:4]})
    client, sent = ends.client(), [{**live(step), "episode_id": "one"} for step in steps()]
    client.actions(*sent[:20])
    ends.proxy.service.agents["127.0.0.1"].paused = True
    client.close()
    client = ends.client()
    held = client.actions(*sent[19:20] * 2), client.actions({**sent[19], "episode_id": "two"})
    assert len(ends.server.raw) == 20 and len(held[1]) == 4


@pytest.mark.parametrize("padding", [0, 60])
def test_a_mirrored_camera_is_noticed_in_a_nearly_symmetric_scene_and_through_padding(tmp_path, padding):
    scene = np.tile(np.linspace(30, 230, 96, dtype=np.uint8)[:, None, None], (1, 128, 3))
    scene[40:60, 10:34] = 255, 40, 40
    (folder := tmp_path / "0").mkdir()
    writers.encode(folder / "front.mp4", [scene] * 5)
    recordings = Recordings(calibrate(tmp_path))
    for image, mirrored in ((scene, ()), (scene[:, ::-1], ("image",))):
        sent = {"image": np.pad(image, ((padding, padding), (0, 0), (0, 0)))}
        assert recordings.fitted(recordings.robot, sent).cameras["front"].mirrored == mirrored


def test_unnamed_joints_in_degrees_show_how_far_the_arm_has_moved(tmp_path):
    for block in range(3):
        (folder := tmp_path / str(block)).mkdir()
        told = actions(steps(block), "pose") * [200, 200, 200, 1]
        rows = np.column_stack([[[*200 * step["hand"], step["width"]] for step in steps(block)], told])
        header = "pan,lift,elbow,gripper,action_0,action_1,action_2,action_3"
        writers.encode(folder / "front.mp4", [step["front"] for step in steps(block)])
        np.savetxt(folder / "signals.csv", rows, "%.6g", ",", header=header, comments="")
    frame = calibrate(tmp_path).robot.frame({"pan": 90, "lift": 0, "elbow": -180, "gripper": 1})
    assert frame.joints == pytest.approx([np.pi / 2, 0, -np.pi], abs=1e-3)


def test_a_hold_that_is_not_sure_is_not_given_at_a_deadline_either(demos, rig):
    recordings, other = Recordings(calibrate(demos("pose"))), np.full((4, 4), 9.0)
    ends = rig(
        robot=recordings.robot, recordings=recordings, policy=lambda _: {"actions": other}, deadline=1e-9
    )
    assert np.array_equal(ends.client().actions(*map(live, steps()[:3])), other)


@pytest.mark.parametrize(("stride", "flags"), [(1, ()), (2, ()), (2, ("--stride", 1))])
def test_the_command_needs_no_profile_and_dates_the_frames_by_the_arms_pace(
    demos, command, cleanup, stride, flags
):
    chunks = actions(steps(), "pose")
    server = Server(policy=lambda heard: {"actions": np.tile(chunks[heard["row"]], (16, 1))}).start()
    cleanup.callback(server.close)
    proxy = command(server.url, "--examples", demos("pose"), "--verify", "attempts", *flags)
    client = Client(proxy.port)
    client.actions(*({**live(step), "row": row} for row, step in list(enumerate(steps()))[::stride]))
    client.close()
    verdicts = [line for line in proxy.stop() if line["event"] == "verdict"]
    closing, opening = np.flatnonzero(np.diff([step["width"] for step in steps()]))
    assert [verdict["pointer"] for verdict in verdicts] == [1, 2]
    assert (verdicts[1]["frame"] < len(steps()[::stride])) == (stride == 1 or bool(flags))
    # The first few movements may give a stride that is one too high.
    assert flags or 0.9 < (verdicts[1]["frame"] - verdicts[0]["frame"]) / (opening - closing) < 1.8
