"""Keys in a byte a value, compared on USearch's SIMD kernels."""

from typing import NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from groundmem.memory.records import Floats

Rows = NDArray[np.integer]
"""Positions in the index."""

CHUNK = 512
"""Rows gathered at a time: few enough to still be in the cache when they are multiplied."""


class Codes(NamedTuple):
    """Unit vectors, each nearly `bytes * scale`. A row without a key has scale 0."""

    bytes: NDArray[np.int8]
    scale: Floats
    place: Rows | None = None
    """Where in `bytes` each row lies, if not in its own place."""

    @classmethod
    def of(cls, keys: Floats) -> "Codes":
        rounded = np.abs(keys)
        peak = np.maximum(rounded.max(axis=1, keepdims=True), 1e-30)
        np.rint(np.multiply(keys, 127 / peak, out=rounded), out=rounded)
        # Scaling by the code's own length cancels most of the rounding error between near keys.
        length = np.sqrt(np.einsum("ij,ij->i", rounded, rounded))
        return cls(rounded.astype(np.int8), ((length > 0) / np.maximum(length, 1)).astype(np.float32))

    def take(self, rows: Rows) -> "Codes":
        return Codes(self.bytes.take(self._places(rows), axis=0), self.scale.take(rows))

    def decode(self) -> Floats:
        return self.bytes * self.scale[:, None]

    def cosines(self, query: "Codes", rows: Rows) -> Floats:
        places, cosines = self._places(rows), self.scale.take(rows) * query.scale
        for start in range(0, len(rows), CHUNK):
            part = slice(start, start + CHUNK)
            cosines[part] *= _dots(self.bytes.take(places[part], axis=0), query)
        return cosines

    def sweep(self, query: "Codes", start: int, stop: int) -> Floats:
        """The cosines of a run of rows, which must lie among themselves."""
        dots = _dots(self.bytes[start:stop], query)
        if self.place is not None:
            dots = dots.take(self.place[start:stop] - start)
        return dots * self.scale[start:stop] * query.scale

    def _places(self, rows: Rows) -> Rows:
        return rows if self.place is None else self.place.take(rows)


def _dots(matrix: NDArray[np.int8], query: Codes) -> Floats:
    dots = numkong.cdist(query.bytes, matrix, metric="dot")
    return np.asarray(dots, dtype=np.float32).reshape(-1)
