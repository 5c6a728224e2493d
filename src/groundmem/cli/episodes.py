"""Going through a log in which some episodes may be bad."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from groundmem.cli.options import parse_targets
from groundmem.cli.terminal import plain
from groundmem.errors import Error

if TYPE_CHECKING:
    from groundmem.curate import Task
    from groundmem.logs.reading import OnError

OUTCOMES = {True: "success", False: "failure", None: "unknown"}


@contextmanager
def reporting() -> Iterator["OnError"]:
    """Gives a function that prints an episode's error. If it was called, the command fails at the end."""
    errors = []

    def report(error: Error) -> None:
        errors.append(str(error))
        print(plain(f"error: {error}"), file=sys.stderr)

    yield report
    if errors:
        raise typer.Exit(1)


def task_of(robot: str, instruction: str | None, plan: Path | None, targets: list[str] | None) -> "Task":
    from groundmem.curate import Task
    from groundmem.progress import Plan
    from groundmem.robot import load_robot

    return Task(load_robot(robot), Plan.load(plan) if plan else instruction, parse_targets(targets))
