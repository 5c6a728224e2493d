"""LeRobot datasets, v2.0 to v3.0. They are read with pyarrow and PyAV, without lerobot or torch."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from groundmem.errors import require
from groundmem.logs.episode import Opener


def holds(path: Path) -> bool:
    return (path / "meta" / "info.json").is_file()


def episodes(path: Path) -> Iterator[Opener]:
    require("pyarrow", "logs")
    from groundmem.logs.lerobot.dataset import Dataset

    dataset = Dataset(path)
    return (partial(dataset.open, entry) for entry in dataset.entries)
