"""What a design can detect, before it runs."""

import math
from bisect import bisect_left
from dataclasses import dataclass

from groundmem.study.design import MAX_TRIALS, Hypothesis, Study
from groundmem.study.stats import power
from groundmem.study.stats.sequential import sequential_power

_MAX_SEQUENTIAL = 10_000


@dataclass(frozen=True)
class Forecast:
    """What a hypothesis's planned trials can detect."""

    trials: int
    """Of each arm."""
    alpha: float
    minimum_effect: float
    power: float | None
    """For the minimum effect. None for a score whose spread was not given."""
    detectable: float | None
    """With 80% power. For a score whose spread was not given, in standard deviations."""
    trials_needed: int | None
    """Of each arm, to find the minimum effect with 80% power."""

    @property
    def underpowered(self) -> bool:
        """Whether the chance of finding the minimum effect is under 80%."""
        return self.power is not None and self.power < power.ENOUGH_POWER


def forecast(study: Study, claim: Hypothesis) -> Forecast:
    """A hypothesis's power, if all seeds are equally hard. If they are not, the true power is higher."""
    trials, graded = len(study.trials(claim)) // len(claim.arms), study.is_graded(claim)
    spread = claim.spread or 1.0

    def chance(effect: float, trials: int) -> float:
        if graded:
            return (
                power.t_power(effect, spread / math.sqrt(trials), trials - 1, claim.alpha)
                if trials > 1
                else 0
            )
        if claim.floor is not None:
            return power.floor_power(claim.floor + effect, claim.floor, trials, claim.alpha)
        a, b = power.rates_apart(claim.baseline, effect)
        test = sequential_power if claim.sequential else power.mcnemar_power
        return test(a * (1 - b), b * (1 - a), trials, claim.alpha)

    def enough(trials: int) -> bool:
        return chance(claim.minimum_effect, trials) >= power.ENOUGH_POWER

    detectable = power.detectable(lambda effect: chance(effect, trials), 20 * spread if graded else 1.0)
    if graded and claim.spread is None:
        return Forecast(trials, claim.alpha, claim.minimum_effect, None, detectable, None)
    most = _MAX_SEQUENTIAL if claim.sequential else MAX_TRIALS
    needed = bisect_left(range(most), True, lo=1, key=enough)
    found = chance(claim.minimum_effect, trials)
    return Forecast(
        trials, claim.alpha, claim.minimum_effect, found, detectable, needed if needed < most else None
    )
