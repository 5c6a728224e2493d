"""Costly verifiers on `groundmem serve`."""

from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

import groundmem as gm
from groundmem.progress import tracker
from tests.lessons.conftest import server  # noqa: F401 (a fixture)
from tests.serve.peers import Client, Server, droid, until


def view(height):
    """The hand at this height, before cameras that work and show no object."""
    image = np.tile(np.linspace(0, 200, 32, dtype=np.uint8)[:, None, None] + round(30 * height), (1, 32, 3))
    cameras = "observation/exterior_image_1_left", "observation/wrist_image_left"
    return {"cartesian_position": [0.5, 0, height], **dict.fromkeys(cameras, image)}


@pytest.mark.parametrize("answers", [True, False], ids=["after the client has left", "never"])
def test_a_vlm_judges_while_the_arm_is_held(command, cleanup, server, tmp_path, answers):  # noqa: F811
    server.script, policy = ["Yes."], Server().start()
    cleanup.callback(policy.close)
    server.go.clear()
    flags = "--robot", "droid", "--memory", tmp_path / "m", "--verifier-vlm", server.url
    proxy = command(policy.url, *flags, "--instruction", "pick up the block")
    client = Client(proxy.port)
    low, high = (view(height) for height in (0.1, 0.3))
    client.actions(droid(**low), droid(0.6, **low), droid(0.6, **low))
    until(lambda: not client.actions(droid(0.6, **high))[:, :7].any() and server.requests)
    client.close()
    if answers:
        server.go.set()
    proxy.stop()
    with gm.Memory(tmp_path / "m") as memory:
        assert [entry.success for entry in memory] == [True if answers else None]
    assert len(server.requests) == 1


def test_a_costly_verifier_cannot_back_a_baseline(cli):
    flags = "--robot", "droid", "--verify", "attempts", "--verifier", "weights.safetensors"
    done = cli("serve", "--upstream", "127.0.0.1:1", *flags)
    assert done.returncode == 1 and "cannot go with --verify attempts" in done.stderr


def test_an_instruction_without_a_plan_is_one_step_that_is_told_unchanged(rig, logged):
    outcome = ["unknown"]
    judge = SimpleNamespace(judge=lambda attempt: gm.Verdict(outcome[0], "it looks so"))
    ends = rig(verify={"other": judge})
    client, step = ends.client(), droid(prompt="hum a tune")
    assert client.actions(step, step).all()
    outcome[0] = "achieved"
    until(lambda: not client.actions(step)[:, :7].any())
    assert {heard["prompt"] for heard in ends.server.heard} == {"hum a tune"}
    assert [start["subgoals"] for start in logged("episode_start")] == [1]


def test_a_verdict_that_never_comes_is_given_up_by_the_clock_and_not_by_frames(rig, monkeypatch):
    never = SimpleNamespace(judge=lambda attempt: Future())
    client = rig(verify={"grasp": never}).client()
    client.actions(droid())
    assert not client.actions(*[droid(0.6, 0.3)] * 100)[:, :7].any()  # 53 s of frames.
    monkeypatch.setattr(tracker, "MAX_WAIT", 0)
    assert client.actions(droid(0.6, 0.3)).all()


def test_examples_are_read_before_the_proxy_serves(cli, command, episodes):
    refused = cli("serve", "--upstream", "127.0.0.1:1", "--robot", "so101", "--examples", episodes / "none")
    assert refused.returncode == 1 and "none" in refused.stderr and "console" not in refused.stderr
    log = command("127.0.0.1:1", "--robot", "robomme", "--examples", episodes).stop()
    assert any("examples are not used" in line.get("message", "") for line in log)
