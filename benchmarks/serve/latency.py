"""What the proxy adds to a round trip with two 224x224 images, beside bare relays, in one run.

Usage: python -m benchmarks.serve.latency

The policy answers at once. Client, policy, relays and proxy are processes of their own, and take turns.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import numpy as np
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.sync.client import connect as connect_blocking

ROUNDS, CALLS = 40, 50
PLAIN = {"compression": None, "max_size": None}


async def listen(handler):
    async with serve(handler, "127.0.0.1", 0, **PLAIN) as server:
        print(json.dumps({"port": server.sockets[0].getsockname()[1]}), flush=True)
        await server.serve_forever()


async def policy(client):
    from groundmem.models import wire

    reply = wire.pack({"actions": np.zeros((10, 8))})
    await client.send(wire.pack({}))
    async for _ in client:
        await client.send(reply)


async def relay(client):
    async with connect(sys.argv[2], **PLAIN) as upstream:
        await client.send(await upstream.recv())
        async for message in client:
            await upstream.send(message)
            await client.send(await upstream.recv())


def start(stack, *arguments):
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE)
    stack.callback(process.wait)
    stack.callback(process.terminate)
    return f"ws://127.0.0.1:{json.loads(process.stdout.readline())['port']}"


def episode(number):
    """An arm that moves with its gripper open, so that nothing is due to be verified."""
    from groundmem.models import wire

    random = np.random.default_rng(number)
    front, wrist = random.integers(0, 256, (2, 224, 224, 3), np.uint8)
    for _ in range(CALLS + 1):
        yield wire.pack(
            {
                "observation/exterior_image_1_left": front,
                "observation/wrist_image_left": wrist,
                "observation/joint_position": random.normal(0, 0.3, 7),
                "observation/gripper_position": np.zeros(1),
                "prompt": "put the block in the bowl",
                "episode_id": number,
            }
        )


def measure(sockets):
    seconds = {name: [] for name in sockets}
    for number in range(ROUNDS):
        first, *messages = episode(number)
        for name, socket in sockets.items():
            socket.send(first)
            socket.recv()
            for message in messages:
                began = time.perf_counter()
                socket.send(message)
                reply = socket.recv()
                seconds[name].append(time.perf_counter() - began)
                assert isinstance(reply, bytes), reply
    return {name: np.percentile(times, [50, 99]) * 1e3 for name, times in seconds.items()}


def main():
    with ExitStack() as stack:
        folder, upstream = (
            stack.enter_context(tempfile.TemporaryDirectory()),
            start(stack, __file__, "policy"),
        )
        proxy = [
            "-m",
            "groundmem",
            "serve",
            "--upstream",
            upstream,
            "--port",
            "0",
            "--robot",
            "droid",
            "--json",
        ]
        urls = {
            "direct": upstream,
            "bare relay": start(stack, __file__, "relay", upstream),
            "tuned relay": start(stack, __file__, "tuned", upstream),
            "proxy": start(stack, *proxy),
            "proxy --memory": start(stack, *proxy, "--memory", f"{folder}/robot.mem"),
            "proxy --deadline": start(stack, *proxy, "--deadline", "5"),
        }
        sockets = {name: stack.enter_context(connect_blocking(url, **PLAIN)) for name, url in urls.items()}
        for socket in sockets.values():
            socket.recv()
        ms = measure(sockets)
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    print(f"{ROUNDS * CALLS} round trips each, in ms. The tuned relay keeps its heap, as the proxy does.")
    print(f"{'':17}{'median':>8}{'p99':>8}{'added':>8}{'/ bare':>8}{'/ tuned':>8}")
    for name, (median, p99) in ms.items():
        row = (
            median,
            p99,
            median - ms["direct"][0],
            median / ms["bare relay"][0],
            median / ms["tuned relay"][0],
        )
        print(f"{name:17}" + "".join(f"{value:8.2f}" for value in row))


if __name__ == "__main__":
    role = sys.argv[1] if len(sys.argv) > 1 else "client"
    if role != "relay":
        bytes(16 << 20)  # See groundmem.serve.proxy.
    if role == "client":
        main()
    else:
        asyncio.run(listen(policy if role == "policy" else relay))
