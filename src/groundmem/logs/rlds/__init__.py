"""RLDS datasets, such as Bridge, DROID and LIBERO, read without TensorFlow. A record is an episode."""

import logging
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from groundmem.errors import LogError
from groundmem.logs.episode import Listed
from groundmem.logs.files import Download, counting_order, naming
from groundmem.logs.rlds import tfrecord
from groundmem.logs.rlds.steps import packed_tensors, read_episode
from groundmem.records import read_settings

NAME = "an RLDS dataset"
SUFFIXES: tuple[str, ...] = ()
INDEX = ("dataset_info.json", "features.json")

_SHARD = re.compile(r"(?P<dataset>[^.].*?)(?:-(?P<split>\w+))?\.tfrecords?(?:-\d+(?:-of-\d+)?)?")
_log = logging.getLogger(__name__)


class _Split(msgspec.Struct, rename="camel"):
    name: str
    shard_lengths: list[int] = []


class _Info(msgspec.Struct):
    name: str
    splits: list[_Split]


def holds(path: Path) -> bool:
    """Whether this is a shard, or a folder with shards or with TensorFlow Datasets' two descriptions."""
    if path.is_dir():
        return all((path / name).is_file() for name in INDEX) or bool(_shard_files(path))
    return bool(_SHARD.fullmatch(path.name))


def episodes(path: Path) -> Iterator[Listed]:
    """The episodes, numbered through the shards and then the splits, as dataset_info.json lists them."""
    folder = path if path.is_dir() else path.parent
    packed, count = packed_tensors(folder / "features.json"), 0
    for shard, numbers in _shards(path).items() if path.is_dir() else [(path, None)]:
        count = count if numbers is None else numbers.start
        named = _SHARD.fullmatch(shard.name)
        prefix = "/".join(filter(None, named.group("dataset", "split"))) if named else shard.name
        for found in _records(shard, None if numbers is None else len(numbers)):
            if isinstance(found, tfrecord.Record):
                name = f"{prefix}/episode_{count:06}"
                yield Listed(partial(read_episode, name, found, packed), range(count, count + 1))
                count += 1
            else:
                error = LogError(f"{shard} {found.cause}. {_lost(count, found.episodes)} Copy it again.")
                yield Listed.lost(error, range(count, count + found.episodes))
                count += found.episodes


def fetch(path: Path, is_chosen: Callable[[range], bool], download: Download) -> None:
    """Download the shards that hold these episodes."""
    download(shard for shard, numbers in _shards(path).items() if numbers and is_chosen(numbers))


def _shard_files(folder: Path) -> list[Path]:
    files = (file for file in folder.glob("*.tfrecord*") if _SHARD.fullmatch(file.name))
    return sorted(files, key=counting_order)


def _shards(folder: Path) -> dict[Path, range | None]:
    """Those that dataset_info.json lists, present or not, with their episodes' numbers. Then any others."""
    listed: dict[Path, range | None] = {}
    count = 0
    if info := _info(folder / "dataset_info.json"):
        for split in info.splits:
            for place, length in enumerate(split.shard_lengths):
                name = f"{info.name}-{split.name}.tfrecord-{place:05}-of-{len(split.shard_lengths):05}"
                listed[folder / Path(name).name] = range(count, count + max(length, 0))
                count += max(length, 0)
    others = dict.fromkeys(file for file in _shard_files(folder) if file not in listed)
    return others if others and not any(path.exists() for path in listed) else listed | others


def _info(path: Path) -> _Info | None:
    try:
        with naming(path, msgspec.ValidationError):
            return msgspec.convert(read_settings(path, LogError), _Info, strict=False)
    except LogError as error:
        _log.warning("%s Without it, a missing shard goes unnoticed.", error)
        return None


def _records(shard: Path, expected: int | None) -> list[tfrecord.Record | tfrecord.Damage]:
    """A shard's records. Its damage counts for as many episodes as are missing."""
    try:
        found = list(tfrecord.records(shard))
    except OSError as cause:
        found = [tfrecord.Damage(f"cannot be read: {cause.strerror}")]
    if expected is not None and (missing := expected - len(found)) > 0:
        damaged = [place for place, each in enumerate(found) if isinstance(each, tfrecord.Damage)]
        if damaged and isinstance(last := found[damaged[-1]], tfrecord.Damage):
            found[damaged[-1]] = last._replace(episodes=missing + 1)
        else:
            found.append(tfrecord.Damage("is cut short", missing))
    return found


def _lost(first: int, count: int) -> str:
    return f"Episode {first} is lost." if count == 1 else f"Episodes {first} to {first + count - 1} are lost."
