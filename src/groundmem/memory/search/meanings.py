"""The store's distinct texts as sentence vectors: encoded once, saved, and ranked by likeness to a query."""

import logging
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from groundmem.errors import StoreError
from groundmem.memory import filters, words
from groundmem.memory.database import Session, marks
from groundmem.memory.index.columns import Block, Codes, Columns, Probe
from groundmem.memory.index.scan import kth_best
from groundmem.memory.records import Floats
from groundmem.memory.storage.backend import Backend
from groundmem.memory.tables.entries import readable_tags
from groundmem.models.minilm import MiniLM

MIN_COSINE = 0.3
"""Less alike than this, two texts are unrelated. "cup" scores 0.36 with a sentence about a mug."""
_SORTED_FIRST = 5000
"""Few searches read past so many texts, so the others are sorted only if one does."""
_FIRST_BATCH, _LAST_BATCH = 24, 512

log = logging.getLogger("groundmem")

_STORED = np.dtype("<f2")
_NOTICEABLE = 500
_PAGE = 1000
_LOOK_BACK = 100
"""Rows. On a server, a write may commit after one that began later."""


def ranked(texts: Block, vector: Floats) -> Iterator[int]:
    """The digests of the texts that are related to `vector`, the nearest first."""
    cosines, given = Codes(texts["code"], texts["scale"]).sweep(Probe.of(vector)), set[int]()
    cut = max(kth_best(cosines, min(_SORTED_FIRST, len(cosines))), MIN_COSINE)
    for low, high in ((cut, math.inf), (MIN_COSINE, cut)):
        rows = np.flatnonzero((low <= cosines) & (cosines < high))
        for digest in texts["seq"][rows[np.argsort(-cosines[rows])]].tolist():
            if digest not in given:  # A text that was encoded here is loaded again once it is saved.
                given.add(digest)
                yield digest


def _batches(digests: Iterator[int]) -> Iterator[list[int]]:
    size = _FIRST_BATCH
    while batch := list(islice(digests, size)):
        yield batch
        size = min(2 * size, _LAST_BATCH)


class Meanings:
    """One process's copy of the table `meanings`, at a byte a value. Threads may share it.

    Args:
        writable: Whether what is encoded here is saved for other programs too.
    """

    def __init__(self, backend: Backend, writable: bool) -> None:
        self._backend, self._writable = backend, writable
        self._texts, self._lock = Columns(), threading.Lock()
        self._loaded = 0
        """The `seq` of the last row of `meanings` that was read."""
        self._seen: set[int] = set()
        """The digests in `unencoded` that were dealt with or passed over."""
        self._newest = 0
        """The greatest `seq` in `unencoded` so far."""

    def nearest(self, encoder: MiniLM, text: str) -> Iterator[list[int]]:
        """Batches of the digests of texts that are related to `text`, the nearest first."""
        vector = encoder.encode([text])[0]
        with self._lock:
            self._catch_up(encoder)
            texts = self._texts.view()
        if texts and (first := next(batches := _batches(ranked(texts, vector)), None)):
            yield self._reranked(first, vector)
            yield from batches

    def encode_all(self, encoder: MiniLM) -> int:
        """Encode and save every text that waits. Returns how many there were."""
        count = 0
        while True:
            with self._backend.reading() as session:
                digests = [one for (one,) in session.query(f"SELECT digest FROM unencoded LIMIT {_PAGE}")]
            if not digests:
                return count
            encoded = self._encode(encoder, digests)
            with self._backend.writing() as session:
                words.save_meanings(session, digests, encoded)
            count += len(encoded)

    def _reranked(self, digests: list[int], vector: Floats) -> list[int]:
        """By the stored vectors, since a byte a value may swap close neighbours."""
        with self._backend.reading() as session:
            stored = f"SELECT digest, code FROM meanings WHERE digest IN ({marks(len(digests))})"
            saved, vectors = _decoded(session.query(stored, *digests))
        if len(saved) < len(digests):  # Some were encoded here, and could not be saved.
            return digests
        return [saved[row] for row in np.argsort(-vectors @ vector, kind="stable")]

    def _catch_up(self, encoder: MiniLM) -> None:
        with self._backend.reading() as session:
            self._load(session)
            rows = session.query("SELECT digest, seq FROM unencoded WHERE seq > ?", self._newest - _LOOK_BACK)
        waiting = [digest for digest, _ in rows if digest not in self._seen]
        if len(waiting) >= _NOTICEABLE:
            log.warning("Encoding up to %d texts. `groundmem memory encode` does so once.", len(waiting))
        for digests in (waiting[start : start + _PAGE] for start in range(0, len(waiting), _PAGE)):
            self._append(encoded := self._encode(encoder, digests))
            self._seen.update(digests)
            if self._writable:
                with suppress(StoreError), self._backend.writing(self._backend.patience) as session:
                    words.save_meanings(session, digests, encoded)
        self._newest = max([self._newest, *(seq for _, seq in rows)])

    def _load(self, session: Session) -> None:
        later = "SELECT seq, digest, code FROM meanings WHERE seq > ? ORDER BY seq LIMIT 20000"
        while rows := session.query(later, self._loaded):
            self._append([row[1:] for row in rows])
            self._loaded = rows[-1][0]

    def _encode(self, encoder: MiniLM, digests: Sequence[int]) -> list[tuple[int, bytes]]:
        """The codes of those texts that have none yet, and that a search can find."""
        texts, shown = {}, filters.PUBLIC
        with self._backend.reading() as session:
            for digest in digests:
                for tags, lesson in session.query(
                    f"SELECT tags, lesson FROM memories WHERE digest = ? AND {shown.sql} "
                    "AND NOT EXISTS (SELECT 1 FROM meanings WHERE digest = ?) LIMIT 1",
                    *(digest, *shown.parameters, digest),
                ):
                    texts[digest] = words.text_of(readable_tags(tags).get("task"), lesson)
        vectors = encoder.encode(list(texts.values())).astype(_STORED)
        return [(digest, vector.tobytes()) for digest, vector in zip(texts, vectors, strict=True)]

    def _append(self, rows: Sequence[tuple[int, bytes]]) -> None:
        digests, vectors = _decoded(rows)
        if digests:
            code, scale = Codes.of(vectors)
            self._texts.append({"seq": np.array(digests), "code": code, "scale": scale})


def _decoded(rows: Sequence[tuple[int, bytes]]) -> tuple[list[int], Floats]:
    """The digests and vectors of those rows that are whole."""
    rows = [row for row in rows if len(row[1]) == MiniLM.size * _STORED.itemsize]
    vectors = np.frombuffer(b"".join(code for _, code in rows), _STORED).reshape(-1, MiniLM.size)
    return [digest for digest, _ in rows], vectors.astype(np.float32)
