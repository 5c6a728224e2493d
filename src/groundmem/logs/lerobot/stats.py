"""The statistics that policies normalise by: each feature's min, max, mean, std, count and quantiles."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Stats = dict[str, Any]


def measure(values: ArrayLike, names: Collection[str]) -> Stats:
    """Of one episode's column, with the quantiles among `names`."""
    column = np.column_stack([np.asarray(values) + 0])  # Booleans become numbers.
    stats = {"min": column.min(0), "max": column.max(0), "mean": column.mean(0), "std": column.std(0)}
    stats |= {name: np.quantile(column, int(name[1:]) / 100, 0) for name in names if name[1:].isdigit()}
    return {name: value.tolist() for name, value in stats.items()} | {"count": [len(column)]}


def pool(episodes: Sequence[Stats]) -> Stats:
    """Of several episodes together. As in lerobot, the quantiles are the outermost of the episodes'."""
    names = [name for name in episodes[0] if all(name in stats for stats in episodes)]
    values = {name: np.array([stats[name] for stats in episodes], float) for name in names}
    counts = values.pop("count").ravel()
    pooled = {name: np.average(rows, axis=0, weights=counts) for name, rows in values.items()}
    squares = values["std"] ** 2 + (values["mean"] - pooled["mean"]) ** 2
    pooled["std"] = np.sqrt(np.average(squares, axis=0, weights=counts))
    pooled["min"], pooled["max"] = values["min"].min(axis=0), values["max"].max(axis=0)
    for name in (name for name in values if name[1:].isdigit()):
        pooled[name] = values[name].min(axis=0) if int(name[1:]) <= 50 else values[name].max(axis=0)
    return {name: value.tolist() for name, value in pooled.items()} | {"count": [int(counts.sum())]}
