"""`Agent.observe`, recall and the proxy beside an earlier release's, in turns, so both meet the same load.

Usage: python -m benchmarks.serve.earlier THAT_RELEASE/src
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import numpy as np

TURNS, FRAMES, EPISODES, MEMORIES = 60, 100, 10, 100_000
ROOT = Path(__file__).parents[2]


def start(stack, source, *arguments):
    environment = {**os.environ, "PYTHONPATH": f"{source}{os.pathsep}{ROOT}", "GROUNDMEM_DETECTOR": "off"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    process = stack.enter_context(
        subprocess.Popen([sys.executable, "-m", *arguments], env=environment, **pipes)
    )
    stack.callback(process.terminate)
    return process


def observe_in_turns():
    """For each line that comes, print the CPU seconds of some steps at which nothing is verified."""
    from benchmarks.progress import overhead

    agent, steps = overhead.started(), cycle(overhead.observations())
    for _ in sys.stdin:
        seconds = [overhead.timed(agent, step, time.thread_time) for step in islice(steps, FRAMES)]
        print(json.dumps([one for one in seconds if not np.isnan(one)]), flush=True)


def recall_in_turns():
    """The same for recalls: of all the memories, and within gates of each size."""
    from benchmarks.memory import datasets, store

    with tempfile.TemporaryDirectory() as folder, store.Memory(f"{folder}/store.mem") as memory:
        store.fill(memory, data := datasets.clustered(MEMORIES, TURNS, Path(folder)))
        for _, *questions in zip(sys.stdin, *datasets.cases(data).values(), strict=False):
            began = time.thread_time()
            assert all(store.recalled(memory, asked) for asked in questions)
            print(json.dumps([(time.thread_time() - began) / len(questions)]), flush=True)


def in_turns(sources, job):
    with ExitStack() as stack:
        seconds = {start(stack, source, __spec__.name, job): [] for source in sources}
        for process, times in islice(cycle(seconds.items()), TURNS * len(sources)):
            print(file=process.stdin)
            times += json.loads(process.stdout.readline())
        for process in seconds:
            process.communicate()
        return [np.median(times) for times in seconds.values()]


def proxy(sources, name):
    """The CPU seconds that each proxy spends on a call, with all its threads."""
    from benchmarks.serve import latency

    protocol = latency.PROTOCOLS[name]
    with ExitStack() as stack:
        folder, seconds = stack.enter_context(tempfile.TemporaryDirectory()), {}
        policy = json.loads(start(stack, sources[0], latency.__name__, name).stdout.readline())["port"]
        for number, source in enumerate(sources):
            flags = f"--upstream {protocol.scheme}://127.0.0.1:{policy} --port 0 --robot droid --rejoin 0"
            flags = *flags.split(), "--json", "--memory", f"{folder}/{number}.mem"
            process = start(stack, source, "groundmem", "serve", *flags)
            port = next(line["port"] for line in map(json.loads, process.stdout) if "port" in line)
            seconds[protocol.caller(stack, port), process.pid] = []
        for number in range(EPISODES):
            for message in map(protocol.pack, latency.episode(number)):
                for (call, pid), times in seconds.items():
                    began = cpu_seconds(pid)
                    assert call(message) == protocol.reply
                    times.append(cpu_seconds(pid) - began)
        return [np.median(times) for times in seconds.values()]


def cpu_seconds(pid):
    """Linux's clock of that process, as clock_getcpuclockid(3) names it."""
    return time.clock_gettime(~pid << 3 | 2)


JOBS = {"observe": observe_in_turns, "recall": recall_in_turns}


def main():
    from benchmarks.serve.latency import PROTOCOLS

    sources = ROOT / "src", Path(sys.argv[1])
    print(f"{'CPU time in ms, the median':38}{'this release':>13}{'earlier':>9}")
    rows = {job: in_turns(sources, job) for job in JOBS} | {
        f"a call in {name}": proxy(sources, name) for name in PROTOCOLS
    }
    for name, (ours, theirs) in rows.items():
        print(f"{name:38}{1e3 * ours:13.3f}{1e3 * theirs:9.3f}")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    bytes(16 << 20)  # Keeps the heap, as groundmem.serve.proxy does.
    if sys.argv[1] in JOBS:  # Two cores need not be equally fast.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    JOBS.get(sys.argv[1], main)()
