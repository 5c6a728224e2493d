"""What a section may call to read benchmarks/results/. Every interval is at 95%."""

import csv
import json
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from groundmem.sim.robomme.installed import SUITES
from groundmem.study import Result
from groundmem.study.analysis import analyse
from groundmem.study.registration import StudyFile
from groundmem.study.stats import compare
from groundmem.study.stats.diagnostics import estimate

__all__ = [
    "SUITES",
    "alike",
    "data",
    "difference",
    "findings",
    "printout",
    "rows",
    "totals",
    "trials",
    "without_each_robot",
]

BENCHMARKS = Path(__file__).parents[1]
RESULTS = BENCHMARKS / "results"


def printout(name, start=0, stop=None):
    """Lines of a text file, as a code block."""
    lines = (RESULTS / name).read_text(encoding="utf-8").splitlines()[start:stop]
    return "\n".join(["```text", *(line.rstrip() for line in lines), "```"])


def data(name):
    """A JSON file."""
    return json.loads((RESULTS / name).read_text(encoding="utf-8"))


def rows(name):
    """A CSV file, as a dict of texts for each row."""
    with (RESULTS / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def alike(rows, *columns):
    """How many rows have the same in each of these columns as in its `official_` one."""
    return sum(all(row[column] == row[f"official_{column}"] for column in columns) for row in rows)


def trials(name):
    """A CSV file with a row for each trial, as `groundmem.study.write_results` writes it."""
    return Trials([_result(row) for row in rows(name)])


def totals(by_robot, robots=None):
    """Of by-name.json: for each row, such as "26 of 29". `false` adds up the three kinds of false case."""
    sums = _sums(by_robot, robots or [robot for robot in by_robot if robot != "libero"])
    return defaultdict(str, {row: f"{accepted} of {cases}" for row, (accepted, cases) in sums.items()})


def without_each_robot(variants):
    """The `totals` when each real robot is scored by the variant that is best on the others."""

    def errors(variant, robots):
        sums = _sums(variant, robots)
        missed = sum(sums[row][1] - sums[row][0] for row in ("true", "true, relative", "good grasp"))
        return missed + 2 * (sums["false"][0] + sums["empty grasp"][0])

    real = [robot for robot in variants[0] if robot != "libero"]
    others = {robot: [other for other in real if other != robot] for robot in real}
    return totals({robot: min(variants, key=lambda v: errors(v, others[robot]))[robot] for robot in real})


def _sums(by_robot, robots):
    sums = defaultdict(lambda: np.zeros(2, int))
    for robot in robots:
        for row, counts in by_robot[robot].items():
            sums[row] += counts
            sums["false"] += np.array(counts) * (row in ("failed", "wrong target", "wrong object"))
    return sums


def difference(found):
    """A `Comparison` in points, with the interval that belongs to its test."""
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(
        *np.multiply([found.difference, *found.governing_interval], 100)
    )


def findings(study, name):
    """What the rules of a study file, given from benchmarks/, say of its hypotheses."""
    design = StudyFile(BENCHMARKS / study).study
    found = analyse(design, trials(name).results, registered=design.hypotheses).findings
    return [finding for finding in found if finding.hypothesis]


@dataclass(frozen=True)
class Trials:
    """Some trials of a benchmark. The measure "failure" is 1 minus success."""

    results: list[Result]

    @property
    def tasks(self):
        return list(dict.fromkeys(result.task for result in self.results))

    def on(self, *tasks):
        return Trials([result for result in self.results if result.task in tasks])

    def values(self, arm, measure="success"):
        values = [result.value(measure) for result in self.results if result.arm == arm]
        return np.array([value for value in values if value is not None])

    def fraction(self, arm):
        """Such as "47/50"."""
        return f"{self.values(arm).sum():.0f}/{len(self.values(arm))}"

    def count(self, arm):
        """Such as "47/50 (84% to 98%)"."""
        values = self.values(arm)
        return "{:.0f}/{} ({:.0%} to {:.0%})".format(values.sum(), len(values), *estimate(values).interval)

    def percent(self, arm, measure="success"):
        """Such as "46.0 (41.2 to 50.9)"."""
        found = estimate(self.values(arm, measure))
        return "{:.1f} ({:.1f} to {:.1f})".format(*np.clip([found.mean, *found.interval], 0, 1) * 100)

    def lead(self, a, b, measure=None):
        """Arm a minus arm b, in points."""
        return difference(compare(self.results, a, b, score=measure))

    def ratio(self, a, b, measure):
        """Arm a's mean over arm b's, with a bootstrap interval over the paired trials."""
        ours, theirs = self.values(a, measure), self.values(b, measure)
        draws = np.random.default_rng(0).integers(len(ours), size=(10_000, len(ours)))
        low, high = np.percentile(ours[draws].sum(axis=1) / theirs[draws].sum(axis=1).clip(1e-9), [2.5, 97.5])
        return f"{ours.sum() / theirs.sum():.2f} ({low:.2f} to {high:.2f})"

    def correlation(self, a, b, measure):
        return float(np.corrcoef(self.values(a, measure), self.values(b, measure))[0, 1])


def _result(row):
    texts = {name: row.pop(name, "") for name in ("task", "arm", "seed", "flag", "note")}
    numbers = {name: float(cell) for name, cell in row.items() if cell}
    start = [numbers.pop(name) for name in list(numbers) if name.startswith("start_")]
    success = numbers.pop("success")
    whole_run = [] if success in (0, 1) else [success]
    result = Result(success, start, numbers | {"failure": 1 - success}, whole_run, **texts)
    return replace(result, seed=int(result.seed))
