"""A gate over the columns. It tests only the rows that it is asked about."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from groundmem.memory.index.columns import FAILURE, SUCCESS, UNKNOWN, Columns, Mask, fingerprint
from groundmem.memory.index.quantize import Rows
from groundmem.memory.recall.gates import Allowed, Between, Gate

Test = Callable[[NDArray[Any]], Mask]

POLLED = 400
"""How many rows are tested to tell how wide a gate is. A wrong guess costs only time."""


class RowFilter:
    """Which rows pass one gate."""

    def __init__(self, columns: Columns, gate: Gate) -> None:
        self._columns = columns
        self._tests: list[tuple[str, Test]] = []
        self.prints: dict[str, list[int]] = {}
        """By column, the fingerprints of which a row must have one."""
        worst = UNKNOWN if gate.unknowns else SUCCESS
        self._tests.append(("status", lambda status: status <= worst))
        if not gate.failures:
            self._tests.append(("status", lambda status: status != FAILURE))
        if (since := gate.since) is not None:
            self._tests.append(("time", lambda time: time >= since))
        for name, allowed in gate.tags.items():
            self._require(name, allowed)

    @cached_property
    def survivors(self) -> float:
        """About how many rows pass."""
        size = self._columns.size
        return size * np.count_nonzero(self.passes(_poll(size // 1024))) / POLLED if size >= 1024 else size

    def passes(self, rows: Rows | slice, having: str | None = None) -> Mask:
        """`having` names a column of flags that must be set too."""
        mask = self._of_all[rows] if isinstance(rows, slice) else self._test(rows)
        return mask & self._columns[having][rows] if having else mask

    @cached_property
    def _of_all(self) -> Mask:
        return self._test(slice(None))

    def _test(self, rows: Rows | slice) -> Mask:
        mask, *others = (test(self._columns[name][rows]) for name, test in self._tests)
        for other in others:
            mask &= other
        return mask

    def _require(self, name: str, allowed: Allowed) -> None:
        tag, number = f"tag {name}", f"number {name}"
        if isinstance(allowed, Between) and number in self._columns:
            low, high = allowed.ends
            self._tests.append((number, lambda numbers: (numbers >= low) & (numbers <= high)))
            self._tests.append((tag, lambda prints: prints < 0))
        elif not isinstance(allowed, Between) and tag in self._columns:
            self.prints[tag] = wanted = [fingerprint(value) for value in allowed]
            if len(wanted) == 1:
                self._tests.append((tag, lambda prints: prints == wanted[0]))
            else:
                self._tests.append((tag, lambda prints: np.isin(prints, np.array(wanted, np.int64))))
        elif isinstance(allowed, Between) or None not in allowed:
            self._tests.append(("status", lambda status: np.zeros(len(status), bool)))


@lru_cache(maxsize=8)
def _poll(thousands: int) -> Rows:
    return np.sort(np.random.default_rng(0).integers(1024 * thousands, size=POLLED))
