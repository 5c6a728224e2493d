"""`groundmem plan`: show what an instruction is taken to mean, before any robot moves."""

import json
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from groundmem.cli.options import Json, PlannerUrl, ServedModel, parse_planner
from groundmem.cli.terminal import plain, print_lines
from groundmem.errors import PlanError
from groundmem.images import decode_image
from groundmem.plans import Plan, Subgoal
from groundmem.plans.planning import Planning
from groundmem.plans.prompts import Conditioning
from groundmem.robot import Prompt, load_robot


def plan(
    instruction: Annotated[str, typer.Argument(help="The task, in quotes.")],
    robot: Annotated[
        str | None, typer.Option(help="A preset or a profile's file. Shows what its policy is told.")
    ] = None,
    times: Annotated[int, typer.Option(help="How often to do the instruction.")] = 1,
    planner: PlannerUrl = None,
    planner_model: ServedModel = None,
    image: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A picture to show the planner.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="Write a plan file to edit, in TOML or JSON."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print an instruction's subgoals, and how each will be verified."""
    conditioning = Conditioning(load_robot(robot).prompt if robot else Prompt(template="{subgoal}"))
    picture = decode_image(image.read_bytes()) if image else None
    planning = Planning(instruction, times, conditioning, parse_planner(planner, planner_model, bool(image)))
    made = planning.finish(lambda: picture)
    if out:
        if out.exists():
            raise PlanError(f"{out} is there already, and may hold your edits. Remove it, or name another.")
        made.save(out)
    (_print_json if as_json else _print_steps)(made, conditioning.prompts(made))


def _print_json(plan: Plan, prompts: list[str]) -> None:
    subgoals = [
        {**msgspec.to_builtins(subgoal), "prompt": prompt, "verified_by": plan.kind(subgoal).evidence}
        for subgoal, prompt in zip(plan.subgoals, prompts, strict=True)
    ]
    print(json.dumps({"task": plan.task, "planner": plan.planner, "subgoals": subgoals}))


def _print_steps(plan: Plan, prompts: list[str]) -> None:
    if plan.planner:
        print(plain(f"Planned by {plan.planner}."))
    for number, (subgoal, prompt) in enumerate(zip(plan.subgoals, prompts, strict=True), 1):
        print(plain(f"{number}. {subgoal.text}"))
        lines = [(subgoal.kind, _meaning(subgoal)), ("verified by", plan.kind(subgoal).evidence)]
        if prompt != subgoal.text:
            lines.append(("prompt", prompt))
        print_lines(lines, indent="   ")


def _meaning(subgoal: Subgoal) -> str:
    fields = ("object", "relation", "target", "second_target", "hand", "manner")
    return ", ".join(f"{field} = {value}" for field in fields if (value := getattr(subgoal, field)))
