"""Keys in a byte a value, compared on USearch's SIMD kernels."""

from typing import NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from groundmem.memory.records import Floats

Rows = NDArray[np.integer]
"""Positions in the index."""

CHUNK = 2048
"""Rows gathered at a time: few enough to still be in the cache when they are multiplied."""


class Codes(NamedTuple):
    """Unit vectors, each nearly `bytes * scale`. A row without a key has scale 0."""

    bytes: NDArray[np.int8]
    scale: Floats

    @classmethod
    def of(cls, keys: Floats) -> "Codes":
        peak = np.maximum(np.abs(keys).max(axis=1, keepdims=True), 1e-30)
        rounded = np.rint(keys * (127 / peak))
        # Scaling by the code's own length cancels most of the rounding error between near keys.
        length = np.sqrt(np.einsum("ij,ij->i", rounded, rounded))
        return cls(rounded.astype(np.int8), ((length > 0) / np.maximum(length, 1)).astype(np.float32))

    def decode(self, rows: Rows) -> Floats:
        return self.bytes.take(rows, axis=0) * self.scale[rows, None]

    def cosines(self, query: "Codes", rows: Rows | slice) -> Floats:
        scale = self.scale[rows] * query.scale
        if not len(scale):
            return scale
        if isinstance(rows, slice):
            return _dots(self.bytes[rows], query) * scale
        for start in range(0, len(rows), CHUNK):
            scale[start : start + CHUNK] *= _dots(self.bytes.take(rows[start : start + CHUNK], axis=0), query)
        return scale


def _dots(matrix: NDArray[np.int8], query: Codes) -> Floats:
    dots = numkong.cdist(query.bytes, matrix, metric="dot")
    return np.asarray(dots, dtype=np.float32).reshape(-1)
