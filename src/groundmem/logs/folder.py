"""Lone videos, and episode folders: a video a camera, `signals.csv` or both, and perhaps `episode.json`."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from groundmem.errors import LogError
from groundmem.logs import video
from groundmem.logs.clock import date_from, read_clock, times_from
from groundmem.logs.episode import ON_HAND, Columns, Episode, Footage, Images, Listed
from groundmem.logs.files import naming
from groundmem.records import read_settings
from groundmem.tables import MAX_BYTES, Table, read_table
from groundmem.text import decode

NAME = "a video, an episode folder with videos or signals.csv"
SUFFIXES: tuple[str, ...] = ()
TABLES = (".csv", ".tsv", ".xlsx")

_SIGNALS = tuple(f"signals{suffix}" for suffix in TABLES)
_COMPANIONS = ("episode.json", "front.mp4", "wrist.mp4")
_CAMERA = re.compile(
    r"(observation.images.)?(((cam(era)?|image|exterior|view)[ _-]?\d?|front|wrist|hand|gripper|eye.in|top"
    r"|side|left|right|(over)?head|ego|high|low|base|scene|main|agent|external|third.person|rgb|color|depth"
    r")[ _.-]?){1,5}"
)
"""The whole of a video's name, where it names a camera and not an episode."""
_CAMERA_IN_NAME = re.compile(rf"(?<![a-z\d])(?:{_CAMERA.pattern})(?<![ _.-])(?![a-z\d])")
_VAGUE = re.compile(r"left|right|high|low|base|main|[ _.-]")
"""Words that tell tasks or policies apart as often as cameras."""
_SURELY_CAMERA = re.compile(rf"cam|view|image|exterior|{ON_HAND.pattern}")
_LENGTH_TOLERANCE = 0.2
"""The share of their length by which the videos of one episode may differ, if that is over a second."""
_CLOCKS = ("time", "timestamp", "time_s", "time_(s)", "time_[s]")
_log = logging.getLogger(__name__)

_USUAL_COLUMNS = ("frame", "time", "x", "y", "z", "gripper", "gripper_width", "gripper_position")
_PLAIN_START = re.compile(rb"((?:[a-z][a-z\d_./]*,)+[a-z][a-z\d_./]*)\r?\n-?\d")
_WORD = re.compile(r"[^\W\d]{2}|(?<!\S)[^\W\d]|\d:\d\d|\d[-/.]\d\d?[-/.]\d")
"""Also a code such as L or a1, a time of day, or a date."""
_NO_WORD = re.compile(r"\W*(n/a|nan?|null|none|inf(inity)?)\W*", re.IGNORECASE)


class _Description(NamedTuple):
    instruction: str | None = None
    rate: float | None = None
    date: float | None = None


def holds(path: Path) -> bool:
    """Whether this is an episode folder."""
    return path.is_dir() and is_episode(_files(path))


def is_episode(names: Collection[str]) -> bool:
    """By a folder's names, in lower case: it has an episode's files, or its videos are named as cameras."""
    stems = [Path(name).stem for name in names if name.endswith(video.SUFFIXES)]
    has_own_files = any(name in _SIGNALS + _COMPANIONS for name in names)
    return has_own_files or bool(stems and all(map(_CAMERA.fullmatch, stems)))


def has_signals(folder: Path) -> bool:
    """Whether an episode folder is more than video."""
    return not _files(folder).keys().isdisjoint(_SIGNALS)


def episodes(path: Path) -> Iterator[Listed]:
    """The folder's one episode."""
    yield Listed(partial(_open_folder, path))


def open_table(path: Path) -> Episode:
    """A table named by itself. Only one called `signals` brings the files beside it."""
    if path.name.lower() in _SIGNALS:
        return _open_folder(path.parent, path)
    return _episode(path.stem, path, _Description())


def is_camera(path: Path) -> bool:
    """Whether this is a folder with one camera's video of each episode, as in wrist/ep1.mp4."""
    return path.is_dir() and bool(_CAMERA.fullmatch(path.name.lower())) and not holds(path)


def by_episode(videos: Iterable[Path]) -> list[list[Path]]:
    """Videos outside episode folders, grouped by their names: ep1_front.mp4 goes with ep1_wrist.mp4."""
    groups = defaultdict(list)
    for path in videos:
        groups[_name_parts(path)[0]].append(path)
    return list(groups.values())


def open_videos(paths: Sequence[Path]) -> Episode:
    """One group of `by_episode`. It is described by a JSON file of its name, or by `episode.json`."""
    first, videos = paths[0], {_name_parts(path)[1]: video.Video(path) for path in paths}
    name = _name_parts(first)[0].name if paths[1:] else first.stem
    plain = [word for word in (_VAGUE.sub("", key) for key in videos) if not _SURELY_CAMERA.search(word)]
    differ_vaguely = len(set(plain)) < len(plain) and (any(plain) or len(plain) == len(paths))
    if differ_vaguely or len(videos) < len(paths):
        raise LogError(
            f"{first} and {paths[1].name} may be two cameras or two episodes. "
            "Give each episode a folder, with its videos named as cameras."
        )
    if not (paths[1:] or _CAMERA.fullmatch(name.lower()) or "wrist" in name.lower()):
        videos = {"front": video.Video(first)}
    files = _files(first.parent)
    described = (files.get(f"{stem.lower()}.json") for stem in (name, first.stem, "episode"))
    return _video_episode(name, videos, _description(next(filter(None, described), None)))


