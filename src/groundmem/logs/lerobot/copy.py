"""A copy of a dataset in its own version, with some of its episodes, new tasks and further columns."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groundmem.logs.files import naming
from groundmem.logs.lerobot.dataset import Dataset, Entry, read_lines
from groundmem.logs.lerobot.rows import FAULTS
from groundmem.logs.lerobot.stats import Stats, measure, pool

_NOT_COPIED = (".", "data/", "videos/", "meta/episodes/")
# lerobot reads a task from the index of a pandas table.
_TASK_AS_INDEX = {
    "index_columns": ["task"],
    "columns": [
        {"name": "task_index", "pandas_type": "int64", "numpy_type": "int64", "metadata": None},
        {"name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": None},
    ],
}


class Copy:
    """Episodes are added in their order and numbered anew. Videos are copied as they are."""

    def __init__(self, source: Path, root: Path) -> None:
        self._source, self._root = Dataset(source), root
        self._originals = {self._source.name(entry): entry for entry in self._source.read_entries(stats=True)}
        lines = source / "meta" / "episodes_stats.jsonl"
        self._old_stats = (
            {row["episode_index"]: row["stats"] for row in read_lines(lines)} if lines.exists() else {}
        )
        self._features = dict(self._source.features)
        self._episodes: list[tuple[Entry, dict[str, Stats]]] = []
        self._tasks: dict[str, int] = {}
        self._rows = 0
        self._writer: pq.ParquetWriter | None = None
        for path in source.rglob("*"):
            if path.is_file() and not path.relative_to(source).as_posix().startswith(_NOT_COPIED):
                shutil.copyfile(path, self._place(path))

    def __enter__(self) -> "Copy":
        return self

    def __exit__(self, fault: type[BaseException] | None, *_: object) -> None:
        if self._writer is not None:
            self._writer.close()
        if fault is None:
            with naming(self._source.root / "meta", *FAULTS):
                self._write_meta()

    def add(self, name: str, tasks: Sequence[str], columns: Mapping[str, Any]) -> None:
        """Add the episode of this name, with a task for each row."""
        old, start = self._originals[name], self._rows
        self._rows += len(tasks)
        entry = {key: value for key, value in old.items() if not key.startswith("stats/")}
        entry |= {
            "episode_index": len(self._episodes),
            "tasks": list(dict.fromkeys(tasks)),
            "length": len(tasks),
        }
        if self._source.joined:
            entry |= {"dataset_from_index": start, "dataset_to_index": self._rows}
            entry |= {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        numbers = {
            "episode_index": np.full(len(tasks), len(self._episodes)),
            "index": np.arange(start, self._rows),
            "task_index": np.array([self._tasks.setdefault(task, len(self._tasks)) for task in tasks]),
        }
        self._write_rows(self._source.rows(old).table(), {**numbers, **columns}, entry)
        for key in self._source.videos:
            video = self._source.locate(old, key)
            if video.exists() and not (copied := self._place(self._source.locate(entry, key))).exists():
                shutil.copyfile(video, copied)
        stats = self._old_stats.get(old["episode_index"]) or _nested_stats(old)
        stats |= {key: measure(values, stats[key]) for key, values in numbers.items() if key in stats}
        self._episodes.append((entry, stats))

    def _place(self, original: Path) -> Path:
        path = self._root / original.relative_to(self._source.root)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _write_rows(self, table: pa.Table, columns: Mapping[str, Any], entry: Entry) -> None:
        for key, values in columns.items():
            column = pa.array(values)
            table = table.drop_columns([key] if key in table.column_names else []).append_column(key, column)
            self._features[key] = {"dtype": str(column.type), "shape": [1], "names": None}
        path = str(self._place(self._source.locate(entry)))
        if self._writer is None or self._writer.where != path:
            if self._writer is not None:
                self._writer.close()
            self._writer = pq.ParquetWriter(path, table.schema)
        self._writer.write_table(table)

    def _write_meta(self) -> None:
        meta, info, count = self._root / "meta", dict(self._source.info), len(self._episodes)
        tasks = [{"task_index": index, "task": task} for task, index in self._tasks.items()]
        if self._source.joined:
            table = pa.Table.from_pylist(tasks, metadata={"pandas": json.dumps(_TASK_AS_INDEX)})
            pq.write_table(table, meta / "tasks.parquet")
            rows = [entry | _flat_stats(stats) for entry, stats in self._episodes]
            (meta / "episodes" / "chunk-000").mkdir(parents=True)
            pq.write_table(pa.Table.from_pylist(rows), meta / "episodes" / "chunk-000" / "file-000.parquet")
        else:
            _write_lines(meta / "tasks.jsonl", tasks)
            _write_lines(meta / "episodes.jsonl", (entry for entry, _ in self._episodes))
            info["total_videos"] = count * len(self._source.videos)
            info["total_chunks"] = -(-count // info.get("chunks_size", 1000))
        all_stats = [stats for _, stats in self._episodes]
        if self._old_stats:
            lines = ({"episode_index": index, "stats": stats} for index, stats in enumerate(all_stats))
            _write_lines(meta / "episodes_stats.jsonl", lines)
        if all(all_stats) and (meta / "stats.json").exists():
            pooled = {key: pool([stats[key] for stats in all_stats]) for key in all_stats[0]}
            (meta / "stats.json").write_text(json.dumps(pooled, indent=4))
        if count < len(self._originals):
            info["splits"] = {"train": f"0:{count}"}
        info |= {"total_episodes": count, "total_frames": self._rows, "total_tasks": len(tasks)}
        (meta / "info.json").write_text(json.dumps(info | {"features": self._features}, indent=4))


def _nested_stats(entry: Entry) -> dict[str, Stats]:
    stats: dict[str, Stats] = defaultdict(dict)
    for key, value in entry.items():
        if key.startswith("stats/") and value is not None:
            feature, _, name = key.removeprefix("stats/").rpartition("/")
            stats[feature][name] = value
    return dict(stats)


def _flat_stats(stats: Mapping[str, Stats]) -> Entry:
    return {f"stats/{feature}/{name}": value for feature in stats for name, value in stats[feature].items()}


def _write_lines(path: Path, rows: Iterable[object]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
