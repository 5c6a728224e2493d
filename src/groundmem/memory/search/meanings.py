"""The store's distinct texts as sentence vectors, and the search among them."""

import json
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numkong
import numpy as np

from groundmem.errors import StoreError
from groundmem.memory.index.columns import Block, Columns
from groundmem.memory.index.quantize import Codes, Probe, Rows
from groundmem.memory.records import Floats
from groundmem.memory.search import filters, words
from groundmem.memory.storage.schema import Backend, Session
from groundmem.models.minilm import MiniLM

log = logging.getLogger("groundmem")

MIN_COSINE = 0.3
"""Less alike than this, two texts are unrelated. "cup" scores 0.36 with a sentence about a mug."""
ENCODED_IN_A_SEARCH = 5000
"""The most new texts that a search encodes before it answers, which takes some ten seconds."""
_EXACT_UP_TO, _SHORTLIST = 100_000, 4000
"""With more texts than the first, so many are picked by their signs alone before any is compared in full."""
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
        self._columns, self._lock = Columns(), threading.Lock()
        self._loaded = 0
        """The `seq` of the last row of `meanings` that was read."""
        self._seen: set[int] = set()
        """The digests in `unencoded` that were dealt with or passed over."""
        self._newest = 0
        """The greatest `seq` in `unencoded` so far."""

    def nearest(self, encoder: MiniLM, text: str) -> Iterator[list[int]]:
        """Batches of the digests of texts that are related to `text`, the nearest first."""
        with self._lock:
            self._catch_up(encoder)
            columns = self._columns.view()
        return _batches(columns, encoder.encode([text])[0]) if columns else iter(())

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
                _save(session, digests, encoded)
            count += len(encoded)

    def _catch_up(self, encoder: MiniLM) -> None:
        with self._backend.reading() as session:
            self._load(session)
            rows = session.query(
                "SELECT digest, seq FROM unencoded WHERE seq > ? ORDER BY seq DESC LIMIT ?",
                *(self._newest - _LOOK_BACK, ENCODED_IN_A_SEARCH),
            )
        if len(rows) == ENCODED_IN_A_SEARCH:
            log.warning("Older texts are found by their words only, until you run `groundmem memory encode`.")
        digests = [digest for digest, _ in rows if digest not in self._seen]
        if not digests:
            return
        encoded = self._encode(encoder, digests)
        self._append(encoded)
        self._seen.update(digests)
        self._newest = max(self._newest, rows[0][1])
        if self._writable:
            with suppress(StoreError), self._backend.writing(self._backend.patience) as session:
                _save(session, digests, encoded)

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
        codes = Codes.of(encoder.encode(list(texts.values()))).bytes
        return [(digest, code.tobytes()) for digest, code in zip(texts, codes, strict=True)]

    def _append(self, rows: Sequence[tuple[int, bytes]]) -> None:
        if rows := [row for row in rows if len(row[1]) == MiniLM.size]:
            digests, packed = zip(*rows, strict=True)
            code = np.frombuffer(b"".join(packed), np.int8).reshape(len(rows), -1)
            scale = 1 / np.linalg.norm(code.astype(np.float32), axis=1).clip(1)
            signs = np.packbits(code > 0, axis=1)
            self._columns.append({"seq": np.array(digests), "code": code, "scale": scale, "signs": signs})


def _save(session: Session, digests: Sequence[int], encoded: Sequence[tuple[int, bytes]]) -> None:
    session.many("INSERT INTO meanings (digest, code) VALUES (?, ?) ON CONFLICT DO NOTHING", encoded)
    session.many("DELETE FROM unencoded WHERE digest = ?", [(digest,) for digest in sorted(digests)])


def _batches(columns: Block, vector: Floats) -> Iterator[list[int]]:
    """Each batch is larger than the last. All codes are compared only if the shortlist's best do not do."""
    codes, probe, given = Codes(columns["code"], columns["scale"]), Probe.of(vector), set[int]()

    def fresh(rows: Rows) -> Iterator[list[int]]:
        start, size = 0, 64
        while start < len(rows):
            digests = dict.fromkeys(columns["seq"][rows[start : start + size]].tolist())
            if batch := [digest for digest in digests if digest not in given]:
                given.update(batch)
                yield batch
            start, size = start + size, min(4 * size, 4096)

    if len(codes.scale) > _EXACT_UP_TO:
        rows = _shortlist(columns["signs"], vector)
        yield from fresh(rows[_ranked(codes.cosines(probe, rows))][: _SHORTLIST // 10])
    yield from fresh(_ranked(codes.sweep(probe)))


def _ranked(cosines: Floats) -> Rows:
    related = np.flatnonzero(cosines >= MIN_COSINE)
    return related[np.argsort(-cosines[related])]


def _shortlist(signs: np.typing.NDArray[np.uint8], vector: Floats) -> Rows:
    """About `_SHORTLIST` rows whose values differ least in sign from the query's."""
    differing = np.asarray(
        numkong.cdist(np.packbits(vector > 0)[None], signs, metric="hamming", dtype="uint1")
    )[0]
    step = 16  # The cut is read off every so many rows, which is quicker than sorting all.
    cut = np.partition(differing[::step], _SHORTLIST // step)[_SHORTLIST // step]
    return np.flatnonzero(differing <= cut)
