"""Lessons and corrections through `groundmem serve`."""

import json
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

import groundmem as gm
from groundmem.corrections.estimate import Sample
from groundmem.corrections.store import CorrectionStore, Found
from groundmem.models.remote import RemotePolicy
from groundmem.sim import Tabletop
from tests.serve.peers import Server

UPSTREAM = ("--upstream", "ws://127.0.0.1:1", "--port", 0)
GATES = ("--corrections", "--checkpoint", "a", "--calibration", "b")


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        (("--robot", "tabletop", "--memory", "m", "--corrections"), "--checkpoint"),
        (("--robot", "tabletop", *GATES), "--memory"),
        (("--robot", "droid", "--memory", "m", *GATES), "[action.correction]"),
        (("--robot", "tabletop", "--memory", "m", "--lessons-key", "prompt"), "key of their own"),
        (("--robot", "tabletop", "--memory", "m", "--vlm", "localhost"), "http://"),
    ],
)
def test_wrong_flags_stop_the_proxy_before_it_serves(cli, tmp_path, flags, fix):
    done = cli("serve", *UPSTREAM, *flags, cwd=tmp_path)
    [error] = [line for line in done.stderr.splitlines() if "event=listening" not in line]
    assert done.returncode == 1 and fix in error


def test_a_client_gets_corrected_actions_and_the_server_its_lessons(tmp_path):
    observation, _ = Tabletop(count=1).reset(seed=0)
    store, chunk = tmp_path / "robot.mem", np.tile([0.1, 0.1, 0.1, 0, 1], (16, 1))
    with gm.Memory(store) as memory:
        found = Found(gm.Subgoal("grasp", "pick it up"), Sample([0.1, 0.1], [0.13, 0.1], True), "person")
        CorrectionStore(memory, gm.load_robot("tabletop"), gm.Corrections("a", "b"), {}).write(
            [found] * 3, "taught"
        )
        tags = {"kind": "episode", "embodiment": "tabletop", "task": observation["prompt"]}
        memory.add(state=observation["hand"][:3], lesson="Aim farther.", tags=tags)
    with ExitStack() as stack:
        server = Server(policy=lambda _: {"actions": chunk}).start()
        stack.callback(server.close)
        flags = ["--robot", "tabletop", "--memory", store, "--lessons-key", "past", *GATES, "--json"]
        serve = [sys.executable, "-m", "groundmem", "serve", "--upstream", server.url, "--port", "0", *flags]
        proxy = stack.enter_context(subprocess.Popen(serve, stdout=subprocess.PIPE))
        stack.callback(proxy.kill)
        port = json.loads(proxy.stdout.readline())["port"]
        actions = stack.enter_context(RemotePolicy(f"ws://127.0.0.1:{port}")).infer(observation)["actions"]
    shift = actions[:, 0] - 0.1
    assert shift[-1] == pytest.approx(0.03, rel=0.1)
    assert np.allclose(shift, np.minimum(0.005 * np.arange(1, 17), shift[-1]))
    assert np.array_equal(actions[:, 1:], chunk[:, 1:])
    assert '"Aim farther."' in server.heard[0]["past"][1]
