"""LeRobot's own commands, with the plug-in installed, a mock arm and a stand-in policy."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import requests

import groundmem as gm
from groundmem.logs import read_log

pytestmark = pytest.mark.full

ROOT = Path(__file__).parents[2]
BIN = ROOT / ".tools/lerobot/bin"
ENV = {**os.environ, "PYTHONPATH": f"{ROOT / 'src'}:{Path(__file__).parent}", "HF_HUB_OFFLINE": "1"}
MOCKS = "--robot.discover_packages_path=lerobot_mock"
TASK = "put the cube in the box"
JOINTS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
RECORD = [
    "--strategy.type=groundmem_episodic",
    "--strategy.linger_s=0.5",
    "--dataset.repo_id=me/rollout_cube",
    "--dataset.root=recorded",
    "--dataset.num_episodes=2",
    "--dataset.episode_time_s=200",
    "--dataset.reset_time_s=0",
    "--dataset.rgb_encoder.vcodec=h264",
    "--dataset.push_to_hub=false",
]
# A chunk lasts 13 s, and the machine may be busy.
PATIENT = [f"--inference.{limit}=200" for limit in ("max_observation_age_s", "action_timeout_s")]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    command = [BIN / "python", "-m", "lerobot_mock.modeling_stand_in"]
    subprocess.run(command, cwd=folder, env=ENV, check=True, timeout=300)
    return folder / "checkpoint"


@contextmanager
def started(folder, *flags, prompt="subgoal", profile=""):
    (folder / "arm.toml").write_text(f'extends = "so101"\nprompt.mode = "{prompt}"\n{profile}')
    command = [BIN / "lerobot-rollout", MOCKS, "--robot.type=mock_arm", f"--robot.calibration_dir={folder}"]
    command += [f"--task={TASK}", "--play_sounds=false", "--return_to_initial_position=false"]
    command += ["--strategy.robot=arm.toml", "--strategy.memory=robot.mem"]
    command += ["--strategy.verify=proprioception", *flags]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, env=ENV, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def rollout(folder, *flags, status=0, **profile):
    with started(folder, *flags, **profile) as process:
        printed, _ = process.communicate(timeout=300)
    assert process.returncode == status, printed
    return printed


def printed_line(process, words):
    return next(line for line in process.stdout if words in line)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def stored(folder):
    with gm.Memory(folder / "robot.mem") as memory:
        return [episode.success for episode in memory]


@contextmanager
def policy_server(folder, checkpoint):
    """LeRobot's transport turns scouting off, so it reaches only this endpoint."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        endpoint = f"tcp/127.0.0.1:{free.getsockname()[1]}"
    joints = {"shape": [6], "dtype": "float32", "names": [f"{j}.pos" for j in JOINTS], "semantics": "degrees"}
    camera = {"shape": [48, 64, 3], "dtype": "uint8", "kind": "rgb", "semantics": "rgb"}
    settings = {
        "deployment": "cube",
        "semantics": "so101",
        "model": {"repo_or_path": str(checkpoint), "device": "cpu"},
        "zenoh": {"listen_endpoints": [endpoint]},
        "features": [{"name": "observation.state", **joints}, {"name": "observation.images.front", **camera}],
        "action_feature": {"name": "action", **joints},
    }
    (folder / "server.json").write_text(json.dumps(settings))
    command = [BIN / "lerobot-policy-server", MOCKS, "--config_path=server.json"]
    with subprocess.Popen(command, cwd=folder, env=ENV, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("Policy server ready" in line for line in server.stderr)
            (folder / "asked.jsonl").unlink()  # It has warmed up.
            yield [
                f"--inference.endpoint={endpoint}",
                "--inference.deployment=cube",
                "--inference.semantics=so101",
            ]
        finally:
            server.kill()


@pytest.mark.parametrize("engine", ["sync", "rtc", "remote"])
def test_two_episodes_are_followed_held_and_recorded_with_their_outcomes(engine, tmp_path, checkpoint):
    flags = [*RECORD, f"--inference.type={engine}"]
    if engine == "remote":
        with policy_server(tmp_path, checkpoint) as address:
            rollout(tmp_path, *flags, *address, *PATIENT)
    elif engine == "rtc":  # Without a hold of the robot's own, the waits for a chunk are ours to fill.
        rollout(tmp_path, *flags, f"--policy.path={checkpoint}", "--robot.holds=false", *PATIENT)
    else:  # A prompt that stays the same gives LeRobot no reason to drop actions.
        rollout(tmp_path, *flags, f"--policy.path={checkpoint}", prompt="sentence")

    # The second call comes long before the first chunk is used up, and the policy has counted on.
    pick, put = (f"{TASK}. Current subgoal: {s}" for s in ("pick up the cube", "put it into the box"))
    told = [TASK] * 3 if engine == "sync" else [pick, put, pick]
    assert lines(tmp_path / "asked.jsonl")[:3] == [[1, told[0]], [2, told[1]], [1, told[2]]]

    rows = pq.read_table(tmp_path / "recorded/data").to_pydict()
    actions, states, numbers = (np.array(rows[k]) for k in ("action", "observation.state", "episode_index"))
    placed, missed = numbers == 0, numbers == 1  # There is only one cube.
    assert (actions[placed, 4] == 1).sum() < 75  # That chunk would then have dropped the cube.
    assert [gripper for gripper, _ in groupby(states[placed, 5])] == [35, 10, 35]
    for episode in (placed, missed):
        assert actions[episode][-15:, :5] == pytest.approx(states[episode][-15:, :5])
        assert np.ptp(actions[episode][-15:], axis=0).max() == 0

    assert rows["outcome"] == ["success"] * placed.sum() + ["failure"] * missed.sum()
    assert np.flatnonzero(rows["next.success"]).tolist() == [placed.sum() - 1]
    assert stored(tmp_path) == [True, False]
    assert [episode.instruction for episode in read_log(tmp_path / "recorded")] == [TASK] * 2


def test_without_a_dataset_the_arm_is_held_until_the_run_is_stopped(tmp_path, checkpoint):
    rollout(tmp_path, "--strategy.type=groundmem", f"--policy.path={checkpoint}")
    assert len({tuple(action) for action in lines(tmp_path / "sent.jsonl")[-120:]}) == 1
    assert stored(tmp_path) == [True]


def buttons(process):
    address, query = printed_line(process, "console").split()[-1].split("?")
    return lambda name: requests.post(f"{address}robots/arm/{name}?{query}", timeout=30).raise_for_status()


def next_steps(folder, count):
    (sent := folder / "sent.jsonl").touch()
    goal, deadline = len(lines(sent)) + count, time.monotonic() + 100
    while len(lines(sent)) < goal:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return lines(sent)[goal - count : goal]


def test_a_hold_stops_the_way_home_between_episodes_and_forbids_it_at_the_end(tmp_path, checkpoint):
    flags = f"--policy.path={checkpoint}", "--robot.patience=100000", "--return_to_initial_position=true"
    with started(tmp_path, *RECORD, *flags, "--robot.homing_gate=gate") as process:
        press, sent = buttons(process), tmp_path / "sent.jsonl"
        printed_line(process, "On the way home")
        press("hold")
        (tmp_path / "gate").touch()
        printed_line(process, "an operator holds the arm")
        stopped = lines(sent)
        time.sleep(0.5)
        assert lines(sent) == stopped and stopped[-1][0] > 0
        press("go-on")
        printed_line(process, "Recording episode 1")
        assert [0, 0, 0, 0, 0, 35] in lines(sent)[len(stopped) :]
        next_steps(tmp_path, 10)
        press("hold")
        held = next_steps(tmp_path, 5)[-1]
        process.send_signal(signal.SIGINT)
        assert "Returning robot to initial position" in process.communicate(timeout=300)[0]
    assert lines(sent)[-1] == held and held[0] > 0


def test_an_operator_holds_the_arm_past_the_episode_and_has_the_last_word(tmp_path, checkpoint):
    flags = f"--policy.path={checkpoint}", "--robot.patience=100000", "--dataset.reset_time_s=5"
    with started(tmp_path, *RECORD, *flags, "--strategy.times=2") as process:  # It cannot be done twice.
        press = buttons(process)
        next_steps(tmp_path, 5)
        press("hold")
        press("failure")
        assert len({tuple(action) for action in next_steps(tmp_path, 30)[3:]}) == 1
        press("go-on")
        printed_line(process, "Reset the environment")
        press("success")
        printed_line(process, "Recording episode 1")
        next_steps(tmp_path, 5)
        press("unknown")
        assert process.communicate(timeout=300) and process.returncode == 0
    outcomes = pq.read_table(tmp_path / "recorded/data")["outcome"].to_pylist()
    assert [outcome for outcome, _ in groupby(outcomes)] == ["success", "unknown"]
    assert stored(tmp_path) == [True, None]


def test_a_shadow_changes_nothing_and_an_open_outcome_is_no_failure(tmp_path, checkpoint):
    short = ["--dataset.episode_time_s=0.3", "--dataset.num_episodes=1"]
    rollout(tmp_path, *RECORD, *short, f"--policy.path={checkpoint}", "--strategy.shadow=true")
    assert lines(tmp_path / "asked.jsonl") == [[1, TASK]]
    assert set(pq.read_table(tmp_path / "recorded/data")["outcome"].to_pylist()) == {"unknown"}


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ('action = {space = "joint_velocity", latch = []}', "would not hold a robot that takes"),
        ('prompt.subgoal_key = "subgoal"', "only its task, and not subgoal"),
    ],
)
def test_a_profile_that_does_not_fit_is_refused_before_the_arm_moves(profile, cause, tmp_path, checkpoint):
    flags = "--strategy.type=groundmem", f"--policy.path={checkpoint}"
    assert cause in rollout(tmp_path, *flags, profile=profile, status=1)
    assert not (tmp_path / "sent.jsonl").exists()


def test_steering_an_unknown_policy_is_refused_before_the_arm_moves(tmp_path, checkpoint):
    flags = "--strategy.type=groundmem", f"--policy.path={checkpoint}", "--strategy.steer=true"
    assert "Steering needs one of these policies" in rollout(tmp_path, *flags, status=1)
    assert not (tmp_path / "sent.jsonl").exists()
