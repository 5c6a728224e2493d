"""A search from start to end: the ways to rank the memories that pass a filter, and the choice among them."""

import logging
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from groundmem.errors import Error, MissingExtraError, StoreError
from groundmem.frame import to_rgb
from groundmem.images import decode_image
from groundmem.memory import checks, copying, filters, gates, words
from groundmem.memory.database import Filter, Session, decoding
from groundmem.memory.filters import Where
from groundmem.memory.gates import Gate, Query
from groundmem.memory.records import Floats, Match
from groundmem.memory.search.meanings import Meanings
from groundmem.memory.storage import connect
from groundmem.memory.storage.backend import Backend
from groundmem.memory.tables import schema
from groundmem.models.dinov2 import Dinov2
from groundmem.models.encoder import Encoder
from groundmem.models.minilm import MiniLM

MAX_FOUND = 1_000_000
_SAMPLED_MATCHES = 200
"""Of a common word's matches, so many of the last added show how far back the newest can lie."""
_FIRST_RADIUS, _LAST_RADIUS = 0.01, 500
"""Metres. A search near a place widens between these. Beyond the last, it reads every position."""
_MARGIN, _MAX_GROWTH = 1.2, 4
MAX_LOOKUPS = 5000
"""Texts that a search by meaning tries against its filter, before it lists those that pass."""
_MEMORIES = "FROM memories WHERE TRUE"
_WORDS = "FROM words CROSS JOIN memories WHERE seq = words.rowid"

log = logging.getLogger("groundmem")

_MEANINGS_FOR_AN_IMAGE = 2000
"""With both a text and an image, the image ranks all matches by words, and up to so many by meaning."""

sentence_encoder = cache(MiniLM)
"""Loaded once, on first use."""
_dinov2 = lru_cache(1)(Dinov2)


