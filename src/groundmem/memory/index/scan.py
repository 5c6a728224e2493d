"""The keys most like a query among those that pass a gate, by the method that the gate's width favours."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from groundmem.memory.index.columns import Mask
from groundmem.memory.index.ivf import Cells
from groundmem.memory.index.quantize import Codes, Probe, Rows
from groundmem.memory.records import Floats

Passes = Callable[[Rows | slice], Mask]

POLLED = 400
"""How many rows are tested to tell how wide a gate is. A wrong guess costs only time."""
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


class Scan:
    """The rows read so far that may be among the best. A row's score is weight * cosine + its bonus."""

    def __init__(
        self, codes: Codes, key: Floats, count: int, weight: float = 1, bonus: Floats | None = None
    ) -> None:
        self.bar = -math.inf
        """What a row must score to be kept."""
        self._codes, self._count, self._weight, self._bonus = codes, count, weight, bonus
        self._query = Probe.of(key)
        self._rows: Rows = np.empty(0, int)
        self._scores: Floats = np.empty(0, np.float32)

    def best(self, added: Rows) -> Rows:
        """The best, and those that rounding may have put just behind them."""
        return _untie(self._rows, self._scores, self._count, added)

    def read(self, rows: Rows) -> Floats:
        cosines = self._codes.cosines(self._query, rows)
        self._keep(rows, cosines)
        return cosines

    def search(self, passes: Passes, cells: Cells | None, prints: Mapping[str, list[int]]) -> None:
        """`prints` may tell which cells hold no row that passes."""
        size = len(self._codes.scale)
        survivors = size * np.count_nonzero(passes(_poll(size // 1024))) / POLLED if cells else 0
        if cells and survivors > FEW:
            self._walk(passes, cells, cells.may_hold(prints), survivors)
            return
        found = passes(slice(None)).nonzero()[0]
        if GATHER_COST * len(found) > size:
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
        strays = np.concatenate([cells.loose, np.arange(covered, len(self._codes.scale))])
        strays = strays[passes(strays)]
        bonus = 0.0 if self._bonus is None else float((self._bonus * passes(slice(None))).max())
        count = math.ceil(max(FIRST_ROUND, 2 * self._count) * len(unread) / survivors)
        count, promise, reach = max(count, cells.patience), centres + 0.2 * radii, math.inf
        hopeful = unread
        while 0 < min(count, len(hopeful)) <= MANY_CELLS * len(radii):
            if len(hopeful) > count:
                hopeful = hopeful.take(promise.take(hopeful).argpartition(-count)[-count:])
            rows = np.concatenate([cells.members[cell] for cell in sorted(hopeful.tolist())])
            rows = rows[passes(rows)]
            cosines = self.read(np.concatenate([rows, strays]))
            if len(rows) >= MIN_SAMPLE:
                sample = slice(0, len(rows), len(rows) // MAX_SAMPLE + 1)
                cell = cells.cell.take(rows[sample]).astype(int)
                rises = (cosines[sample] - centres.take(cell)) / radii.take(cell)
                reach = max(1.1 * float(rises.max()), REACH * math.sqrt(rises @ rises / len(rises)))
            centres[hopeful] = np.nan
            best_possible = self._weight * np.minimum(centres + reach * radii, 1) + bonus
            hopeful = unread[best_possible.take(unread) >= self.bar]
            count, strays = GROWTH * count, strays[:0]
        if len(hopeful):
            self.read(cells.among(passes(slice(covered)).nonzero()[0], hopeful))
        if len(strays):
            self.read(strays)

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
        return self._weight * 1.25 * self._query.scale * math.sqrt(2 * gap + 0.01)


@lru_cache(maxsize=8)
def _poll(thousands: int) -> Rows:
    return np.sort(np.random.default_rng(0).integers(1024 * thousands, size=POLLED))


def top(rows: Rows, scores: Floats, count: int, added: Rows) -> Rows:
    """The best `count`, and any that tie with the last of them."""
    if len(rows) <= count:
        return rows
    kept = (scores >= kth_best(scores, count)).nonzero()[0]
    return _untie(rows[kept], scores[kept], count, added)


def kth_best(scores: Floats, k: int) -> float:
    if len(scores) > 64 * k + 4096:  # the k-th best of a sample rules out most in one pass
        scores = scores[scores >= kth_best(scores[::16], k)]
    return float(np.partition(scores, -k)[-k])


def _untie(rows: Rows, scores: Floats, count: int, added: Rows) -> Rows:
    """Where too many tie, the newest."""
    most = count + MAX_TIES
    return rows if len(rows) <= most else rows[np.lexsort((added[rows], scores))[-most:]]
