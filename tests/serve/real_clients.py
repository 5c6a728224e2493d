"""Simulator episodes under the real clients. It runs in the environment that .ci/clients builds.

Usage: real_clients.py openpi|dense|vla-eval PORT prints each episode's success.
       real_clients.py vla-eval-server FD serves the stand-in on a socket that is bound already.
"""

import json
import socket
import sys

import anyio
import numpy as np
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from vla_eval.benchmarks.base import StepBenchmark, StepResult
from vla_eval.connection import Connection
from vla_eval.model_servers.predict import PredictModelServer
from vla_eval.model_servers.serve import _handle_connection
from vla_eval.runners.sync_runner import SyncEpisodeRunner
from websockets.asyncio.server import serve

from groundmem.adapters import ProxyClient
from groundmem.sim import StandIn, Tabletop

EPISODES = [{"task": "PickXtimes", "seed": 1000, "count": 2}, {"task": "BinFill", "seed": 1001, "count": 1}]


def openpi(port, dense=False):
    client = WebsocketClientPolicy("127.0.0.1", port)
    client = ProxyClient(client, images_every=2) if dense else client
    broker = ActionChunkBroker(client, action_horizon=8)
    for episode in EPISODES:
        env = Tabletop(episode["task"], count=episode["count"])
        (observation, info), over = env.reset(seed=episode["seed"]), False
        broker.reset()
        while not over:
            if dense:
                client.observe(observation)
            observation, _, terminated, truncated, info = env.step(broker.infer(observation)["actions"])
            over = terminated or truncated
        if dense:
            client.finish(info["success"])
        yield info["success"]


class Benchmark(StepBenchmark):
    def get_tasks(self):
        return EPISODES

    def reset(self, task):
        self.env = Tabletop(task["task"], count=task["count"])
        return self.env.reset(seed=task["seed"])[0]

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(np.asarray(action["actions"]))
        return StepResult(observation, reward, terminated or truncated, info)

    def make_obs(self, raw_obs, task):
        return raw_obs

    def get_step_result(self, step_result):
        return {"success": step_result.info["success"]}


async def vla_eval(port):
    async with Connection(f"ws://127.0.0.1:{port}", timeout=300) as connection:
        results = [await SyncEpisodeRunner().run_episode(Benchmark(), task, connection) for task in EPISODES]
    return [result["metrics"]["success"] for result in results]


class Model(PredictModelServer):
    def predict(self, obs, ctx):
        return {"actions": StandIn().infer(obs)["actions"][:8]}


async def vla_eval_server(descriptor):
    model, listener = Model(chunk_size=8), socket.socket(fileno=descriptor)
    async with serve(
        lambda client: _handle_connection(client, model), sock=listener, max_size=None
    ) as server:
        await server.serve_forever()


if __name__ == "__main__":
    role, number = sys.argv[1], int(sys.argv[2])
    if role in ("openpi", "dense"):
        print(json.dumps(list(openpi(number, role == "dense"))))
    else:
        print(json.dumps(anyio.run(vla_eval if role == "vla-eval" else vla_eval_server, number)))
