"""`groundmem track`: replay recordings through the progress loop."""

import json
import sys
from typing import Annotated, Literal

import msgspec
import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from groundmem.cli.options import Instruction, Json, Log, PlanFile, RobotName, Targets, parse_targets
from groundmem.errors import Error, LogError
from groundmem.progress import Plan, Progress, parse_instruction
from groundmem.progress.readiness import blind_spots
from groundmem.robot import load_robot

_STYLES = {"achieved": "green", "failed": "red", "unknown": "yellow"}


def track(
    log: Log,
    robot: RobotName,
    instruction: Instruction = None,
    plan: PlanFile = None,
    target: Targets = None,
    every: Annotated[
        int, typer.Option(min=1, help="Use one frame in so many, as a sparse client would.")
    ] = 1,
    verify: Annotated[
        Literal["evidence", "attempts", "proprioception"], typer.Option(help="What moves the pointer.")
    ] = "evidence",
    as_json: Json = False,
) -> None:
    """Replay recorded episodes through the progress loop, and print each verdict."""
    from groundmem.logs import read_log

    profile, targets = load_robot(robot), parse_targets(target)
    given = Plan.load(plan) if plan else parse_instruction(instruction) if instruction else None
    errors: list[Error] = []

    def report(error: Error) -> None:
        errors.append(error)
        print(f"error: {error}", file=sys.stderr)

    for episode in read_log(log, on_error=report):
        try:
            if given is None and not episode.instruction:
                raise LogError("It has no instruction. Give one with --instruction.")
            progress = Progress(
                given or parse_instruction(episode.instruction or ""), profile, targets, verify
            )
            for blind_spot in blind_spots(progress, next(episode.frames(profile))):
                print(f"warning: {episode.name}: {blind_spot}", file=sys.stderr)
            progress.replay(episode.frames(profile, every))
        except Error as error:
            report(error if episode.path.parent.name in str(error) else LogError(f"{episode}: {error}"))
        else:
            (_print_json if as_json else _print_timeline)(episode.name, progress)
    if errors:
        raise typer.Exit(1)


def _print_json(name: str, progress: Progress) -> None:
    events = msgspec.to_builtins(progress.events)
    line = {"episode": name, "plan": progress.plan.texts, "events": events, "success": progress.success}
    print(json.dumps(line), flush=True)


def _print_timeline(name: str, progress: Progress) -> None:
    plan, console = progress.plan, Console(highlight=False)
    table = Table("frame", "time", "subgoal", "verdict", "done", "why", box=None, header_style="dim")
    for event in progress.events:
        table.add_row(
            str(event.frame),
            f"{event.time:.1f} s",
            Text(plan[event.subgoal].text),
            Text(event.verdict + ", stuck" * event.stuck, _STYLES[event.verdict]),
            f"{event.pointer}/{len(plan)}",
            Text(event.reason),
        )
    console.print(Text.assemble((name, "bold"), f"  {plan.task}"), table)
    left = f"next: {progress.subgoal.text}" if progress.subgoal else "the plan is complete"
    console.print(Text(f"{progress.pointer.index} of {len(plan)} subgoals done; {left}\n"))
