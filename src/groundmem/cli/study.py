"""`groundmem study`, which plans, locks, runs and reports a study, and `compare`, for trials run anywhere."""

import json
import sys
from collections import Counter
from contextlib import redirect_stdout, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from groundmem.cli.options import Json
from groundmem.cli.terminal import Meter, plain, print_lines, tell
from groundmem.errors import StudyError
from groundmem.study import Result, runner, write_results
from groundmem.study.manual import Operator
from groundmem.study.registration import Revision, StudyFile
from groundmem.study.runner import Journal, finished
from groundmem.study.sheet import read_results

app = typer.Typer(no_args_is_help=True, help="Plan, lock, run and report a pre-registered study.")

File = Annotated[Path, typer.Argument(metavar="FILE", help="The study's TOML file.")]


@app.command()
def power(path: File, as_json: Json = False) -> None:
    """Say what the design can detect, before it runs."""
    from groundmem.study import wording
    from groundmem.study.stats.power import forecast

    study = StudyFile(path).study
    if not study.hypotheses:
        raise StudyError(f"{path} has no hypotheses. Add [hypotheses.NAME] with arms and minimum_effect.")
    plans = {name: forecast(study, claim) for name, claim in study.hypotheses.items()}
    if as_json:
        print(json.dumps({name: asdict(plan) for name, plan in plans.items()}))
        return
    for name, claim in study.hypotheses.items():
        print(plain(f"{name}. {wording.claim(claim)}"))
        print_lines(wording.forecast(claim, plans[name]), indent="  ")


@app.command()
def lock(path: File, as_json: Json = False) -> None:
    """Pin the file, the code, the buffers and the servers."""
    _print_revision(StudyFile(path).lock(), as_json)


@app.command()
def amend(
    path: File,
    reason: Annotated[str, typer.Option(help="What changed, and why.")],
    keep_results: Annotated[
        bool, typer.Option("--keep-results", help="Vouch that new code or stores change no earlier trial.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Record a change to a locked study, with its date."""
    _print_revision(StudyFile(path).amend(reason, keep_results), as_json)


@app.command()
def run(
    path: File,
    workers: Annotated[int, typer.Option(min=1, help="Local processes.")] = 1,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    manual: Annotated[bool, typer.Option("--manual", help="Blinded trials, judged by an operator.")] = False,
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="Where the table of results goes.")] = None,
    as_json: Json = False,
) -> None:
    """Run the trials that have no result yet."""
    if manual + bool(ray) + (workers > 1) > 1:
        raise StudyError("Choose one of --workers, --ray and --manual.")
    file = StudyFile(path)
    file.pin_servers()
    if not file.revisions:
        tell(f"{path} is not locked, so its results will be exploratory.")
    journal, trials, out = file.journal(), file.study.trials(), out or file.beside("results.csv")
    with redirect_stdout(sys.stderr):  # Ray and users' code print too.
        if manual:
            _run_by_hand(file, journal)
        else:
            _run_with_progress(file, journal, workers, ray, quiet=as_json)
    results = finished(trials, journal)
    write_results(out, results)
    file.check()  # A trial may have written to its buffer.
    flags = Counter(result.flag for result in results if result.flag)
    if as_json:
        print(json.dumps({"planned": len(trials), "done": len(results), "flags": flags, "results": str(out)}))
    else:
        flagged = "".join(f", {count} {flag}" for flag, count in flags.items())
        early = "; the sequential test needs no more" if len(results) < len(trials) and not manual else ""
        print(plain(f"{len(results)} of {len(trials)} trials done{flagged}{early}. Results: {out}"))
    if results and flags["crashed"] == len(results):
        raise StudyError(
            plain(f"Every trial crashed: {results[0].note}\nFix that, then delete {journal.path}.")
        )


@app.command()
def report(
    path: File,
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="Where the HTML file goes.")] = None,
    as_json: Json = False,
) -> None:
    """Apply the locked rules, and write one self-contained HTML file."""
    from groundmem.study import wording
    from groundmem.study.analysis import analyse
    from groundmem.study.report import report as html

    file = StudyFile(path)
    file.check(running=False)
    study, journal, out = file.study, file.journal(), out or file.beside("report.html")
    if not (results := finished(study.trials(), journal)):
        raise StudyError(f"{path} has no results yet. Start with: groundmem study run {path}")
    analysis = analyse(study, results, [name for name in study.hypotheses if file.registered(name, journal)])
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(html(study, results, analysis, file.revisions), encoding="utf-8")
    if as_json:
        print(json.dumps(analysis.to_dict() | {"report": str(out)}))
        return
    for finding in [finding for finding in analysis.findings if finding.hypothesis] or analysis.findings:
        print(plain(f"{finding.name}: {finding.verdict}"))
        print_lines(wording.finding(finding), indent="  ")
    print(plain(f"Report: {out}"))


