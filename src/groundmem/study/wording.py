"""Statistics in words, the same in a terminal and in a report."""

import math

from groundmem.study.analysis import Finding
from groundmem.study.design import Hypothesis
from groundmem.study.stats import Comparison
from groundmem.study.stats.power import Forecast

_UNDETECTABLE = "none: these trials are too few or too alike to find any effect with 80% power"


def _p_value(p: float) -> str:
    return f"{p:.3g}" if p >= 1e-3 else f"{p:.2e}"


def size(value: float, measure: str | None = "success", sign: str = "") -> str:
    """A difference, with its unit."""
    return f"{100 * value:{sign}.1f} points" if measure in (None, "success") else f"{value:{sign}.3g}"


def _interval(bounds: tuple[float, float], measure: str) -> str:
    return " to ".join(size(bound, measure).removesuffix(" points") for bound in bounds)


def _difference(found: Comparison) -> str:
    kind = "paired interval" if found.unpaired_interval else "interval"
    bounds = _interval(found.interval, found.measure)
    is_plain = math.isclose(found.difference, found.means[0] - found.means[1], abs_tol=1e-9)
    scope = "" if is_plain else " within tasks"
    return f"{size(found.difference, found.measure, '+')}{scope}, 95% {kind} {bounds}"


def _means(found: Comparison) -> list[str]:
    def mean(value: float, trials: int, unknown: int) -> str:
        if not trials:
            return f"{value:.1%}"
        if found.z is not None:
            doubt = f", {unknown} unknown" if unknown else ""
            return f"{round(value * trials)} of {trials} ({value:.1%}){doubt}"
        return f"mean {value:{'.1%' if found.measure == 'success' else '.4g'}} of {trials}"

    return [mean(*arm) for arm in zip(found.means, found.trials, found.unknown, strict=True)]


def _tests(found: Comparison) -> dict[str, str]:
    """Each test's result, the governing one first."""
    lines = {found.test: f"p = {_p_value(found.p)}"}
    if found.z is not None:
        name, p = (found.test, found.p) if found.z_p is None else ("z", found.z_p)
        lines[name] = f"z = {found.z:.3f}, p = {_p_value(p)}"
    if found.mcnemar_p is not None and found.discordant:
        counts = " and ".join(map(str, found.discordant))
        lines["McNemar"] = f"{counts} discordant pairs, p = {_p_value(found.mcnemar_p)}"
    if found.unpaired_interval:
        lines["z"] += f"; 95% unpaired interval {_interval(found.unpaired_interval, found.measure)}"
    if found.rank_p is not None:
        lines["rank"] = f"p = {_p_value(found.rank_p)}"
    if found.test == "sequential":
        lines[found.test] += "; the other tests and the interval do not allow for stopping early"
    if any(found.unknown):
        lines[found.test] = f"p = {_p_value(found.p)} at most, however the unknown trials ended"
    return {f"{name} test": line for name, line in lines.items()}


def _detectable(found: Comparison) -> str:
    if found.detectable is None:
        return _UNDETECTABLE
    return f"{size(found.detectable, found.measure)}, with 80% power at alpha {found.alpha:.3g}"


def details(found: Comparison, recounts: dict[str, Comparison]) -> list[tuple[str, str]]:
    """A comparison as labelled lines."""
    (governing, result), *checks = _tests(found).items()
    ruling = f"{'' if found.significant else 'not '}significant at alpha {found.alpha:.3g}"
    low, high = found.interval
    if not found.significant and found.test != "sequential" and (low > 0 or high < 0):
        ruling += ", a stricter rule than the interval's"
    return [
        *zip(found.arms, _means(found), strict=True),
        ("difference", _difference(found)),
        (governing, f"{result} (governs: {ruling})"),
        *checks,
        *([("pairing", found.pairing)] if found.pairing else []),
        ("smallest detectable effect", _detectable(found)),
        *((f"without {flag}", _recount(found, again)) for flag, again in recounts.items()),
    ]


def _recount(found: Comparison, again: Comparison) -> str:
    warning = "" if again.significant == found.significant else ": the conclusion depends on those trials"
    return f"{_difference(again)}, p = {_p_value(again.p)}{warning}"


def claim(hypothesis: Hypothesis) -> str:
    """A hypothesis as one sentence."""
    rival = hypothesis.arms[-1] if hypothesis.floor is None else f"a floor of {hypothesis.floor:.1%}"
    measure = f" in {hypothesis.score}" if hypothesis.score else ""
    tasks = f" on {', '.join(hypothesis.tasks)}" if hypothesis.tasks else ""
    effect = size(hypothesis.minimum_effect, hypothesis.score)
    return f"Claim: {hypothesis.arms[0]} beats {rival} by at least {effect}{measure}{tasks}."


def finding(found: Finding) -> list[tuple[str, str]]:
    """A finding as labelled lines."""
    lines = details(found.comparison, found.recounts) if found.comparison else []
    if found.power is not None:
        lines.append(("power for the minimum effect", f"{found.power:.0%}"))
    if found.gap_closed is not None:
        lines.append(("gap to the teacher closed", f"{found.gap_closed:.0%} (exploratory)"))
    if probe := found.probe_correlation:
        line = f"r = {probe.r:.2f}, where chance gives up to {probe.chance:.2f} either way (exploratory)"
        lines.append(("probe residuals", line))
    return lines


def forecast(hypothesis: Hypothesis, plan: Forecast) -> list[tuple[str, str]]:
    """A forecast as labelled lines."""
    reach = _UNDETECTABLE if plan.detectable is None else size(plan.detectable, hypothesis.score)
    lines = [("trials of each arm", f"{plan.trials}, at alpha {plan.alpha:.3g}")]
    if plan.power is None:
        reach = _UNDETECTABLE if plan.detectable is None else f"{plan.detectable:.2f} standard deviations"
        return [*lines, ("smallest detectable effect", reach), ("power", "unknown until `spread` is given")]
    return [
        *lines,
        ("smallest detectable effect", reach),
        ("power for the minimum effect", f"{plan.power:.0%}{': underpowered' if plan.underpowered else ''}"),
        ("trials needed for 80% power", f"{plan.trials_needed or 'too many to plan'}"),
    ]
