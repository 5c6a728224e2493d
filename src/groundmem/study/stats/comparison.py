"""Comparing two arms. A paired test governs if the trials are truly paired; the other is a check."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy import stats

from groundmem.errors import StudyError
from groundmem.study.stats import power
from groundmem.study.stats.proportions import Count, floor_test, mcnemar, newcombe, tango, wilson, z_test
from groundmem.study.stats.sequential import sequential_p, sequential_power
from groundmem.study.trial import Result, pair, without

START_TOLERANCE = 1e-4
"""Metres."""

_Pairs = Sequence[tuple[Result, Result]]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The first arm minus the second. Rates and their differences are fractions, not points."""

    arms: tuple[str, str]
    measure: str = "success"
    trials: tuple[int, int]
    means: tuple[float, float]
    difference: float
    interval: tuple[float, float]
    """At 95%: Newcombe's for rates, which ignores any pairing, and Student's for scores."""
    paired_interval: tuple[float, float] | None = None
    """Tango's, at 95%, for rates that pass the pairing gate."""
    z: float | None = None
    p: float
    """Of the z test for rates and the t test for scores, whichever test governs."""
    mcnemar_p: float | None = None
    rank_p: float | None = None
    """For scores, a check that assumes no distribution: Wilcoxon's test, or Mann and Whitney's."""
    pairs: int = 0
    discordant: tuple[int, int] | None = None
    """How many pairs each arm alone solved."""
    pairing: str = ""
    """What the pairing gate found."""
    test: str
    """The one that governs: z, McNemar, sequential, floor, paired t or Welch t."""
    governing_p: float
    alpha: float
    detectable: float | None
    """The smallest true difference that these trials find 80% of the time. None if there is none."""
    power: Callable[[float], float] = field(repr=False, compare=False)
    """From the size of a true difference to the chance of finding it."""

    @property
    def significant(self) -> bool:
        """Whether the governing test rejects at `alpha`."""
        return self.governing_p < self.alpha

    @property
    def governing_interval(self) -> tuple[float, float]:
        """The interval that belongs with the governing test."""
        return self.paired_interval or self.interval

    def to_dict(self) -> dict[str, Any]:
        """The comparison as values that JSON can hold."""
        plain = {part.name: getattr(self, part.name) for part in fields(self) if part.compare}
        return plain | {"significant": self.significant}


def compare(
    results: Sequence[Result],
    a: str,
    b: str,
    *,
    score: str | None = None,
    alpha: float = 0.05,
    sequential: bool = False,
) -> Comparison:
    """Compare arm `a` with arm `b`. Raises StudyError if either has too few trials.

    Runs of many episodes are always compared as scores, since their episodes are not independent.

    Args:
        score: A graded measure to compare instead of success.
        alpha: The error rate at which a difference is significant.
        sequential: Use the test that may be repeated as more trials come. It takes them in the order given.
    """
    if not 0 < alpha < 1:
        raise StudyError(f"alpha is {alpha}. It must lie between 0 and 1.")
    given = [result for result in results if result.arm in (a, b)]
    results = without(given, lambda result: result.value(score or "success") is None)
    first, second = ([result for result in results if result.arm == arm] for arm in (a, b))
    graded = score is not None or any(result.curve for result in results)
    for arm, trials in ((a, first), (b, second)):
        if len(trials) < (2 if graded else 1):
            raise StudyError(f"Arm {arm!r} has {len(trials)} trials with a {score or 'result'}. Run more.")
    pairs = pair(results, a, b)
    paired, pairing = _pairing_gate(pairs, len(results))
    if lost := len(given) - len(results):
        pairing += f"; {lost} trials are left out, since they or their partners have no {score}"
    if graded and sequential:
        raise StudyError("The sequential test takes successes and failures, not graded scores.")
    if graded:
        found = _scores(first, [partner for _, partner in pairs] if paired else second, score, paired, alpha)
    else:
        found = _rates(first, second, pairs, paired, alpha)
    if sequential:
        found = _as_sequential(found, pairs or _pair_in_order(first, second))
    return replace(found, pairs=len(pairs), pairing=pairing)


def compare_to_floor(results: Sequence[Result], arm: str, floor: float, *, alpha: float = 0.05) -> Comparison:
    """Test, one-sided, whether an arm succeeds more often than a fixed rate."""
    trials = [result for result in results if result.arm == arm]
    if not trials or any(result.curve for result in trials):
        raise StudyError(f"The floor test needs single episodes of arm {arm!r}, and there are none.")
    count = _count(trials)
    z, p = floor_test(count, floor)
    low, high = wilson(count)

    def curve(effect: float) -> float:
        return power.floor_power(floor + effect, floor, count.trials, alpha)

    return Comparison(
        arms=(arm, "floor"),
        trials=(count.trials, 0),
        means=(count.rate, floor),
        difference=count.rate - floor,
        interval=(low - floor, high - floor),
        z=z,
        p=p,
        test="floor",
        governing_p=p,
        alpha=alpha,
        detectable=power.detectable(curve, 1 - floor),
        power=curve,
    )


