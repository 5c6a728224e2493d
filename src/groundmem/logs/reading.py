"""Finding the logs under a path, and each one's format by its content."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Protocol, TypeVar

from groundmem.errors import Error, LogError, MissingExtraError, ObservationError, PlanError
from groundmem.logs import bag, folder, hdf5, lerobot
from groundmem.logs.episode import Episode, Opener
from groundmem.logs.files import counting_order, naming
from groundmem.tables import TableError

T = TypeVar("T")
OnError = Callable[[Error], None]


class Format(Protocol):
    def holds(self, path: Path) -> bool: ...

    def episodes(self, path: Path) -> Iterator[Opener]: ...


_FORMATS: tuple[Format, ...] = (lerobot, bag, hdf5, folder)
_SUFFIXES = (".h5", ".hdf5", ".mcap", ".db3")
# A broken store or profile would fail every episode alike, and so ends the run.
_EPISODE_FAULTS = (LogError, TableError, ObservationError, PlanError, MissingExtraError)
_KNOWN = "an episode folder with signals.csv, a LeRobot dataset, a ROS bag or an HDF5 file"


def read_log(path: str | PathLike[str], on_error: OnError | None = None) -> Iterator[Episode]:
    """The episodes of a log, or of all the logs in a folder, one at a time.

    An episode that cannot be opened raises its error. With `on_error` it is reported there instead,
    and the rest are read. Signals and images load on use and may still raise then, which `map_log` covers.
    """
    return map_log(path, lambda episode: episode, on_error)


def map_log(
    path: str | PathLike[str], work: Callable[[Episode], T], on_error: OnError | None = None
) -> Iterator[T]:
    """What `work` makes of each episode. As `read_log`, but an error in the work is that episode's too."""
    path = Path(path).expanduser()
    if not path.exists():
        raise LogError(f"{path} does not exist. Give {_KNOWN}.")
    return _mapped(path, work, on_error)


def _mapped(path: Path, work: Callable[[Episode], T], on_error: OnError | None) -> Iterator[T]:
    found = False
    for place, opener in _openers(path):
        found = True
        try:
            episode = opener()
            # Names stay distinct when day-1/ and day-2/ each have an episode-1.
            name = "/".join([*place.relative_to(path).parts[:-1], episode.name])
            result = _naming_episode(work, replace(episode, name=name))
        except _EPISODE_FAULTS as error:
            if on_error is None:
                raise
            on_error(error)
        else:
            yield result
    if not found:
        raise LogError(f"{path} holds no episodes. Give {_KNOWN}, or a folder of them.")


def _naming_episode(work: Callable[[Episode], T], episode: Episode) -> T:
    try:
        return work(episode)
    except (ObservationError, PlanError) as error:
        raise type(error)(f"{episode}: {error}") from error


def _openers(path: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[Path, Opener]]:
    try:
        with naming(path):
            if reader := next((reader for reader in _FORMATS if reader.holds(path)), None):
                yield from ((path, opener) for opener in reader.episodes(path))
            elif path.is_dir() and path.resolve() not in above:
                for inner in sorted(path.glob("[!.]*"), key=counting_order):
                    yield from _openers(inner, (*above, path.resolve()))
            elif path.suffix.lower() in _SUFFIXES:
                fault = f"no {path.suffix} file inside" if path.stat().st_size else "empty"
                raise LogError(f"{path} is {fault}. Copy it again.")
            elif path.suffix.lower() in folder.TABLES and not above:
                yield path, partial(folder.open_table, path)
    except Error as error:
        yield path, partial(_fail, error)


def _fail(error: Error) -> Episode:
    raise error
