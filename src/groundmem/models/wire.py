"""Messages as policy servers exchange them: msgpack maps that hold arrays.

openpi marks an array with binary keys, and vla-eval with text keys. Both are read; `Dialect` says which
to write. Decoded arrays are read-only, and a compressed image is a function that decodes it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from tokenize import TokenError
from typing import Any, Literal

import msgpack
import msgspec
import numpy as np

from groundmem.errors import Error, ObservationError
from groundmem.images import decode_image, is_image
from groundmem.records import Record

Dialect = Literal["openpi", "vla-eval"]
Revive = Callable[[dict[Any, Any]], Any]
"""Turns a map that stands for an array into that array, and returns any other as it is."""

PROXY_KEY = "groundmem"
EPISODE_KEY = "episode_id"

MAX_DEPTH = 32
MAX_LENGTH = 100_000
"""Entries of one list or map."""
MAX_VALUES = 2_000_000
"""Entries of all of a message's lists and maps. An array is one, however large."""
MAX_STEPS = 2000
"""Steps that are kept from one inference to the next."""

_FIELDS = msgspec.msgpack.Decoder(dict[Any, msgspec.Raw])


class MessageError(Error):
    """A message cannot be read or written."""


class ProxyNote(Record, frozen=True):
    """What a client may tell groundmem's proxy under `PROXY_KEY`. The policy server never sees it."""

    steps: tuple[dict[Any, Any], ...] = ()
    """The observations since the last call, oldest first."""
    end: bool = False
    """The episode is over, and this message asks for no action."""
    success: bool | None = None
    version: int = 1


def pack(message: Any, dialect: Dialect = "openpi") -> bytes:
    """Write a message, with its arrays in one of the dialects."""
    try:
        packed: bytes = msgpack.packb(message, default=partial(_flatten, dialect=dialect))
    except (ValueError, OverflowError) as cause:
        raise MessageError(f"The message cannot be sent: {cause}.") from cause
    return packed


def unpack(data: bytes | str, revive: Revive | None = None) -> dict[Any, Any]:
    """Read a message that must be a map. `revive` reads the arrays of another dialect."""
    message = decode(data, revive or _revive)
    if not isinstance(message, dict):
        raise MessageError(f"A message is a msgpack map, and this one is a {type(message).__name__}.")
    return message


def decode(data: bytes | str, revive: Revive) -> Any:
    """Read any msgpack value within the limits, passing each of its maps through `revive`."""
    if isinstance(data, str):
        raise MessageError("A message is a binary msgpack map, and this one is text.")
    counter = _Counter()
    try:
        message = msgpack.unpackb(
            data,
            object_hook=lambda fields: revive(counter.count(fields)),
            list_hook=counter.count,
            max_array_len=MAX_LENGTH,
            max_map_len=MAX_LENGTH,
            strict_map_key=False,
        )
    except msgpack.StackError as cause:
        raise _too_deep() from cause
    except ObservationError as cause:
        raise MessageError(str(cause)) from cause
    except (ValueError, TypeError, KeyError, OverflowError, SyntaxError, TokenError) as cause:
        raise MessageError(f"The message cannot be read: {type(cause).__name__}: {cause!s:.200}") from cause
    _check_depth([message], MAX_DEPTH + 1)
    return message


def repack(data: bytes, old: Mapping[Any, Any], new: Mapping[Any, Any], dialect: Dialect = "openpi") -> bytes:
    """`new`, packed, given that `data` unpacked to `old`. Whatever the two share keeps its very bytes."""
    if new.keys() == old.keys() and all(new[key] is value for key, value in old.items()):
        return data
    fields, packer = _FIELDS.decode(data), msgpack.Packer()
    parts = [packer.pack_map_header(len(new))]
    for key, value in new.items():
        parts.append(packer.pack(key))
        if key in old and old[key] is value:
            parts.append(fields[key])
        elif isinstance(value, Mapping) and isinstance(old.get(key), Mapping):
            parts.append(repack(fields[key], old[key], value, dialect))
        else:
            parts.append(pack(value, dialect))
    return b"".join(parts)


def _flatten(value: Any, dialect: Dialect) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if callable(value):
        value = value()
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind in "OVc":
        raise ValueError(f"it holds a {getattr(value, 'dtype', type(value).__name__)}")
    fields: dict[str, Any]
    if isinstance(value, np.ndarray):
        fields = {
            "__ndarray__": True,
            "data": value.tobytes(),
            "dtype": value.dtype.str,
            "shape": value.shape,
        }
    elif dialect == "openpi":
        fields = {"__npgeneric__": True, "data": value.item(), "dtype": value.dtype.str}
    else:
        return value.item()
    return {key.encode(): field for key, field in fields.items()} if dialect == "openpi" else fields


class _Counter:
    values = 0

    def count(self, container: Any) -> Any:
        self.values += len(container) + 1
        if self.values > MAX_VALUES:
            raise MessageError(f"The message holds more than the limit of {MAX_VALUES:,} values.")
        return container


def _revive(fields: dict[Any, Any]) -> Any:
    if b"__ndarray__" in fields:
        return array(fields[b"data"], fields[b"dtype"], fields[b"shape"])
    if b"__npgeneric__" in fields:
        return _dtype(fields[b"dtype"]).type(fields[b"data"])
    if "__image__" in fields and fields["format"] != "raw":
        # None, so that a camera's glitch costs only that image.
        return partial(decode_image, fields["data"]) if is_image(fields["data"]) else None
    if "__ndarray__" in fields or "__image__" in fields:
        return array(fields["data"], fields["dtype"], fields["shape"])
    return fields


def array(data: bytes, dtype: str, shape: Sequence[int], offset: int = 0) -> Any:
    """A read-only view of the bytes from `offset` on. A type that could hold objects raises `ValueError`."""
    return np.frombuffer(data, _dtype(dtype), offset=offset).reshape(shape)


def _dtype(name: str) -> np.dtype[Any]:
    dtype = np.dtype(name)
    if dtype.kind in "OVc":
        raise ValueError(f"arrays of {dtype} are not allowed")
    return dtype


def _check_depth(container: Any, levels: int) -> None:
    if not levels:
        raise _too_deep()
    for value in container.values() if isinstance(container, dict) else container:
        if isinstance(value, dict | list):
            _check_depth(value, levels - 1)


def _too_deep() -> MessageError:
    return MessageError(f"The message is nested deeper than the limit of {MAX_DEPTH} levels.")
