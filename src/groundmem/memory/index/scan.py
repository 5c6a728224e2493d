"""The keys most like a query among those that pass a gate, by the method that the gate's width favours."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from groundmem.memory.index.columns import Codes, Mask, Probe, Rows
from groundmem.memory.index.ivf import Cells
from groundmem.memory.records import Floats

Passes = Callable[[Rows | slice], Mask]

FEW = 2500
"""So many survivors are read sooner than a way round them is found."""
GATHER_COST = 3
"""How many rows are read in sequence in the time that it takes to fetch one from anywhere."""
FIRST_ROUND = 200
"""Survivors to read in a walk's first round; each later round reads `GROWTH` times as many."""
GROWTH = 6
MANY_CELLS = 0.1
"""Past this share of the cells in one round, it is quicker to test every row, once, than their members."""
MIN_SAMPLE, MAX_SAMPLE = 50, 4096
REACH = 4.2
"""In standard deviations: how far above its centre's cosine a cell's best member is thought to lie."""
MAX_TIES = 400
TEST_QUERIES = 64
TEST_NEIGHBOURS = 20
TEST_MISSES = 1
"""Of 1,280. A sample this small must be held to more than the 99% that is promised."""


class Bonus(NamedTuple):
    """The part of the score that a row's state gives."""

    of: Callable[[Rows], Floats]
    most: float
    """No row that is still to be read has more."""


