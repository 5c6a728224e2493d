"""A dataset's episodes. Real datasets stray from the format, so metadata is checked against the data."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from groundmem.errors import LogError
from groundmem.frame import Vector
from groundmem.logs.clock import date_from, read_clock
from groundmem.logs.episode import Columns, Episode, instruction_of
from groundmem.logs.files import MAX_ROWS, Download, check_size, naming
from groundmem.logs.lerobot.cameras import Cameras
from groundmem.logs.lerobot.meta import Entry, Meta, checked
from groundmem.logs.lerobot.rows import FAULTS, DataFile, Rows

BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")

_WIDEST = 1024
"""Values in a row of a signal. What has more is a picture, a point cloud or an embedding."""
_NEARBY_FILES = 32
"""On each side of the data file that meta/episodes names, the most that are downloaded in search of rows."""
_log = logging.getLogger(__name__)


class Dataset:
    """The dataset at `root`. `entries` has its episodes by index, and `faults` what could not be listed."""

    def __init__(self, root: Path) -> None:
        self.root, self.meta = root, Meta(root)
        self.faults: list[LogError] = []
        self.tasks = self.meta.tasks()
        self._data_file = lru_cache(1)(DataFile)
        entries = self.meta.entries(self.faults.append)
        total = checked(self.meta.info.get("total_episodes"), int) or 0
        if total > len(entries) and not self.faults:
            _log.warning("%s counts %d episodes, but meta/episodes lists %d.", root, total, len(entries))
        if self.faults or len(entries) < max(total, 1):
            entries = {index: {"episode_index": index} for index in self._holders} | entries
        self.entries = dict(sorted(entries.items()))
        self.cameras = Cameras(self.meta, self.entries.values())

    def open(self, entry: Entry) -> Episode:
        """The episode of one of `entries`."""
        name = f"{self.root.resolve().name}/episode_{entry['episode_index']:06}"
        with naming(f"{self.root} ({name})", *FAULTS):
            rows = self.rows(entry)
            widths = {key: width for key, width in rows.file.widths.items() if key not in BOOKKEEPING}
            numeric = [key for key, width in widths.items() if width <= _WIDEST]
            stamps = _first_values(rows, "timestamp")
            rate, times = read_clock(stamps, self.meta.rate, f"{rows.file.path} ({name}, timestamp)")
            return Episode(
                name,
                rows.file.path,
                rows.length,
                Columns(numeric, rows.numbers),
                self.cameras.of(entry, rows),
                self._instruction(entry, rows),
                rate,
                times,
                labels={key: self.meta.labels(key, widths[key]) for key in numeric},
                date=date_from(stamps[0]) if len(stamps) else None,
            )

    def rows(self, entry: Entry) -> Rows:
        """An episode's rows, from the file that its entry names or else from the one file that has them."""
        index, path = entry["episode_index"], self.meta.locate(entry)
        if self.meta.joined and not self._has_rows(path, entry) and len(self._holders.get(index, ())) == 1:
            path = self._holders[index][0]
        file = self._data_file(path)
        if self.meta.joined and index not in file.spans:
            raise LogError(f"{path} has no rows of episode {index}, though meta/episodes says so.")
        rows = Rows(file, *file.spans[index]) if self.meta.joined else Rows(file, 0, file.length)
        check_size(rows.length, MAX_ROWS, "rows for an episode")
        if rows.length != entry.get("length", rows.length):
            raise LogError(
                f"{path} has {rows.length} rows of episode {index}, but meta/episodes says {entry['length']}."
            )
        if (np.diff(_first_values(rows, "frame_index")) < 0).any():
            raise LogError(f"{path}: the rows of episode {index} are not in the order of frame_index.")
        return rows

    def fetch(self, is_chosen: Callable[[range], bool], download: Download) -> None:
        """Download the data files and videos that hold these episodes."""
        meta = self.meta
        chosen = [entry for index, entry in self.entries.items() if is_chosen(range(index, index + 1))]
        with naming(meta.folder, *FAULTS):
            files = {meta.locate(entry, video) for entry in chosen for video in (None, *meta.videos)}
        download(files)
        # meta/episodes may name the wrong data file. The right one is then most often close by.
        for entry in chosen if meta.joined else ():
            for offset in sorted(range(-_NEARBY_FILES, _NEARBY_FILES + 1), key=abs):
                if (number := entry.get("data/file_index", 0) + offset) >= 0:
                    download([file := meta.locate(entry | {"data/file_index": number})])
                    if self._has_rows(file, entry):
                        break

    def _has_rows(self, path: Path, entry: Entry) -> bool:
        """Whether this data file can be read and has rows of the episode."""
        with suppress(LogError):
            return entry["episode_index"] in self._data_file(path).spans
        return False

    @cached_property
    def _holders(self) -> dict[int, list[Path]]:
        """The data files that have each episode's rows. It opens them all, so it is a last resort."""
        holders: dict[int, list[Path]] = {}
        for path in sorted(self.root.glob("data/**/[!.]*.parquet")):
            try:
                for index in self._data_file(path).spans:
                    holders.setdefault(index, []).append(path)
            except LogError as error:
                _log.warning("%s", error)
        return holders

    def _instruction(self, entry: Entry, rows: Rows) -> str | None:
        listed = entry.get("tasks")
        by_rows = instruction_of(map(self.tasks.get, _first_values(rows, "task_index").tolist()))
        wordings = [by_rows, *(listed if isinstance(listed, list) else [listed])]
        return next((text for text in wordings if text and isinstance(text, str)), None)


def _first_values(rows: Rows, column: str) -> Vector:
    """A number for each row, or none if the file lacks the column."""
    return rows.numbers(column)[:, 0] if rows.length and column in rows.file.widths else np.zeros(0)
