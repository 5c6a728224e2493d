"""LeRobot datasets, v2.0 to v3.0. They are read with pyarrow and PyAV, without lerobot or torch."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from groundmem.errors import LogError, require
from groundmem.logs.episode import Episode, Listed
from groundmem.logs.files import Download
from groundmem.records import staged

if TYPE_CHECKING:
    from groundmem.logs.lerobot.dataset import Dataset

NAME = "a LeRobot dataset"
SUFFIXES: tuple[str, ...] = ()
INDEX = ("meta/*",)


def holds(path: Path) -> bool:
    """Whether this folder has meta/info.json."""
    return (path / "meta" / "info.json").is_file()


def episodes(path: Path) -> Iterator[Listed]:
    """The episodes by their episode_index, and then the damage in meta/."""
    dataset = _dataset(path)
    for index, entry in dataset.entries.items():
        yield Listed(partial(dataset.open, entry), range(index, index + 1))
    yield from map(Listed.lost, dataset.faults)


def fetch(path: Path, is_chosen: Callable[[range], bool], download: Download) -> None:
    """Download the data files and videos that hold these episodes."""
    _dataset(path).fetch(is_chosen, download)


def write_lerobot(episodes: Episode | Iterable[Episode], folder: str | PathLike[str]) -> None:
    """Write episodes as a new LeRobot v3.0 dataset. Nothing appears at `folder` unless all of it does.

    Each episode needs an instruction, and all need the same rate, signals and cameras. Signals keep their
    keys, and a camera `front` becomes `observation.images.front`.
    """
    if (root := Path(folder)).is_file() or any(root.glob("*")):
        raise LogError(f"{root} exists. Name a new folder.")
    require("pyarrow", "logs")
    from groundmem.logs.lerobot.writer import write

    with staged(root) as scratch:
        write([episodes] if isinstance(episodes, Episode) else episodes, scratch)


def _dataset(path: Path) -> "Dataset":
    require("pyarrow", "logs")
    from groundmem.logs.lerobot.dataset import Dataset

    return Dataset(path)
