"""Keys grouped around centres, so that a search can leave most of them unread."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from groundmem.memory.index.codes import CHUNK, Codes, Rows
from groundmem.memory.records import Floats

SAMPLES_PER_CELL = 40
ITERATIONS = 4
LOOSE_SHARE = 0.001


@dataclass(frozen=True, slots=True)
class Cells:
    centres: Floats
    members: Rows
    """Cell after cell."""
    sizes: Rows
    radii: Floats
    """The root mean square distance of a cell's members from its centre."""
    loose: Rows
    """Keys that no centre speaks for, such as the first of a new scene. Every search reads them."""
    loose_beyond: float
    """The squared distance from the nearest centre past which a key is loose."""
    trained: int
    """How many rows there were when the centres were found."""
    covered: int
    """The rows from here on are in no cell yet."""

    @classmethod
    def train(cls, codes: Codes, seed: int) -> "Cells":
        rng = np.random.default_rng(seed)
        rows = np.flatnonzero(codes.scale)
        count = int(math.sqrt(len(rows)))
        sample = codes.decode(rng.choice(rows, min(len(rows), SAMPLES_PER_CELL * count), replace=False))
        centres = _k_means(sample, count, rng)
        cell, distances = _assign(codes, rows, centres)
        nobody, nothing = np.empty(0, np.int32), np.zeros(count, np.float32)
        beyond = float(np.quantile(distances, 1 - LOOSE_SHARE)) + 1e-4
        size = len(codes.scale)
        empty = cls(centres, nobody, np.zeros(count, np.int64), nothing, nobody, beyond, size, size)
        return empty._with(rows, cell, distances)

    def extended(self, codes: Codes, seed: int) -> "Cells":
        """With the newer rows in it too. The centres are found anew once they no longer fit the store."""
        size = len(codes.scale)
        if size > 3 * self.trained:
            return self.train(codes, seed)
        rows = self.covered + np.flatnonzero(codes.scale[self.covered :])
        grown = replace(self, covered=size)._with(rows, *_assign(codes, rows, self.centres))
        return grown if len(grown.loose) < max(CHUNK, size // 100) else self.train(codes, seed)

    def _with(self, rows: Rows, cell: Rows, distances: Floats) -> "Cells":
        fits = distances <= self.loose_beyond
        order = np.flatnonzero(fits)[np.argsort(cell[fits], kind="stable")]
        sizes = self.sizes + np.bincount(cell[fits], minlength=len(self.sizes))
        spread = self.radii**2 * self.sizes + np.bincount(cell[fits], distances[fits], len(sizes))
        return replace(
            self,
            members=np.insert(self.members, self.sizes.cumsum()[cell[order]], rows[order]),
            sizes=sizes,
            radii=np.sqrt(spread / np.maximum(sizes, 1)).astype(np.float32),
            loose=np.append(self.loose, rows[~fits]),
        )


def _k_means(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Lloyd's method. The centres are seeded in rounds, each where those before it fit worst."""
    centres = np.empty((0, points.shape[1]), np.float32)
    distances = np.ones(len(points))
    for seeds in np.array_split(range(count), 8):
        chances = distances**4 + 1e-20
        fresh = points[rng.choice(len(points), len(seeds), replace=False, p=chances / chances.sum())]
        distances = np.minimum(distances if len(centres) else 4, _nearest(points, fresh)[1].astype(float))
        centres = np.concatenate([centres, fresh])
    for _ in range(ITERATIONS):
        cell = _nearest(points, centres)[0]
        order = np.argsort(cell)
        used, starts = np.unique(cell[order], return_index=True)
        centres[used] = [points[group].mean(axis=0) for group in np.split(order, starts[1:])]
    return centres


def _assign(codes: Codes, rows: Rows, centres: Floats) -> tuple[Rows, Floats]:
    parts = np.array_split(rows, len(rows) // CHUNK + 1)
    cells, distances = zip(*(_nearest(codes.decode(part), centres) for part in parts), strict=True)
    return np.concatenate(cells), np.concatenate(distances)


def _nearest(points: Floats, centres: Floats) -> tuple[NDArray[np.intp], Floats]:
    """For unit vectors, the nearest centre and the squared distance to it."""
    closeness = points @ centres.T
    closeness -= np.einsum("ij,ij->i", centres, centres) / 2
    cell = closeness.argmax(axis=1)
    return cell, np.maximum(1 - 2 * closeness[np.arange(len(cell)), cell], 0)
