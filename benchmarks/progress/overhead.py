"""What `Agent.observe` costs outside verification, and whether memory use stays flat.

Usage: python -m benchmarks.progress.overhead
"""

import resource
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import groundmem as gm
from groundmem.logs import read_log
from groundmem.verifiers.grasp import GraspVerifier
from groundmem.verifiers.place import PlaceVerifier

FRAMES = 100_000
RECORDING = Path(__file__).parents[2] / "tests" / "episodes" / "PickXtimes-train-04"


class Flagging:
    """Notes that a verifier was asked, so that those steps are counted apart."""

    asked = False

    def __init__(self, verifier):
        self.verifier = verifier

    def judge(self, attempt):
        Flagging.asked = True
        return self.verifier.judge(attempt)


def observations():
    """One repetition of a recording that ends off the target, so that the plan never finishes."""
    (episode,) = read_log(RECORDING)
    return [
        {
            **{key: column[row] for key, column in episode.signals.items()},
            **{camera: np.array(footage[row]) for camera, footage in episode.cameras.items()},
        }
        for row in [0, *range(130, 220)]
    ]


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def started():
    verify = {"grasp": Flagging(GraspVerifier()), "place": Flagging(PlaceVerifier())}
    agent = gm.Agent(None, "robomme", memory=":memory:", verify=verify)
    agent.reset("pick up the blue cube and place it on the target, repeating this action 100 times")
    return agent


def timed(agent, observation, clock=time.perf_counter):
    """The seconds that a step takes, or NaN if a verifier was asked."""
    Flagging.asked, start = False, clock()
    agent.observe(observation)
    return np.nan if Flagging.asked else clock() - start


def main():
    agent = started()
    seconds, sizes = np.full(FRAMES, np.nan), []
    for index, observation in enumerate(islice(cycle(observations()), FRAMES)):
        seconds[index] = timed(agent, observation)
        if (index + 1) % (FRAMES // 10) == 0:
            sizes.append(round(resident_megabytes()))
    median, p99 = np.nanpercentile(seconds, [50, 99]) * 1e3
    print(f"observe, two 256x256 images: {median:.3f} ms at the median, {p99:.3f} ms at p99")
    print(f"{len(agent.events)} verdicts; resident MB after each {FRAMES // 10} frames: {sizes}")


if __name__ == "__main__":
    main()
