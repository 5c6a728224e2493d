"""The registry of log formats, the search for logs under a path, and the choice of episodes by number."""

import logging
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from groundmem.errors import Error, LogError
from groundmem.logs import bag, folder, hdf5, lerobot, rlds, video
from groundmem.logs.episode import Listed
from groundmem.logs.files import counting_order, naming

_PART = re.compile(r"\s*(\d{1,12})\s*(?:([-\N{EN DASH}])\s*(\d{1,12})?\s*)?")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """Episode numbers, counted from 0. The default is all of them."""

    spans: tuple[range, ...] = (range(sys.maxsize),)

    @classmethod
    def parse(cls, text: str) -> "Selection":
        """Read a list such as `0-9,15,40-`. A span includes both its ends."""
        spans = []
        for part in text.split(","):
            match = _PART.fullmatch(part)
            if match is None:
                raise LogError(f"Episodes are chosen by numbers from 0, as in 0-9,15,40-, not {text!r}.")
            first, dash, last = match.groups()
            stop = sys.maxsize if dash and last is None else int(last or first) + 1
            if stop <= int(first):
                raise LogError(f"The episodes {part.strip()} run backwards. Put the lower number first.")
            spans.append(range(int(first), stop))
        return cls(tuple(spans))

    def meets(self, numbers: range) -> bool:
        """Whether any of these is chosen."""
        return any(max(span.start, numbers.start) < min(span.stop, numbers.stop) for span in self.spans)


EVERY = Selection()


class Format(Protocol):
    """What a format's module offers."""

    NAME: str
    """For messages, such as "a ROS bag"."""
    SUFFIXES: tuple[str, ...]
    """A file that is named so, and that no format holds, is reported as damaged."""

    def holds(self, path: Path) -> bool:
        """Whether this file or folder is such a log, by its content."""

    def episodes(self, path: Path) -> Iterator[Listed]:
        """Its episodes, unopened."""


FORMATS: tuple[Format, ...] = (lerobot, rlds, bag, hdf5, folder)
"""The first that holds a path reads it."""
KNOWN = ", ".join(format.NAME for format in FORMATS) + ", or a folder of them"
"""What a log may be, for messages."""
SUFFIXES = {suffix for format in FORMATS for suffix in format.SUFFIXES}


def format_of(path: Path) -> Format | None:
    """The format that holds `path`, if any does."""
    return next((format for format in FORMATS if format.holds(path)), None)


def list_episodes(*roots: Path) -> Iterator[tuple[Path, Listed]]:
    """Each episode under `roots`, with the log that it lies in. Numbers run on from one log to the next."""
    current, first, count = None, 0, 0
    for place, found in _walk_all(roots, ()):
        if place != current:
            current, first = place, count
        numbers = range(first + found.numbers.start, first + found.numbers.stop)
        count = max(count, numbers.stop)
        yield place, Listed(found.open, numbers)


def _contents(path: Path) -> list[Path]:
    """A folder's entries in order. Videos that lie beside logs with signals are previews, not episodes."""
    entries = sorted(path.glob("[!.]*"), key=counting_order)
    if len(cameras := list(filter(folder.is_camera, entries))) > 1:
        inside = (one for entry in entries for one in (_contents(entry) if entry in cameras else [entry]))
        entries = list(inside)
    others = [entry for entry in entries if not video.is_video(entry)]
    if len(others) < len(entries) and any(map(_has_signals, others)):
        _log.warning(f"The videos in {path} are left out, since they lie beside logs with signals.")
        return others
    return entries


def _has_signals(path: Path) -> bool:
    return folder.has_signals(path) if folder.holds(path) else format_of(path) is not None


def _walk_all(paths: Sequence[Path], above: tuple[Path, ...]) -> Iterator[tuple[Path, Listed]]:
    groups = {group[0]: group for group in folder.by_episode(filter(video.is_video, paths))}
    for path in paths:
        if path in groups:
            yield path, Listed(partial(folder.open_videos, groups[path]))
        elif not video.is_video(path):
            yield from _walk(path, above)


def _walk(path: Path, above: tuple[Path, ...]) -> Iterator[tuple[Path, Listed]]:
    try:
        with naming(path):
            if format := format_of(path):
                yield from ((path, found) for found in format.episodes(path))
            elif path.is_dir() and path.resolve() not in above:
                yield from _walk_all(_contents(path), (*above, path.resolve()))
            elif path.suffix.lower() in SUFFIXES:
                fault = f"no {path.suffix} file inside" if path.stat().st_size else "empty"
                raise LogError(f"{path} is {fault}. Copy it again.")
            elif path.suffix.lower() in folder.TABLES and not above:
                yield path, Listed(partial(folder.open_table, path))
    except Error as error:
        # Among other logs it takes one number, so that the later ones keep theirs.
        yield path, Listed.lost(error, range(1 if above else 0))
