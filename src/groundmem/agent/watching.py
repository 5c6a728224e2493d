"""The forms in which `watch` takes a demonstration."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from os import PathLike

from groundmem.errors import LogError
from groundmem.frame import Frame, Observation
from groundmem.logs import Episode, read_log
from groundmem.robot import Robot

Demonstration = str | PathLike[str] | Episode | Iterable[Observation | Frame]
"""A log of one episode, an episode of a log, or the steps themselves."""


def frames_of(shown: Demonstration, robot: Robot) -> Iterator[Frame]:
    """Its frames. Observations are taken to be one control step apart."""
    if isinstance(shown, str | PathLike) and shown:
        episodes = list(islice(read_log(shown), 2))
        if len(episodes) != 1:
            how_many = "several. Give one of read_log(path)" if episodes else "none"
            raise LogError(f"A demonstration is one episode, and {shown} holds {how_many}.")
        shown = episodes[0]
    if isinstance(shown, Episode):
        return shown.frames(robot)
    if isinstance(shown, Mapping | str) or not isinstance(shown, Iterable):
        raise LogError(f"A demonstration is a log or a list of observations, not a {type(shown).__name__}.")
    return (_frame(step, index, robot) for index, step in enumerate(shown))


def _frame(step: object, index: int, robot: Robot) -> Frame:
    if not isinstance(step, Frame | Mapping):
        raise LogError(f"Step {index} of the demonstration is a {type(step).__name__}, not an observation.")
    return step if isinstance(step, Frame) else robot.frame(step, index / robot.rate, index)
