"""What the commands that read a log share: their flags, and the errors of single episodes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

import typer

from groundmem.cli import options
from groundmem.cli.terminal import tell
from groundmem.curate import Task, calibrate
from groundmem.curate.tracking import Replay
from groundmem.curate.videos import Videos
from groundmem.errors import Error
from groundmem.logs.reading import Log, OnError
from groundmem.plans import Planner
from groundmem.robot import Robot, load_robot


@contextmanager
def reporting() -> Iterator[OnError]:
    """Gives a function that prints an episode's error. If it was called, the command fails at the end."""
    errors = []

    def report(error: Error) -> None:
        errors.append(str(error))
        tell(f"error: {error}")

    yield report
    if errors:
        raise typer.Exit(1)


@dataclass(frozen=True)
class TaskFlags(options.GoalFlags):
    """Which episodes are read, and what they are judged against."""

    robot: options.OptionalRobot = None
    episodes: options.Episodes = None

    def task(self, log: Log, planner: Planner | None = None) -> Task:
        """Without a robot, the log is calibrated first."""
        goal, targets = self.goal(), self.targets()
        robot = _calibrated(log) if self.robot is None else load_robot(self.robot)
        return Task(robot, goal, targets, planner)


@dataclass(frozen=True)
class JudgeFlags(options.ModelFlags, TaskFlags):
    """Those, and who judges."""

    every: Annotated[int, typer.Option(min=1, help="Use one frame in so many, as a sparse client would.")] = 1

    def __post_init__(self) -> None:
        self.verifiers()  # One error now, not one for each episode.

    def replay(self, log: Log, memory: str | None, videos: Videos | None = None) -> Replay:
        """What judges this log's episodes."""
        task = self.task(log, self.llm_planner())
        return Replay(task, self.every, self.verifiers, videos, memory, self.examples)


def _calibrated(log: Log) -> Robot:
    calibration = calibrate(log, on_error=lambda _: None)  # A bad episode is reported when its turn comes.
    calibration.require_certain()
    tell(f"No --robot was given, so the log was calibrated: {calibration.summary}.")
    for finding in calibration.findings:
        if finding.doubtful and finding.value is not None:
            tell(f"warning: `groundmem calibrate` doubts {finding.key}: {finding.reason}")
    return calibration.robot
