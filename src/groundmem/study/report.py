"""A study as one HTML file that needs nothing else, and its figures."""

import base64
import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from statistics import fmean
from typing import Any

import numpy as np

from groundmem.errors import require
from groundmem.study import wording
from groundmem.study.analysis import VERDICTS, Analysis, Finding
from groundmem.study.design import Study
from groundmem.study.pages import render
from groundmem.study.registration import Revision
from groundmem.study.stats.diagnostics import by_arm, estimate
from groundmem.study.trial import Result

require("matplotlib", "study")

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "groundmem",  # The same results give the same file.
    "text.parse_math": False,  # An arm's name may hold a $.
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "axes.edgecolor": "#c5ccd6",
    "axes.labelcolor": "#5d6877",
    "grid.color": "#eceff3",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
}

_INK, _GREY = "#1c2430", "#8793a3"
_ARM_COLOURS = ["#8793a3", "#e08a1e", "#2563b8", "#17945a", "#b5499b", "#bd3a2b", "#36a9c9", "#6b4fbb"]
_VERDICT_COLOURS = {"supported": "#17794a", "refuted": "#bd3a2b", "reversed": "#bd3a2b", "exploratory": _GREY}

Colours = Mapping[str, str]
Curves = dict[str, dict[float, list[float]]]
"""By arm and by place on the horizontal axis, each trial's success there."""


def report(study: Study, results: Sequence[Result], analysis: Analysis, revisions: Sequence[Revision]) -> str:
    """The text of the study's HTML report."""
    colour = dict(zip(study.arms, cycle(_ARM_COLOURS)))
    contrasts = [f for f in analysis.findings if f.comparison and f.comparison.measure == "success"]
    counted, runs = _by_repetitions(study, results), _by_episode(results)
    probed = analysis.measures.get("probe", {})
    figures = {
        "differences": contrasts and _figure(0.8 + 0.36 * len(contrasts), _plot_differences, contrasts),
        "rates": _figure(3, _plot_rates, analysis, colour),
        "repetitions": counted and _figure(3.3, _plot_curves, counted, colour, "repetitions"),
        "learning": runs and _figure(3.3, _plot_curves, runs, colour, "episodes into the run"),
        "probe": probed and _figure(1.1 + 0.5 * len(probed), _plot_probe, results, colour),
    }
    return render(
        "groundmem.study",
        "report.html",
        analysis=analysis,
        plots=figures,
        revisions=[revision.public for revision in revisions],
        flagged=[result for result in results if result.flag],
        verdicts=VERDICTS,
        wording=wording,
    )


def _by_repetitions(study: Study, results: Sequence[Result]) -> Curves:
    """Of the results whose repetition count is known: from a measure of that seed, or from the task."""
    measured = {(r.task, r.seed): r.measures["repetitions"] for r in results if "repetitions" in r.measures}
    curves: Curves = defaultdict(lambda: defaultdict(list))
    for result in results:
        count = measured.get((result.task, result.seed), study.tasks[result.task].get("repetitions"))
        if isinstance(count, int | float):
            curves[result.arm][count].append(result.success)
    return curves


def _by_episode(results: Sequence[Result]) -> Curves:
    """Each run gives one value for a block of episodes, since its episodes are not independent."""
    longest = max((len(result.curve) for result in results), default=0)
    block = max(1, longest // 15)
    curves: Curves = defaultdict(lambda: defaultdict(list))
    for result in results:
        for at in range(0, len(result.curve), block):
            curves[result.arm][min(at + block, longest)].append(fmean(result.curve[at : at + block]))
    return curves


def _figure(inches: float, draw: Callable[..., None], *data: Any) -> str:
    """A figure of that height, as the address of an image."""
    svg = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts draw the text.
        figure = Figure(figsize=(10.5, inches), layout="constrained")
        draw(figure.subplots(), *data)
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _plot_differences(axes: Axes, findings: Sequence[Finding]) -> None:
    """Draw each finding's difference in success, with its interval and its minimum effect."""
    for row, finding in enumerate(findings):
        if found := finding.comparison:
            colour = _VERDICT_COLOURS.get(finding.verdict, "#c08a14")
            axes.plot(np.multiply(found.interval, 100), [row, row], color=colour, linewidth=2.5)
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


def _plot_rates(axes: Axes, analysis: Analysis, colour: Colours) -> None:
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


def _plot_curves(axes: Axes, curves: Curves, colour: Colours, along: str) -> None:
    """Draw each arm's success rate as a line, with a band for its interval."""
    for arm, points in curves.items():
        places = sorted(points)
        found = [estimate(points[place]) for place in places]
        low, high = np.transpose([one.interval for one in found])
        axes.plot(places, [one.mean for one in found], "o-", color=colour[arm], label=_short(arm))
        axes.fill_between(places, low, high, color=colour[arm], alpha=0.13, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(title=f"Success by {along}", xlabel=along)
    _success_axis(axes)


def _plot_probe(axes: Axes, results: Sequence[Result], colour: Colours) -> None:
    """Draw each trial's measure `probe`, with each arm's mean and standard deviation."""
    arms = by_arm(results, "probe")
    jitter = np.random.default_rng(0)
    for row, (arm, values) in enumerate(arms.items()):
        found, shown = estimate(values), values[:500]
        axes.plot(shown, row + jitter.uniform(-0.25, 0.25, len(shown)), ".", color=colour[arm], alpha=0.5)
        axes.errorbar(found.mean, row, xerr=found.spread, fmt="o", color=_INK, capsize=4)
    _rows(axes, list(arms))
    axes.set(title="Probe: every trial, and each arm's mean ± standard deviation", xlabel="probe")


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
