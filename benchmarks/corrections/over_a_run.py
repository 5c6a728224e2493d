"""Corrections over a run, with stand-in policies: learning to grasp, a knocked camera, and doing no harm.

    python -m benchmarks.corrections.over_a_run grasps|shift|harm [--workers N]

A seed is a camera and a run of episodes, and runs are the unit of each interval. Each part writes
results/corrections-PART.csv, and exits with 1 if it misses its target.
"""

import argparse
import sys
from contextlib import ExitStack
from dataclasses import replace as changed
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace
from scipy import stats

from groundmem import Agent, Memory, Scoring
from groundmem.sim import StandIn, experiment
from groundmem.sim.reach import Reach
from groundmem.sim.reach.env import CAMERA
from groundmem.sim.reach.practice import STAND_IN, practise, unaided
from groundmem.study import Outcome, Study, Trial, run, write_results

HERE = Path(__file__).parents[1]
SCORINGS = {"full": Scoring(), "similarity": Scoring(utility=0, staleness=0, risk=0)}


def seeds(run, start, stop):
    return range(10_000 * (run + 1) + start, 10_000 * (run + 1) + stop)


def first_tries(moments):
    """By the simulator's truth, whether the first closing of the fingers for each placement took a cube."""
    took, closings, closed = {}, {}, False
    for moment in moments:
        placed, picking = moment.truth["placed"], moment.truth["subgoal"].startswith("pick")
        was_closed, closed = closed, moment.observation["command"][4] < 0.9
        if picking and closed and not was_closed:
            closings[placed] = closings.get(placed, 0) + 1
            took.setdefault(placed, False)
        if not picking and closings.get(placed) == 1:
            took[placed] = True
        if picking and moment.events and moment.events[-1].stuck:  # It would hold still until time is up.
            break
    return list(took.values()), moment.truth["success"]


def grasping(trial):
    """PickXtimes, 50 episodes from an empty store. The last 25 are counted, and only the verifier labels."""
    settings = {
        "faults": trial.settings["faults"],
        "camera": trial.settings["camera"] | {"mount": trial.seed},
    }
    learns, episodes = trial.arm == "recalled", []
    with Memory(":memory:") as memory:
        agent = Agent(StandIn(), "tabletop", memory, corrections=STAND_IN) if learns else None
        for seed in seeds(
            trial.seed, trial.settings["counted"][0] * (not learns), trial.settings["counted"][1]
        ):
            episodes.append(
                first_tries(experiment.play(Trial("PickXtimes", "verified", seed, settings), agent))
            )
            if agent:
                agent.finish()
    tries, curve = zip(*episodes[-np.ptp(trial.settings["counted"]) :], strict=True)
    tries = np.concatenate(tries)
    return Outcome(
        np.mean(curve), curve=curve, measures={"first_try_failures": 1 - tries.mean(), "tries": len(tries)}
    )


@lru_cache(maxsize=4)
def history(run, episodes):
    """A store after so many episodes with the camera as it was. An episode takes a second."""
    env, done = Reach(camera=replace(CAMERA, mount=run), lazy_images=True), 0
    memory = Memory(":memory:", clock=lambda: done)
    for done, seed in enumerate(seeds(run, 1000, 1000 + episodes)):  # noqa: B007 (the clock reads it)
        practise(env, seed, memory)
    return memory


def reaching(trial):
    """100 episodes with another camera than the one that filled the store, if any did."""
    settings, now, turns = trial.settings, trial.settings.get("history", 0), []
    camera = replace(CAMERA, **settings.get("camera", {}), mount=500 + trial.seed)
    env, gates = Reach(camera=camera, lazy_images=True), changed(STAND_IN, **settings.get("gates", {}))
    with ExitStack() as stack:
        options = {"scoring": SCORINGS.get(trial.arm), "clock": lambda: now + len(turns)}
        memory = stack.enter_context(Memory(":memory:", **options))
        if now and trial.arm != "none":
            memory.merge(history(trial.seed, now))
        if settings.get("frozen"):
            memory.freeze(path := Path(stack.enter_context(TemporaryDirectory()), "frozen.mem"))
            memory = stack.enter_context(Memory(path, **options))
        for seed in seeds(trial.seed, 0, 100):
            episode = unaided(env, seed) if trial.arm == "none" else practise(env, seed, memory, gates)
            turns += episode.values()
    curve = [turn.success for turn in turns]
    first = np.mean([turn.success and turn.rounds == 1 for turn in turns])
    return Outcome(np.mean(curve), curve=curve, measures={"first_try_failures": 1 - first})


