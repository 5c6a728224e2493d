"""How often `evaluate`'s interval holds the policy's true rate, and how wide it is.

    python -m benchmarks.evaluate.intervals > benchmarks/results/evaluate-intervals.txt
    python -m benchmarks.evaluate.intervals unseen > benchmarks/results/evaluate-unseen.txt
    python -m benchmarks.evaluate.intervals crossed

The policy is the real rollouts of results/by-name.json, with the judge's real answers, or a made-up judge.
Each draw takes 300 of them with replacement, and labels the first few of the product's own order.
"""

import json
import sys
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.special import expit, logit, ndtri

from groundmem.curate import evaluation
from groundmem.curate.evaluation import Judgement, Rollout, in_order, sample, stratum_of
from groundmem.study.evaluation import tally
from groundmem.study.stats import corrected
from groundmem.study.stats.proportions import Count, wilson

RESULTS = Path(__file__).parents[1] / "results" / "by-name.json"
DRAWS, EPISODES, LABELS = 1000, 300, (10, 30, 100)
EDGES = (0.5,), (0.25, 0.75), (0.25, 0.5, 0.75), (0.15, 0.5, 0.85), (0.1, 0.5, 0.9), (0.2, 0.4, 0.6, 0.8)
TAILS = (0.025, 0.025, 0.025), (0.01, 0.04, 0.025)
"""The settings among which `crossed` chooses."""


def answers(part):
    """Each rollout's truth, and the judge's answer and probability."""
    rows = json.loads(RESULTS.read_text()).get(part, [])
    return {
        (row["folder"], row["episode"]): (row["row"] == "true", row["said"], row["probability"])
        for row in rows
        if row["data"] == "rollouts" and row["row"] in ("true", "failed")
    }


def lenient(truths, share):
    """A judge that is sure of every success, and takes this share of the failures for successes too."""
    failures = truths.count(False)
    passed = round(share * failures)
    wrong, right = [(False, True, 0.95)] * passed, [(False, False, 0.05)] * (failures - passed)
    return [(True, True, 0.95)] * truths.count(True) + wrong + right


def noisy(truths, area):
    """A judge with honest probabilities, under which a success outranks a failure with the chance `area`."""
    gap, rows = np.sqrt(2) * ndtri(area), []
    for truth in (True, False):
        count = truths.count(truth)
        evidence = ndtri((np.arange(count) + 0.5) / count) + gap * (truth - 0.5)
        rows += [(truth, bool(p > 0.5), p) for p in expit(gap * evidence)]
    return rows


def real(robots=None):
    """The real judge, on the rollouts of all robots or of some."""
    words, examples = answers("words"), answers("examples")
    kinds = {
        "real, by words": words,
        "real, with examples where it has any": words | examples,
        "real, only the rollouts with examples": examples,
    }
    return {
        name: [answer for (robot, _), answer in found.items() if robots is None or robot in robots]
        for name, found in kinds.items()
    }


def judges():
    truths = [True] * 71 + [False] * 55
    return real() | {
        "made up: AUROC 0.8": noisy(truths, 0.8),
        "made up: AUROC 0.95": noisy(truths, 0.95),
        "made up: never wrong": lenient(truths, 0),
        "passes a fifth of the failures": lenient(truths, 0.2),
        "passes half of the failures": lenient(truths, 0.5),
        "passes everything": lenient(truths, 1),
        "AUROC 0.8, reversed": [(truth, not said, 1 - p) for truth, said, p in noisy(truths, 0.8)],
        "passes half, of a policy at 90%": lenient([True] * 90 + [False] * 10, 0.5),
    }


def random_judge(random):
    """Of any skill and confidence, for a policy of any rate. Some lean to one side, or err and are sure."""
    rate, gap = random.uniform(0.03, 0.97), np.sqrt(2) * ndtri(random.uniform(0.5, 0.995))
    truths = np.arange(400) < 400 * rate
    evidence = gap * (random.normal(size=400) + gap * (truths - 0.5)) + logit(rate)
    chances = expit(random.uniform(0.5, 2.5) * evidence + random.choice([0, 1.5]) * random.normal())
    blind = (truths == random.integers(2)) & (random.random(400) < random.uniform(-0.5, 0.5))
    chances[blind] = np.where(truths, 0.03, 0.97)[blind]
    return list(zip(truths.tolist(), (chances > 0.5).tolist(), chances.tolist(), strict=True))


