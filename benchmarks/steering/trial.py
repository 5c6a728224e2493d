"""A trial of study.toml. Each cell practises once, through `gm.Agent`, and its test episodes follow."""

import copy
import json
import logging
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

import groundmem as gm
from benchmarks.steering.stand_ins import SHIFT, WORK, Flow, StandIn, rollout, time_limit, trained
from groundmem.steering import standings
from groundmem.study import Outcome

ROBOT = gm.load_robot(Path(__file__).with_name("metaworld.toml"))
PLAN = gm.Plan("do the task", (gm.Subgoal("other", "do the task"),))
SAMPLES, PRACTICE, SIZES = 8, 200, (25, 50, 200)
TUNING = 2500, 2e-3
"""Steps, and the learning rate at its peak: the best of three settings in development."""

logging.getLogger("groundmem").setLevel(logging.ERROR)  # Each episode would say that no camera judges it.


def episode(cell, seed, act):
    regime, task = cell.split("/")
    return rollout(task, seed, act, time_limit(task), SHIFT * (regime == "shifted"))


def through(agent, cell, seed):
    """An episode under an agent. No camera could judge it, so Meta-World's success check labels it."""
    agent.policy = StandIn(frozen(cell), seed)
    agent.reset(PLAN)
    success, seen = episode(cell, seed, lambda state: agent.infer({"state": state})["actions"])
    agent.end(success).result()
    return success, seen


@cache
def frozen(cell):
    return trained(*cell.split("/")[::-1])


def practise(memory, cell, run=0):
    """Yields after each episode. Steering decides for itself which to steer, as it would for a user."""
    with gm.Agent(None, ROBOT, memory, steering=gm.Steering(SAMPLES, seed=run), objects=False) as agent:
        for seed in range(10_000 * (run + 1), 10_000 * (run + 1) + PRACTICE):
            yield through(agent, cell, seed)


def fine_tuned(cell, steps):
    """Behaviour cloning on the practice episodes that succeeded, the steered ones among them."""
    torch.manual_seed(0)
    flow = copy.deepcopy(frozen(cell))
    if steps:
        flow.fit(*zip(*steps, strict=True), *TUNING)
    return flow


def practised(cell):
    """A folder with the store as it was after each of `SIZES` episodes, and the fine-tuned weights."""
    folder = WORK / cell
    if not (folder / "practice.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        steps, curve = [], []
        with gm.Memory(":memory:") as memory:
            for count, (success, seen) in enumerate(practise(memory, cell), 1):
                steps += seen * success
                curve.append(int(success))
                if count in SIZES:
                    (folder / f"{count}.mem").unlink(missing_ok=True)
                    memory.freeze(folder / f"{count}.mem")
            [standing] = standings(memory).values()
        save_file(fine_tuned(cell, steps).state_dict(), folder / "tuned.safetensors")
        (folder / "practice.json").write_text(json.dumps({"curve": curve, **standing._asdict()}))
    return folder


@cache
def forced(cell, size):
    steering = gm.Steering(SAMPLES, force=True)
    return gm.Agent(None, ROBOT, practised(cell) / f"{size}.mem", steering=steering, objects=False)


@cache
def tuned(cell):
    flow = Flow()
    flow.load_state_dict(load_file(practised(cell) / "tuned.safetensors"))
    return flow


def medoid(replies):
    chunks = np.array([reply["actions"] for reply in replies])
    return chunks[np.linalg.norm(chunks[:, None] - chunks, axis=(2, 3)).sum(axis=1).argmin()]


def play(trial):
    cell, seed = trial.task, trial.seed
    if "episodes_stored" in trial.settings:
        success, seen = through(forced(cell, trial.settings["episodes_stored"]), cell, seed)
    else:
        policy = StandIn(tuned(cell) if trial.arm == "tuned" else frozen(cell), seed)
        count = SAMPLES if trial.arm == "medoid" else 1
        success, seen = episode(cell, seed, lambda state: medoid(policy.infer_many({"state": state}, count)))
    return Outcome(success, start=np.round(seen[0][0][4:6], 4))
