"""Against RoboMME itself, where it is installed."""

from importlib.util import find_spec

import numpy as np
import pytest

from groundmem.sim.robomme import TASKS, RoboMME, StandIn
from groundmem.sim.robomme.experiment import challenge_request, score
from groundmem.study import Trial

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not find_spec("mani_skill"), reason="RoboMME is not installed"),
]


@pytest.fixture
def official(monkeypatch):
    """The benchmark's own wrappers, told only to use the CPU and the wrist camera's size in its fork."""
    import gymnasium
    import robomme.robomme_env  # noqa: F401
    from robomme.env_record_wrapper import BenchmarkEnvBuilder

    make, wrist = gymnasium.make, {"hand_camera": {"width": 256, "height": 256}}
    monkeypatch.setattr(
        gymnasium, "make", lambda *a, **k: make(*a, **k, render_backend="cpu", sensor_configs=wrist)
    )
    options = ["front_depth", "wrist_depth", "front_camera_extrinsic", "wrist_camera_extrinsic"]
    return lambda task, episode: BenchmarkEnvBuilder(task, "train").make_env_for_episode(
        episode, **{f"include_{option}": True for option in options}
    )


@pytest.mark.parametrize(("task", "episode"), [("BinFill", 1), ("StopCube", 1)])
def test_the_adapter_changes_nothing_but_the_cameras_housing(official, task, episode):
    ours, theirs, policy = RoboMME(task, episode, "train"), official(task, episode), StandIn(0.25, episode)
    _, info = theirs.reset()
    assert ours.goals == info["task_goal"]
    steps, pairs = [ours.observation], []
    while not ours.over:
        actions = policy.infer(challenge_request(ours, steps) | {"simple_subgoal": ours.subgoal})["actions"]
        steps = []
        for action in actions:
            if not ours.over:
                ours.step(action)
                observation, _, terminated, _, info = theirs.step(action)
                assert (ours.over, ours.success) == (bool(terminated), info["status"] == "success")
                steps.append(ours.observation)
                pairs.append((ours.observation, {key[:-5]: value[-1] for key, value in observation.items()}))
    assert ours.success
    for mine, true in pairs[:-1]:  # Their last observation is of one further step.
        np.testing.assert_array_equal(mine["joint_state"], true["joint_state"])
    for mine, true in pairs[:-1:15]:
        assert mine.keys() == true.keys()
        assert mine["eef_state"][[0, 1, 2, 5]] == pytest.approx(true["eef_state"][[0, 1, 2, 5]], abs=1e-5)
        assert mine["wrist_camera_extrinsic"] == pytest.approx(true["wrist_camera_extrinsic"], abs=1e-5)
        for key, share in (("wrist_rgb", 0.001), ("wrist_depth", 0.001), ("front_rgb", 0.02)):
            assert (mine[key]() != true[key]).any(axis=2).mean() < share


@pytest.mark.parametrize("task", TASKS)
def test_the_verified_pointer_finishes_each_task(task):
    assert score(Trial(task, "verified", 2, {"split": "train"})).success