def trial(trial):
    return grasping(trial) if "counted" in trial.settings else reaching(trial)


PARTS = {
    "grasps": (
        ("recalled", "none"),
        {
            "PickXtimes": {
                "seeds": 8,
                "counted": (25, 50),
                "faults": 0,
                "camera": {"size": 0.025, "scatter": 0.01},
            }
        },
    ),
    "shift": (("full", "similarity"), {"after-1000": {"history": 1000}, "after-100": {"history": 100}}),
    "harm": (
        ("recalled", "none"),
        {
            "other-calibration": {
                "seeds": 4,
                "history": 100,
                "gates": {"calibration": "new"},
                "frozen": True,
            },
            "reach-noise": {"camera": {"size": 0, "scatter": 0.06}},
            "grasp-noise": {"seeds": 6, "counted": (0, 50), "faults": 0.25, "camera": {}},
        },
    ),
}


def spread(rates):
    """A mean over runs, with Student's interval."""
    margin = stats.t.ppf(0.975, len(rates) - 1) * stats.sem(rates)
    return f"{rates.mean():.1%} ({rates.mean() - margin:.1%} to {rates.mean() + margin:.1%})", margin


def failures(results, measure):
    """Prints each arm's rate and their difference, and returns the ratio and whether the first is worse."""
    arms = list(dict.fromkeys(result.arm for result in results))
    rates = np.array([[result.value(measure) for result in results if result.arm == arm] for arm in arms])
    ours, theirs = 1 - rates if measure == "success" else rates
    print(f"  {'failed episodes' if measure == 'success' else 'failed first tries'}")
    for name, values in zip([*arms, "difference"], [ours, theirs, ours - theirs], strict=True):
        print(f"    {name:11}{spread(values)[0]}")
    worse = (ours - theirs).mean() > spread(ours - theirs)[1]
    if not theirs.any():
        return np.inf, ours.any()
    draws = np.random.default_rng(0).integers(len(ours), size=(10_000, len(ours)))
    low, high = np.percentile(ours[draws].sum(axis=1) / theirs[draws].sum(axis=1).clip(1e-9), [2.5, 97.5])
    print(f"    ratio      {ours.sum() / theirs.sum():.2f} ({low:.2f} to {high:.2f}, bootstrap)")
    return ours.sum() / theirs.sum(), worse


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--journal", help="A file that lets a stopped run resume.")
    options = parser.parse_args()
    arms, tasks = PARTS[options.part]
    # For grasps, earlier cameras served to find faults.
    runs = {"grasps": range(20, 30), "shift": range(20), "harm": range(10)}[options.part]
    study = Study(
        arms={arm: {} for arm in arms},
        tasks=tasks,
        seeds=runs,
        trial="over_a_run:trial",
        folder=Path(__file__).parent,
    )
    results = run(study, workers=options.workers, journal=options.journal)
    if crashed := [result.note for result in results if result.flag]:
        sys.exit(f"{len(crashed)} runs crashed: {crashed[0]}")
    write_results(HERE / "results" / f"corrections-{options.part}.csv", results)

    found = {}
    for task in tasks:
        own = [result for result in results if result.task == task]
        print(f"{task}, stand-in policy, {len(own) // 2} runs of {len(own[0].curve)} counted episodes an arm")
        found[task] = {measure: failures(own, measure) for measure in ("success", "first_try_failures")}
    if options.part == "harm":
        return not any(worse for task in found.values() for _, worse in task.values())
    if options.part == "grasps":
        return found["PickXtimes"]["first_try_failures"][0] <= 1 / 2
    return found["after-1000"]["success"][0] <= 1 / 3


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
