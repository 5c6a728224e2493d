"""What a seed asks for in the kitchen, and where it lays things out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from groundmem.frame import Vector
from groundmem.sim.kitchen.objects import ITEMS, OBJECTS, PLACES

TASKS = {"PutOne": 1, "PutTwo": 2}
"""How many items each task moves."""

_ITEMS_SHOWN = 4
_CORNERS = np.array([(-0.25, -0.31), (0.24, 0.31)])  # Of the area in reach and in view, in metres.
_GAP = 0.025  # Metres between two objects. It also covers the pot's handles and the cloth's corners.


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
