"""`groundmem track`: replay recordings through the progress loop."""

import json
import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from groundmem.cli.episodes import reporting, task_of
from groundmem.cli.options import (
    Instruction,
    Json,
    Log,
    OptionalRobot,
    PlanFile,
    PlannerModel,
    PlannerSees,
    PlannerUrl,
    Targets,
    VerifierFile,
    VerifierVlm,
    VerifierVlmModel,
    VerifyMode,
    parse_planner,
    parse_verifiers,
)
from groundmem.cli.terminal import plain
from groundmem.progress import Progress
from groundmem.progress.preflight import blind_spots

_STYLES = {"achieved": "green", "failed": "red", "unknown": "yellow"}


def track(
    log: Log,
    robot: OptionalRobot = None,
    instruction: Instruction = None,
    plan: PlanFile = None,
    planner: PlannerUrl = None,
    planner_model: PlannerModel = None,
    planner_sees: PlannerSees = False,
    target: Targets = None,
    every: Annotated[
        int, typer.Option(min=1, help="Use one frame in so many, as a sparse client would.")
    ] = 1,
    verify: VerifyMode = "evidence",
    verifier: VerifierFile = None,
    verifier_vlm: VerifierVlm = None,
    verifier_vlm_model: VerifierVlmModel = None,
    video: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Draw the boxes and verdicts into this MP4.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Replay recorded episodes through the progress loop, and print each verdict."""
    from groundmem.curate.videos import Videos
    from groundmem.logs import Episode, map_log

    videos = Videos(video) if video else None
    task = task_of(log, robot, instruction, plan, target, parse_planner(planner, planner_model, planner_sees))
    verifiers = parse_verifiers(verify, verifier, verifier_vlm, verifier_vlm_model)

    def replay(episode: Episode) -> tuple[str, Progress]:
        progress = Progress(task.plan(episode), task.robot, task.targets, verifiers)
        for blind_spot in blind_spots(progress, next(episode.frames(task.robot))):
            print(plain(f"warning: {episode.name}: {blind_spot}"), file=sys.stderr)
        progress.replay(episode.frames(task.robot, every))
        if videos:
            videos.write(episode, progress)
        return episode.name, progress

    with reporting() as report:
        for name, progress in map_log(log, replay, report):
            (_print_json if as_json else _print_timeline)(name, progress)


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
            Text(plain(plan[event.subgoal].text)),
            Text(event.verdict + ", stuck" * event.stuck, _STYLES[event.verdict]),
            f"{event.pointer}/{len(plan)}",
            Text(event.reason),
        )
    console.print(Text.assemble((plain(name), "bold"), plain(f"  {plan.task}")), table)
    left = f"next: {progress.subgoal.text}" if progress.subgoal else "the plan is complete"
    console.print(Text(f"{progress.pointer.index} of {len(plan)} subgoals done; {left}\n"))
