"""Options that several commands share, so that like things have like names."""

from pathlib import Path
from typing import Annotated

import typer

from groundmem.errors import PlanError
from groundmem.robot import Target, presets

Log = Annotated[
    Path, typer.Argument(help="An episode folder, LeRobot dataset, bag, HDF5 file, or a folder of them.")
]
RobotName = Annotated[
    str, typer.Option("--robot", help=f"A profile's file, or a preset: {', '.join(presets())}.")
]
Instruction = Annotated[
    str | None, typer.Option("--instruction", help="The task, in place of the one that comes.")
]
PlanFile = Annotated[Path | None, typer.Option("--plan", help="A plan's file, in place of any instruction.")]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--target", help="NAME=x,y,z in metres, NAME=x,y in pixels, or NAME=picture.png. Repeatable."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]


def parse_targets(options: list[str] | None) -> dict[str, Target]:
    targets = {}
    for option in options or []:
        name, _, where = option.partition("=")
        if not name or not where:
            raise PlanError(f"--target takes NAME=x,y,z or NAME=x,y or NAME=picture.png, not {option!r}.")
        try:
            targets[name] = Target.of([float(number) for number in where.split(",")])
        except ValueError:
            targets[name] = Target(picture=where)
    return targets
