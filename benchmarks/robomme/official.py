"""Do the lazily rendered episodes end as those of RoboMME's own wrappers do? It needs RoboMME installed.

    python -m benchmarks.robomme.official [--workers N]

The same chooser plays each validation episode in both. The official wrappers render every step, which is
slow, so the sample is of short episodes.
"""

import argparse
import csv
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from unittest.mock import patch

import gymnasium
import numpy as np

from benchmarks.robomme.choice_env import ChoiceEnv, mend_stick_planner
from benchmarks.robomme.choice_trial import ARMS
from benchmarks.robomme.locked import ROOT
from groundmem import load_robot
from groundmem.sim.robomme.installed import robomme

SAMPLE = [
    ("VideoRepick", 11, "none"),
    ("MoveCube", 12, "memory"),
    ("ButtonUnmaskSwap", 12, "memory"),
    ("VideoUnmaskSwap", 12, "memory"),
    ("PickHighlight", 12, "memory"),
    ("PatternLock", 12, "memory"),
    ("StopCube", 7, "memory"),
    ("VideoUnmask", 12, "none"),
]


class Official:
    """RoboMME's own builder, told only to render on the CPU, behind the interface of `ChoiceEnv`."""

    def __init__(self, task, episode, split):
        robomme("robomme_env")
        mend_stick_planner()
        builder = robomme("env_record_wrapper").BenchmarkEnvBuilder(task, split, action_space="multi_choice")
        with patch.object(gymnasium, "make", partial(gymnasium.make, render_backend="cpu")):
            self.env = builder.make_env_for_episode(episode, max_steps=1300)
        if "hand_camera" not in (sensors := self.env.unwrapped.scene.sensors):
            # RoboMME's fork of ManiSkill gives the stick a wrist camera, which its wrapper reads.
            self.env.unwrapped._sensors["hand_camera"] = sensors["base_camera"]
        self.take(*self.env.reset(), True)

    def step(self, choice):
        steps, *_, info = self.env.step(choice)
        self.take(steps or {}, info, False)

    def take(self, steps, info, first):
        self.status, self.steps = info.get("status", "ongoing"), int(self.env.unwrapped.elapsed_steps)
        given = {key: info.get(key) for key in ("task_goal", "available_multi_choices")}
        self.request = {**steps, **given, "is_first_step": first}


def play(kind, task, episode, arm):
    env, chooser, choices = kind(task, episode, "val"), ARMS[arm](load_robot("robomme"), episode), ""
    while env.status == "ongoing":
        choice = chooser(env.request)
        choices += choice["choice"]
        env.step(choice)
    return env.status, choices, env.steps, env.request["joint_state_list"][-1]


def compare(case):
    (*ours, our_joints), (*theirs, their_joints) = play(ChoiceEnv, *case), play(Official, *case)
    return *case, *ours, *theirs, float(np.abs(our_joints - their_joints).max())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1)
    with ProcessPoolExecutor(parser.parse_args().workers, get_context("spawn")) as pool:
        rows = list(pool.map(compare, SAMPLE))
    columns = [f"{whose}{what}" for whose in ("", "official_") for what in ("status", "choices", "steps")]
    with (ROOT / "benchmarks/results/robomme-official.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["task", "seed", "arm", *columns, "joint_difference"], *rows])