class Scan:
    """The rows read so far that may be among the best. A row's score is weight * cosine + its bonus."""

    def __init__(
        self, codes: Codes, key: Floats, count: int, weight: float = 1, bonus: Bonus | None = None
    ) -> None:
        self.bar = -math.inf
        """What a row must score to be kept."""
        self._codes, self._count, self._weight, self._bonus = codes, count, weight, bonus
        self._query = Probe.of(key)
        self._rows: Rows = np.empty(0, int)
        self._scores: Floats = np.empty(0, np.float32)

    def best(self, added: Rows) -> Rows:
        """The best, and those that rounding may have put just behind them."""
        return untie(self._rows, self._scores, self._count, added)

    def read(self, rows: Rows, bonuses: Floats | None = None) -> Floats:
        """Take these rows into account, and return their cosines. `bonuses` are theirs, if known."""
        cosines = self._codes.cosines(self._query, rows)
        self._keep(rows, cosines, bonuses)
        return cosines

    def search(
        self, passes: Passes, survivors: float, cells: Cells | None, prints: Mapping[str, list[int]]
    ) -> None:
        """Find the best of about so many `survivors`. `prints` may tell which cells hold none of them."""
        if cells and survivors > FEW:
            self._walk(passes, cells, cells.may_hold(prints), survivors)
            return
        found = passes(slice(None)).nonzero()[0]
        if GATHER_COST * len(found) > len(self._codes.scale):
            self._keep(found, self._codes.sweep(self._query)[found])
        else:
            self.read(found)

    def _walk(self, passes: Passes, cells: Cells, unread: Rows, survivors: float) -> None:
        """Read cells, the most promising first, until none is left that could hold one of the best.

        How far a cell's members can rise above its centre is not set in advance. It is measured, in radii,
        on the cells just read. Where keys cluster, a few cells settle the matter. Where they do not, the
        search ends up reading every survivor.
        """
        covered, centres, radii = len(cells.cell), cells.centres.sweep(self._query), cells.radii
        unindexed = np.concatenate([cells.outliers, np.arange(covered, len(self._codes.scale))])
        unindexed = unindexed[passes(unindexed)]
        bonus = 0.0 if self._bonus is None else self._bonus.most
        count = math.ceil(max(FIRST_ROUND, 2 * self._count) * len(unread) / survivors)
        count, promise, reach = max(count, cells.min_probes), centres + 0.2 * radii, math.inf
        candidates, best_cosines = unread, np.ones_like(radii)
        while 0 < min(count, len(candidates)) <= MANY_CELLS * len(radii):
            if len(candidates) > count:
                candidates = candidates.take(promise.take(candidates).argpartition(-count)[-count:])
            rows = np.concatenate([cells.members[cell] for cell in sorted(candidates.tolist())])
            rows = rows[passes(rows)]
            cosines = self.read(np.concatenate([rows, unindexed]))
            if len(rows) >= MIN_SAMPLE:
                sample = slice(0, len(rows), len(rows) // MAX_SAMPLE + 1)
                cell = cells.cell.take(rows[sample]).astype(int)
                rises = (cosines[sample] - centres.take(cell)) / radii.take(cell)
                reach = max(1.1 * float(rises.max()), REACH * math.sqrt(rises @ rises / len(rises)))
            centres[candidates] = np.nan
            best_cosines = np.minimum(centres + reach * radii, 1)
            candidates = unread[self._weight * best_cosines.take(unread) + bonus >= self.bar]
            count, unindexed = GROWTH * count, unindexed[:0]
        if len(candidates):
            rows = cells.among(passes(slice(covered)).nonzero()[0], candidates)
            if self._bonus is not None:  # A state costs much less to read than a key.
                best_possible = self._weight * best_cosines.take(cells.cell.take(rows)) + self._bonus.of(rows)
                rows = rows[best_possible >= self.bar]
            self.read(rows)
        if len(unindexed):
            self.read(unindexed)

    def _keep(self, rows: Rows, cosines: Floats, bonuses: Floats | None = None) -> None:
        scores = cosines
        if bonuses is not None:
            scores = self._weight * cosines + bonuses
        elif self._bonus is not None:
            candidates = (self._weight * cosines + self._bonus.most >= self.bar).nonzero()[0]
            rows = rows[candidates]
            scores = self._weight * cosines[candidates] + self._bonus.of(rows)
        if len(self._rows):
            kept = (scores >= self.bar).nonzero()[0]
            if not len(kept):
                return
            rows = np.concatenate([self._rows, rows[kept]])
            scores = np.concatenate([self._scores, scores[kept]])
            if self._bonus is not None:  # A row may be found by its state and again by its key.
                rows, first = np.unique(rows, return_index=True)
                scores = scores[first]
        if len(rows) >= self._count:
            kth = kth_best(scores, self._count)
            self.bar = kth - self._rounding(kth)
            kept = (scores >= self.bar).nonzero()[0]
            rows, scores = rows[kept], scores[kept]
        self._rows, self._scores = rows, scores

    def _rounding(self, score: float) -> float:
        """Three standard deviations of the codes' error, which shrinks with the distance between keys."""
        gap = min(max(1 - score, 0) / max(self._weight, 1e-9), 0.5)
        return self._weight * 1.25 * self._query.scale * math.sqrt(2 * gap + 0.01)


def kth_best(scores: Floats, k: int) -> float:
    """The k-th greatest, counting from 1."""
    if len(scores) > 64 * k + 4096:  # the k-th best of a sample rules out most in one pass
        scores = scores[scores >= kth_best(scores[::16], k)]
    return float(np.partition(scores, -k)[-k])


def untie(rows: Rows, scores: Floats, count: int, added: Rows) -> Rows:
    """`rows` are the best `count` and those that tie with them. Where too many tie, the newest stay."""
    most = count + MAX_TIES
    return rows if len(rows) <= most else rows[np.lexsort((added[rows], scores))[-most:]]


def calibrated(cells: Cells, codes: Codes, rng: np.random.Generator) -> Cells:
    """With the fewest probes at which the store's own keys find the neighbours that a full scan finds."""
    keyed, rows = codes.scale > 0, np.arange(len(codes.scale))
    keys = int(np.count_nonzero(keyed))

    def neighbours(row: int, through: Cells | None) -> set[int]:
        scan, mask = Scan(codes, codes.take(np.array([row])).decode()[0], TEST_NEIGHBOURS), keyed.copy()
        mask[row] = False
        scan.search(mask.__getitem__, keys, through, {})
        return set(scan.best(rows).tolist())

    truth = {row: neighbours(row, None) for row in rng.choice(keyed.nonzero()[0], TEST_QUERIES).tolist()}
    while cells.min_probes < len(cells.sizes):
        found = (len(true & neighbours(row, cells)) for row, true in truth.items())
        if sum(max(0, TEST_NEIGHBOURS - count) for count in found) <= TEST_MISSES:
            break
        cells = replace(cells, min_probes=max(8, 3 * cells.min_probes))
    return cells
