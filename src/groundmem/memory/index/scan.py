"""The keys most like a query among those that pass a gate, by the method that the gate's width favours."""

import math

import numpy as np

from groundmem.memory.index.cells import Cells
from groundmem.memory.index.codes import Codes, Rows
from groundmem.memory.index.columns import Mask
from groundmem.memory.records import Floats

FEW = 2500
"""So many survivors are read sooner than a way round them is found."""
GATHER_COST = 3
"""How many rows are read in sequence in the time that it takes to fetch one from anywhere."""
FIRST_ROUND = 200
"""Survivors to read in a walk's first round; each later round reads `GROWTH` times as many."""
GROWTH = 3
WORTH_WALKING = 0.4
"""Past this share of the store in one round, it is quicker to read every survivor."""
MIN_SAMPLE = 50
REACH = 4.2
"""In standard deviations: how far above its centre's cosine a cell's best member is thought to lie."""
MAX_TIES = 400


class Scan:
    """The rows read so far that may be among the best. A row's score is weight * cosine + its bonus."""

    def __init__(
        self, codes: Codes, key: Floats, count: int, weight: float = 1, bonus: Floats | None = None
    ) -> None:
        self.bar = -math.inf
        """What a row must score to be kept."""
        self._codes, self._count, self._weight, self._bonus = codes, count, weight, bonus
        self._query = Codes.of(key[None])
        self._rows: Rows = np.empty(0, int)
        self._scores: Floats = np.empty(0, np.float32)

    def best(self) -> Rows:
        """The best, and those that rounding may have put just behind them."""
        return _untie(self._rows, self._scores, self._count)

    def read(self, rows: Rows) -> Floats:
        cosines = self._codes.cosines(self._query, rows)
        self._keep(rows, cosines)
        return cosines

    def search(self, mask: Mask, cells: Cells | None) -> None:
        """`mask` is used up."""
        survivors = int(np.count_nonzero(mask))
        if cells is None or survivors <= max(FEW, len(mask) // 40):
            self._read_from(0, mask)
            return
        self._read_from(cells.covered, mask)
        self.read(cells.loose[mask[cells.loose]])
        mask[cells.loose] = False
        self._walk(cells, mask[: cells.covered], survivors / len(mask))

    def _read_from(self, start: int, mask: Mask) -> None:
        found = mask[start:].nonzero()[0]
        if GATHER_COST * len(found) > len(mask) - start:
            self._keep(start + found, self._codes.sweep(self._query, start, len(mask))[found])
        else:
            self.read(start + found)

    def _walk(self, cells: Cells, mask: Mask, width: float) -> None:
        """Read cells, the most promising first, until none is left that could hold one of the best.

        How far a cell's members can rise above its centre is not set in advance. It is measured, in radii,
        on the cells just read. Where keys cluster, a few cells settle the matter. Where they do not, the
        search gives up on cells and reads every survivor.
        """
        centres, radii = cells.centres.sweep(self._query, 0, len(cells.radii)), cells.radii
        hopeful = order = (-0.2 * radii - centres).argsort()
        bonus = 0.0 if self._bonus is None else float((self._bonus[: len(mask)] * mask).max())
        budget, reach, least = max(FIRST_ROUND, 2 * self._count) / width, math.inf, cells.patience
        while len(hopeful):
            ends = cells.sizes[hopeful].cumsum()
            batch = hopeful[: max(least, int(ends.searchsorted(budget)) + 1)]
            if ends[len(batch) - 1] > WORTH_WALKING * len(mask):
                self._read_from(0, mask)
                return
            rows = cells.members_of(batch)
            passing = mask.take(rows).nonzero()[0]
            rows, cell = rows.take(passing), batch.astype(np.int16).repeat(cells.sizes[batch]).take(passing)
            rises = (self.read(rows) - centres.take(cell)) / radii.take(cell)
            if len(rises) >= MIN_SAMPLE:
                reach = max(1.1 * float(rises.max()), REACH * math.sqrt(rises @ rises / len(rises)))
            mask[rows], centres[batch] = False, np.nan
            best_possible = self._weight * np.minimum(centres + reach * radii, 1) + bonus
            hopeful = order[(best_possible >= self.bar).take(order)]
            budget, least = GROWTH * budget, 0

    def _keep(self, rows: Rows, cosines: Floats) -> None:
        if not len(rows):
            return
        scores = cosines if self._bonus is None else self._weight * cosines + self._bonus[rows]
        if len(self._rows):
            kept = (scores >= self.bar).nonzero()[0]
            if not len(kept):
                return
            rows = np.concatenate([self._rows, rows[kept]])
            scores = np.concatenate([self._scores, scores[kept]])
        if len(rows) >= self._count:
            kth = kth_best(scores, self._count)
            self.bar = kth - self._rounding(kth)
            kept = (scores >= self.bar).nonzero()[0]
            rows, scores = rows[kept], scores[kept]
        self._rows, self._scores = rows, scores

    def _rounding(self, score: float) -> float:
        """Three standard deviations of the codes' error, which shrinks with the distance between keys."""
        gap = min(max(1 - score, 0) / max(self._weight, 1e-9), 0.5)
        return self._weight * 1.25 * float(self._query.scale[0]) * math.sqrt(2 * gap + 0.01)


def top(rows: Rows, scores: Floats, count: int) -> Rows:
    """The best `count`, and any that tie with the last of them."""
    if len(rows) <= count:
        return rows
    kept = (scores >= kth_best(scores, count)).nonzero()[0]
    return _untie(rows[kept], scores[kept], count)


def kth_best(scores: Floats, k: int) -> float:
    if len(scores) > 64 * k + 4096:  # the k-th best of a sample rules out most in one pass
        scores = scores[scores >= kth_best(scores[::16], k)]
    return float(np.partition(scores, -k)[-k])


def _untie(rows: Rows, scores: Floats, count: int) -> Rows:
    """Where too many tie, the newest."""
    return rows if len(rows) <= count + MAX_TIES else rows[np.lexsort((rows, scores))[-count - MAX_TIES :]]
