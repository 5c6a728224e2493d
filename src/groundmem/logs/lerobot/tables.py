"""Writing the tables of a v3 dataset's meta/ folder."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from groundmem.logs.lerobot.meta import Entry
from groundmem.logs.lerobot.stats import Stats

# lerobot reads a task from the index of a pandas table.
_TASK_AS_INDEX = {
    "index_columns": ["task"],
    "columns": [
        {"name": "task_index", "pandas_type": "int64", "numpy_type": "int64", "metadata": None},
        {"name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": None},
    ],
}


def task_rows(tasks: Mapping[int, str]) -> list[Entry]:
    """The rows of meta/tasks, in either version."""
    return [{"task_index": number, "task": task} for number, task in sorted(tasks.items())]


def write_tables(
    meta: Path, tasks: Mapping[int, str], episodes: Sequence[tuple[Entry, Mapping[str, Stats]]]
) -> None:
    """Write tasks.parquet, and the episodes with their statistics by feature."""
    (meta / "episodes" / "chunk-000").mkdir(parents=True)
    table = pa.Table.from_pylist(task_rows(tasks), metadata={"pandas": json.dumps(_TASK_AS_INDEX)})
    pq.write_table(table, meta / "tasks.parquet")
    place = {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
    rows = [entry | place | _flat(stats) for entry, stats in episodes]
    keys = dict.fromkeys(key for row in rows for key in row)
    table = pa.table({key: [row.get(key) for row in rows] for key in keys})
    pq.write_table(table, meta / "episodes" / "chunk-000" / "file-000.parquet")


def _flat(stats: Mapping[str, Stats]) -> Entry:
    return {f"stats/{feature}/{name}": value for feature in stats for name, value in stats[feature].items()}
