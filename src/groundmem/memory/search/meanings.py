"""The store's distinct texts as sentence vectors: encoded once, saved, and kept level in each process."""

import json
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from groundmem.errors import StoreError
from groundmem.memory.index.quantize import Codes
from groundmem.memory.records import Floats
from groundmem.memory.search import filters, words
from groundmem.memory.search.sentences import Sentences
from groundmem.memory.storage.schema import Backend, Session, marks
from groundmem.models.minilm import MiniLM

log = logging.getLogger("groundmem")

ENCODED_IN_A_SEARCH = 5000
"""The most new texts that a search encodes before it answers, which takes some twenty seconds."""
_STORED = np.dtype("<f2")
_NOTICEABLE = 500
_PAGE = 1000
_LOOK_BACK = 100
"""Rows. On a server, a write may commit after one that began later."""


class Meanings:
    """One process's copy of the table `meanings`, at a byte a value. Threads may share it.

    Args:
        writable: Whether what is encoded here is saved for other programs too.
    """

    def __init__(self, backend: Backend, writable: bool) -> None:
        self._backend, self._writable = backend, writable
        self._sentences, self._lock = Sentences(), threading.Lock()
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
            batches = self._sentences.nearest(vector)
        if first := next(batches, None):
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
                save(session, digests, encoded)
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
            rows = session.query(
                "SELECT digest, seq FROM unencoded WHERE seq > ? ORDER BY seq DESC LIMIT ?",
                *(self._newest - _LOOK_BACK, ENCODED_IN_A_SEARCH),
            )
        digests = [digest for digest, _ in rows if digest not in self._seen]
        if not digests:
            return
        if len(rows) == ENCODED_IN_A_SEARCH:
            log.warning("Older texts are found by their words only, until you run `groundmem memory encode`.")
        elif len(digests) >= _NOTICEABLE and not self._writable:
            log.warning("Encoding %d texts. `groundmem memory encode` would save them.", len(digests))
        encoded = self._encode(encoder, digests)
        self._append(encoded)
        self._seen.update(digests)
        self._newest = max(self._newest, rows[0][1])
        if self._writable:
            with suppress(StoreError), self._backend.writing(self._backend.patience) as session:
                save(session, digests, encoded)

    def _load(self, session: Session) -> None:
        later = "SELECT seq, digest, code FROM meanings WHERE seq > ? ORDER BY seq LIMIT 20000"
        while rows := session.query(later, self._loaded):
            self._append([row[1:] for row in rows])
            self._loaded = rows[-1][0]

    def _encode(self, encoder: MiniLM, digests: Sequence[int]) -> list[tuple[int, bytes]]:
        """The codes of those texts that have none yet, and that a search can find."""
        texts, shown = {}, filters.visible(None)
        with self._backend.reading() as session:
            for digest in digests:
                for tags, lesson in session.query(
                    f"SELECT tags, lesson FROM memories WHERE digest = ? AND {shown.sql} "
                    "AND NOT EXISTS (SELECT 1 FROM meanings WHERE digest = ?) LIMIT 1",
                    *(digest, *shown.parameters, digest),
                ):
                    texts[digest] = words.text_of(json.loads(tags).get("task"), lesson)
        vectors = encoder.encode(list(texts.values())).astype(_STORED)
        return [(digest, vector.tobytes()) for digest, vector in zip(texts, vectors, strict=True)]

    def _append(self, rows: Sequence[tuple[int, bytes]]) -> None:
        digests, vectors = _decoded(rows)
        if digests:
            self._sentences.append(digests, Codes.of(vectors))


def _decoded(rows: Sequence[tuple[int, bytes]]) -> tuple[list[int], Floats]:
    """The digests and vectors of those rows that are whole."""
    rows = [row for row in rows if len(row[1]) == MiniLM.size * _STORED.itemsize]
    vectors = np.frombuffer(b"".join(code for _, code in rows), _STORED).reshape(-1, MiniLM.size)
    return [digest for digest, _ in rows], vectors.astype(np.float32)


def save(session: Session, digests: Sequence[int], encoded: Sequence[tuple[int, bytes]]) -> None:
    """Store these codes by their digests, and strike `digests` off the list of texts that wait."""
    session.many("INSERT INTO meanings (digest, code) VALUES (?, ?) ON CONFLICT DO NOTHING", encoded)
    session.many("DELETE FROM unencoded WHERE digest = ?", [(digest,) for digest in sorted(digests)])
