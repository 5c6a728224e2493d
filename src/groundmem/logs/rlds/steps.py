"""One RLDS episode, whose lists each hold a feature of every step, end to end.

Only observations and actions are offered. Rewards and the dataset's own labels are left alone.
"""

import logging
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from groundmem.errors import LogError, ObservationError
from groundmem.images import decode_image
from groundmem.logs.episode import Columns, Episode, Images, instruction_of
from groundmem.logs.files import MAX_UNPACKED, check_size, naming
from groundmem.logs.rlds.tfrecord import BYTES, Feature, Record, features
from groundmem.records import read_settings
from groundmem.text import decode

_FAULTS = (ValueError, TypeError, LookupError, zlib.error)
_OFFERED = re.compile(r"steps/((?:observation|action)(?!.*(?:embedding|depth|mask)).*)")
_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG")
_INSTRUCTIONS = (
    "steps/language_instruction",
    "steps/language_instruction_2",
    "steps/language_instruction_3",
    "steps/observation/natural_language_instruction",
    "steps/observation/instruction",
)
# In the path of the original recording: 2023-07-07 in DROID, 2022-12-08_14-35-10 in Bridge.
_DATE = re.compile(rb"(20\d\d)-(\d\d)-(\d\d)(?:[_T ](\d\d)[-:](\d\d)[-:](\d\d))?")
_log = logging.getLogger(__name__)


class Packing(NamedTuple):
    """How a tensor is stored that has its raw bytes for each step."""

    dtype: str
    compressed: bool


def read_episode(name: str, record: Record, packed: Mapping[str, Packing]) -> Episode:
    """The episode in one record. `packed` comes from `packed_tensors`."""
    source = f"{record.path} ({name})"
    with naming(source, ObservationError, *_FAULTS):
        lists = features(record.mapped(), record.offset, record.offset + record.size)
        length = len(lists["steps/is_first"])
        offered = {match[1]: each for key, each in lists.items() if (match := _OFFERED.fullmatch(key))}
        signals = [key for key, each in offered.items() if each.kind != BYTES or key in packed]
        cameras = {
            key: _camera(f"{source}, {key}", each)
            for key, each in offered.items()
            if key not in signals and _is_camera(each)
        }
        texts = (lists[key] for key in _INSTRUCTIONS if key in lists and lists[key].kind == BYTES)
        wordings = (instruction_of(decode(steps[row]) for row in range(len(steps))) for steps in texts)
        instruction = next(filter(None, wordings), None)
        date = _date(lists.get("episode_metadata/file_path"))

    def column(key: str) -> ArrayLike:
        with naming(f"{source}, {key}", *_FAULTS):
            values = (
                _unpack(offered[key], packed[key]) if offered[key].kind == BYTES else offered[key].numbers
            )
            return values.reshape(length, -1)

    return Episode(name, record.path, length, Columns(signals, column), cameras, instruction, date=date)


def packed_tensors(path: Path) -> dict[str, Packing]:
    """The signals that features.json says are stored as bytes. All else shows in the records themselves."""
    try:
        return dict(_packed(read_settings(path, LogError), ""))
    except LogError as error:
        _log.warning("%s Signals that are stored as raw bytes are left out.", error)
        return {}


def _packed(node: Any, key: str) -> Iterator[tuple[str, Packing]]:
    match node:
        case {"featuresDict": {"features": dict(inner)}}:
            for name, each in inner.items():
                yield from _packed(each, f"{key}/{name}")
        case {"sequence": {"feature": inner}}:
            yield from _packed(inner, key)
        case {"tensor": {"shape": {"dimensions": [_, _, *_]}}}:
            pass  # With two dimensions or more it is no signal.
        case {"tensor": {"encoding": "bytes" | "zlib" as encoding} as tensor}:
            yield key.removeprefix("/steps/"), Packing(str(tensor.get("dtype")), encoding == "zlib")


def _unpack(feature: Feature, packing: Packing) -> np.ndarray:
    raw = bytearray()
    for step in map(feature.__getitem__, range(len(feature))):
        raw += zlib.decompressobj().decompress(step, MAX_UNPACKED + 1) if packing.compressed else step
        check_size(len(raw), MAX_UNPACKED, "bytes, unpacked")
    return np.frombuffer(raw, packing.dtype)


def _camera(source: str, feature: Feature) -> Images:
    return Images(source, feature.__len__, lambda row: decode_image(feature[row]))


def _is_camera(feature: Feature) -> bool:
    """Bridge fills the place of a camera that was not there with black images."""
    first = feature.first
    return first.startswith(_IMAGE_STARTS) and not (feature.repeats and _is_black(first))


@lru_cache(8)
def _is_black(image: bytes) -> bool:
    return not decode_image(image).any()


def _date(original: Feature | None) -> float | None:
    if original is not None and (dates := _DATE.findall(original.first)):
        year, month, day, hour, minute, second = (int(part or 0) for part in dates[-1])
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second).timestamp()
    return None
