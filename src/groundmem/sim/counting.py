"""The two counting tasks, in RoboMME's words: their layout on the table, and the simulator's own count."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import dist
from typing import Literal

import mujoco
import numpy as np

from groundmem.frame import Vector
from groundmem.number_words import ORDINALS
from groundmem.sim.base import World, load_model

COLOURS = {"red": "0.86 0.12 0.12", "green": "0.1 0.66 0.22", "blue": "0.12 0.3 0.9"}
NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
TOLERANCE = 0.05
"""A cube is on the target if its centre is within this many metres of the target's."""
MOST_SPARES = 2
"""BinFill lays out up to this many more cubes of a colour than it asks for."""
MOST_CUBES = len(NUMBERS) + 2 * MOST_SPARES + 1

_ORDINALS = list(ORDINALS)
_THEN = ", then press the button to stop"

_LIFTED = 0.05  # Metres.
_PRESSED = 0.006  # Metres that the button has sunk.
_INSIDE_BIN = (0.045, 0.045, 0.032)  # Metres from the middle of its floor.
_OUT_OF_SIGHT = "0 0 -1"
_CUBE = """<body name="cube{0}" pos="{1} {2} 0.02" euler="0 0 {3}" gravcomp="1e-9">
  <freejoint name="cube{0}"/><geom name="cube{0}" class="cube" rgba="{4} 1"/>
</body>"""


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


def _lay_out(task: CountingTask, random: np.random.Generator) -> mujoco.MjModel:
    """Scatter everything in reach and in view, with room for the open fingers around each cube."""
    while True:
        goal = random.uniform((-0.08, -0.16), (0.1, 0.16))
        button = random.uniform((-0.18, 0.2), (0.12, 0.28)) * (1, -np.sign(goal[1]))
        spots = random.uniform((-0.22, -0.32), (0.18, 0.32), (400, 2))
        spots = spots[(_distances(spots, goal) > 0.15) & (_distances(spots, button) > 0.1)]
        cubes: list[str] = []
        while len(spots) and len(cubes) < len(task.cubes):
            yaw, colour = random.uniform(-np.pi / 4, np.pi / 4), COLOURS[task.cubes[len(cubes)]]
            cubes.append(_CUBE.format(len(cubes), *spots[0], yaw, colour))
            spots = spots[_distances(spots, spots[0]) > 0.09]
        if len(cubes) == len(task.cubes):
            goals = {"target": _OUT_OF_SIGHT, "bin": _OUT_OF_SIGHT, task.goal: "{} {} 0".format(*goal)}
            return load_model("tabletop", button="{} {} 0".format(*button), cubes="".join(cubes), **goals)


def _distances(spots: Vector, point: Vector) -> Vector:
    distances: Vector = np.linalg.norm(spots - point, axis=1)
    return distances


class TableWorld(World):
    """A placement counts when a cube that was lifted comes to rest on the target, or a cube is in the bin.

    Pressing the button with the wrong count fails, and so does lifting a cube that is not wanted any more.
    """

    def __init__(self, task: CountingTask, random: np.random.Generator) -> None:
        super().__init__(_lay_out(task, random), task.instruction)
        self.task, self.goal, self.button = task, self.origin(task.goal)[:2], self.origin("button")[:2]
        self.cubes = {f"cube{number}": colour for number, colour in enumerate(task.cubes)}
        """The colour of each cube, by its name."""
        self.in_bin: set[str] = set()
        self.placed: list[str] = []
        """The colour of each placement that has counted."""
        self.outcome: bool | None = None
        """None until the episode is decided."""

    @property
    def success(self) -> bool:
        """Whether the button was pressed with the right count."""
        return self.outcome is True

    @property
    def subgoal(self) -> str:
        """What should be done now. After a failed placement, that is its grasp again."""
        subgoals = self.task.subgoals
        return subgoals[min(2 * len(self.placed) + (self.carried is not None), len(subgoals) - 1)]

    def turn_camera(self, name: str, left: float, up: float) -> None:
        """Turn one of the model's cameras on its mount, by degrees."""
        mujoco.mju_quatIntegrate(self._model.camera(name).quat, np.radians([up, left, 0]), 1)

    def _update(self) -> None:
        self.held = self.arm.pinched(self.cubes)
        if self.task.goal == "bin":
            self._remove_binned()
        if self.outcome is not None:
            return
        self._count()
        if self.held and self.position(self.held)[2] > _LIFTED:
            self.carried, colour = self.held, self.cubes[self.held]
            if self.placed.count(colour) >= self.task.wanted.count(colour):
                self.outcome = False
        if self._data.joint("button").qpos[0] > _PRESSED:
            self.outcome = sorted(self.placed) == sorted(self.task.wanted)

    def _count(self) -> None:
        if (cube := self.carried) and cube != self.held and self._is_still(cube):
            self.carried = None
            if self.task.goal == "target" and dist(self.position(cube)[:2], self.goal) <= TOLERANCE:
                self.placed.append(self.cubes[cube])
        if self.task.goal == "bin":  # However it got there: a cube on the rim may be knocked in later.
            self.placed = [self.cubes[cube] for cube in self.in_bin]

    def _remove_binned(self) -> None:
        """As in RoboMME, a cube that falls into the bin is gone, so no picture shows the count."""
        for cube in self.cubes:
            offset = np.abs(self.position(cube) - (*self.goal, 0))
            if cube == self.held or (offset >= _INSIDE_BIN).any():
                continue
            self.in_bin.add(cube)
            geom, joint = self._model.geom(cube), self._data.joint(cube)
            geom.contype = geom.conaffinity = 0
            self._model.body_gravcomp[geom.bodyid] = 1
            joint.qpos[2], joint.qvel = -1, 0
