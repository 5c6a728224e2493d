"""`groundmem track`: replay recordings through the progress loop."""

import json
import sys
from pathlib import Path
from typing import Annotated, TextIO

import msgspec
import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from groundmem.cli.episodes import JudgeFlags, reporting
from groundmem.cli.options import Json, Log, Workers, with_flags
from groundmem.cli.terminal import Meter, plain, tell
from groundmem.curate.tracking import Summary, trouble
from groundmem.curate.videos import Videos
from groundmem.episode import EpisodeRecord
from groundmem.errors import Error, LogError
from groundmem.logs import find_log, map_log
from groundmem.memory import Memory
from groundmem.memory.search.wording import OUTCOMES

_STYLES = {"achieved": "green", "failed": "red", "unknown": "yellow"}


@with_flags
def track(
    log: Log,
    flags: JudgeFlags,
    video: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Draw the boxes and verdicts into this MP4.")
    ] = None,
    memory: Annotated[
        str | None, typer.Option(help="A store whose examples teach the judge, and whose labels overrule it.")
    ] = None,
    workers: Workers = 1,
    as_json: Json = False,
) -> None:
    """Replay recorded episodes through the progress loop, print each verdict, and sum up."""
    if video and workers > 1:
        raise LogError("--video draws one episode after another. Leave out --workers.")
    if memory:
        Memory(memory, read_only=True).close()
    videos = Videos(video) if video else None
    found = find_log(log, flags.episodes)
    replay, summary, total = flags.replay(found, memory, videos), Summary(), found.count()

    def unread(error: Error) -> None:
        with meter.step():
            report(error)

    with reporting() as report:
        with Meter(total) as meter:
            for record in map_log(found, replay, unread, min(workers, total)):
                summary.add(record)
                with meter.step():
                    for warning in record.faults:
                        tell(f"warning: {record.name}: {warning}")
                    (_print_json if as_json else _print_timeline)(record)
        if total > 1:
            _print_summary(summary, total, sys.stderr if as_json else sys.stdout)


def _print_json(record: EpisodeRecord) -> None:
    line = {name: getattr(record, name) for name in ("plan", "events", "success", "probability", "labelled")}
    print(json.dumps(msgspec.to_builtins({"episode": record.name} | line)), flush=True)


def _print_timeline(record: EpisodeRecord) -> None:
    plan, console = record.plan, Console(highlight=False)
    table = Table("frame", "time", "subgoal", "verdict", "done", "why", box=None, header_style="dim")
    for event in record.events:
        table.add_row(
            str(event.frame),
            f"{event.time:.1f} s",
            Text(plain(record.subgoal(event))),
            Text(event.verdict + ", stuck" * event.stuck, _STYLES[event.verdict]),
            f"{event.pointer}/{len(plan)}",
            Text(event.reason),
        )
    console.print(Text.assemble((plain(record.name), "bold"), plain(f"  {record.instruction}")), table)
    left = f"next: {plan[record.pointer]}" if record.pointer < len(plan) else "the plan is complete"
    console.print(Text(plain(f"{record.pointer} of {len(plan)} subgoals done; {left}\n")))


def _print_summary(summary: Summary, total: int, file: TextIO) -> None:
    outcomes = summary.outcomes
    counts = f"{outcomes[True]} succeeded, {outcomes[False]} failed, {outcomes[None]} unknown"
    errors = total - outcomes.total()
    unread = f" {errors} more could not be tracked; see the errors above." if errors else ""
    print(f"{outcomes.total()} episodes: {counts}.{unread}", file=file)
    if summary.first:
        print("Look at these first:", file=file)
    width = max((len(record.name) for record in summary.first), default=0)
    for record in summary.first:
        print(plain(f"  {record.name:{width}}  {OUTCOMES[record.success]}  {trouble(record)}"), file=file)
