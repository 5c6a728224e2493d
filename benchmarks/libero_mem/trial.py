"""A trial of study.toml. An arm with a pointer runs through `groundmem serve`, with openpi's protocol."""

import atexit
import json
import subprocess
import sys
import threading
import time
from functools import cache

from websockets.sync.server import serve

from benchmarks.libero_mem.demonstrations import WORK, demonstrations
from benchmarks.libero_mem.kitchen import Kitchen
from benchmarks.libero_mem.stand_in import StandIn, true_subgoal
from groundmem.adapters import ProxyClient
from groundmem.models import wire
from groundmem.models.remote import RemotePolicy
from groundmem.study import Outcome

AFTER = 8
"""Calls that still run once an arm has stopped. The benchmark needs six steps to see that it has not."""
STALLED = 24
"""Calls, or 6 s, that the stand-in waits for its next subgoal. Then the episode is scored as it stands."""


class Served:
    """A policy server for whichever stand-in is `policy`, behind a `groundmem serve` with these flags."""

    def __init__(self, flags, log):
        self.policy = None
        upstream = serve(self._answer, "127.0.0.1", 0, compression=None, max_size=None, ping_interval=None)
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        command = [sys.executable, "-m", "groundmem", "serve", "--port", "0", "--json", *flags]
        command += ["--upstream", f"ws://127.0.0.1:{upstream.socket.getsockname()[1]}"]
        log.parent.mkdir(exist_ok=True)
        with log.open("w") as output:
            proxy = subprocess.Popen(command, stdout=output)
        atexit.register(proxy.terminate)
        while not (lines := [line for line in log.read_text().splitlines() if '"listening"' in line]):
            assert proxy.poll() is None, "groundmem serve has stopped"
            time.sleep(0.2)
        self.url = f"ws://127.0.0.1:{json.loads(lines[0])['port']}"

    def _answer(self, socket):
        socket.send(wire.pack({}))
        for message in socket:
            socket.send(wire.pack(self.policy.infer(wire.unpack(message))))


@cache
def served(arm, flags):
    flags = [str(demonstrations()) if flag == "DEMOS" else flag for flag in flags.split()]
    return Served(flags, WORK / f"{arm}.jsonl")


def run(kitchen, limit, infer, has_stopped, observe=lambda: None):
    rest = AFTER
    while rest and kitchen.steps < limit:
        for step, action in enumerate(infer()["actions"]):
            if step:
                observe()
            kitchen.step(action)
        rest = rest - 1 if has_stopped() else AFTER


def through_proxy(kitchen, limit, server, name, sees):
    """Every step's signals are sent, and the images of each call, which makes four a second."""

    def observation():
        return {**kitchen.observation(), "episode_id": name}

    with RemotePolicy(server.url) as remote:
        client = ProxyClient(remote)
        run(
            kitchen,
            limit,
            lambda: client.infer(observation() | (kitchen.pictures() if sees else {})),
            lambda: client.done or client.stuck or server.policy.idle > STALLED,
            lambda: client.observe(observation()),
        )
        client.finish()
    return {"pointer": client.pointer, "stuck": int(client.stuck)}


def play(trial):
    kitchen, settings, measures = Kitchen(trial.task, trial.seed), trial.settings, {}
    policy, limit = StandIn(kitchen, trial.seed, settings["faults"]), settings["time"] * kitchen.task.steps
    if trial.arm == "none":
        run(kitchen, limit, lambda: policy.infer(kitchen.observation()), lambda: policy.has_stopped)
    elif trial.arm == "oracle":
        run(kitchen, limit, lambda: policy.infer({"prompt": true_subgoal(kitchen)}), lambda: kitchen.success)
    else:
        server = served(trial.arm, settings["serve"])
        server.policy = policy
        name = f"{trial.task}-{trial.seed}"
        measures = through_proxy(kitchen, limit, server, name, settings["cameras"])
    counts = {"counted": kitchen.count, "attempts": policy.attempts, "faults": policy.failed}
    return Outcome(bool(kitchen.success), kitchen.start, {"steps": kitchen.steps, **counts, **measures})
