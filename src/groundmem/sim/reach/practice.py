"""The stand-in on a reach task, corrected from its own verified experience, and how fast it learns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from groundmem.agent import Agent
from groundmem.corrections.settings import Corrections
from groundmem.frame import Observation, Vector
from groundmem.memory import Memory
from groundmem.plans import Plan, Subgoal
from groundmem.robot import load_robot
from groundmem.sim.experiment import finished
from groundmem.sim.reach.env import CAMERA, TOLERANCE, Reach, ReachStandIn
from groundmem.study import Outcome, Result, Study, Trial
from groundmem.verifiers import Attempt, Verdict

STAND_IN = Corrections(checkpoint="stand-in", calibration="as delivered")

# Nothing here looks at a picture, and storing them would take most of the time.
_ROBOT = replace(load_robot("reach"), cameras={})
_STAGES = (0, 3, 6, 10, 20, 40)


class TurnResult(NamedTuple):
    """One arm's turn, as the simulator judged it."""

    success: bool
    rounds: int
    start: Vector


class Stage(NamedTuple):
    """First-try success over a range of episodes, without memory and with it."""

    episodes: tuple[int, int]
    """The first and the last, counted from 1."""
    none: float
    """The share of first tries that reached the ball."""
    recalled: float


@dataclass
class Rangefinder:
    """Judges a reach by the distance that the robot was told, which is noisy."""

    distance: float = inf

    def judge(self, attempt: Attempt) -> Verdict:
        """Achieved if the last reported distance is within the task's tolerance."""
        if self.distance == inf:
            return Verdict("unknown", "no round is over")
        outcome = "achieved" if self.distance <= TOLERANCE else "failed"
        return Verdict(outcome, f"{self.distance:.3f} m remain", attempt.after[-1:])  # type: ignore[arg-type]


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
    results = list(finished(results))
    none, recalled = (np.array([r.curve for r in results if r.arm == arm]) for arm in ("none", "recalled"))
    return [
        Stage((start + 1, end), float(none[:, start:end].mean()), float(recalled[:, start:end].mean()))
        for start, end in pairwise(_STAGES)
    ]


def practise(
    env: Reach, seed: int, memory: Memory, corrections: Corrections = STAND_IN
) -> dict[str, TurnResult]:
    """Play each arm's turn through an agent that corrects it. The agent is not told the true outcome."""
    return {arm: _corrected(env, seed, arm, memory, corrections) for arm in env.arms}


def unaided(env: Reach, seed: int) -> dict[str, TurnResult]:
    """Play each arm's turn with no memory."""
    return {arm: play_turn(env, seed, arm, ReachStandIn().infer) for arm in env.arms}


def play_turn(
    env: Reach,
    seed: int,
    arm: str,
    infer: Callable[[Observation], Mapping[str, Any]],
    observe: Callable[[Observation, int], None] = lambda *_: None,
) -> TurnResult:
    """Play one arm's rounds. `observe` is given each observation, and how many rounds are over."""
    observation, info = env.reset(seed=seed, options={"arm": arm})
    rounds, success, out_of_rounds = 0, False, False
    observe(observation, rounds)
    while not (success or out_of_rounds):
        observation, _, success, out_of_rounds, _ = env.step(infer(observation)["actions"][0])
        rounds += 1
        observe(observation, rounds)
    return TurnResult(success, rounds, info["start"])


def _corrected(env: Reach, seed: int, arm: str, memory: Memory, corrections: Corrections) -> TurnResult:
    rangefinder = Rangefinder()
    verify, tags = {"reach": rangefinder}, {"arm": arm}

    def observe(observation: Observation, rounds: int) -> None:
        if rounds == 0:
            agent.reset(Plan(observation["prompt"], (Subgoal("reach", observation["prompt"]),)))
        rangefinder.distance = float(observation["distance"][0])
        agent.observe(observation, rounds)

    with Agent(ReachStandIn(), _ROBOT, memory, verify=verify, tags=tags, corrections=corrections) as agent:
        result = play_turn(env, seed, arm, agent.infer, observe)
        agent.finish()
    return result
