"""Costly verifiers on `groundmem serve`."""

import numpy as np
import pytest

import groundmem as gm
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
