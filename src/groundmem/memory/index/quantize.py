"""Keys in a byte a value, compared on USearch's SIMD kernels."""

import math
from itertools import pairwise
from typing import NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from groundmem.memory.records import Floats

Rows = NDArray[np.integer]
"""Positions in the index."""

CHUNK = 512
"""Rows gathered at a time: few enough to still be in the cache when they are multiplied."""
LONG_RUN = 100
"""Rows that lie side by side in runs of this length are quicker to multiply where they lie."""


class Probe(NamedTuple):
    """A query of unit length, nearly `bytes * scale`. For one key, `Codes.of` takes twice as long."""

    bytes: NDArray[np.int8]
    scale: float

    @classmethod
    def of(cls, key: Floats) -> "Probe":
        """Round a key to a byte a value."""
        rounded = np.rint(key * (127 / float(np.abs(key).max())))
        return cls(rounded.astype(np.int8)[None], 1 / math.sqrt(rounded @ rounded))


class Codes(NamedTuple):
    """Unit vectors, each nearly `bytes * scale`. A row without a key has scale 0."""

    bytes: NDArray[np.int8]
    scale: Floats

    @classmethod
    def of(cls, keys: Floats) -> "Codes":
        """Round each row's direction to a byte a value."""
        rounded = np.abs(keys)
        peak = np.maximum(rounded.max(axis=1, keepdims=True), 1e-30)
        np.rint(np.multiply(keys, 127 / peak, out=rounded), out=rounded)
        # Scaling by the code's own length cancels most of the rounding error between near keys.
        length = np.sqrt(np.einsum("ij,ij->i", rounded, rounded))
        return cls(rounded.astype(np.int8), ((length > 0) / np.maximum(length, 1)).astype(np.float32))

    def take(self, rows: Rows) -> "Codes":
        """A copy of these rows."""
        return Codes(self.bytes.take(rows, axis=0), self.scale.take(rows))

    def decode(self) -> Floats:
        """The unit vectors, but for rounding."""
        return self.bytes * self.scale[:, None]

    def cosines(self, query: Probe, rows: Rows) -> Floats:
        """Of the query with each of these rows."""
        dots = np.empty((1, len(rows)), np.float32)
        breaks = (rows[1:] - rows[:-1] != 1).nonzero()[0]
        if in_runs := LONG_RUN * (len(breaks) + 1) <= len(rows):
            starts = [0, *(breaks + 1).tolist()]
        else:
            starts = list(range(0, len(rows), CHUNK))
        for start, stop in pairwise([*starts, len(rows)]):
            part = rows[start:stop]
            matrix = self.bytes[part[0] : part[-1] + 1] if in_runs else self.bytes.take(part, axis=0)
            numkong.cdist(query.bytes, matrix, metric="dot", out=dots[:, start:stop])
        return dots.ravel() * self.scale.take(rows) * np.float32(query.scale)

    def sweep(self, query: Probe) -> Floats:
        """The cosines of all rows."""
        dots = np.empty((1, len(self.scale)), np.float32)
        numkong.cdist(query.bytes, self.bytes, metric="dot", out=dots)
        return dots.ravel() * self.scale * np.float32(query.scale)
