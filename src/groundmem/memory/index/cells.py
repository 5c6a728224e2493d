"""Keys grouped around centres, so that a search can leave most of them unread."""

import math
from typing import NamedTuple

import numkong
import numpy as np

from groundmem.memory.index.codes import Codes, Rows
from groundmem.memory.records import Floats

MAX_CELLS = 1536
SAMPLES_PER_CELL = 32
ITERATIONS = 3
LOOSE_SHARE = 0.0005


class Cells(NamedTuple):
    centres: Codes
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
    patience: int = 0
    """How many cells a search reads before it trusts that it may stop."""

    @classmethod
    def train(cls, codes: Codes, rng: np.random.Generator) -> "Cells":
        rows = np.flatnonzero(codes.scale)
        count = min(int(4 * math.sqrt(len(rows))), MAX_CELLS)
        sample = rng.choice(rows, min(len(rows), SAMPLES_PER_CELL * count), replace=False)
        centres = _k_means(codes.take(sample), count, rng)
        cell, distances = _nearest(codes, rows, centres)
        beyond = 1.1 * float(np.quantile(distances, 1 - LOOSE_SHARE)) + 1e-3
        nobody, size = np.empty(0, np.int32), len(codes.scale)
        empty = cls(centres, nobody, np.zeros(count, int), np.zeros(count, "f4"), nobody, beyond, size, size)
        return empty._with(rows, cell, distances)

    def extended(self, codes: Codes) -> "Cells | None":
        """With the newer rows in it too; None if these centres no longer fit the store."""
        size = len(codes.scale)
        if size > 2 * self.trained:
            return None
        rows = self.covered + np.flatnonzero(codes.scale[self.covered :])
        grown = self._replace(covered=size)._with(rows, *_nearest(codes, rows, self.centres))
        return grown if len(grown.loose) < max(1000, size // 100) else None

    def members_of(self, cells: Rows) -> Rows:
        spans = zip(self.sizes.cumsum()[cells].tolist(), self.sizes[cells].tolist(), strict=True)
        return np.concatenate([self.members[end - size : end] for end, size in spans])

    def _with(self, rows: Rows, cell: Rows, distances: Floats) -> "Cells":
        fits = distances <= self.loose_beyond
        order = np.flatnonzero(fits)[np.argsort(cell[fits], kind="stable")]
        sizes = self.sizes + np.bincount(cell[fits], minlength=len(self.sizes))
        spread = self.radii**2 * self.sizes + np.bincount(cell[fits], distances[fits], len(sizes))
        return self._replace(
            members=np.insert(self.members, self.sizes.cumsum()[cell[order]], rows[order]),
            sizes=sizes,
            radii=np.sqrt(spread / np.maximum(sizes, 1) + 1e-5).astype(np.float32),
            loose=np.append(self.loose, rows[~fits]),
        )


def _k_means(points: Codes, count: int, rng: np.random.Generator) -> Codes:
    """Lloyd's method, seeded in rounds: each puts new centres where those before it fit worst."""
    rows = np.arange(len(points.scale))
    seeds: list[Rows] = []
    distances = np.full(len(rows), 4.0)
    for share in np.array_split(range(count), 12):
        worst = np.argsort(distances + 1e-4 * rng.random(len(rows)))[-len(rows) * 2 // (len(seeds) + 2) :]
        seeds.append(rng.choice(worst, len(share), replace=False))
        distances = np.minimum(distances, _nearest(points, rows, points.take(seeds[-1]))[1])
    means = points.take(np.concatenate(seeds)).decode()
    for _ in range(ITERATIONS):
        cell = _nearest(points, rows, _encode(means))[0]
        order = np.argsort(cell)
        used, starts = np.unique(cell[order], return_index=True)
        means[used] = [points.take(group).decode().mean(axis=0) for group in np.split(order, starts[1:])]
    return _encode(means)


def _encode(means: Floats) -> Codes:
    directions = Codes.of(means)
    return Codes(directions.bytes, directions.scale * np.linalg.norm(means, axis=1))


def _nearest(codes: Codes, rows: Rows, centres: Codes) -> tuple[Rows, Floats]:
    """Each row's nearest centre, and the squared distance to it."""
    packed = numkong.dots_pack(centres.bytes)
    halves = np.square(centres.decode()).sum(axis=1) / 2
    cell, distances = np.empty(len(rows), np.int16), np.empty(len(rows), np.float32)
    for start in range(0, len(rows), 128):  # so few that their products stay in the cache
        part = slice(start, start + 128)
        points = codes.take(rows[part])
        closeness = np.asarray(numkong.dots_packed(points.bytes, packed)).astype(np.float32)
        closeness *= centres.scale
        closeness *= points.scale[:, None]
        closeness -= halves
        cell[part] = closeness.argmax(axis=1)
        distances[part] = 1 - 2 * closeness[np.arange(len(closeness)), cell[part]]
    return cell, distances.clip(0)