def draw(population, seed, labels=LABELS, failures_too=False, size=EPISODES):
    """The arm's tally after each number of labels. With `failures_too`, every failure has one already."""
    episodes, truths = [], {}
    for number, row in enumerate(np.random.default_rng(seed).integers(len(population), size=size)):
        (truth, said, probability), name = population[row], f"arm/{seed}-{number}"
        truths[name], own = truth, failures_too and not truth
        judged = Judgement((), "", stratum_of(probability), said, probability)
        episodes.append(Rollout(name, name, "task", truth if own else said, own, judged))
    ordered = in_order(episodes)
    for count in labels:
        asked = set([one.name for one in ordered if not one.labelled][:count])
        now = [
            one._replace(success=truths[one.name], labelled=True) if one.name in asked else one
            for one in ordered
        ]
        yield tally(now, sample(now))


def measure(population, draws=DRAWS, **options):
    """For each number of labels, the share of intervals that hold the true rate, and their mean width."""
    rate = np.mean([truth for truth, _, _ in population])
    low, high = np.transpose(
        [[one.interval for one in draw(population, seed, **options)] for seed in range(draws)]
    )
    return ((low <= rate) & (rate <= high)).mean(axis=1), (high - low).mean(axis=1)


def plain_width(rate, labels):
    """The mean width of Wilson's interval, from a plain random sample."""
    counts = np.random.default_rng(0).binomial(labels, rate, DRAWS)
    return np.mean([np.ptp(wilson(Count(count, labels))) for count in counts])


def main():
    print(f"{'judge':40}{'rollouts':>8}{'rate':>6}   {'holds it, at 10, 30, 100':26}{'width':20}plain 30, 60")
    runs = [(name, population, False) for name, population in judges().items()]
    for name, population, too in [*runs, ("the first; all failures labelled before", runs[0][1], True)]:
        rate = np.mean([truth for truth, _, _ in population])
        held, widths = measure(population, failures_too=too)
        held, widths = " ".join(f"{one:6.1%}" for one in held), " ".join(f"{one:.3f}" for one in widths)
        plain = " ".join(f"{plain_width(rate, labels):.3f}" for labels in (30, 60))
        print(f"{name:40}{len(population):8}{rate:6.0%}   {held:26}{widths:20}{plain}", flush=True)


def unseen(count=12):
    """Judges, rates and sizes that played no part in choosing the method."""
    random = np.random.default_rng(2027)
    print("episodes  labels  judges  holds it: mean  least")
    for size, labels in ((25, (3, 10, 25)), (80, (6, 15, 50)), (500, (10, 30, 100))):
        held = np.transpose(
            [measure(random_judge(random), labels=labels, size=size)[0] for _ in range(count)]
        )
        for number, shares in zip(labels, held, strict=True):
            print(f"{size:8}{number:8}{count:8}{shares.mean():16.1%}{shares.min():7.1%}", flush=True)


def against_sixty(population, edges, tails, draws):
    """The width at 30 labels under these settings, over that of a plain 60."""
    chances = evaluation.CHANCES[0], *[1.0] * (len(edges) - 1), evaluation.CHANCES[-1]
    with (
        mock.patch.multiple(evaluation, EDGES=edges, CHANCES=chances),
        mock.patch.object(corrected, "_TAILS", np.array(tails)),
    ):
        [width] = measure(population, draws, labels=(30,))[1]
    return width / plain_width(np.mean([truth for truth, _, _ in population]), 60)


def crossed(splits=10):
    """The settings were chosen on the real rollouts. Here one half of the robots chooses for the other."""
    robots, random = sorted({robot for robot, _ in answers("words")}), np.random.default_rng(0)
    own, rows = (evaluation.EDGES, corrected._TAILS), []
    for _ in range(splits):
        halves = [real(set(some)) for some in np.array_split(random.permutation(robots), 2)]
        for known, unknown in (halves, halves[::-1]):
            shown = known["real, with examples where it has any"]
            best = min(product(EDGES, TAILS), key=lambda settings: against_sixty(shown, *settings, 40))
            rows.append([[against_sixty(one, *way, 100) for way in (own, best)] for one in unknown.values()])
    print(f"{'width at 30 labels, over a plain 60':40}{'our settings':>14}{'the other half chooses':>24}")
    for name, (ours, chosen) in zip(real(), np.mean(rows, axis=0), strict=True):
        print(f"{name:40}{ours:14.2f}{chosen:24.2f}")


if __name__ == "__main__":
    {"unseen": unseen, "crossed": crossed}.get(sys.argv[-1], main)()
