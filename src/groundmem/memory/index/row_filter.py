"""A gate over the columns. It tests only the rows that it is asked about."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from groundmem.memory.index.columns import FAILURE, SUCCESS, UNKNOWN, Columns, Mask, fingerprint
from groundmem.memory.index.quantize import Rows
from groundmem.memory.recall.gates import Allowed, Between, Gate

Test = Callable[[NDArray[Any]], Mask]


class RowFilter:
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

    def passes(self, rows: Rows | slice, having: str | None = None) -> Mask:
        """`having` names a column of flags that must be set too."""
        mask, *others = (test(self._columns[name][rows]) for name, test in self._tests)
        for other in others:
            mask &= other
        if having:
            mask &= self._columns[having][rows]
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
