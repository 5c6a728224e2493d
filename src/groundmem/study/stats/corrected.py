"""A rate from a judge that errs, corrected by labels on a sample that the judge's answers stratify.

The judge only sorts the episodes into strata, and each stratum's rate comes from its labels alone. So a
good judge narrows the interval, and a bad one cannot move the rate. This is prediction-powered inference in
its stratified form. Each bound is a quantile of a beta distribution, as in Korn and Graubard's interval for
surveys. With one stratum it is Clopper and Pearson's.

A rate is ruled out if the labels lie too far to either side of it. The two chances of that by luck must add
up to 5%, but need not be equal (Pratt, 1961; Yu and Hoff, 2018). Most goes to the side on which the judge
expects the labels. That narrows the interval if it was roughly right, and widens it a little if not.
"""

from collections.abc import Sequence
from math import hypot
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

_TAILS = np.array([0.01, 0.04, 0.025])
"""On the side that the judge does not expect, on the one that it does, and with no expectation."""


class Rate(NamedTuple):
    """A share with its 95% interval. An unknown outcome is no success, but the interval allows both."""

    rate: float
    interval: tuple[float, float]


def corrected(
    strata: Sequence[int],
    outcomes: Sequence[bool | None],
    sampled: Sequence[bool],
    weights: Sequence[float],
    expected: float | None = None,
) -> Rate:
    """The weighted rate of all the episodes that these stand for. Each sequence has a value an episode.

    The outcomes of the `sampled` are labels, and within a stratum they must be a random sample. A stratum
    without any adds the judge's outcomes to the rate, and counts both ways in the interval.
    `expected` is a guess at the rate that owes nothing to those labels.
    """
    stratum, weight = np.unique(strata, return_inverse=True)[1], np.divide(weights, np.sum(weights))
    read = weight * sampled
    shares, seen, squares = (np.bincount(stratum, each).astype(float) for each in (weight, read, read**2))
    sizes = np.divide(seen**2, squares, out=np.zeros_like(seen), where=seen > 0)  # Kish's effective size.
    won, lost = (np.array([outcome is side for outcome in outcomes]) for side in (True, False))
    rates = [np.bincount(stratum, read * side) / np.where(seen > 0, seen, 1) for side in (won, lost)]
    low, high = (_lower(each, shares, sizes, 1 / (weight @ weight)) for each in rates)
    rate = min(float(shares @ rates[0] + weight @ (won & (seen == 0)[stratum])), 1.0)
    if expected is None:
        return Rate(rate, (low[2], 1 - high[2]))
    return Rate(rate, (sorted([expected, *low[:2]])[1], 1 - sorted([1 - expected, *high[:2]])[1]))


def difference(a: Rate, b: Rate) -> Rate:
    """One rate minus an independent one, by Newcombe's method. Neither may have had an `expected`."""
    below = hypot(a.rate - a.interval[0], b.interval[1] - b.rate)
    above = hypot(a.interval[1] - a.rate, b.rate - b.interval[0])
    return Rate(a.rate - b.rate, (a.rate - b.rate - below, a.rate - b.rate + above))


def _lower(
    rates: NDArray[np.float64], shares: NDArray[np.float64], sizes: NDArray[np.float64], episodes: float
) -> list[float]:
    """The overall rate's lower bound for each of `_TAILS`."""
    if not rates.any():
        return [0.0] * len(_TAILS)
    counts = sizes + shares  # One more failure, which the strata share.
    each = rates * sizes / counts
    mean = shares @ each
    # The labels are a sample of each stratum, and the strata's shares come from a sample of episodes.
    within, between = shares**2 @ (each * (1 - each) / (counts + 1)), shares @ (each - mean) ** 2 / episodes
    # Few labels a stratum say little of its spread.
    freedom = np.maximum(sizes.sum() - [np.count_nonzero(sizes), 1], 1)
    caution = np.divide(*special.stdtrit(freedom, 0.975))
    # The judge's guess comes from these episodes, so their part keeps equal tails.
    z = special.ndtri(_TAILS)
    z = np.sqrt((within * (caution * z) ** 2 + between * z[2] ** 2) / (within + between))
    size = mean * (1 - mean) / (within + between) - 1
    return list(special.betaincinv(mean * size, (1 - mean) * size, special.ndtr(-z)).tolist())