def _name_parts(path: Path) -> tuple[Path, str]:
    """A video's path without its camera's name, and that name, which may be its folder's or empty."""
    stem, above = path.stem, path.parent.name.lower()
    named = _CAMERA_IN_NAME.finditer(stem.lower())
    if found := max(named, key=lambda one: (bool(_VAGUE.sub("", one[0])), one.start()), default=None):
        rest = stem[: found.start()].rstrip(" _.-") + stem[found.end() :]
        return path.parent / rest.strip(" _.-"), found[0]
    return (path.parent.parent / stem, above) if _CAMERA.fullmatch(above) else (path, "")


def _files(folder: Path) -> dict[str, Path]:
    return {file.name.lower(): file for file in folder.iterdir() if not file.name.startswith(".")}


def _open_folder(folder: Path, table: Path | None = None) -> Episode:
    files = _files(folder)
    table = table or next((files[name] for name in _SIGNALS if name in files), None)
    description = _description(files.get("episode.json"))
    films = {name: file for name, file in sorted(files.items()) if name.endswith(video.SUFFIXES)}
    cameras = {Path(name).stem: video.Video(file) for name, file in films.items()}
    if table:
        return replace(_episode(folder.resolve().name, table, description), cameras=cameras)
    if not cameras:
        raise LogError(f"{folder} has no signals.csv and no video. An episode folder needs one of them.")
    return _video_episode(folder.resolve().name, cameras, description)


def _video_episode(name: str, videos: dict[str, video.Video], description: _Description) -> Episode:
    """An episode of video alone. Its rows are the frames of the camera that overlooks the work."""
    keys = sorted(videos, key=lambda key: ("depth" in key, bool(ON_HAND.search(key)), "front" not in key))
    first, (instruction, rate, date) = videos[keys[0]], description
    cameras = {key: _synchronised(videos[key], first) for key in keys}
    times = None if rate else first.times
    return Episode(
        name, first.path, len(first), {}, cameras, instruction, rate or first.rate, times, date=date
    )


def _synchronised(other: video.Video, first: video.Video) -> Footage:
    """Another camera's frames at the first one's times. Cameras seldom stop at the same instant."""
    if len(other) == len(first):
        return other
    own, times = other.times, first.times
    if abs(own[-1] - times[-1]) > max(1, _LENGTH_TOLERANCE * times[-1]):
        raise LogError(
            f"{other} lasts {own[-1]:.1f} s and {first.path.name} {times[-1]:.1f} s, so they are not cameras "
            "of one episode. Give each episode a folder of its own."
        )
    rows = np.interp(times, own, np.arange(len(own))).round().astype(int)
    return Images(str(other), rows.__len__, lambda row: other[rows.item(row)])


def _episode(name: str, path: Path, description: _Description) -> Episode:
    signals, length = _read_signals(path)
    instruction, rate, date = description
    times = None
    if length and (clock := next((column for column in _CLOCKS if column in signals), None)):
        rate, times = read_clock(signals[clock], rate, f"{path} (column {clock})")
        date = date or date_from(signals[clock][0])
    elif length and rate and "frame" in signals and signals["frame"][-1] - signals["frame"][0] >= length:
        times = times_from(signals["frame"] / rate, rate)  # Some frames were dropped.
    return Episode(name, path, length, signals, {}, instruction, rate, times, date=date)


def _description(path: Path | None) -> _Description:
    if path is None:
        return _Description()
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


def _read_signals(path: Path) -> tuple[Columns, int]:
    """The numeric columns, and how many rows they have."""
    if plain := _read_plain_csv(path):
        return plain
    table = read_table(path, expect=_USUAL_COLUMNS)
    order = _order(table)
    numeric = [column for place, column in enumerate(table.columns) if column and not _is_text(table, place)]
    return Columns(numeric, lambda column: table.numbers(column)[order]), len(table)


def _read_plain_csv(path: Path) -> tuple[Columns, int] | None:
    """Names, then nothing but numbers in order. NumPy reads that in a fraction of the time and memory."""
    with naming(path), path.open("rb") as file:
        start = _PLAIN_START.match(file.read(65536))
    if start is None or path.stat().st_size > MAX_BYTES:
        return None
    names = decode(start[1]).split(",")
    try:
        rows = np.loadtxt(path, delimiter=",", skiprows=1, comments=None, ndmin=2, encoding="ascii")
        columns = dict(zip(names, rows.T, strict=True))
    except ValueError:
        return None
    if len(columns) < len(names) or not (np.diff(columns.get("frame", [])) > 0).all():
        return None
    return Columns(columns, columns.__getitem__), len(rows)


def _is_text(table: Table, place: int) -> bool:
    """Notes, names and dates are no signals. Numbers with a bad cell are one, and name the cell."""
    cells = table.cells[place : 50 * len(table.columns) : len(table.columns)]
    if not _WORD.search(" ".join(cells)):
        return False
    words = sum(bool(_WORD.search(cell)) and not _NO_WORD.fullmatch(cell) for cell in cells)
    return 2 * words > sum(map(bool, cells))


def _order(table: Table) -> np.ndarray | slice:
    """Rows may have been sorted in a spreadsheet. The `frame` column puts them back."""
    if "frame" not in table or _is_text(table, table.columns.index("frame")):
        return slice(None)
    if np.isnan(frames := table.numbers("frame")).any():
        return slice(None)
    order = np.argsort(frames, kind="stable")
    if len(repeats := order[1:][np.diff(frames[order]) == 0]):
        row = int(repeats[0])
        raise LogError(f"{table.where(row)}: frame {frames[row]:g} comes twice. A folder holds one episode.")
    return order
