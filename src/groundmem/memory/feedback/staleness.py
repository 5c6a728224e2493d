"""How fast memories go stale, and whether they just have: two statistics over a class's outcomes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MIN_OUTCOMES = 20
AGEING_EVIDENCE = 4.8
"""The gain in log likelihood that counts as ageing: one chance in 1,000 by luck. The fit is repeated
after every outcome, so a usual 5% would be passed sooner or later."""
IMPERFECTION_EVIDENCE = 2.7
"""The gain that shows that even new memories fail: one chance in 100 by luck."""
SHIFT_EVIDENCE = 9.0
"""A sum of log likelihood ratios. Chance takes each past it at most once in e^9, some 8,000, outcomes."""
BEST_RATE = 0.9
"""No class is trusted beyond this, so a shift takes at least five failures."""
SHIFTS = ((0.2, 1.0), (0.6, 2.0))
"""A hard shift and a mild one: the share of its successes that a class keeps, and by how many standard
errors its rate before is taken low, so that a lucky start does not make ordinary failures look like one."""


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


def find_shift(successes: Sequence[float], ceilings: Sequence[float] | None = None) -> int | None:
    """Where the latest drop in the success rate began, by Page's CUSUM test; None if there was none.

    `ceilings` are the rates that age alone would allow.
    """
    shift, start = None, 0
    while alarms := [one for kind in SHIFTS if (one := _alarm(successes, ceilings, start, *kind))]:
        step, shift = min(alarms)
        start = step + 1
    return shift


def _alarm(
    successes: Sequence[float], ceilings: Sequence[float] | None, start: int, share: float, doubt: float
) -> tuple[int, int] | None:
    """The first step at which a drop to this share of the successes is evident, and where it began."""
    run, evidence, won, usual, reassurance = start, 0.0, 0, 0.0, math.log(share)
    for step in range(start, len(successes)):
        if successes[step]:
            evidence += reassurance
            won += 1
            continue
        if evidence <= 0:
            seen = step - start + 2
            usual = (won + 1) / seen
            usual = min(max(usual - doubt * math.sqrt(usual * (1 - usual) / (seen + 1)), 0), BEST_RATE)
            run, evidence = step, 0.0
        rate = min(usual, ceilings[step]) if ceilings else usual
        evidence += math.log((1 - rate * share) / (1 - rate))
        if evidence > SHIFT_EVIDENCE:
            return step, run
    return None
