"""What a section may call to read benchmarks/results/. Every interval is at 95%."""

import csv
import json
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.robomme.choice_env import SUITES
from groundmem.study import Result
from groundmem.study.analysis import analyse
from groundmem.study.registration import StudyFile
from groundmem.study.stats import compare
from groundmem.study.stats.diagnostics import estimate

__all__ = [
    "SUITES",
    "agreeing",
    "alike",
    "answers",
    "balanced",
    "data",
    "difference",
    "findings",
    "printout",
    "ranked_within_tasks",
    "reliability",
    "rows",
    "trials",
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


def trials(*names):
    """CSV files with a row for each trial, as `groundmem.study.write_results` writes them."""
    return Trials([_result(row) for name in names for row in rows(name)])


def answers(rows, *kinds, **where):
    """Of by-name.json: how the rows of these kinds were answered, as "success / failure / unknown"."""
    said = [row["said"] for row in _chosen(rows, kinds, where)]
    return " / ".join(str(said.count(answer)) for answer in (True, False, None)) if said else ""


def balanced(rows, **where):
    """Balanced accuracy by the side of 0.5 on which a probability lies, as ../shared/score.py has it."""
    good, bad = ([row["probability"] for row in _chosen(rows, [kind], where)] for kind in ("true", "failed"))
    return f"{(np.mean(np.array(good) > 0.5) + np.mean(np.array(bad) < 0.5)) / 2:.2f}" if good and bad else ""


def agreeing(first, second):
    """In how many of the first run's episodes the second gave the same answer."""
    said = {(row["episode"], row["row"]): row["said"] for row in second}
    return f"{sum(row['said'] == said[row['episode'], row['row']] for row in first)} of {len(first)}"


def ranked_within_tasks(rows):
    """In how many pairs of a success and a failure of one task the success has the higher probability."""
    pairs = [
        good["probability"] > bad["probability"]
        for good in _chosen(rows, ["true"], {})
        for bad in _chosen(rows, ["failed"], {"folder": good["folder"], "task": good["task"]})
    ]
    return f"{sum(pairs)} of {len(pairs)}"


def reliability(rows, edges=(0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.01)):
    """For each range of probability, how many of the episodes in it succeeded."""
    episodes = _chosen(rows, ["true", "failed"], {})
    bins = [
        [row["row"] == "true" for row in episodes if low <= row["probability"] < high]
        for low, high in pairwise(edges)
    ]
    return [f"{sum(succeeded)} of {len(succeeded)}" for succeeded in bins]


def _chosen(rows, kinds, where):
    rows = (row for row in rows if row["row"] in kinds)
    return [row for row in rows if all(row[key] in np.atleast_1d(value) for key, value in where.items())]


def difference(found):
    """A `Comparison` in points, with the interval that belongs to its test."""
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*np.multiply([found.difference, *found.interval], 100))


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

    def under(self, group):
        """The tasks that are named GROUP/TASK."""
        return self.on(*(task for task in self.tasks if task.startswith(f"{group}/")))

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
