"""First-try success as memory fills: each run is a new camera and an empty store."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from groundmem.memory import Memory
from groundmem.sim.faults import SimulatorError
from groundmem.sim.reach.env import CAMERA, Reach
from groundmem.sim.reach.practice import practise, unaided
from groundmem.study import Outcome, Result, Study, Trial

_STAGES = (0, 3, 6, 10, 20, 40)


class Stage(NamedTuple):
    """First-try success over a range of episodes, without memory and with it."""

    episodes: tuple[int, int]
    """The first and the last, counted from 1."""
    none: float
    """The share of first tries that reached the ball."""
    recalled: float


def design(seeds: Sequence[int]) -> Study:
    """The study of reaching with and without corrections. Each seed is another camera."""
    return Study(
        name="Reaching with a stand-in policy",
        arms={"none": {}, "recalled": {}},
        tasks={"OneArmReach": {}},
        seeds=seeds,
        settings={"episodes": _STAGES[-1]},
        trial=f"{__name__}:score",
    )


def score(trial: Trial) -> Outcome:
    """Play a run of episodes from an empty store. Its curve is whether each first try reached the ball."""
    env = Reach(trial.task, camera=replace(CAMERA, mount=trial.seed), lazy_images=True)
    seeds = np.random.default_rng(trial.seed).integers(2**31, size=trial.settings["episodes"]).tolist()
    with Memory(":memory:") as memory:
        episodes = [practise(env, s, memory) if trial.arm == "recalled" else unaided(env, s) for s in seeds]
    curve = [all(turn.success and turn.rounds == 1 for turn in turns.values()) for turns in episodes]
    return Outcome(float(np.mean(curve)), curve=curve)


def stages(results: Sequence[Result]) -> list[Stage]:
    """The results, averaged over runs and over longer and longer ranges of episodes."""
    if crashed := next((result for result in results if result.flag), None):
        raise SimulatorError(f"{crashed.task}, seed {crashed.seed} {crashed.flag}: {crashed.note}")
    none, recalled = (np.array([r.curve for r in results if r.arm == arm]) for arm in ("none", "recalled"))
    return [
        Stage((start + 1, end), float(none[:, start:end].mean()), float(recalled[:, start:end].mean()))
        for start, end in pairwise(_STAGES)
    ]
