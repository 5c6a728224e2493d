"""Statistics in words, the same in a terminal and in a report."""

from groundmem.study.stats import Comparison


def p_value(p: float) -> str:
    return f"{p:.3g}" if p >= 1e-3 else f"{p:.2e}"


def size(value: float, measure: str | None = "success", sign: str = "") -> str:
    """A difference, with its unit."""
    return f"{100 * value:{sign}.1f} points" if measure in (None, "success") else f"{value:{sign}.3g}"


def difference(found: Comparison) -> str:
    low, high = (size(bound, found.measure).removesuffix(" points") for bound in found.interval)
    return f"{size(found.difference, found.measure, '+')}, 95% interval {low} to {high}"


def means(found: Comparison) -> list[str]:
    def mean(value: float, trials: int) -> str:
        if not trials:
            return f"{value:.1%}"
        if found.z is not None:
            return f"{round(value * trials)} of {trials} ({value:.1%})"
        return f"mean {value:{'.1%' if found.measure == 'success' else '.4g'}} of {trials}"

    return [mean(*arm) for arm in zip(found.means, found.trials, strict=True)]


def tests(found: Comparison) -> dict[str, str]:
    """Each test's result, the governing one first."""
    lines = {found.test: f"p = {p_value(found.governing_p)}"}
    if found.z is not None:
        lines["floor" if found.test == "floor" else "z"] = f"z = {found.z:.3f}, p = {p_value(found.p)}"
    if found.mcnemar_p is not None and found.discordant:
        counts = " and ".join(map(str, found.discordant))
        lines["McNemar"] = f"{counts} discordant pairs, p = {p_value(found.mcnemar_p)}"
    if found.rank_p is not None:
        lines["rank"] = f"p = {p_value(found.rank_p)}"
    if found.test == "sequential":
        lines[found.test] += "; the other tests and the interval do not allow for stopping early"
    return {f"{name} test": line for name, line in lines.items()}


def reach(found: Comparison) -> str:
    if found.detectable is None:
        return "none: these trials are too few or too alike to find any effect with 80% power"
    return f"{size(found.detectable, found.measure)}, with 80% power at alpha {found.alpha:.3g}"


def details(found: Comparison, recounts: dict[str, Comparison]) -> list[tuple[str, str]]:
    """A comparison as labelled lines."""
    (governing, result), *checks = tests(found).items()
    ruling = f"{'' if found.significant else 'not '}significant at alpha {found.alpha:.3g}"
    return [
        *zip(found.arms, means(found), strict=True),
        ("difference", difference(found)),
        (governing, f"{result} (governs: {ruling})"),
        *checks,
        *([("pairing", found.pairing)] if found.pairing else []),
        ("smallest detectable effect", reach(found)),
        *(
            (f"without {flag}", f"{difference(again)}, p = {p_value(again.governing_p)}")
            for flag, again in recounts.items()
        ),
    ]
