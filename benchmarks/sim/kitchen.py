"""With no targets given, does the proxy do as well as true subgoals? The kitchen, with its stand-in policy.

    python -m benchmarks.sim.kitchen [--seeds N] [--first SEED] [--arms ARM ...] [--out FILE] [--log FILE]

The real openpi client (run .ci/clients first) drives the simulator in real time, 10 to 60 s an episode.
`verified` goes through `groundmem serve`, `attempts` through a proxy that counts the gripper's movements, and
`oracle` straight to the policy with true subgoals. Each episode's row is saved at once, and rows that the
file already has are not run again.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from groundmem.models import wire
from groundmem.robot import load_robot
from groundmem.serve import Proxy, Settings
from groundmem.sim import KitchenStandIn
from groundmem.sim.kitchen import TASKS

ROOT = Path(__file__).parents[2]
ARMS = ("attempts", "verified", "oracle")
COLUMNS = ("task", "arm", "seed", "success", "ended", "grasp_holds", "place_holds")


@contextmanager
def policy_server():
    """The stand-in behind openpi's protocol. Gives its port."""

    def answer(client):
        with suppress(ConnectionClosed):
            client.send(wire.pack({}))
            for message in client:
                # The extra key tells the client a policy's reply from the proxy's hold.
                client.send(wire.pack({**KitchenStandIn().infer(wire.unpack(message)), "from_policy": True}))

    with serve(answer, "127.0.0.1", 0, max_size=None, compression=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.socket.getsockname()[1]


@contextmanager
def entrance(arm, policy_port, log):
    """The port to which an arm's client connects."""
    upstream = f"ws://127.0.0.1:{policy_port}"
    if arm == "oracle":
        yield policy_port
    elif arm == "attempts":
        with Proxy(Settings(upstream, load_robot("kitchen"), agent={"verify": "attempts"}), port=0) as proxy:
            yield proxy.port
    else:
        command = [
            "groundmem",
            "serve",
            "--upstream",
            upstream,
            "--robot",
            "kitchen",
            "--port",
            "0",
            "--json",
        ]
        with subprocess.Popen([sys.executable, "-m", *command], stdout=subprocess.PIPE, text=True) as process:
            port = next(line["port"] for line in map(json.loads, process.stdout) if "port" in line)
            copying = threading.Thread(target=log.writelines, args=[process.stdout])
            copying.start()
            try:
                yield port
            finally:
                process.terminate()
                copying.join()


def play(port, arm, task, seed):
    client = [ROOT / ".tools/clients/bin/python", Path(__file__).with_name("kitchen_client.py")]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "src"), "OMP_NUM_THREADS": "1", "no_proxy": "*"}
    return json.loads(subprocess.check_output([*client, str(port), arm, task, str(seed)], env=environment))


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def summarise(rows):
    print("Stand-in policy")
    for arm in ARMS:
        if not (own := [row for row in rows if row["arm"] == arm]):
            continue
        successes = sum(row["success"] == "1" for row in own)
        wrongly_done = sum(row["ended"] == "done" and row["success"] == "0" for row in own)
        stuck = sum(row["ended"] == "stuck" for row in own)
        print(f"  {arm:9} {successes} of {len(own)} succeeded; {wrongly_done} wrongly done; {stuck} stuck")
        for kind in ("grasp", "place"):
            if holds := [float(seconds) for row in own for seconds in row[f"{kind}_holds"].split()]:
                median, longest = statistics.median(holds), max(holds)
                print(
                    f"{'':12}{len(holds)} holds for a {kind}: median {median:.2f} s, longest {longest:.2f} s"
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5, help="for each task and arm")
    parser.add_argument("--first", type=int, default=300)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--out", type=Path, default=ROOT / "benchmarks/results/kitchen.csv")
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="where the verdicts of `serve` go")
    options = parser.parse_args()
    if not options.out.exists():
        options.out.write_text(",".join(COLUMNS) + "\n")
    done = {(row["arm"], int(row["seed"]), row["task"]) for row in read(options.out)}
    seeds = range(options.first, options.first + options.seeds)

    with policy_server() as policy_port, options.out.open("a", 1) as file, options.log.open("a", 1) as log:
        table = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        for arm in options.arms:
            if not (
                episodes := [episode for episode in product(seeds, TASKS) if (arm, *episode) not in done]
            ):
                continue
            with entrance(arm, policy_port, log) as port:
                for seed, task in episodes:
                    table.writerow(row := play(port, arm, task, seed))
                    print(*row.values(), sep="\t", flush=True)
    summarise(read(options.out))


if __name__ == "__main__":
    main()
