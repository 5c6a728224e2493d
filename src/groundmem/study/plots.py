"""The report's figures. Each function draws on the axes that it is given."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from groundmem.study.analysis import Analysis, Finding
from groundmem.study.stats.diagnostics import Estimate, by_arm, estimate
from groundmem.study.trial import Result

_INK, _GREY = "#1c2430", "#8793a3"
_ARMS = ["#8793a3", "#e08a1e", "#2563b8", "#17945a", "#b5499b", "#bd3a2b", "#36a9c9", "#6b4fbb"]
_VERDICTS = {"supported": "#17794a", "refuted": "#bd3a2b", "reversed": "#bd3a2b", "exploratory": _GREY}

Colours = Mapping[str, str]


def colours(arms: Sequence[str]) -> Colours:
    """A colour for each arm."""
    return {arm: _ARMS[index % len(_ARMS)] for index, arm in enumerate(arms)}


def differences(axes: Axes, findings: Sequence[Finding]) -> None:
    """Draw each finding's difference in success, with its interval and its minimum effect."""
    for row, finding in enumerate(findings):
        if found := finding.comparison:
            colour = _VERDICTS.get(finding.verdict, "#c08a14")
            axes.plot(np.multiply(found.governing_interval, 100), [row, row], color=colour, linewidth=2.5)
            axes.plot(100 * found.difference, row, "o", color=colour, markersize=8)
            axes.text(
                1.02, row, finding.verdict, color=colour, va="center", transform=axes.get_yaxis_transform()
            )
        if finding.hypothesis:
            axes.plot(100 * finding.hypothesis.minimum_effect, row, "|", color=_INK, markersize=14)
    axes.axvline(0, color=_GREY, linewidth=1)
    _rows(axes, [finding.name for finding in findings])
    marked = "; the tick is the minimum effect" if any(finding.hypothesis for finding in findings) else ""
    axes.set_xlabel(f"difference in success, points{marked}")


def rates(axes: Axes, analysis: Analysis, colour: Colours) -> None:
    """Draw each arm's success rate on each task as a bar, with its interval."""
    width = 0.8 / max(len(analysis.arms), 3)
    for index, arm in enumerate(analysis.arms):
        offset = (index - (len(analysis.arms) - 1) / 2) * width
        found = {at + offset: arms[arm] for at, arms in enumerate(analysis.tasks.values()) if arm in arms}
        means = [each.mean for each in found.values()]
        axes.bar(list(found), means, width * 0.88, color=colour[arm], label=_short(arm))
        axes.vlines(list(found), *np.transpose([each.interval for each in found.values()]), color=_INK)
    axes.set_xticks(range(len(analysis.tasks)), map(_short, analysis.tasks))
    axes.tick_params(axis="x", labelrotation=30 if len(analysis.tasks) > 6 else 0)
    axes.set_xlim(-0.6, len(analysis.tasks) - 0.4)
    axes.xaxis.grid(False)
    _success_axis(axes)


def repetitions(axes: Axes, results: Sequence[Result], colour: Colours) -> None:
    """Draw each arm's success rate against the measure `repetitions`."""
    counts = sorted({result.measures["repetitions"] for result in results})
    for arm in dict.fromkeys(result.arm for result in results):
        groups = {
            n: [r.success for r in results if (r.arm, r.measures["repetitions"]) == (arm, n)] for n in counts
        }
        _line(axes, {n: estimate(group) for n, group in groups.items() if group}, arm, colour, "o")
    axes.set(title="Success by repetition count", xlabel="repetitions")
    _success_axis(axes)


def learning(axes: Axes, results: Sequence[Result], colour: Colours) -> None:
    """Draw each arm's learning curve. The band is an interval over runs, not over episodes."""
    longest = max(len(result.curve) for result in results)
    block = max(1, longest // 15)
    for arm in dict.fromkeys(result.arm for result in results):
        curves = [result.curve for result in results if result.arm == arm]
        points: dict[float, Estimate] = {
            min(at + block, longest): estimate([np.mean(c[at : at + block]) for c in curves if len(c) > at])
            for at in range(0, max(map(len, curves)), block)
        }
        _line(axes, points, arm, colour, "")
    axes.set(title="Learning curves, with intervals over runs", xlabel="episodes into the run")
    _success_axis(axes)


def probe(axes: Axes, results: Sequence[Result], colour: Colours) -> None:
    """Draw each trial's measure `probe`, with each arm's mean and standard deviation."""
    arms = by_arm(results, "probe")
    jitter = np.random.default_rng(0)
    for row, (arm, values) in enumerate(arms.items()):
        found, shown = estimate(values), values[:500]
        axes.plot(shown, row + jitter.uniform(-0.25, 0.25, len(shown)), ".", color=colour[arm], alpha=0.5)
        axes.errorbar(found.mean, row, xerr=found.spread, fmt="o", color=_INK, capsize=4)
    _rows(axes, list(arms))
    axes.set(title="Probe: every trial, and each arm's mean ± standard deviation", xlabel="probe")


def _line(axes: Axes, points: Mapping[float, Estimate], arm: str, colour: Colours, marker: str) -> None:
    means = [found.mean for found in points.values()]
    low, high = np.transpose([found.interval for found in points.values()])
    axes.plot(list(points), means, marker=marker, color=colour[arm], linewidth=2, label=_short(arm))
    axes.fill_between(list(points), low, high, color=colour[arm], alpha=0.13, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), map(_short, labels))
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.yaxis.grid(False)


def _success_axis(axes: Axes) -> None:
    axes.set(ylim=(0, 1.03), ylabel="success")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)


def _short(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= 40 else f"{name[:39]}…"
