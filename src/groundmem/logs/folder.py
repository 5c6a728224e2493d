"""Episode folders: `signals.csv`, a video a camera, and optionally `episode.json`."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np

from groundmem.errors import LogError
from groundmem.frame import Vector
from groundmem.logs.episode import Columns, Episode, Opener, date_of
from groundmem.logs.signals import read_signals
from groundmem.logs.video import SUFFIXES, Video
from groundmem.records import read_settings

TABLES = (".csv", ".tsv", ".xlsx")

_SIGNALS = tuple(f"signals{suffix}" for suffix in TABLES)
_COMPANIONS = ("episode.json", "front.mp4", "wrist.mp4")
_log = logging.getLogger(__name__)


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
    described = files.get("episode.json")
    instruction, rate, date = _description(described) if described else (None, None, None)
    episode = _episode(folder.resolve().name, table)
    videos = {Path(name).stem: Video(file) for name, file in sorted(files.items()) if name.endswith(SUFFIXES)}
    if rate is not None:
        episode = replace(episode, rate=rate, times=None)
    return replace(episode, cameras=videos, instruction=instruction, date=date or episode.date)


def _episode(name: str, path: Path) -> Episode:
    signals, length = read_signals(path)
    times = _times(signals)
    rate = None if times is None else float(1 / np.median(np.diff(times)))
    clocks = (signals[column] for column in ("time", "timestamp") if length and column in signals)
    date = next(filter(None, (date_of(clock.item(0)) for clock in clocks)), None)
    return Episode(name, path, length, signals, rate=rate, times=times, date=date)


def _times(signals: Columns) -> Vector | None:
    """A column of rising times in seconds. At steps of a second or more it is in some other unit."""
    for times in (signals[name] for name in ("time", "timestamp") if name in signals):
        steps = np.diff(times)
        if len(steps) and (steps > 0).all() and 1e-4 < np.median(steps) < 1:
            return times - float(times[0])
    return None


def _description(path: Path) -> tuple[str | None, float | None, float | None]:
    fields = {key.lower(): value for key, value in read_settings(path, LogError).items()}
    instruction, rate = fields.get("instruction"), fields.get("fps")
    if not isinstance(instruction, str | None):
        raise LogError(f"{path}: instruction must be text, not {instruction!r}.")
    if rate is not None and not (re.fullmatch(r"\d{1,6}(\.\d+)?", str(rate)) and float(rate) > 0):
        raise LogError(f"{path}: fps must be a number above 0, not {rate!r}.")
    return (
        (instruction or "").strip() or None,
        None if rate is None else float(rate),
        _date(path, fields.get("date")),
    )


def _date(path: Path, written: object) -> float | None:
    """ISO 8601 or Unix seconds. Without a zone it is local."""
    if isinstance(written, int | float):
        return date_of(written)
    try:
        return datetime.fromisoformat(str(written).replace("Z", "+00:00")).timestamp() if written else None
    except ValueError:
        _log.warning("%s: the date %r is left out, since it is not like 2025-03-01T14:30.", path, written)
        return None