@dataclass
class Finder:
    """One search. Memories that match equally well come nearest first if there is a place, or else newest."""

    session: Session
    filter: Filter
    count: int
    near: Any = None
    radius: float | None = None

    def __post_init__(self) -> None:
        self.near = checks.position(self.near, "near")
        if self.radius is not None:
            if self.near is None:
                raise StoreError("A radius needs a place to be measured from. Give near=(x, y, z) too.")
            self.radius = checks.number("radius", self.radius, 0, checks.MAX_MAGNITUDE)

    def by_order(self) -> list[int]:
        """With nothing to match, but perhaps a place. The radius grows until it holds enough memories."""
        if self.near is None:
            return self._select(self.filter)
        widest = math.inf if self.radius is None else self.radius
        reach = min(widest, _FIRST_RADIUS)
        while reach < _LAST_RADIUS:
            found = self._select(
                filters.around(self.near, reach) & filters.within(self.near, reach) & self.filter
            )
            if len(found) == self.count or reach == widest:
                return found
            # On a floor, the number found grows with the square of the radius.
            growth = _MARGIN * math.sqrt(self.count / len(found)) if found else _MAX_GROWTH
            reach = min(widest, reach * min(growth, _MAX_GROWTH))
        return self._select(self._passing)

    def by_words(self, wanted: Sequence[str]) -> list[int]:
        """Those with every word. Memories are mostly added in the order of their times, so few are read."""
        passing = words.matching(self.session, wanted, every=True)[0] & self._passing
        if not self.near and self.count <= _SAMPLED_MATCHES:
            last_added = f"ORDER BY words.rowid DESC LIMIT {_SAMPLED_MATCHES}"
            sample = self.session.query(
                f"SELECT time, seq {_WORDS} AND {passing.sql} {last_added}", *passing.parameters
            )
            with decoding("a memory's time"):
                newest = sorted(sample, reverse=True)[: self.count]
            if len(sample) < _SAMPLED_MATCHES or (first := self._first_since(newest[-1])) >= sample[-1][1]:
                return [seq for _, seq in newest]
            passing &= Filter("words.rowid >= ?", (first,))
        return self._select(passing, _WORDS)

    def by_some_words(self, wanted: Sequence[str]) -> list[int]:
        """Those with any word, by the database's relevance."""
        matching, relevance = words.matching(self.session, wanted, every=False)
        return self._select(matching & self._passing, _WORDS, relevance)

    def by_meaning(self, batches: Iterable[list[int]]) -> list[int]:
        """`batches` hold the digests of texts, the nearest in meaning first. They are read only as needed."""
        found: list[int] = []
        passing = self._passing
        for digest in self._passing_texts(batches, passing):
            found += self._select(Filter("digest = ?", (digest,)) & passing)
            if len(found) >= self.count:
                break
        return found

    def by_key(self, key: Floats, nearest: Callable[[int], list[int]]) -> list[int]:
        """`nearest(n)` gives the n nearest keys that pass the gates. It is asked until enough pass."""
        asked = self.count
        while True:
            seqs = nearest(asked)
            found = self.among(key, seqs)
            if len(found) == self.count or len(seqs) < asked:
                return found
            asked *= 8

    def among(self, key: Floats, seqs: Sequence[int]) -> list[int]:
        """Those of `seqs` that have a key, the most like `key` first."""
        listed = ", ".join(map(str, [0, *seqs]))
        rows = self.session.query(
            f"SELECT seq, key FROM memories WHERE seq IN ({listed}) AND key IS NOT NULL "
            f"AND {self._passing.sql} ORDER BY seq DESC",
            *self._passing.parameters,
        )
        with decoding("a memory's key"):
            keys = np.frombuffer(b"".join(stored for _, stored in rows), "<f4").reshape(len(rows), len(key))
        cosines = keys @ key / np.linalg.norm(keys, axis=1)
        return [rows[row][0] for row in np.argsort(-cosines, kind="stable")[: self.count]]

    @property
    def _passing(self) -> Filter:
        return self.filter & filters.within(self.near, self.radius) if self.near else self.filter

    def _passing_texts(self, batches: Iterable[list[int]], passing: Filter) -> Iterator[int]:
        """Texts are looked up a batch at a time. If few pass, it is quicker to list all that do."""
        batches, looked_up = iter(batches), 0
        having = f"SELECT 1 FROM memories WHERE digest = column1 AND {passing.sql}"
        for digests in batches:
            values = ",".join(["(CAST(? AS BIGINT))"] * len(digests))
            sql = f"SELECT column1 FROM (VALUES {values}) AS texts WHERE EXISTS ({having})"
            yield from filter(set(self._seqs(sql, (*digests, *passing.parameters))).__contains__, digests)
            if (looked_up := looked_up + len(digests)) >= MAX_LOOKUPS:
                if self.near and self.radius is not None:
                    passing &= filters.around(self.near, self.radius)
                listed = set(
                    self._seqs(f"SELECT digest FROM memories WHERE {passing.sql}", passing.parameters)
                )
                yield from filter(listed.__contains__, chain.from_iterable(batches) if listed else ())
                return

    def _first_since(self, moment: tuple[float, int]) -> int:
        """The first added of the memories that are no older than this `time` and `seq`."""
        # The sum keeps the database from walking up `seq` in search of the least.
        return self._seqs("SELECT min(seq + 0) FROM memories WHERE (time, seq) >= (?, ?)", moment)[0]

    def _select(self, passing: Filter, rows: str = _MEMORIES, *order: Filter) -> list[int]:
        """The first of the `rows` that pass: in this `order`, then the nearest, then the newest."""
        order += (filters.squared_distance(self.near),) if self.near else ()
        by = ", ".join([*(one.sql for one in order), "time DESC, seq DESC"])
        sql = f"SELECT seq {rows} AND {passing.sql} ORDER BY {by} LIMIT {self.count}"
        return self._seqs(sql, [value for one in (passing, *order) for value in one.parameters])

    def _seqs(self, sql: str, parameters: Sequence[object]) -> list[int]:
        return [seq for (seq,) in self.session.query(sql, *parameters)]


