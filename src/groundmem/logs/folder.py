"""Episode folders: `signals.csv`, a video a camera, and optionally `episode.json`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from groundmem.errors import LogError
from groundmem.frame import Vector
from groundmem.logs.episode import Columns, Episode, Opener
from groundmem.logs.video import SUFFIXES, Video
from groundmem.records import read_settings
from groundmem.tables import Table, read_table

TABLES = (".csv", ".tsv", ".xlsx")

_SIGNALS = tuple(f"signals{suffix}" for suffix in TABLES)
_COMPANIONS = ("episode.json", "front.mp4", "wrist.mp4")
_USUAL_COLUMNS = ("frame", "time", "x", "y", "z", "gripper", "gripper_width", "gripper_position")
_WORD = re.compile(r"[^\W\d]{2}")
_NO_WORD = re.compile(r"\W*(nan?|null|none|inf(inity)?)\W*", re.IGNORECASE)


def holds(path: Path) -> bool:
    return path.is_dir() and not _files(path).keys().isdisjoint(_SIGNALS + _COMPANIONS)


def episodes(path: Path) -> Iterator[Opener]:
    yield partial(_open_folder, path)


def open_table(path: Path) -> Episode:
    """A table named by itself. Only one called `signals` brings the files beside it."""
    if path.name.lower() in _SIGNALS:
        return _open_folder(path.parent, path)
    return _episode(path.stem, path)


def _files(folder: Path) -> dict[str, Path]:
    return {file.name.lower(): file for file in folder.iterdir() if not file.name.startswith(".")}


def _open_folder(folder: Path, table: Path | None = None) -> Episode:
    files = _files(folder)
    table = table or next((files[name] for name in _SIGNALS if name in files), None)
    if table is None:
        raise LogError(f"{folder} has no signals.csv. An episode folder needs one, with a row a frame.")
    instruction, rate = _description(files["episode.json"]) if "episode.json" in files else (None, None)
    episode = _episode(folder.resolve().name, table)
    videos = {Path(name).stem: Video(file) for name, file in sorted(files.items()) if name.endswith(SUFFIXES)}
    if rate is not None:
        episode = replace(episode, rate=rate, times=None)
    return replace(episode, cameras=videos, instruction=instruction)


def _episode(name: str, path: Path) -> Episode:
    table = read_table(path, expect=_USUAL_COLUMNS)
    order = _order(table)
    numeric = [column for column in dict.fromkeys(table.columns) if column and not _is_text(table, column)]
    signals = Columns(numeric, lambda column: table.numbers(column)[order])
    times = _times(signals)
    rate = None if times is None else float(1 / np.median(np.diff(times)))
    return Episode(name, path, len(table), signals, rate=rate, times=times)


def _is_text(table: Table, column: str) -> bool:
    """Notes and names are no signals. A column of numbers with a bad cell is one, and names the cell."""
    cells = table.cells[table.columns.index(column) : 50 * len(table.columns) : len(table.columns)]
    if not _WORD.search(" ".join(cells)):
        return False
    words = sum(bool(_WORD.search(cell)) and not _NO_WORD.fullmatch(cell) for cell in cells)
    return 2 * words > sum(map(bool, cells))


def _order(table: Table) -> np.ndarray | slice:
    """Rows may have been sorted in a spreadsheet. The `frame` column puts them back."""
    if "frame" not in table or _is_text(table, "frame") or np.isnan(frames := table.numbers("frame")).any():
        return slice(None)
    order = np.argsort(frames, kind="stable")
    if len(repeats := order[1:][np.diff(frames[order]) == 0]):
        row = int(repeats[0])
        raise LogError(f"{table.where(row)}: frame {frames[row]:g} comes twice. A folder holds one episode.")
    return order


def _times(signals: Columns) -> Vector | None:
    """A column of rising times in seconds. At steps of a second or more it is in some other unit."""
    for times in (signals[name] for name in ("time", "timestamp") if name in signals):
        steps = np.diff(times)
        if len(steps) and (steps > 0).all() and 1e-4 < np.median(steps) < 1:
            return times - float(times[0])
    return None


def _description(path: Path) -> tuple[str | None, float | None]:
    fields = {key.lower(): value for key, value in read_settings(path, LogError).items()}
    instruction, rate = fields.get("instruction"), fields.get("fps")
    if not isinstance(instruction, str | None):
        raise LogError(f"{path}: instruction must be text, not {instruction!r}.")
    if rate is not None and not (re.fullmatch(r"\d{1,6}(\.\d+)?", str(rate)) and float(rate) > 0):
        raise LogError(f"{path}: fps must be a number above 0, not {rate!r}.")
    return (instruction or "").strip() or None, None if rate is None else float(rate)
