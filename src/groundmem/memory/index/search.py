"""The nearest rows by state, through a k-d tree's leaves, and by key and state together."""

import math
from dataclasses import dataclass

import numpy as np

from groundmem.memory.gates import Gate, Query
from groundmem.memory.index.columns import Columns, Mask, RowFilter, Rows
from groundmem.memory.index.ivf import Cells
from groundmem.memory.index.scan import GATHER_COST, Bonus, Scan, kth_best, untie
from groundmem.memory.records import Floats

_AT_ONCE = 16384
"""States compared at a time: few enough to stay in the cache."""
_FIRST_ROUND = 2
"""The first boxes that are read should hold this many times as many survivors as are wanted."""
BOX_ROWS = 256
_SAMPLED = 64
"""States from which the longest side of a part is judged."""

NEAR_STATES = 300
"""How many of the nearest states a search by key and state begins with."""
_LEAST_EXPONENT = -80
"""Below this, an exponential is a subnormal float32, which is slow."""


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
        squares = squared_distances(self.states.take(boxes, axis=1).reshape(len(state), -1), state)
        near = (squares <= within).nonzero()[0]
        return self.members.take(boxes, axis=0).take(near), squares.take(near)


class StateSearch:
    """One query's distances to the stored states of its size. Distances are squared throughout."""

    def __init__(self, columns: Columns, boxes: Boxes | None, state: Floats, row_filter: RowFilter) -> None:
        self._columns, self._boxes, self._state, self._filter = columns, boxes, state, row_filter
        self._states = columns[f"state {len(state)}"]
        self.having = f"has state {len(state)}"
        """The column that says which rows have such a state."""

    def nearest(self, count: int) -> tuple[Rows, Floats]:
        """The nearest `count` survivors and any that tie with the last of them, with their distances."""
        found = self._through(self._boxes, count) if self._boxes else None
        if found is None:
            passing = self._filter.passes(slice(None), self.having).nonzero()[0]
            found = passing, self._measure(passing)
        return closest(found[0], found[1], count)

    def distances(self, rows: Rows) -> Floats:
        """Of any rows. One without such a state is infinitely far."""
        return np.where(self._columns[self.having].take(rows), self._measure(rows), np.float32(np.inf))

    def _through(self, boxes: Boxes, count: int) -> tuple[Rows, Floats] | None:
        """The nearest boxes give a distance to beat, and then every box within it is read.

        None if that would take longer than testing every row and reading the survivors.
        """
        survivors = self._filter.survivors
        affordable = min(GATHER_COST * survivors, self._columns.size / 2) / BOX_ROWS
        first = math.ceil(_FIRST_ROUND * count * self._columns.size / max(survivors, 1) / BOX_ROWS)
        if first >= min(affordable / 2, len(boxes.members)):
            return None
        gaps, newest = boxes.gaps(self._state), self._columns["place"][boxes.covered :]
        nearest = gaps.argpartition(first)[:first]
        rows, squares = self._passing(*boxes.read(nearest, self._state))
        if len(rows) < count:
            return None
        to_beat = -kth_best(-squares, count)
        gaps[nearest] = np.nan
        others = (gaps <= to_beat).nonzero()[0]
        if len(others) > affordable:
            return None
        newest = newest[self._filter.passes(newest, self.having)]
        more, their_squares = self._passing(*boxes.read(others, self._state, to_beat))
        all_squares = np.concatenate([squares, their_squares, self._measure(newest)])
        return np.concatenate([rows, more, newest]), all_squares

    def _passing(self, added: Rows, squares: Floats) -> tuple[Rows, Floats]:
        rows = self._columns["place"].take(added)
        passing = self._filter.passes(rows)
        return rows[passing], squares[passing]

    def _measure(self, rows: Rows) -> Floats:
        squares = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            squares[part] = squared_distances(self._states.take(rows[part], axis=0).T, self._state)
        return squares


def squared_distances(states: Floats, state: Floats) -> Floats:
    """From one state to each of `states`, which has a row for each axis."""
    offsets = np.subtract(states, state[:, None], order="C")
    return np.asarray(np.einsum("ij,ij->j", offsets, offsets))


def closest(rows: Rows, squares: Floats, count: int) -> tuple[Rows, Floats]:
    """The nearest `count` rows and any that tie with the last of them, with their squared distances."""
    if len(rows) <= count:
        return rows, squares
    kept = (squares <= -kth_best(-squares, count)).nonzero()[0]
    return rows[kept], squares[kept]


def nearest(
    columns: Columns, cells: Cells | None, boxes: Boxes | None, query: Query, gate: Gate, count: int
) -> Rows:
    """The best `count` of those that pass, and any too close behind to tell apart."""
    row_filter = RowFilter(columns, gate)
    key, states = query.key if "code" in columns else None, None
    if query.state is not None and f"state {len(query.state)}" in columns:
        states = StateSearch(columns, boxes, query.state, row_filter)
    if key is None:
        if states is None:
            return np.empty(0, int)
        rows, squares = states.nearest(count)
        return untie(rows, -squares, count, columns["added"])
    if states is None:
        scan = Scan(columns.codes, key, count)
    else:
        scan = _begun_by_state(columns, states, query, row_filter, count)
    survivors = row_filter.survivors if cells else 0
    scan.search(lambda rows: row_filter.passes(rows, "has key"), survivors, cells, row_filter.prints)
    return scan.best(columns["added"])


def _begun_by_state(
    columns: Columns, states: StateSearch, query: Query, row_filter: RowFilter, count: int
) -> Scan:
    """A scan that has read the nearest states, whatever their keys. This is Fagin's threshold algorithm.

    Every other row is farther than those, so it can win only by its key, and few cells hold keys that good.
    """
    assert query.key is not None

    def bonuses(squares: Floats) -> Floats:
        exponent = (np.sqrt(squares) / -query.state_scale).clip(_LEAST_EXPONENT)
        return np.asarray((1 - query.key_weight) * np.exp(exponent))

    wanted = max(NEAR_STATES, 2 * count)
    near, squares = states.nearest(wanted)
    if len(near) > 2 * wanted:  # Many start from the very same state.
        nearest = squares.argpartition(wanted)[:wanted]
        near, squares = near[nearest], squares[nearest]
    theirs = bonuses(squares)
    bonus = Bonus(
        lambda rows: bonuses(states.distances(rows)), float(theirs.min()) if len(near) >= wanted else 0
    )
    scan = Scan(columns.codes, query.key, count, query.key_weight, bonus)
    scan.read(near, theirs)
    if scan.bar <= bonus.most:  # Then even a row without a key may be among the best.
        keyless = row_filter.passes(slice(None), states.having) & ~columns["has key"]
        scan.read(keyless.nonzero()[0])
    return scan
