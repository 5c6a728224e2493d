"""Episode folders: `signals.csv`, a video a camera, and optionally `episode.json`."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from groundmem.errors import LogError
from groundmem.logs import video
from groundmem.logs.clock import date_from, read_clock, times_from
from groundmem.logs.episode import Episode, Opener
from groundmem.logs.signals import read_signals
from groundmem.records import read_settings

NAME = "an episode folder with signals.csv"
SUFFIXES = ()
TABLES = (".csv", ".tsv", ".xlsx")

_SIGNALS = tuple(f"signals{suffix}" for suffix in TABLES)
_COMPANIONS = ("episode.json", "front.mp4", "wrist.mp4")
_CLOCKS = ("time", "timestamp", "time_s", "time_(s)", "time_[s]")
_log = logging.getLogger(__name__)


class _Description(NamedTuple):
    instruction: str | None = None
    rate: float | None = None
    date: float | None = None


def holds(path: Path) -> bool:
    """Whether this is a folder with any of an episode's files."""
    return path.is_dir() and not _files(path).keys().isdisjoint(_SIGNALS + _COMPANIONS)


def episodes(path: Path) -> Iterator[Opener]:
    """The folder's one episode."""
    yield partial(_open_folder, path)


def open_table(path: Path) -> Episode:
    """A table named by itself. Only one called `signals` brings the files beside it."""
    if path.name.lower() in _SIGNALS:
        return _open_folder(path.parent, path)
    return _episode(path.stem, path, _Description())


def _files(folder: Path) -> dict[str, Path]:
    return {file.name.lower(): file for file in folder.iterdir() if not file.name.startswith(".")}


def _open_folder(folder: Path, table: Path | None = None) -> Episode:
    files = _files(folder)
    table = table or next((files[name] for name in _SIGNALS if name in files), None)
    if table is None:
        raise LogError(f"{folder} has no signals.csv. An episode folder needs one, with a row a frame.")
    description = _description(files["episode.json"]) if "episode.json" in files else _Description()
    films = {name: file for name, file in sorted(files.items()) if name.endswith(video.SUFFIXES)}
    cameras = {Path(name).stem: video.Video(file) for name, file in films.items()}
    return replace(_episode(folder.resolve().name, table, description), cameras=cameras)


def _episode(name: str, path: Path, description: _Description) -> Episode:
    signals, length = read_signals(path)
    instruction, rate, date = description
    times = None
    if length and (clock := next((column for column in _CLOCKS if column in signals), None)):
        rate, times = read_clock(signals[clock], rate, f"{path} (column {clock})")
        date = date or date_from(signals[clock][0])
    elif length and rate and "frame" in signals and signals["frame"][-1] - signals["frame"][0] >= length:
        times = times_from(signals["frame"] / rate, rate)  # Some frames were dropped.
    return Episode(name, path, length, signals, {}, instruction, rate, times, date=date)


def _description(path: Path) -> _Description:
    fields = {key.lower(): value for key, value in read_settings(path, LogError).items()}
    instruction, rate = fields.get("instruction"), fields.get("fps")
    if not isinstance(instruction, str | None):
        raise LogError(f"{path}: instruction must be text, not {instruction!r}.")
    if rate is not None and not (re.fullmatch(r"\d{1,6}(\.\d+)?", str(rate)) and float(rate) > 0):
        raise LogError(f"{path}: fps must be a number above 0, not {rate!r}.")
    wording = (instruction or "").strip() or None
    return _Description(wording, None if rate is None else float(rate), _date(fields.get("date"), path))


def _date(value: object, path: Path) -> float | None:
    if value is None or isinstance(value, int | float):
        return date_from(value or 0)
    try:
        return datetime.fromisoformat(str(value).strip().replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError):
        _log.warning("%s: the date %r is left out. Write it as 2025-03-01T14:30.", path, value)
        return None
