"""A dataset's metadata, and its episodes. Real datasets stray from the format, so little is required."""

import json
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from groundmem.errors import LogError
from groundmem.logs.episode import Columns, Episode, Footage
from groundmem.logs.files import naming
from groundmem.logs.lerobot.footage import Clip, ImageColumn, inside
from groundmem.logs.lerobot.rows import FAULTS, DataFile, Rows, is_numeric
from groundmem.logs.video import Video
from groundmem.records import read_settings

Entry = dict[str, Any]
"""An episode's row in meta/episodes."""

BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")


class Dataset:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.info = read_settings(root / "meta" / "info.json", LogError)
        version = str(self.info.get("codebase_version"))
        if not version.startswith(("v2.", "v3.")):
            raise LogError(
                f"{root} is a LeRobot dataset of version {version}; this groundmem reads v2 and v3."
            )
        self.joined = version.startswith("v3.")
        """v3 joins many episodes in each file."""
        with naming(root / "meta", *FAULTS):
            self.features: dict[str, dict[str, Any]] = self.info["features"]
            self.videos = [key for key, feature in self.features.items() if feature["dtype"] == "video"]
            self.entries = sorted(self.read_entries(), key=lambda entry: int(entry["episode_index"]))
            self._tasks = self._read_tasks()
        self._data_file = lru_cache(1)(DataFile)
        self._video = lru_cache(len(self.videos))(Video)
        self._counts = cache(self._count_frames)

    def name(self, entry: Entry) -> str:
        return f"{self.root.resolve().name}/episode_{entry['episode_index']:06}"

    def open(self, entry: Entry) -> Episode:
        name = self.name(entry)
        with naming(f"{self.root} ({name})", *FAULTS):
            rows = self.rows(entry)
            schema = rows.file.schema
            numeric = [
                field.name for field in schema if is_numeric(field.type) and field.name not in BOOKKEEPING
            ]
            return Episode(
                name,
                rows.file.path,
                rows.length,
                Columns(numeric, rows.numbers),
                self._cameras(entry, rows),
                self._instruction(entry, rows),
                rate=float(self.info["fps"]),
                labels={key: _labels(self.features.get(key, {}).get("names")) for key in numeric},
            )

    def rows(self, entry: Entry) -> Rows:
        file = self._data_file(self.locate(entry))
        rows = file.rows_of(entry["episode_index"]) if self.joined else file.all_rows()
        if rows.length != entry.get("length", rows.length):
            raise LogError(
                f"{file.path} has {rows.length} rows of episode {entry['episode_index']}, "
                f"but meta/episodes says {entry['length']}."
            )
        return rows

    def locate(self, entry: Entry, video: str | None = None) -> Path:
        """The file with an episode's rows, or with one of its videos."""
        template, prefix = ("data_path", "data") if video is None else ("video_path", f"videos/{video}")
        index = entry["episode_index"]
        chunk = index // self.info.get("chunks_size", 1000)
        name = self.info[template].format(
            episode_index=index,
            episode_chunk=chunk,
            chunk_index=entry.get(f"{prefix}/chunk_index", chunk),
            file_index=entry.get(f"{prefix}/file_index", index),
            video_key=video,
        )
        return inside(self.root, name)

    def read_entries(self, stats: bool = False) -> list[Entry]:
        if not self.joined:
            return read_lines(self.root / "meta" / "episodes.jsonl")
        entries: list[Entry] = []
        for path in sorted((self.root / "meta" / "episodes").glob("*/[!.]*.parquet")):
            with naming(path, *FAULTS), pq.ParquetFile(path) as file:
                wanted = [name for name in file.schema_arrow.names if stats or not name.startswith("stats/")]
                entries += file.read(wanted, use_threads=False).to_pylist()
        return entries

    def _read_tasks(self) -> dict[int, str]:
        table, lines = (self.root / "meta" / name for name in ("tasks.parquet", "tasks.jsonl"))
        if table.exists():
            with pq.ParquetFile(table) as file:
                rows = file.read(use_threads=False).to_pylist()
        else:
            rows = read_lines(lines) if lines.exists() else []
        # pandas saves an index that has no name under this one.
        return {row["task_index"]: row.get("task", row.get("__index_level_0__")) for row in rows}

    def _instruction(self, entry: Entry, rows: Rows) -> str | None:
        listed = entry.get("tasks") or []
        wordings = [listed] if isinstance(listed, str) else list(listed)
        if "task_index" in rows.file.schema.names and rows.length:
            wordings.insert(0, self._tasks.get(rows.numbers("task_index")[0, 0]))
        return next((text for text in wordings if text and isinstance(text, str)), None)

    def _cameras(self, entry: Entry, rows: Rows) -> dict[str, Footage]:
        cameras: dict[str, Footage] = {}
        for key, feature in self.features.items():
            if feature["dtype"] == "image" and key in rows.file.schema.names:
                cameras[key] = ImageColumn(rows, key, self.root)
            elif key in self.videos and (path := self.locate(entry, key)).exists():
                cameras[key] = self._clip(entry, key, path) if self.joined else Video(path)
        return cameras

    def _clip(self, entry: Entry, key: str, path: Path) -> Clip:
        starts, totals = self._counts(key)
        start = starts[entry["episode_index"]]
        seconds = entry[f"videos/{key}/from_timestamp"], entry[f"videos/{key}/to_timestamp"]
        return Clip(self._video(path), seconds, range(start, start + entry["length"]), totals[path])

    def _count_frames(self, key: str) -> tuple[dict[int, int], dict[Path, int]]:
        """By the episodes' lengths: each one's first frame in its video, and each video's length."""
        starts: dict[int, int] = {}
        totals: dict[Path, int] = defaultdict(int)
        for entry in sorted(self.entries, key=lambda entry: entry[f"videos/{key}/from_timestamp"]):
            path = self.locate(entry, key)
            starts[entry["episode_index"]] = totals[path]
            totals[path] += entry["length"]
        return starts, totals


def read_lines(path: Path) -> list[dict[str, Any]]:
    with naming(path, ValueError), path.open(encoding="utf-8-sig") as file:
        return [json.loads(line) for line in file if line.strip()]


def _labels(names: object) -> tuple[str, ...]:
    """Names come as a list, as {"motors": [...]}, as {name: place} or inside a further list."""
    if isinstance(names, dict):
        names = list(names.values()) if isinstance(next(iter(names.values()), 0), list) else list(names)
    if not isinstance(names, list):
        return ()
    return tuple(label for name in names for label in ((name,) if isinstance(name, str) else _labels(name)))
