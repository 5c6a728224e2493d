"""States sorted into boxes, the leaves of a k-d tree, so that a search can leave most of them unread."""

import math
from dataclasses import dataclass

import numpy as np

from groundmem.memory.index.columns import Mask
from groundmem.memory.index.quantize import Rows
from groundmem.memory.records import Floats

BOX_ROWS = 256
_SAMPLED = 64
"""States from which the longest side of a part is judged."""


@dataclass(frozen=True, eq=False)
class Boxes:
    """Each holds `BOX_ROWS` states of one size. Rows are numbered in the order added."""

    members: Rows
    """By box, its rows."""
    states: Floats
    """By axis and box, its states' values."""
    low: Floats
    """By axis and box, the least of those values."""
    high: Floats
    covered: int
    """The rows from this one on are too new to be in a box."""

    @classmethod
    def of(cls, states: Floats, present: Mask) -> "Boxes":
        """Halve the rows that are `present` along their longest side, until each part fills one box."""
        rows = present.nonzero()[0].astype(np.int32)
        rows = rows[: len(rows) // BOX_ROWS * BOX_ROWS]
        covered, axes = int(rows[-1]) + 1, np.ascontiguousarray(states.T)
        parts = [rows]
        while parts:
            part = parts.pop()
            if half := len(part) // BOX_ROWS // 2 * BOX_ROWS:
                longest = np.ptp(axes[:, part[:: len(part) // _SAMPLED]], axis=1).argmax()
                part[:] = part[axes[longest].take(part).argpartition(half)]
                parts += [part[:half], part[half:]]
        members = rows.reshape(-1, BOX_ROWS)
        values = axes.take(members, axis=1)
        return cls(members, values, values.min(axis=2), values.max(axis=2), covered)

    def gaps(self, state: Floats) -> Floats:
        """The squared distance to each box. None of its states is nearer."""
        outside = np.maximum(self.low - state[:, None], state[:, None] - self.high).clip(0)
        return np.asarray(np.einsum("ij,ij->j", outside, outside))

    def read(self, boxes: Rows, state: Floats, within: float = math.inf) -> tuple[Rows, Floats]:
        """The rows of these boxes whose squared distance is at most `within`, and those distances."""
        offsets = self.states.take(boxes, axis=1).reshape(len(state), -1) - state[:, None]
        squares = np.einsum("ij,ij->j", offsets, offsets)
        near = (squares <= within).nonzero()[0]
        return self.members.take(boxes, axis=0).take(near), squares.take(near)
