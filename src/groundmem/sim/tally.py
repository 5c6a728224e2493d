"""Successes by task and arm, with their intervals."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from groundmem.sim.faults import SimulatorError
from groundmem.study import Result
from groundmem.study.stats.proportions import Count, wilson


class Tally(NamedTuple):
    """One arm's successes on one task."""

    task: str
    arm: str
    successes: int
    episodes: int
    interval: tuple[float, float]
    """Wilson's, at 95%."""

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.successes}/{self.episodes} ({low:.0%} to {high:.0%})"


def tally(results: Iterable[Result]) -> list[Tally]:
    """Count successes by task and arm. A crashed episode raises, since it says nothing of its arm."""
    cells: dict[tuple[str, str], list[int]] = defaultdict(list)
    for result in results:
        if result.flag:
            raise SimulatorError(
                f"{result.task}, {result.arm}, seed {result.seed} {result.flag}: {result.note}"
            )
        cells[result.task, result.arm].append(int(result.success))
    counts = {cell: Count(sum(wins), len(wins)) for cell, wins in cells.items()}
    return [Tally(*cell, *count, wilson(count)) for cell, count in counts.items()]
