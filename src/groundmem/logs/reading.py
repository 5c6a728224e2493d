"""Finding the logs under a path, and each one's format by its content."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Protocol

from groundmem.errors import Error, LogError
from groundmem.logs import folder
from groundmem.logs.episode import Episode, Opener


class Format(Protocol):
    def holds(self, path: Path) -> bool: ...

    def episodes(self, path: Path) -> Iterator[Opener]: ...


_FORMATS: tuple[Format, ...] = (folder,)
_KNOWN = "an episode folder with signals.csv, a LeRobot dataset, a ROS bag or an HDF5 file"


def read_log(path: str | PathLike[str], on_error: Callable[[Error], None] | None = None) -> Iterator[Episode]:
    """The episodes of a log, or of all the logs in a folder, one at a time.

    An episode that cannot be opened raises its error. With `on_error` it is reported there instead,
    and the rest are read. Signals and images load on use, so those may still raise later.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise LogError(f"{path} does not exist. Give {_KNOWN}.")
    found = False
    for opener in _openers(path):
        found = True
        try:
            episode = opener()
        except Error as error:
            if on_error is None:
                raise
            on_error(error)
        else:
            yield episode
    if not found:
        raise LogError(f"{path} holds no episodes. Give {_KNOWN}, or a folder of them.")


def _openers(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Opener]:
    try:
        if reader := next((reader for reader in _FORMATS if reader.holds(path)), None):
            yield from reader.episodes(path)
        elif path.is_dir() and path.resolve() not in above:
            for inner in sorted(path.glob("[!._]*"), key=_in_counting_order):
                yield from _openers(inner, (*above, path.resolve()))
        elif not above and path.suffix.lower() in folder.TABLES:
            yield partial(folder.open_table, path)
    except LogError as error:
        yield partial(_fail, error)
    except OSError as error:
        yield partial(_fail, LogError(f"Cannot read {error.filename or path}: {error.strerror or error}."))


def _fail(error: Error) -> Episode:
    raise error


def _in_counting_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)