class Searcher:
    """Searches a store. One of an older format that cannot be migrated is searched in a scratch copy."""

    def __init__(self, store: Backend, writable: bool) -> None:
        self._store = store
        self._current = False
        """The store is known to have the present format."""
        self._copy: Backend | None = None
        self._copied: Sequence[int] = ()
        """The store's counters when it was last copied."""
        self._lock = threading.Lock()
        self.meanings = Meanings(store, writable)

    def reading(self) -> AbstractContextManager[Session]:
        """One view of the store, or of its copy brought up to date: whichever has the present format."""
        with self._lock:
            if not self._current:
                self._bring_up_to_date()
        return (self._copy or self._store).reading()

    def _bring_up_to_date(self) -> None:
        with self._store.reading() as session:
            self._current = self._copy is None and not schema.is_outdated(session, self._store.name)
            [counters] = session.query("SELECT epoch, revision, (SELECT max(seq) FROM memories) FROM store")
        if self._current or counters == self._copied:
            return
        if self._copy is None or counters[:1] != self._copied[:1]:  # Memories were erased.
            self.close()
            self._copy = connect(":memory:")
            self.meanings = Meanings(self._copy, writable=True)
        copying.merge(self._store, self._copy, with_cards=False)
        self._copied = counters

    def find(
        self, finder: Finder, text: str, meaning: bool | None, key: Floats | None, where: Where
    ) -> Mapping[int, Match | None]:
        """Rank by the text, the key, both or neither. With both, the key orders the text's matches."""
        if key is None:
            return self._by_text(finder, text, meaning) if text else dict.fromkeys(finder.by_order())
        if text:
            # Every page must rank the same set.
            matches = self._by_text(replace(finder, count=MAX_FOUND), text, meaning=False)
            matches |= self._by_text(replace(finder, count=_MEANINGS_FOR_AN_IMAGE), text, meaning)
            return {seq: matches[seq] for seq in finder.among(key, list(matches))}
        query, gate = Query.of(key, None, 1, 1), Gate(gates.parse(where), unknowns=True)
        with (self._copy or self._store).searching() as (_, index):
            return dict.fromkeys(finder.by_key(key, lambda asked: index.nearest(query, gate, asked)))

    def _by_text(self, finder: Finder, text: str, meaning: bool | None) -> dict[int, Match]:
        """Memories with every word come first, then those near in meaning.

        If none has every word, those with some of them come last.
        """
        wanted = words.keywords(text)
        exact = finder.by_words(wanted) if wanted else []
        found: dict[int, Match] = dict.fromkeys(exact, "words")
        is_short = len(found) < finder.count and wanted and meaning is not False
        if is_short and (encoder := sentence_encoder() if meaning else _encoder_if_available()):
            for seq in finder.by_meaning(self.meanings.nearest(encoder, text)):
                found.setdefault(seq, "meaning")
        if not exact and len(found) < finder.count and len(wanted) > 1:
            for seq in finder.by_some_words(wanted):
                found.setdefault(seq, "some words")
        return found

    def close(self) -> None:
        """Delete the scratch copy, if there is one."""
        if self._copy:
            self._copy.close()


def key_of(image: Any, pinned: str | None, encoder: Encoder | None) -> Floats:
    """`image` is pixels, a picture file's path or bytes, or a key. `pinned` names the store's encoder."""
    if isinstance(image, str | os.PathLike):
        try:
            image = Path(image).expanduser().read_bytes()
        except OSError as error:
            raise StoreError(f"Cannot read the image {image}: {error.strerror}.") from error
    if not isinstance(image, bytes) and np.asarray(image, dtype=object).ndim < 2:
        return checks.keys(image, dimensions=1)
    pixels = decode_image(image) if isinstance(image, bytes) else to_rgb(image)
    if encoder is None and "dinov2" not in (pinned or "").lower():
        raise StoreError(
            f"The store's keys come from {pinned or 'no named encoder'}, so an image cannot be compared. "
            "Pass that encoder as encoder=, or key the store by DINOv2 with `groundmem memory reembed`."
        )
    return checks.keys((encoder or _dinov2(pinned or "")).encode([pixels])[0], dimensions=1)


@cache
def _encoder_if_available() -> MiniLM | None:
    try:
        return sentence_encoder()
    except MissingExtraError:
        return None
    except Error as error:
        log.warning("Searching by words alone. %s", error)
        return None
