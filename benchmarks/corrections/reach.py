"""Do recalled corrections beat no memory, and the best single correction? The reach tasks, with a stand-in.

    python -m benchmarks.corrections.reach [--workers N]

400 paired seeds a task: 50 for each of 8 cameras. For each camera the agent first practises 200 episodes
on other seeds, and its buffer is frozen at several sizes. Writes results/reach.csv, results/reach-sizes.csv
and docs/reach.png, and exits with 1 unless both tasks gain 34 points and beat the single correction.
"""

import argparse
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from groundmem import Memory
from groundmem.sim.reach import TASKS, Reach, ReachStandIn
from groundmem.sim.reach.env import CAMERA, TOLERANCE
from groundmem.sim.reach.practice import play_turn, practise, unaided
from groundmem.study import Outcome, Study, run, write_results
from groundmem.study.stats import compare
from groundmem.study.stats.diagnostics import estimate

HERE = Path(__file__).parents[1]
SEEDS, A_CAMERA, PRACTICE = range(400), 50, range(1_000_000, 1_000_200)
SIZES = (2, 5, 10, 20, 50, 200)
MAIN = ("none", "average", "recalled")


@cache
def scene(task, mount):
    return Reach(task, camera=replace(CAMERA, mount=mount), lazy_images=True)


@cache
def scratch():
    return tempfile.TemporaryDirectory()


@cache
def buffers(task, mount):
    """The agent's own store, frozen after each number of episodes. An episode takes a second."""
    frozen, done = {}, 0
    with Memory(":memory:", clock=lambda: done) as memory:
        for done, seed in enumerate(PRACTICE, 1):
            practise(scene(task, mount), seed + mount * len(PRACTICE), memory)
            if done in SIZES:
                memory.freeze(path := Path(scratch().name, f"{task}-{mount}-{done}.mem"))
                frozen[done] = Memory(path, clock=lambda size=done: size)
    return frozen


def shifted(env, seed, shifts):
    """Each arm's turn with one fixed x, y, z correction for each arm."""

    def infer(shift, observation):
        hidden = {**observation, "hand": observation["hand"] - shift}
        return {"actions": ReachStandIn().infer(hidden)["actions"] + np.append(shift, 0)}

    return {arm: play_turn(env, seed, arm, partial(infer, shifts[arm])) for arm in env.arms}


@cache
def best_single(task, mount):
    """For each arm, the better of the mean true error and the shift that hits most often at once.

    Both come from the simulator's own errors, so no agent could find a better pair of candidates.
    """
    env, best = scene(task, mount), {}
    for arm in env.arms:
        starts = [env.reset(seed=seed, options={"arm": arm}) for seed in PRACTICE]
        errors = np.array([info["start"] - seen["sighting"] for seen, info in starts])
        hits = (np.linalg.norm(errors[:, None] - errors, axis=2) <= TOLERANCE).sum(axis=1)
        best[arm] = errors.mean(axis=0), errors[hits.argmax()]
    tried = [
        [shifted(env, s, {arm: best[arm][way] for arm in best}) for s in PRACTICE[:100]] for way in (0, 1)
    ]
    wins = {arm: [sum(turns[arm].success for turns in way) for way in tried] for arm in best}
    return {arm: best[arm][np.argmax(wins[arm])] for arm in best}


def trial(trial):
    mount = trial.seed // A_CAMERA
    env = scene(trial.task, mount)
    if "size" in trial.settings:
        turns = practise(env, trial.seed, buffers(trial.task, mount)[trial.settings["size"]])
    elif trial.arm == "average":
        turns = shifted(env, trial.seed, best_single(trial.task, mount))
    else:
        turns = unaided(env, trial.seed)
    measures = {
        "each_arm": np.mean([turn.success for turn in turns.values()]),
        "first_round": np.mean([turn.success and turn.rounds == 1 for turn in turns.values()]),
    }
    start = np.concatenate([turn.start for turn in turns.values()])
    return Outcome(all(turn.success for turn in turns.values()), start, measures)


def describe(results, arm, measure="success"):
    found = estimate([result.value(measure) for result in results if result.arm == arm])
    return "{:.1%} ({:.1%} to {:.1%})".format(found.mean, *found.interval)


def draw(results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for axes, task in zip(figure.subplots(1, 2, sharey=True), TASKS, strict=True):
        arms = ["none", "average", *(f"recalled-{size}" for size in SIZES[:-1]), "recalled"]
        none, average, *curve = (
            estimate([r.success for r in results if (r.task, r.arm) == (task, arm)]) for arm in arms
        )
        axes.plot(SIZES, [100 * point.mean for point in curve], "o-", color="C0", label="recalled")
        axes.fill_between(SIZES, *100 * np.array([point.interval for point in curve]).T, alpha=0.2)
        for level, colour, label in ((average, "C1", "best single correction"), (none, "grey", "no memory")):
            axes.axhline(100 * level.mean, color=colour, label=label)
            axes.axhspan(*100 * np.array(level.interval), color=colour, alpha=0.15, linewidth=0)
        axes.set(
            title=f"{task}, stand-in policy", xlabel="episodes in the buffer", xscale="log", ylim=(0, 100)
        )
        axes.set_xticks(SIZES, map(str, SIZES))
    figure.axes[0].set_ylabel("success, %, with 95% intervals")
    figure.axes[0].legend(loc="lower right", frameon=False)
    figure.savefig(HERE.parent / "docs" / "reach.png", dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1)
    arms = {"none": {}, "average": {}, "recalled": {"size": SIZES[-1]}}
    arms |= {f"recalled-{size}": {"size": size} for size in SIZES[:-1]}
    study = Study(
        arms=arms,
        tasks={task: {} for task in TASKS},
        seeds=SEEDS,
        trial="reach:trial",
        folder=Path(__file__).parent,
    )
    results = run(study, workers=parser.parse_args().workers)
    if crashed := [result.note for result in results if result.flag]:
        sys.exit(f"{len(crashed)} trials crashed: {crashed[0]}")
    write_results(HERE / "results" / "reach.csv", [r for r in results if r.arm in MAIN])
    write_results(HERE / "results" / "reach-sizes.csv", [r for r in results if r.arm not in MAIN])
    draw(results)

    met = True
    for task in TASKS:
        print(f"{task}, stand-in policy: success; each arm by itself; in the first round")
        own = [result for result in results if result.task == task]
        for arm in arms:
            print(
                f"  {arm:12}",
                "; ".join(describe(own, arm, m) for m in ("success", "each_arm", "first_round")),
            )
        for rival, least in (("none", 0.34), ("average", 0.0)):
            found = compare(own, "recalled", rival)
            gain = "{:+.1%} ({:.1%} to {:.1%})".format(found.difference, *found.interval)
            print(f"  recalled - {rival}: {gain}, {found.test} p = {found.p:.1e}")
            met &= found.difference >= least and found.significant
    return met


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
