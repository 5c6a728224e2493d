"""msgpack with arrays, for decision cards, the index and queued writes."""

from typing import Any

import msgpack
import numpy as np

_ARRAY = 1


def pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, default=_encode)
    return packed


def unpack(packed: bytes) -> Any:
    """Arrays come back read-only."""
    return msgpack.unpackb(packed, ext_hook=_decode)


def _encode(array: Any) -> Any:
    header = msgpack.packb((array.dtype.str, array.shape))
    return msgpack.ExtType(_ARRAY, bytes([len(header)]) + header + array.tobytes())


def _decode(_code: int, packed: bytes) -> Any:
    start = 1 + packed[0]
    dtype, shape = msgpack.unpackb(packed[1:start])
    return np.frombuffer(packed, dtype, offset=start).reshape(shape)
