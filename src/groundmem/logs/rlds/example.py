"""TensorFlow's Example: a protocol buffer of named lists. It is read in place, so no image is copied."""

from collections.abc import Iterator
from functools import cached_property
from mmap import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

BYTES, FLOATS, INTEGERS = 1, 2, 3
"""The kinds of list, by their field numbers in Feature."""

_SIZED = 2
"""The wire type of a field that states its length. An Example has no other."""


class Feature:
    """One named list, which lies in `data` from `start` to `stop`. It is parsed on first use."""

    def __init__(self, data: mmap, start: int, stop: int) -> None:
        self._data = data
        self.kind, self._start, self._stop = next(_fields(data, start, stop), (BYTES, stop, stop))

    def __len__(self) -> int:
        return len(self._spans) if self.kind == BYTES else len(self.numbers)

    def __getitem__(self, place: int) -> bytes:
        start, stop = self._spans[place]
        return self._data[start:stop]

    @property
    def first(self) -> bytes:
        """The first item of a list of bytes, without parsing the rest."""
        _, start, stop = next(_fields(self._data, self._start, self._stop), (0, 0, 0))
        return self._data[start:stop]

    @property
    def repeats(self) -> bool:
        """Whether a list of bytes ends with the item that it begins with."""
        return self._data[self._stop - len(self.first) : self._stop] == self.first

    @cached_property
    def numbers(self) -> NDArray[Any]:
        """A list of floats or integers."""
        packed = b"".join(self._data[start:stop] for start, stop in self._spans)
        if self.kind == FLOATS:
            return np.frombuffer(packed, "<f4")
        if packed.isascii():  # Each varint is one byte, as booleans are.
            return np.frombuffer(packed, np.uint8)
        values, at = [], 0
        while at < len(packed):
            value, at = _varint(packed, at)
            values.append(value % 2**64)
        return np.array(values, np.uint64).view(np.int64)

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return [(start, stop) for _, start, stop in _fields(self._data, self._start, self._stop)]


def features(data: mmap, start: int, stop: int) -> dict[str, Feature]:
    """An Example's lists by name. Raises ValueError or IndexError if the data is no Example."""
    found = {}
    for _, *outer in _fields(data, start, stop):
        for _, *entry in _fields(data, *outer):
            parts = {number: (first, last) for number, first, last in _fields(data, *entry)}
            found[data[slice(*parts[1])].decode()] = Feature(data, *parts.get(2, (0, 0)))
    return found


def _fields(data: mmap, at: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each field's number, and where its content starts and stops."""
    while at < stop:
        number, wire_type = divmod(data[at], 8)
        size, start = _varint(data, at + 1)
        at = start + size
        if wire_type != _SIZED or at > stop:
            raise ValueError("it is not a TensorFlow Example")
        yield number, start, at


def _varint(data: bytes | mmap, at: int) -> tuple[int, int]:
    """The number at `at`, seven bits a byte, and where the next thing starts."""
    value = shift = 0
    while (byte := data[at]) > 127 and shift < 63:
        value |= (byte & 127) << shift
        at, shift = at + 1, shift + 7
    return value | byte << shift, at + 1
