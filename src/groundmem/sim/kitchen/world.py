"""A kitchen episode: what a seed asks for and lays out, its physics, and the simulator's own score."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import atan2, dist
from typing import NamedTuple

import numpy as np

from groundmem.frame import Vector
from groundmem.sim.base import World
from groundmem.sim.kitchen import objects
from groundmem.sim.kitchen.objects import ITEMS, OBJECTS, PLACES

TASKS = {"PutOne": 1, "PutTwo": 2}
"""How many items each task moves."""

_ITEMS_SHOWN = 4
_CORNERS = np.array([(-0.25, -0.31), (0.24, 0.31)])  # Of the area in reach and in view, in metres.
_GAP = 0.025  # Metres between two objects. It also covers the pot's handles and the cloth's corners.

_LIFTED = 0.09  # Metres. The hand carries an item once it holds it this high.
GRIP_DEPTH = 0.025
"""A tall item is gripped this many metres below its top, which keeps the palm clear of it."""


class Move(NamedTuple):
    """One item, and the place where it belongs."""

    item: str
    place: str

    @property
    def pick(self) -> str:
        """The text of its grasp subgoal."""
        return f"pick up the {self.item}"

    @property
    def put(self) -> str:
        """The text of its placement subgoal."""
        return f"put the {self.item} {PLACES[self.place].preposition} the {self.place}"


@dataclass(frozen=True)
class KitchenTask:
    """The moves to make, in order, and the x, y and yaw at which each object starts."""

    moves: tuple[Move, ...]
    poses: dict[str, Vector]

    @classmethod
    def draw(cls, moves: int, random: np.random.Generator) -> "KitchenTask":
        """A task of so many moves, among items and places that it does not name."""
        items = random.choice(list(ITEMS), _ITEMS_SHOWN, replace=False).tolist()
        container = random.choice(["bowl", "pot"])  # Never both, since a pot can fairly be called a bowl.
        places = random.permutation(["plate", "cloth", container]).tolist()
        return cls(tuple(map(Move, items[:moves], places)), _scatter(places + items, random))

    @property
    def instruction(self) -> str:
        """All the moves in one sentence."""
        return ", then ".join(move.put for move in self.moves)


def _scatter(names: Sequence[str], random: np.random.Generator) -> dict[str, Vector]:
    """Each object takes a random free spot. If one finds none, all start again."""
    while True:
        poses: dict[str, Vector] = {}
        for name in names:
            radius = OBJECTS[name].radius
            spots = random.uniform(_CORNERS[0] + radius, _CORNERS[1] - radius, (200, 2))
            for other, pose in poses.items():
                room = np.linalg.norm(spots - pose[:2], axis=1) - OBJECTS[other].radius
                spots = spots[room > radius + _GAP]
            if not len(spots):
                break
            poses[name] = np.append(spots[0], random.uniform(-np.pi, np.pi))
        else:
            return poses


class KitchenWorld(World):
    """Objects go by their names."""

    assets = staticmethod(objects.assets)

    def __init__(self, task: KitchenTask) -> None:
        super().__init__(objects.build(task.poses), task.instruction)
        self.task = task
        self.items = [name for name in task.poses if name in ITEMS]

    @property
    def success(self) -> bool:
        """Whether each item rests at its place."""
        return not self.remaining

    @property
    def remaining(self) -> list[Move]:
        """The moves whose item does not now rest at its place."""
        return [move for move in self.task.moves if self.place_of(move.item) != move.place]

    @property
    def subgoal(self) -> str:
        """What should be done now. Once all is done, it stays at the last placement."""
        if not (remaining := self.remaining):
            return self.task.moves[-1].put
        move = remaining[0]
        return move.put if self.carried == move.item else move.pick

    def place_of(self, item: str) -> str | None:
        """The place at which an item rests, if any."""
        if item in (self.held, self.carried):
            return None
        spot = self.position(item)[:2]
        places = (name for name in self.task.poses if name in PLACES)
        return next((n for n in places if dist(spot, self.task.poses[n][:2]) < PLACES[n].radius), None)

    def grip(self, item: str) -> Vector:
        """The x, y, z and yaw at which the hand best takes an item, whichever side it lies on."""
        geom, half_size = self._data.geom(item), np.array(ITEMS[item].half_size)
        axes = geom.xmat.reshape(3, 3).T
        upright = np.abs(axes[:, 2]).argmax()
        longest = max((axis for axis in range(3) if axis != upright), key=lambda axis: half_size[axis])
        yaw = (atan2(axes[longest, 1], axes[longest, 0]) + np.pi / 2) % np.pi - np.pi / 2
        x, y, z = geom.xpos
        return np.array([x, y, z + max(half_size[upright] - GRIP_DEPTH, 0), yaw])

    def _update(self) -> None:
        self.held = self.arm.pinched(self.items)
        if self.held and self.arm.position[2] > _LIFTED:
            self.carried = self.held
        elif self.carried and self.carried != self.held and self._is_still(self.carried):
            self.carried = None
