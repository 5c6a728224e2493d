"""The nearest rows among those that pass a gate, by whichever method the gate's width makes cheapest."""

import math

import numpy as np

from groundmem.memory.gates import Query
from groundmem.memory.index.cells import Cells
from groundmem.memory.index.codes import Codes, Rows
from groundmem.memory.index.columns import Columns, Mask
from groundmem.memory.records import Floats

FEW = 3000
"""So many survivors are read sooner than a way round them is found."""
GATHER_COST = 4
"""How many rows are read in sequence in the time that it takes to fetch one from anywhere."""
FIRST_ROUND = 256
MIN_SAMPLE = 64
REACH = 4.5
"""In standard deviations: how far above its centre's cosine a cell's best member is thought to lie."""
MAX_TIES = 400


def nearest(columns: Columns, cells: Cells | None, query: Query, mask: Mask, count: int) -> Rows:
    """The best `count`, and those that rounding may have put just behind them. `mask` is used up."""
    has_key = query.key is not None and "code" in columns
    has_state = query.state is not None and f"state {len(query.state)}" in columns
    if not (has_key or has_state):
        return np.empty(0, int)
    if not has_state:
        mask &= columns["has key"]
        scan = Scan(columns.codes, query, count)
        scan.read_all(mask, cells)
        return scan.best()
    assert query.state is not None
    comparable = columns[f"has state {len(query.state)}"]
    mask &= comparable | columns["has key"] if has_key else comparable
    rows = np.flatnonzero(mask)
    closeness = _closeness(columns, query, rows)
    if not has_key:
        return _top(rows, closeness, count, slack=0.0)
    bonus = np.zeros(len(mask), np.float32)
    bonus[rows] = (1 - query.key_weight) * np.exp(closeness)
    scan = Scan(columns.codes, query, count, bonus)
    # The near states first, whatever their images. Then only those whom a perfect image could still lift.
    near = _top(rows, closeness, max(FEW // 2, count), slack=0.0)
    scan.read(near)
    mask[near] = False
    mask &= bonus >= scan.bar - query.key_weight
    scan.read_all(mask, cells)
    return scan.best()


def _closeness(columns: Columns, query: Query, rows: Rows) -> Floats:
    """-distance / scale, which still ranks states when they are too far for its exponential to."""
    assert query.state is not None
    states, comparable = (columns[f"{name} {len(query.state)}"] for name in ("state", "has state"))
    if len(rows) < len(states):
        states, comparable = states.take(rows, axis=0), comparable[rows]
    squares = np.zeros(len(rows), np.float32)
    for start in range(0, len(rows), 32768):
        offsets = np.subtract(states[start : start + 32768].T, query.state[:, None], order="C")
        np.einsum("ij,ij->j", offsets, offsets, out=squares[start : start + 32768])
    squares[~comparable] = np.inf
    return np.divide(np.sqrt(squares, out=squares), -query.state_scale, out=squares)


def _top(rows: Rows, scores: Floats, count: int, slack: float) -> Rows:
    """Where too many tie, the newest."""
    if len(rows) <= count:
        return rows
    close = np.flatnonzero(scores >= _kth_best(scores, count) - slack)
    if len(close) > count + MAX_TIES:
        close = close[np.lexsort((rows[close], scores[close]))[-count - MAX_TIES :]]
    return rows[close]


def _kth_best(scores: Floats, k: int) -> float:
    if len(scores) > 64 * k + 4096:  # the k-th best of a sample rules out most in one pass
        scores = scores[scores >= _kth_best(scores[::16], k)]
    return float(np.partition(scores, -k)[-k])


class Scan:
    """The rows read so far that may be among the best. A score is key_weight * cosine + bonus."""

    def __init__(self, codes: Codes, query: Query, count: int, bonus: Floats | None = None) -> None:
        assert query.key is not None
        self._bonus = bonus
        self.bar = -math.inf
        """What a row must score to be kept."""
        self._codes, self._count, self._weight = codes, count, query.key_weight
        self._key, self._code = query.key, Codes.of(query.key[None])
        self._rows: Rows = np.empty(0, int)
        self._scores: Floats = np.empty(0, np.float32)

    def best(self) -> Rows:
        if len(self._rows) <= self._count + MAX_TIES:
            return self._rows
        return _top(self._rows, self._scores, self._count, slack=math.inf)

    def read(self, rows: Rows) -> Floats:
        cosines = self._codes.cosines(self._code, rows)
        self._keep(rows, cosines)
        return cosines

    def read_all(self, mask: Mask, cells: Cells | None) -> None:
        survivors = np.count_nonzero(mask)
        if cells is None or survivors <= max(FEW, len(mask) // 40):
            self._read_from(0, mask)
            return
        self._read_from(cells.covered, mask)
        self.read(cells.loose[mask[cells.loose]])
        self._walk(cells, mask, survivors / len(mask))

    def _read_from(self, start: int, mask: Mask) -> None:
        found = np.flatnonzero(mask[start:])
        if GATHER_COST * len(found) > len(mask) - start:
            self._keep(start + found, self._codes.cosines(self._code, slice(start, None))[found])
        elif len(found):
            self.read(start + found)

    def _walk(self, cells: Cells, mask: Mask, width: float) -> None:
        """Read cells, the most promising first, until none is left that could hold one of the best.

        How far a cell's members can rise above its centre is not set in advance. It is measured, in radii,
        on the cells just read. Where keys cluster, a few cells settle the matter; where they do not, the
        search goes on and reads everything, slower but as exact.
        """
        centres, radii = cells.centres @ self._key, cells.radii + 1e-3
        waiting = np.argsort(-(centres + 0.2 * radii))
        starts = cells.sizes.cumsum() - cells.sizes
        bonus = 0.0 if self._bonus is None else float(self._bonus.max(where=mask, initial=0))
        budget, reach = max(FIRST_ROUND, 2 * self._count) / width, math.inf
        while True:
            hopeful = self._weight * np.minimum(centres + reach * radii, 1)[waiting] + bonus >= self.bar
            places = np.flatnonzero(hopeful)
            if not len(places):
                return
            sizes = cells.sizes[waiting[places]]
            places = places[: sizes.cumsum().searchsorted(budget) + 1]
            batch, sizes, waiting = waiting[places], sizes[: len(places)], np.delete(waiting, places)
            spans = zip(starts[batch].tolist(), sizes.tolist(), strict=True)
            members = np.concatenate([cells.members[start : start + size] for start, size in spans])
            passing = np.flatnonzero(mask.take(members))
            cell = batch.repeat(sizes)[passing]
            rises = (self.read(members[passing]) - centres[cell]) / radii[cell]
            if len(rises) >= MIN_SAMPLE:
                reach = max(1.2 * float(rises.max()), REACH * math.sqrt(rises @ rises / len(rises)))
            budget *= 2

    def _keep(self, rows: Rows, cosines: Floats) -> None:
        scores = cosines if self._bonus is None else self._weight * cosines + self._bonus[rows]
        kept = scores >= self.bar
        rows, scores = np.concatenate([self._rows, rows[kept]]), np.concatenate([self._scores, scores[kept]])
        if len(rows) > max(self._count, len(self._rows)):
            kth = _kth_best(scores, self._count)
            self.bar = kth - self._rounding(kth)
            kept = scores >= self.bar
            rows, scores = rows[kept], scores[kept]
        self._rows, self._scores = rows, scores

    def _rounding(self, score: float) -> float:
        """Three standard deviations of the codes' error, which shrinks with the distance between keys."""
        gap = min(max(1 - score, 0) / max(self._weight, 1e-9), 0.5)
        return self._weight * 1.25 * float(self._code.scale[0]) * math.sqrt(2 * gap + 0.01)
