"""Sentence vectors in memory, at a byte a value, and their ranking by likeness to a query."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numkong
import numpy as np
from numpy.typing import NDArray

from groundmem.memory.index.columns import Block, Columns
from groundmem.memory.index.quantize import Codes, Probe, Rows
from groundmem.memory.records import Floats

Words = NDArray[np.uint64]
"""The signs of vectors, 64 to a word, with a column for each vector."""

MIN_COSINE = 0.3
"""Less alike than this, two texts are unrelated. "cup" scores 0.36 with a sentence about a mug."""
_SHORTLIST, _TEXTS_A_PLACE = 2500, 250
"""A first shortlist has at least so many places, and in a large store one for so many texts."""
_TRUSTED = 8
"""Of a shortlist, the best one in so many is used before a longer one is drawn up."""
_SAMPLE_STEP = 16
"""A shortlist's cut is read off every so many rows, which is quicker than sorting all."""
_FIRST_BATCH, _LAST_BATCH = 24, 512
_BLOCK = 16_384
"""Rows whose signs are compared together, within the cache. Adding rows remakes only the last block."""


class Sentences:
    """Each text's digest and code. A ranking that has begun is not disturbed by `append`."""

    def __init__(self) -> None:
        self._columns = Columns()
        self._signs: list[Words] = []

    def append(self, digests: Sequence[int], codes: Codes) -> None:
        """Add texts, with a row of `codes` for each."""
        whole = self._columns.size // _BLOCK
        code, scale = codes
        signs = np.packbits(code > 0, axis=1).view(np.uint64)
        self._columns.append({"seq": np.array(digests), "code": code, "scale": scale, "signs": signs})
        starts = range(whole * _BLOCK, self._columns.size, _BLOCK)
        blocks = [self._columns["signs"][start : start + _BLOCK].T.copy() for start in starts]
        self._signs = self._signs[:whole] + blocks

    def nearest(self, vector: Floats) -> Iterator[list[int]]:
        """Batches of the digests of related texts, the nearest first. Most searches need only the first."""
        return _batches(_ranked(self._columns.view(), self._signs, vector)) if self._signs else iter(())


def _batches(digests: Iterator[int]) -> Iterator[list[int]]:
    size = _FIRST_BATCH
    while batch := list(islice(digests, size)):
        yield batch
        size = min(2 * size, _LAST_BATCH)


def _ranked(columns: Block, signs: list[Words], vector: Floats) -> Iterator[int]:
    given: set[int] = set()
    for rows in _rounds(Codes(columns["code"], columns["scale"]), signs, vector):
        for digest in columns["seq"][rows].tolist():
            if digest not in given:
                given.add(digest)
                yield digest


def _rounds(codes: Codes, signs: list[Words], vector: Floats) -> Iterator[Rows]:
    """Ever longer rankings, each from the start. Only the last compares every code.

    The others shortlist the rows whose values differ least in sign from the query's, and trust the best few.
    """
    total, probe = len(codes.scale), Probe.of(vector)
    size = max(_SHORTLIST, total // _TEXTS_A_PLACE)
    differing = np.concatenate([_hamming(block, np.packbits(vector > 0)) for block in signs])
    at_most = np.bincount(differing[::_SAMPLE_STEP]).cumsum() * _SAMPLE_STEP
    while 4 * size < total:
        rows = np.flatnonzero(differing <= int(at_most.searchsorted(size)))
        yield _best(rows, codes.cosines(probe, rows))[: size // _TRUSTED]
        size *= 4
    yield _best(np.arange(total), codes.sweep(probe))


def _best(rows: Rows, cosines: Floats) -> Rows:
    """The related rows, best first."""
    related = np.flatnonzero(cosines >= MIN_COSINE)
    return rows[related[np.argsort(-cosines[related])]]


def _hamming(signs: Words, asked: NDArray[np.uint8]) -> NDArray[np.uint16]:
    """For each vector, how many signs differ from the asked ones."""
    if hasattr(np, "bitwise_count"):  # NumPy 2, and several times as fast. openpi's client pins NumPy 1.
        return np.asarray(np.bitwise_count(signs ^ asked.view(np.uint64)[:, None]).sum(0, np.uint16))
    return np.asarray(numkong.hamming(signs.T.copy().view(np.uint8), asked, "uint1")).astype(np.uint16)
