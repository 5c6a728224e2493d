"""How fast memories go stale, and whether they just have: two statistics over an environment's outcomes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

MIN_OUTCOMES = 20
AGEING_EVIDENCE = 4.8
"""The gain in log likelihood that counts as ageing: one chance in 1,000 by luck. The fit is repeated
after every outcome, so a usual 5% would be passed sooner or later."""
IMPERFECTION_EVIDENCE = 2.7
"""The gain that shows that even new memories fail: one chance in 100 by luck."""
SHIFT_EVIDENCE = 10.0
"""The log Bayes factor for two rates over one that counts as a shift. Under 1% of runs of 1,000 steady
outcomes reach it, whatever their rate."""
MIN_FAILURES = 5
"""However good a record, a few failures in a row may share one passing cause."""
BEFORE = 400
"""How many outcomes tell the rate before a drop. Older ones may date from when it was still learning."""
SPANS = np.unique(np.geomspace(MIN_FAILURES, 400, 28).round().astype(int))
"""The numbers of latest outcomes that are compared with those before them. Short spans catch a hard drop
early, and long ones a mild drop, or one from a weak start."""
_LOG_FACTORIALS = np.array([math.lgamma(n + 1) for n in range(BEFORE + SPANS[-1] + 2)])


def fit_half_life(ages: NDArray[np.float64], successes: NDArray[np.float64]) -> float | None:
    """Maximum likelihood for P(success at an age) = fresh * 2^(-age / half-life); None without ageing.

    Nobody sees a memory expire. A success shows that its life is longer than its age and a failure that it
    is shorter, so every outcome is censored on one side: current-status data. `fresh` is 1 unless the
    outcomes show otherwise, since fitting it needlessly doubles the error.
    """
    if len(ages) < MIN_OUTCOMES or ages.max() <= 0 or not 0 < successes.mean() < 1:
        return None
    order = np.argsort(ages)
    starts = np.unique(np.linspace(0, len(ages), 48, endpoint=False).astype(int))
    tried = np.diff(starts, append=len(ages))
    won = np.add.reduceat(successes[order], starts)
    age = np.add.reduceat(ages[order], starts) / tried

    def likelihood(chance: NDArray[np.float64]) -> NDArray[np.float64]:
        chance = chance.clip(1e-9, 1 - 1e-9)
        return np.asarray(np.log(chance) @ won + np.log1p(-chance) @ (tried - won))

    def best(fresh: NDArray[np.float64]) -> tuple[float, float]:
        half_life = float(age.max())
        for span in (1000.0, 2.0, 1.08):  # each grid covers a step of the one before
            grid = half_life * span ** np.linspace(-1, 1, 21)
            profile = likelihood(fresh[:, None, None] * np.exp2(-age / grid[:, None])).max(axis=0)
            half_life = float(grid[profile.argmax()])
        return float(profile.max()), half_life

    perfect, imperfect = best(np.ones(1)), best(np.linspace(successes.mean(), 1, 25))
    if imperfect[0] - likelihood(np.full(len(age), successes.mean())) < AGEING_EVIDENCE:
        return None
    return imperfect[1] if imperfect[0] - perfect[0] > IMPERFECTION_EVIDENCE else perfect[1]


def find_shift(
    successes: Sequence[float], ceilings: Sequence[float] | None = None, series: Sequence[int] | None = None
) -> int | None:
    """Where the latest drop in the success rate began; None if there was none.

    After each failure, a Bayesian change-point test asks whether the latest outcomes have a lower rate than
    those before. `ceilings` are the rates that age alone would allow. Outcomes with different numbers in
    `series` are tested apart, and the first alarm starts them all anew.
    """
    won = np.asarray(successes, int)
    allowed = np.ones(len(won)) if ceilings is None else np.asarray(ceilings)
    numbers = np.zeros(len(won), int) if series is None else np.asarray(series)
    shift = 0
    while True:
        parts = (shift + np.flatnonzero(numbers[shift:] == number) for number in np.unique(numbers))
        drops = [part[drop].tolist() for part in parts if (drop := _first_drop(won[part], allowed[part]))]
        if not drops:
            return shift or None
        _, shift = min(drops)


def chance_unchanged(tried_before: float, won_before: float, tried: float, won: float) -> float:
    """The probability that a memory's success rate outlasted a shift, from even odds beforehand."""

    def marginal(tried: float, won: float) -> float:
        return math.lgamma(won + 1) + math.lgamma(tried - won + 1) - math.lgamma(tried + 2)

    apart = marginal(tried_before, won_before) + marginal(tried, won)
    return (1 + math.tanh((marginal(tried_before + tried, won_before + won) - apart) / 2)) / 2


def _first_drop(won: NDArray[np.int_], ceilings: NDArray[np.float64]) -> list[int] | None:
    """The outcome that raises the first alarm, and the one at which that drop began."""
    wins, allowed = np.append(0, won.cumsum()), np.append(0, ceilings.cumsum())
    ends = np.flatnonzero(won == 0)[:, None] + 1
    alarms = (_evidence(wins, allowed, ends - SPANS, ends) > SHIFT_EVIDENCE).any(axis=1)
    if not alarms.any():
        return None
    [end] = ends[alarms.argmax()]
    starts = np.arange(max(0, end - SPANS[-1]), end)
    return [end - 1, starts[_evidence(wins, allowed, starts, end).argmax()]]


def _evidence(
    wins: NDArray[np.int_], allowed: NDArray[np.float64], start: Any, end: Any
) -> NDArray[np.float64]:
    """For a drop at each `start` that lasts to `end`, from the running sums of successes and ceilings."""
    start = start.clip(0)
    first = (start - BEFORE).clip(0)
    tried_before, won_before = start - first, wins[start] - wins[first]
    tried, won = end - start, wins[end] - wins[start]
    apart = _marginal(tried_before, won_before) + _marginal(tried, won)
    evidence = apart - _marginal(tried_before + tried, won_before + won)
    # The same outcomes must be too few for what age allows, by their likelihood ratio.
    rate = (won / tried).clip(1e-9, 1 - 1e-9)
    ceiling = ((allowed[end] - allowed[start]) / tried).clip(rate, 1 - 1e-9)
    beyond_age = won * np.log(rate / ceiling) + (tried - won) * np.log((1 - rate) / (1 - ceiling))
    dropped = (won * tried_before < won_before * tried) & (tried - won >= MIN_FAILURES)
    return np.where(dropped, np.minimum(evidence, beyond_age), 0)


def _marginal(tried: NDArray[np.int_], won: NDArray[np.int_]) -> NDArray[np.float64]:
    """The log probability of a run of outcomes, if beforehand every rate was as likely as any other."""
    return np.asarray(_LOG_FACTORIALS[won] + _LOG_FACTORIALS[tried - won] - _LOG_FACTORIALS[tried + 1])
