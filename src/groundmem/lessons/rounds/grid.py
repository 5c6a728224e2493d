"""The integer grid on which a VLM names positions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from groundmem.frame import Vector

EDGE = 100

Cell = tuple[int, int, int]


@dataclass(frozen=True)
class Grid:
    """Cells from -100 to 100 along each axis, around `centre`."""

    centre: tuple[float, float, float] = (0.0, 0.0, 0.0)
    unit: float = 0.005
    """Metres from one cell to the next."""

    def cell(self, position: ArrayLike) -> Cell:
        """The nearest cell to a position in metres."""
        return clamp(((np.asarray(position) - self.centre) / self.unit).tolist())[0]

    def position(self, cell: Cell) -> Vector:
        """A cell's position in metres."""
        return np.asarray(np.add(self.centre, np.multiply(cell, self.unit)))


def clamp(numbers: Sequence[float]) -> tuple[Cell, bool]:
    """The nearest cell, and whether the numbers lay off the grid and had to be clamped."""
    x, y, z = (round(min(max(number, -EDGE), EDGE)) for number in numbers)
    return (x, y, z), any(abs(number) > EDGE for number in numbers)
