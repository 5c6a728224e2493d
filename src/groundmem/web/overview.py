"""Success over time: episodes counted by year, month, day, hour or minute."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from groundmem.memory import Entry

_UNITS = "YMDhm"
"""NumPy's names for the lengths of a period, longest first."""
_ENOUGH_PERIODS = 3
_LAST_SECOND = 253_402_300_799
"""Of the year 9999. A store's clock need not be Unix seconds."""


class PeriodCounts(NamedTuple):
    """The outcomes of the episodes in one period."""

    name: str
    """In UTC, such as 2026-03 or 2026-03-01T14."""
    successes: int
    failures: int
    unknowns: int

    @property
    def span(self) -> dict[str, str]:
        """Its first and last moments, as the search box reads them."""
        period = np.datetime64(self.name)
        end = (period + 1).astype("datetime64[us]") - 1
        return {"since": str(period.astype("datetime64[m]")), "until": str(end)}


def periods(episodes: Sequence[Entry]) -> list[PeriodCounts]:
    """The periods that hold an episode, oldest first. They are as long as they can be and still be three."""
    times = np.clip([episode.time for episode in episodes], 0, _LAST_SECOND).astype("datetime64[s]")
    for unit in _UNITS:
        names = times.astype(f"datetime64[{unit}]").astype(str).tolist()
        if len(set(names)) >= _ENOUGH_PERIODS:
            break
    counts = Counter(zip(names, (episode.success for episode in episodes), strict=True))
    return [
        PeriodCounts(name, counts[name, True], counts[name, False], counts[name, None])
        for name in sorted(set(names))
    ]
