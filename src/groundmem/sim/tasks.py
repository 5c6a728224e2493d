"""The two counting tasks, in RoboMME's words, and how a seed lays them out on the table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from groundmem.frame import Vector

COLOURS = {"red": "0.86 0.12 0.12", "green": "0.1 0.66 0.22", "blue": "0.12 0.3 0.9"}
NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
TOLERANCE = 0.05
"""A cube is on the target if its centre is within this many metres of the target's."""
MOST_SPARES = 2
"""BinFill lays out up to this many more cubes of a colour than it asks for."""
MOST_CUBES = len(NUMBERS) + 2 * MOST_SPARES + 1

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_THEN = ", then press the button to stop"


@dataclass(frozen=True)
class CountingTask:
    """What one episode asks for, and which cubes it has."""

    instruction: str
    subgoals: tuple[str, ...]
    """A grasp and a placement for each entry of `wanted`, then the press."""
    wanted: tuple[str, ...]
    """The colour of each placement that is asked for."""
    cubes: tuple[str, ...]
    """The colour of each cube on the table."""
    goal: Literal["target", "bin"]


@dataclass(frozen=True)
class Layout:
    """Where things start, in metres."""

    goal: Vector
    """x, y."""
    button: Vector
    cubes: Vector
    """A row of x, y, yaw for each."""


def pick_x_times(count: int, random: np.random.Generator) -> CountingTask:
    """A task of putting one cube on the target `count` times."""
    colour = str(random.choice(list(COLOURS)))
    repeating = f", repeating this action {NUMBERS[count - 1]} times" if count > 1 else ""
    place = f"place the {colour} cube onto the target"
    picks = [f"pick up the {colour} cube for the {nth} time" for nth in _ORDINALS[:count]]
    return CountingTask(
        f"pick up the {colour} cube and place it on the target{repeating}{_THEN}",
        (*(step for pick in picks for step in (pick, place)), "press the button to stop"),
        (colour,) * count,
        tuple(COLOURS),
        "target",
    )


def bin_fill(count: int, random: np.random.Generator) -> CountingTask:
    """A task of putting `count` cubes, of one or two colours, into the bin."""
    first, second = (list(COLOURS)[i] for i in sorted(random.choice(len(COLOURS), 2, replace=False)))
    share = int(random.integers(count + 1))
    asked: Mapping[str, int] = {colour: n for colour, n in ((first, share), (second, count - share)) if n}
    phrases = [f"{NUMBERS[n - 1]} {colour} cube{'s' * (n > 1)}" for colour, n in asked.items()]
    picks = [f"pick up the {nth} {colour} cube" for colour, n in asked.items() for nth in _ORDINALS[:n]]
    laid = {c: asked[c] + int(random.integers(MOST_SPARES + 1)) if c in asked else 1 for c in COLOURS}
    return CountingTask(
        f"put {' and '.join(phrases)} into the bin{_THEN}",
        (*(step for pick in picks for step in (pick, "put it into the bin")), "press the button"),
        tuple(colour for colour, n in asked.items() for _ in range(n)),
        tuple(colour for colour, n in laid.items() for _ in range(n)),
        "bin",
    )


def lay_out(task: CountingTask, random: np.random.Generator) -> Layout:
    """Scatter everything in reach and in view, with room for the open fingers around each cube."""
    while True:
        goal = random.uniform((-0.08, -0.16), (0.1, 0.16))
        button = random.uniform((-0.18, 0.2), (0.12, 0.28)) * (1, -np.sign(goal[1]))
        spots = random.uniform((-0.22, -0.32), (0.18, 0.32), (400, 2))
        spots = spots[(_distances(spots, goal) > 0.15) & (_distances(spots, button) > 0.1)]
        cubes: list[list[float]] = []
        while len(spots) and len(cubes) < len(task.cubes):
            cubes.append([*spots[0], random.uniform(-np.pi / 4, np.pi / 4)])
            spots = spots[_distances(spots, spots[0]) > 0.09]
        if len(cubes) == len(task.cubes):
            return Layout(goal, button, np.array(cubes))


def _distances(spots: Vector, point: Vector) -> Vector:
    distances: Vector = np.linalg.norm(spots - point, axis=1)
    return distances
