"""`groundmem evaluate`: a success rate for each log, corrected by a few labels."""

import os
import sys
from contextlib import redirect_stdout
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from groundmem.cli import options
from groundmem.cli.episodes import JudgeFlags, reporting
from groundmem.cli.inspect import browse
from groundmem.cli.options import with_flags
from groundmem.cli.terminal import Meter, plain, print_lines
from groundmem.errors import StoreError, without_secrets

if TYPE_CHECKING:
    from groundmem.study.evaluation import Scores, Tally

_SHOWN = 5
"""Failures and episodes to label that the terminal lists."""


@with_flags
def evaluate(
    logs: Annotated[list[Path], typer.Argument(help="A log for each arm, which is named by its folder.")],
    flags: JudgeFlags,
    memory: Annotated[
        str, typer.Option(help="The store that keeps the verdicts and labels. It is made if need be.")
    ] = "evaluation.mem",
    labels: Annotated[Path | None, typer.Option(help="A table with the columns episode and success.")] = None,
    review: Annotated[
        bool, typer.Option("--review", help="Label in a browser, and then get the rates.")
    ] = False,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The HTML report.")] = Path("evaluation.html"),
    workers: options.Workers = 1,
    as_json: options.Json = False,
) -> None:
    """Score each log's rollouts, and say which to label. Run it again to resume, or to use new labels."""
    from groundmem.curate.evaluating import Evaluation, state_of
    from groundmem.logs import find_log
    from groundmem.memory import Memory
    from groundmem.plans import Plan
    from groundmem.study.evaluation import report, score
    from groundmem.study.sheet import read_labels

    if memory == ":memory:":
        raise StoreError("An evaluation keeps its work in a store. Give --memory a file.")
    found, given = [find_log(log, flags.episodes) for log in logs], read_labels(labels) if labels else {}
    files = {name: state_of(getattr(flags, name)) for name in ("robot", "plan", "verifier", "examples")}
    judged_by = vars(flags) | files | {"episodes": None}
    settings = repr((judged_by, os.environ.get("GROUNDMEM_DETECTOR"), version("groundmem")))
    instruction = Plan.load(flags.plan).task if flags.plan else flags.instruction
    replay_of = cache(partial(flags.replay, memory=memory))

    def judge(due: set[str]) -> None:
        with Meter(len(due)) as meter:
            for _ in evaluation.judge(due, replay_of, workers):
                meter.advance()

    notes = sys.stderr if as_json else sys.stdout
    with reporting() as on_error, Memory(memory) as store:
        if review and store.read_only:
            raise StoreError("This store is frozen, so its episodes cannot be labelled. Leave out --review.")
        evaluation = Evaluation(store, found, settings, instruction, on_error)
        if given:  # An episode is judged before it gets its label, or the judge's error could not be known.
            judge(evaluation.due(anew=False))
            evaluation.label(given)
        judge(evaluation.due(anew=True))
        if review:
            with redirect_stdout(notes):
                browse(store, memory, page="/review")
        scores = score(evaluation.rollouts)
        out.write_text(report(scores, store), encoding="utf-8", errors="replace")
        if as_json:
            print(msgspec.json.encode(scores).decode(), flush=True)
        else:
            _print(scores)
        kept = f"The report is {out}. Verdicts and labels are kept in {without_secrets(memory)}."
        print(plain(kept), file=notes)


def _print(scores: "Scores") -> None:
    for name, arm in scores.arms.items():
        print(plain(f"{name}: {_rate(arm)}"))
        lines = [("outcomes", f"{arm.succeeded} succeeded, {arm.failed} failed, {arm.unknown} unknown")]
        if waiting := arm.labelled - arm.sampled:
            lines.append(
                ("labels", f"{waiting} out of order, which will correct the rate once the order gets there")
            )
        if arm.judge:
            lines.append(("judge", f"wrong on {_share(arm.judge.rate, arm.judge.interval)} of the episodes"))
        if len(arm.tasks) > 1:
            lines += [("task", f"{task}: {_rate(tally)}") for task, tally in arm.tasks.items() if task]
        lines += [
            (f"{one.count} failed", f"{one.subgoal or one.task}: {one.reason}")
            for one in arm.failures[:_SHOWN]
        ]
        print_lines(lines, indent="  ")
    for one in scores.comparisons:
        basis = "corrected by labels" if one.corrected else "only the judge's"
        share = _share(one.difference, one.interval, "+.0%")
        print(plain(f"{' minus '.join(one.arms)}, within tasks: {share}, {basis}"))
    if scores.to_label:
        print(plain(f"Label these next, with --review or --labels: {', '.join(scores.to_label[:_SHOWN])}"))


def _rate(tally: "Tally") -> str:
    basis = f"corrected by {tally.sampled} labelled" if tally.sampled else "only the judge's"
    return f"{_share(tally.rate, tally.interval)} of {tally.episodes}, {basis}"


def _share(value: float, interval: tuple[float, float], form: str = ".0%") -> str:
    return f"{value:{form}} ({interval[0]:{form}} to {interval[1]:{form}})"
