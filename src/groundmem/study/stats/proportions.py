"""Tests and intervals for counts of successes."""

from math import sqrt
from typing import NamedTuple

from scipy import optimize, stats
from statsmodels.stats import contingency_tables, proportion

EXACT_BELOW = 25
"""McNemar's test is exact below this many discordant pairs, and chi-square with correction from there."""


class Count(NamedTuple):
    """Successes out of trials."""

    successes: int
    trials: int

    @property
    def rate(self) -> float:
        """The share of trials that succeeded."""
        return self.successes / self.trials


def z_test(a: Count, b: Count) -> tuple[float, float]:
    """The pooled two-proportion z and its two-sided p."""
    if a.rate == b.rate:  # At 0% and 100% the formula gives 0 / 0.
        return 0.0, 1.0
    z, p = proportion.proportions_ztest([a.successes, b.successes], [a.trials, b.trials])
    return float(z), float(p)


def mcnemar(only_a: int, only_b: int) -> float:
    """The two-sided p, from the pairs that only one arm solved."""
    table = [[0, only_a], [only_b, 0]]
    return float(contingency_tables.mcnemar(table, exact=only_a + only_b < EXACT_BELOW).pvalue)


def floor_test(count: Count, floor: float) -> tuple[float, float]:
    """The z and one-sided p for a rate above a fixed floor, with the floor's own variance."""
    z, p = proportion.proportions_ztest(*count, value=floor, alternative="larger", prop_var=floor)
    return float(z), float(p)


def newcombe(a: Count, b: Count) -> tuple[float, float]:
    """The 95% interval of a's rate minus b's."""
    low, high = proportion.confint_proportions_2indep(*a, *b, method="newcomb")
    return max(float(low), -1.0), min(float(high), 1.0)  # Rounding may pass the ends.


def tango(only_a: int, only_b: int, pairs: int) -> tuple[float, float]:
    """The 95% interval of a's rate minus b's over paired trials: Tango's score interval (1998).

    It leaves out 0 whenever McNemar's test is significant at 0.05.
    """
    return -_tango_upper(only_b, only_a, pairs), _tango_upper(only_a, only_b, pairs)


def _tango_upper(only_a: int, only_b: int, pairs: int) -> float:
    z, seen = stats.norm.isf(0.025), (only_a - only_b) / pairs

    def excess(difference: float) -> float:
        """How far the difference lies beyond z standard errors of the one that was seen."""
        # The likeliest chance of a pair that only b solves, given this difference, is a quadratic's root.
        linear = (2 * pairs - only_a + only_b) * difference - only_a - only_b
        constant = -only_b * difference * (1 - difference)
        chance = (sqrt(max(linear**2 - 8 * pairs * constant, 0)) - linear) / (4 * pairs)
        variance = max(2 * chance + difference * (1 - difference), 0) / pairs
        return float(difference - seen - z * sqrt(variance))

    # With no discordant pair, the seen difference has no variance and is a root too, so start just past it.
    return 1.0 if only_a == pairs else float(optimize.brentq(excess, seen + 1e-9, 1))


def wilson(count: Count) -> tuple[float, float]:
    """The 95% interval of one rate."""
    low, high = proportion.proportion_confint(*count, method="wilson")
    return float(low), float(high)
