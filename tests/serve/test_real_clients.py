"""openpi-client and vla-eval, from PyPI, finish simulator episodes through the command."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

import groundmem as gm
from groundmem.sim import StandIn
from tests.manual import examples
from tests.serve.peers import Server

ROOT = Path(__file__).parents[2]
SCRIPT = [ROOT / ".tools/clients/bin/python", Path(__file__).with_name("real_clients.py")]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT / "src"), "OMP_NUM_THREADS": "1", "no_proxy": "*"}

pytestmark = pytest.mark.skipif(not SCRIPT[0].exists(), reason="run .ci/clients to install them")


def start_server(client, cleanup):
    if client != "vla-eval":
        server = Server(policy=StandIn().infer).start()
        cleanup.callback(server.close)
        return server.port
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    arguments = [*SCRIPT, "vla-eval-server", str(listener.fileno())]
    process = cleanup.enter_context(
        subprocess.Popen(arguments, env=ENVIRONMENT, pass_fds=[listener.fileno()])
    )
    cleanup.callback(process.kill)
    return listener.getsockname()[1]


@pytest.mark.parametrize(("client", "outcome"), [("openpi", None), ("dense", True), ("vla-eval", True)])
def test_two_episodes(command, cleanup, tmp_path, client, outcome):
    upstream = f"ws://127.0.0.1:{start_server(client, cleanup)}"
    proxy = command(upstream, "--robot", "tabletop", "--memory", tmp_path / "robot.mem")
    printed = subprocess.check_output([*SCRIPT, client, str(proxy.port)], env=ENVIRONMENT, timeout=600)
    log = proxy.stop()
    assert json.loads(printed) == [True, True]
    assert [line["pointer"] // 2 for line in log if line["event"] == "episode_end"] == [2, 1]
    with gm.Memory(tmp_path / "robot.mem") as memory:
        told = [entry.success if entry.source == "environment" else None for entry in memory]
    assert told == [outcome] * 2


AROUND_THE_EXAMPLE = """
from openpi_client import websocket_client_policy
from openpi_client.action_chunk_broker import ActionChunkBroker
from groundmem.sim import Tabletop

class robot:
    env = Tabletop(count=1)
    observation, truth = env.reset(seed=0)
    observe = lambda: robot.observation
    def act(action):
        robot.observation, *_, robot.truth = robot.env.step(action)

WebsocketClientPolicy = lambda *_: websocket_client_policy.WebsocketClientPolicy("127.0.0.1", {port})
{example}
print(client.done, robot.truth["success"])
"""


def test_the_manuals_example(command, cleanup):
    proxy = command(f"ws://127.0.0.1:{start_server('openpi', cleanup)}", "--robot", "tabletop")
    script = AROUND_THE_EXAMPLE.format(port=proxy.port, example=examples("proxy.md", tested_apart=True)[0])
    assert subprocess.check_output([SCRIPT[0], "-c", script], env=ENVIRONMENT, timeout=600) == b"True True\n"
