"""The nearest rows by key, by state or by both, and the self-test that keeps the search by key honest."""

from dataclasses import replace

import numpy as np

from groundmem.memory.index.columns import Columns
from groundmem.memory.index.ivf import Cells
from groundmem.memory.index.quantize import Codes, Rows
from groundmem.memory.index.row_filter import RowFilter
from groundmem.memory.index.scan import FEW, Scan, top
from groundmem.memory.recall.gates import Query
from groundmem.memory.records import Floats

TEST_QUERIES = 64
TEST_NEIGHBOURS = 20
TEST_MISSES = 1
"""Of 1,280. A sample this small must be held to more than the 99% that is promised."""


def nearest(columns: Columns, cells: Cells | None, query: Query, row_filter: RowFilter, count: int) -> Rows:
    """The best `count` of those that pass, and any too close behind to tell apart."""
    key, added = query.key if "code" in columns else None, columns["added"]
    if query.state is None or f"state {len(query.state)}" not in columns:
        if key is None:
            return np.empty(0, int)
        scan = Scan(columns.codes, key, count)
        scan.search(lambda rows: row_filter.passes(rows, "has key"), cells, row_filter.prints)
        return scan.best(added)
    mask = row_filter.passes(slice(None))
    rows = (mask & columns[f"has state {len(query.state)}"]).nonzero()[0]
    closeness = _closeness(columns[f"state {len(query.state)}"], rows, query.state, query.state_scale)
    if key is None:
        return top(rows, closeness, count, added)
    bonus = np.zeros(len(mask), np.float32)
    bonus[rows] = nearness = (1 - query.key_weight) * np.exp(closeness.clip(-80))
    scan = Scan(columns.codes, key, count, query.key_weight, bonus)
    # The near states first, whatever their images. Then only those that a perfect image could still lift.
    near = top(rows, nearness, max(FEW // 2, count), added)
    scan.read(near)
    mask[near] = False
    keyless = (mask & columns[f"has state {len(query.state)}"] & ~columns["has key"]).nonzero()[0]
    scan.read(top(keyless, bonus[keyless], count, added))
    mask &= columns["has key"] & (bonus >= scan.bar - query.key_weight)
    scan.search(mask.__getitem__, cells, row_filter.prints)
    return scan.best(added)


def calibrated(cells: Cells, codes: Codes, rng: np.random.Generator) -> Cells:
    """With the least patience at which the store's own keys find the neighbours that a full scan finds."""
    keyed, rows = codes.scale > 0, np.arange(len(codes.scale))

    def neighbours(row: int, through: Cells | None) -> set[int]:
        scan, mask = Scan(codes, codes.take(np.array([row])).decode()[0], TEST_NEIGHBOURS), keyed.copy()
        mask[row] = False
        scan.search(mask.__getitem__, through, {})
        return set(scan.best(rows).tolist())

    truth = {row: neighbours(row, None) for row in rng.choice(keyed.nonzero()[0], TEST_QUERIES).tolist()}
    while cells.patience < len(cells.sizes):
        found = (len(true & neighbours(row, cells)) for row, true in truth.items())
        if sum(max(0, TEST_NEIGHBOURS - count) for count in found) <= TEST_MISSES:
            break
        cells = replace(cells, patience=max(8, 3 * cells.patience))
    return cells


def _closeness(states: Floats, rows: Rows, state: Floats, scale: float) -> Floats:
    """-distance / scale, which still ranks states when they are too far for its exponential to."""
    squares = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), 16384):
        part = slice(start, start + 16384)
        some = states[part] if len(rows) == len(states) else states.take(rows[part], axis=0)
        offsets = np.subtract(some.T, state[:, None], order="C")
        np.einsum("ij,ij->j", offsets, offsets, out=squares[part])
    return np.divide(np.sqrt(squares, out=squares), -scale, out=squares)
