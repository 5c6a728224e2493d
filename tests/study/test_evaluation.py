"""The interval of `evaluate`, against simulations whose true rates are known."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import binom
from statsmodels.stats.proportion import proportion_confint

from benchmarks.evaluate.intervals import draw, lenient, measure
from groundmem.curate.evaluation import Judgement, Rollout, in_order, stratum_of
from groundmem.study.evaluation import score
from groundmem.study.stats import corrected

TRUTHS = [True] * 56 + [False] * 44


def rollout(name, probability, task="task"):
    said = probability > 0.5
    return Rollout(
        name, name, task, said, False, Judgement((), "", stratum_of(probability), said, probability)
    )


def labelled(episodes, count, truth):
    ordered = in_order(episodes)
    return [one._replace(success=truth(one), labelled=True) for one in ordered[:count]] + ordered[count:]


@pytest.mark.parametrize("successes", [0, 3, 10])
def test_with_one_stratum_it_is_clopper_and_pearsons_interval(successes):
    outcomes = [True] * successes + [False] * (10 - successes) + [True] * 40
    found = corrected.corrected([0] * 50, outcomes, [True] * 10 + [False] * 40, [1] * 50)
    assert found.rate == pytest.approx(successes / 10)
    assert found.interval == pytest.approx(proportion_confint(successes, 10, method="beta"))


@pytest.mark.parametrize("expected", [0, 0.2, 0.5, 0.97])
def test_a_wrong_expectation_never_costs_coverage(expected):
    """Exactly, over every count of 30 labels and a grid of true rates."""
    outcomes = ([True] * count + [False] * (30 - count) for count in range(31))
    found = [corrected.corrected([0] * 30, one, [True] * 30, [1] * 30, expected) for one in outcomes]
    (low, high), rates = np.transpose([one.interval for one in found]), np.linspace(0, 1, 401)[:, None]
    assert (binom.pmf(range(31), 30, rates) * ((low <= rates) & (rates <= high))).sum(axis=1).min() >= 0.95
    likeliest = round(30 * expected)
    assert (high - low)[likeliest] < np.ptp(proportion_confint(likeliest, 30, method="beta"))


def test_labelling_every_episode_leaves_the_doubt_of_sampling_them():
    found = corrected.corrected([0] * 120 + [1] * 180, [False] * 120 + [True] * 180, [True] * 300, [1] * 300)
    assert found.interval == pytest.approx(proportion_confint(180, 300, method="beta"), abs=1e-3)


def test_cannot_tell_counts_both_ways():
    def interval(third):
        return corrected.corrected([0] * 3, [True, False, third], [True] * 3, [1] * 3).interval

    assert interval(None) == (interval(False)[0], interval(True)[1])


@pytest.mark.parametrize("failures_too", [False, True])
def test_it_holds_with_a_lenient_judge_and_with_labels_outside_the_order(failures_too):
    population = lenient(TRUTHS, 0.5)
    held, _ = measure(population, draws=200, labels=(0, 10, 30), failures_too=failures_too)
    assert min(held[1:]) >= 0.93
    assert failures_too or held[0] == 0  # The judge's own interval misses.
    rates = [next(draw(population, seed, (10,), failures_too)).rate for seed in range(200)]
    assert np.mean(rates) == pytest.approx(0.56, abs=0.025)


def test_the_arms_take_turns_and_doubtful_episodes_come_oftener():
    episodes = [rollout(f"{arm}/{p}-{n}", p) for arm in "ab" for p in (0.05, 0.5, 0.95) for n in range(100)]
    asked = Counter((one.arm, one.judged.probability) for one in in_order(episodes)[:48])
    assert asked == {(arm, p): 10 if p == 0.5 else 7 for arm in "ab" for p in (0.05, 0.5, 0.95)}


def test_arms_are_compared_within_tasks_when_the_judge_favours_one():
    """The arms are equally good, but one ran mostly the easy task, and the judge passes all that it does."""
    held, differences = [], []
    for seed in range(100):
        random, truths, episodes = np.random.default_rng(seed), {}, []
        for arm, easy in (("a", 75), ("b", 25)):
            for number in range(100):
                name, task = f"{arm}/{seed}-{number}", "easy" if number < easy else "hard"
                truths[name] = bool(random.random() < (0.8 if task == "easy" else 0.3))
                episodes.append(rollout(name, 0.9 if arm == "a" or truths[name] else 0.1, task))
        [found] = score(labelled(episodes, 60, lambda one: truths[one.name])).comparisons  # noqa: B023
        held.append(found.corrected and found.interval[0] <= 0 <= found.interval[1])
        differences.append(found.difference)
    assert np.mean(held) >= 0.93 and abs(np.mean(differences)) < 0.04
    [found] = score(episodes).comparisons
    assert not found.corrected and found.interval[0] > 0


def test_the_judges_error_is_that_of_all_episodes_and_not_of_the_doubtful_ones():
    episodes = [rollout(f"a/{number}", 0.6 if number < 50 else 0.9) for number in range(200)]
    errors = score(labelled(episodes, 40, lambda one: one.judged.probability > 0.7)).arms["a"].judge
    assert errors.rate == pytest.approx(0.25) and errors.false_successes > 0.3 * 40
