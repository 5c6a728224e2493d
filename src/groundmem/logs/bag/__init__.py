"""ROS 1 bags, and ROS 2 bags in MCAP or sqlite3, read without ROS. A bag is one episode."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from groundmem.errors import LogError, require
from groundmem.logs.episode import Listed
from groundmem.logs.files import MCAP, ROS1, SQLITE, counting_order, naming, open_sqlite, starts_with

NAME = "a ROS bag"
SUFFIXES: tuple[str, ...] = (".bag", ".mcap", ".db3")


def holds(path: Path) -> bool:
    """Whether the path is a ROS bag, as a folder or one file."""
    if (path / "metadata.yaml").is_file():
        return b"rosbag2_bagfile_information" in (path / "metadata.yaml").read_bytes()
    return _is_storage(path)


def episodes(path: Path) -> Iterator[Listed]:
    """A bag is one episode, however many files it has."""
    for module in ("rosbags", "mcap", "lz4", "zstandard"):
        require(module, "logs")
    from groundmem.logs.bag.recording import Recording

    # The files themselves say all that metadata.yaml does, and a recorder that crashed writes none.
    parts = sorted(filter(_is_storage, path.glob("[!.]*")), key=counting_order) if path.is_dir() else [path]
    if not parts:
        raise LogError(f"{path} is a bag without data: its .mcap or .db3 files are missing or empty.")
    yield Listed(lambda: Recording(path, parts).episode())


def _is_storage(path: Path) -> bool:
    if starts_with(path, SQLITE):
        with naming(path, sqlite3.Error), closing(open_sqlite(path)) as database:
            return {("topics",), ("messages",)} <= set(database.execute("SELECT name FROM sqlite_master"))
    return (
        starts_with(path, MCAP) or starts_with(path, ROS1) or path.name.endswith((".mcap.zstd", ".db3.zstd"))
    )