def recount(
    results: Sequence[Result], test: Callable[[Sequence[Result]], Comparison]
) -> dict[str, Comparison]:
    """For each flag, the same test without the trials that it touched, if enough are left."""
    recounts = {}
    for flag in sorted({result.flag for result in results} - {""}):
        with suppress(StudyError):
            recounts[flag] = test(without(results, lambda result: result.flag == flag))  # noqa: B023
    return recounts


def _pairing_gate(pairs: _Pairs, trials: int) -> tuple[bool, str]:
    """Whether a paired test may govern, and why."""
    if not pairs:
        return False, "unpaired: the arms share no seeds"
    if 2 * len(pairs) < trials:
        return False, f"unpaired: {trials - 2 * len(pairs)} trials have no partner with their seed"
    apart = sum(
        len(a.start) != len(b.start) or not np.allclose(a.start, b.start, rtol=0, atol=START_TOLERANCE)
        for a, b in pairs
        if a.start and b.start
    )
    if apart:
        return False, f"unpaired: start states differ in {apart} of {len(pairs)} pairs"
    checked = sum(bool(a.start and b.start) for a, b in pairs)
    proof = f"start states match in all {checked} that record them" if checked else "no start states to check"
    return True, f"{len(pairs)} pairs by seed; {proof}"


def _count(results: Sequence[Result]) -> Count:
    return Count(int(sum(result.success for result in results)), len(results))


def _rates(
    first: Sequence[Result], second: Sequence[Result], pairs: _Pairs, paired: bool, alpha: float
) -> Comparison:
    a, b = _count(first), _count(second)
    z, p = z_test(a, b)
    discordant = sum(x.success > y.success for x, y in pairs), sum(x.success < y.success for x, y in pairs)

    def curve(effect: float) -> float:
        if paired:
            chances = power.discordance(min(discordant) / len(pairs), effect)
            return power.mcnemar_power(*chances, len(pairs), alpha)
        return power.z_power(*power.rates_apart(b.rate, effect), a.trials, b.trials, alpha)

    return Comparison(
        arms=(first[0].arm, second[0].arm),
        trials=(a.trials, b.trials),
        means=(a.rate, b.rate),
        difference=(a.successes * b.trials - b.successes * a.trials) / (a.trials * b.trials),  # Rounds once.
        interval=newcombe(a, b),
        paired_interval=tango(*discordant, len(pairs)) if paired else None,
        z=z,
        p=p,
        mcnemar_p=mcnemar(*discordant) if pairs else None,
        discordant=discordant if pairs else None,
        test="McNemar" if paired else "z",
        governing_p=mcnemar(*discordant) if paired else p,
        alpha=alpha,
        detectable=power.detectable(curve),
        power=curve,
    )


def _pair_in_order(first: Sequence[Result], second: Sequence[Result]) -> _Pairs:
    """Without seeds, each task's nth trial of one arm meets its nth of the other."""
    waiting = {task: iter([b for b in second if b.task == task]) for task in {a.task for a in first}}
    pairs = [(a, b) for a in first if (b := next(waiting[a.task], None))]
    if not pairs:
        raise StudyError("The sequential test needs trials of both arms on the same task.")
    return pairs


def _as_sequential(fixed: Comparison, pairs: _Pairs) -> Comparison:
    differences = [a.success - b.success for a, b in pairs]
    noise = min(differences.count(1), differences.count(-1)) / len(pairs)

    def curve(effect: float) -> float:
        return sequential_power(*power.discordance(noise, effect), len(pairs), fixed.alpha)

    p = float(sequential_p(differences)[-1])
    return replace(fixed, test="sequential", governing_p=p, detectable=power.detectable(curve), power=curve)


def _scores(
    first: Sequence[Result], second: Sequence[Result], score: str | None, paired: bool, alpha: float
) -> Comparison:
    a, b = (np.array([result.value(score or "success") for result in arm]) for arm in (first, second))
    difference = float(a.mean() - b.mean())
    if paired:
        error, freedom = stats.sem(a - b), len(a) - 1.0
        rank_p = float(stats.wilcoxon(a, b).pvalue) if (a != b).any() else 1.0
    else:
        parts = np.array([stats.sem(a), stats.sem(b)]) ** 2
        error = np.sqrt(parts.sum())
        freedom = error**4 / (parts**2 / [len(a) - 1, len(b) - 1]).sum() if error else 1.0
        rank_p = float(stats.mannwhitneyu(a, b).pvalue) if np.ptp([*a, *b]) else 1.0
    # Scores that never vary would give t a certainty that a handful of trials cannot have.
    varies = error > 1e-12 * abs(difference)
    p = float(2 * stats.t.sf(abs(difference) / error, freedom)) if varies else rank_p
    margin = float(stats.t.isf(0.025, freedom) * error)

    def curve(effect: float) -> float:
        return power.t_power(effect, error, freedom, alpha) if varies else 0.0

    return Comparison(
        arms=(first[0].arm, second[0].arm),
        measure=score or "success",
        trials=(len(a), len(b)),
        means=(float(a.mean()), float(b.mean())),
        difference=difference,
        interval=(difference - margin, difference + margin),
        p=p,
        rank_p=rank_p,
        test="paired t" if paired else "Welch t",
        governing_p=p,
        alpha=alpha,
        detectable=power.detectable(curve, error * (2 * stats.t.isf(alpha / 2, freedom) + 2)),
        power=curve,
    )
