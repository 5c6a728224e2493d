"""msgpack with arrays, for decision cards, the index and queued writes."""

from typing import Any

import msgspec
import numpy as np

_ARRAY = 1


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    header = msgspec.msgpack.encode((value.dtype.str, value.shape))
    return msgspec.msgpack.Ext(_ARRAY, bytes([len(header)]) + header + value.tobytes())


def _decode(_code: int, packed: memoryview) -> Any:
    start = 1 + packed[0]
    dtype, shape = msgspec.msgpack.decode(packed[1:start])
    return np.frombuffer(bytes(packed[start:]), dtype).reshape(shape)


def pack(value: object) -> bytes:
    """As MessagePack, arrays included."""
    return msgspec.msgpack.encode(value, enc_hook=_encode)


def unpack(packed: bytes) -> Any:
    """Arrays come back read-only."""
    return msgspec.msgpack.decode(packed, ext_hook=_decode)