def compare(
    results: Annotated[
        Path, typer.Argument(help="CSV or xlsx with arm, success, and optionally seed and task.")
    ],
    arms: Annotated[
        tuple[str, str] | None, typer.Option(metavar="A B", help="The difference is A minus B.")
    ] = None,
    score: Annotated[str | None, typer.Option(help="A column of graded scores, instead of success.")] = None,
    task: Annotated[str | None, typer.Option(help="Only the rows of this task.")] = None,
    alpha: Annotated[float, typer.Option(help="The error rate.")] = 0.05,
    sequential: Annotated[
        bool, typer.Option("--sequential", help="A test that may be asked again after every pair.")
    ] = False,
    unpaired: Annotated[bool, typer.Option("--unpaired", help="Ignore the seeds.")] = False,
    as_json: Json = False,
) -> None:
    """Tell whether one arm did better than another, and what the trials could have shown."""
    sheet = read_results(results, arms, score=score, task=task, paired=not unpaired)

    from groundmem.study import stats, wording

    a, b = sheet.arms
    test = partial(stats.compare, a=a, b=b, score=sheet.score, alpha=alpha, sequential=sequential)
    found, recounts = test(sheet.results), stats.recount(sheet.results, test)
    flags = Counter(result.flag for result in sheet.results if result.flag)
    if as_json:
        again = {flag: comparison.to_dict() for flag, comparison in recounts.items()}
        print(json.dumps(found.to_dict() | {"flags": flags, "recounts": again, "other_arms": sheet.others}))
        return
    lines = wording.details(found, recounts)
    for label, counts in (("flagged trials", flags), ("rows of other arms", sheet.others)):
        if counts:
            lines.append((label, ", ".join(f"{count} {name}" for name, count in counts.items())))
    print_lines(lines)


def _print_revision(revision: Revision, as_json: bool) -> None:
    revision = revision.public
    if as_json:
        print(json.dumps(msgspec.to_builtins(revision)))
        return
    action = f"Amended {', '.join(revision.changed)} on" if revision.changed else "Locked"
    print(plain(f"{action} {revision.date}, after {revision.trials_done} trials."))
    print_lines([(name, digest[:16]) for name, digest in revision.pins.items()], indent="  ")
    if revision.outdates and revision.trials_done:
        print("Those trials ran on other code or data. They will run again, and be exploratory.")


def _run_with_progress(file: StudyFile, journal: Journal, workers: int, ray: str | None, quiet: bool) -> None:
    with Meter(len(file.study.trials()), "trials") as meter:

        def watch(result: Result) -> None:
            if result.flag == "crashed" and not quiet:
                with meter.step():
                    print(plain(f"{result.task}, {result.arm}, seed {result.seed} crashed: {result.note}"))
            else:
                meter.advance()

        runner.run(file.study, workers=workers, ray=ray, journal=journal, watch=watch)


def _run_by_hand(file: StudyFile, journal: Journal) -> None:
    def ask(question: str) -> str:
        tell(question, end="")
        return input()

    operator, key = Operator(file.study, journal.salt, ask, tell), file.beside("key.csv")
    operator.write_key(key)
    tell(f"{key} tells which arm each trial's code means. Keep it, and the results, from the operator.")
    with suppress(EOFError):  # The operator has stopped for now.
        runner.run_on(operator, file.study, journal)
