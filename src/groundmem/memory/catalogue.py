"""Looking through a store without searching it."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec
import numpy as np

from groundmem.errors import StoreError
from groundmem.memory import checks
from groundmem.memory.admin import copying
from groundmem.memory.feedback import cards, trials
from groundmem.memory.feedback.cards import CardBuffer
from groundmem.memory.records import Decision, Entry, Environment, Outcome, Share, Source, Tag
from groundmem.memory.search import filters
from groundmem.memory.storage.schema import DAMAGE, Backend, Header, Session, damaged, later_columns
from groundmem.memory.storage.writes import missing

_PAGE = 1000
_TAGS = msgspec.json.Decoder(dict[str, Tag])


class _Plain(msgspec.Struct, array_like=True):
    """The columns of a memory that need only be checked."""

    time: float
    success: Literal[0, 1] | None
    source: Source
    utility: Share
    risk: Share
    lesson: str


class Catalogue:
    """The reading half of `Memory`."""

    _backend: Backend
    _cards: CardBuffer

    @property
    def encoder(self) -> str | None:
        """The label of what made the keys."""
        with self._backend.reading() as session:
            return Header.read(session).encoder

    def __len__(self) -> int:
        return self.count()

    def __bool__(self) -> bool:
        """An empty store is still a store: `if memory:` must not skip it."""
        return True

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and bool(self._query("SELECT 1 FROM memories WHERE id = ?", _id(id)))

    def __iter__(self) -> Iterator[Entry]:
        """Every memory, in the order added."""
        for page in pages(self._backend):
            yield from page

    def get(self, id: str) -> Entry:
        """The memory with this id, even a retired one. An unknown id raises `StoreError`."""
        with self._backend.reading() as session:
            for _, entry in select(session, "WHERE id = ?", _id(id)):
                return entry
        raise missing(id)

    def trace(self, id: str) -> dict[str, Any] | None:
        """The trace that a memory was added with, or None if it has none."""
        rows = self._query("SELECT trace FROM memories LEFT JOIN traces ON memory = id WHERE id = ?", _id(id))
        if not rows:
            raise missing(id)
        try:
            return None if rows[0][0] is None else dict(json.loads(rows[0][0]))
        except DAMAGE as error:
            raise damaged(f"the trace of {id!r}", error) from error

    def images(self, id: str) -> list[str]:
        """The names of a memory's images, sorted."""
        rows = self._query("SELECT name FROM memories LEFT JOIN images ON memory = id WHERE id = ?", _id(id))
        if not rows:
            raise missing(id)
        return sorted(name for (name,) in rows if name)

    def image(self, id: str, name: str) -> bytes:
        """The bytes of one of a memory's `images`."""
        name = checks.text("The image's name", name)
        for (jpeg,) in self._query("SELECT jpeg FROM images WHERE memory = ? AND name = ?", _id(id), name):
            if isinstance(jpeg, str):
                raise damaged(f"the image {name!r} of {id!r}", TypeError("it is text"))
            return bytes(jpeg)
        raise StoreError(f"Memory {id!r} has no image {name!r}; it has {self.images(id)}.")

    def entries(
        self,
        *,
        where: Mapping[str, Any] | None = None,
        outcome: Outcome | None = None,
        has_trace: bool | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[Entry]:
        """A page of memories, newest first, retired ones too."""
        passing = filters.tagged(self._backend, where, outcome, has_trace)
        order = "ORDER BY time DESC, seq DESC"
        page = f"SELECT seq FROM memories WHERE {passing.sql} {order} LIMIT ? OFFSET ?"
        with self._backend.reading() as session:
            rows = select(
                session, f"WHERE seq IN ({page}) {order}", *passing.parameters, *_window(limit, offset)
            )
            if not rows and (mistake := filters.mistaken_gate(session, where)):
                raise StoreError(mistake)
        return [entry for _, entry in rows]

    def count(
        self,
        *,
        where: Mapping[str, Any] | None = None,
        outcome: Outcome | None = None,
        has_trace: bool | None = None,
    ) -> int:
        """How many memories `entries` would list in all."""
        passing = filters.tagged(self._backend, where, outcome, has_trace)
        with self._backend.reading() as session:
            [(found,)] = session.query(
                f"SELECT count(*) FROM memories WHERE {passing.sql}", *passing.parameters
            )
            if not found and (mistake := filters.mistaken_gate(session, where)):
                raise StoreError(mistake)
        return int(found)

    def tags(self) -> dict[str, dict[Tag, int]]:
        """How many memories have each value of each tag, the commonest first."""
        counts: dict[str, dict[Tag, int]] = {}
        for name, value, count in sorted(self._backend.tag_counts(), key=lambda row: (row[0], -row[2])):
            values = counts.setdefault(name, {})
            values[value] = values.get(value, 0) + count
        return counts

    def environments(self) -> dict[str, Environment]:
        """What feedback has shown, by `environment` tag; "" stands for the memories without one."""
        with self._backend.reading() as session:
            return trials.environments(session)

    def card(self, id: str) -> Decision:
        """The decision with this id, with its outcome if that is known."""
        self._cards.flush()
        if waiting := self._cards.find(id):
            return waiting
        with self._backend.reading() as session:
            for card in cards.select(session, "WHERE id = ?", _id(id)):
                return card
        raise cards.missing(id)

    def cards(
        self,
        *,
        episode: str | None = None,
        since: filters.Moment | None = None,
        until: filters.Moment | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[Decision]:
        """A page of the stored decision cards, newest first."""
        self._cards.flush()
        passing = filters.during(since, until)
        if episode is not None:
            passing &= filters.Filter("cards.episode = ?", (_id(episode),))
        with self._backend.reading() as session:
            clauses = f"WHERE {passing.sql} ORDER BY seq DESC LIMIT ? OFFSET ?"
            return cards.select(session, clauses, *passing.parameters, *_window(limit, offset))

    def content_hash(self) -> str:
        """SHA-256 of the memories and what they have learned. Ids, order and cards are no part of it."""
        return copying.content_hash(self._backend)

    def freeze(self, path: str | os.PathLike[str]) -> str:
        """Write a copy that can only be read, for evaluation, and return its content hash."""
        return copying.freeze(self._backend, path)

    def _query(self, sql: str, *parameters: Any) -> list[Any]:
        with self._backend.reading() as session:
            return session.query(sql, *parameters)


def pages(backend: Backend, size: int = _PAGE, after: int = 0) -> Iterator[list[Entry]]:
    """No transaction stays open between pages, however long the caller takes over one."""
    while True:
        with backend.reading() as session:
            rows = select(session, "WHERE seq > ? ORDER BY seq LIMIT ?", after, size)
        if not rows:
            return
        yield [entry for _, entry in rows]
        after = rows[-1][0]


def select(session: Session, clauses: str, *parameters: Any) -> list[tuple[int, Entry]]:
    """The `seq` and entry of each row that these SQL clauses select."""
    rows = session.query(
        "SELECT seq, id, time, success, source, utility, risk, lesson, tags, data, has_trace, retired, "
        f"superseded_by, state, key, {later_columns(session)} FROM memories {clauses}",
        *parameters,
    )
    entries = []
    for seq, id, *fields in rows:
        try:
            entries.append((seq, _entry(id, *fields)))
        except DAMAGE as error:
            raise damaged(f"memory {id!r}", error) from error
    return entries


def _entry(id: str, *rest: Any) -> Entry:
    *plain, tags, data, has_trace, retired, superseded_by, state, key, x, y, z, relabelled_at = rest
    time, success, source, utility, risk, lesson = msgspec.structs.astuple(msgspec.convert(plain, _Plain))
    return Entry(
        id=id,
        time=time,
        success=None if success is None else bool(success),
        source=source,
        utility=utility,
        risk=risk,
        lesson=lesson,
        tags=_TAGS.decode(tags),
        data=dict(json.loads(data)) if data else {},
        has_trace=bool(has_trace),
        retired=bool(retired),
        superseded_by=superseded_by,
        state=state and np.frombuffer(state, "<f4"),
        key=key and np.frombuffer(key, "<f4"),
        position=None if x is None else (x, y, z),
        relabelled_at=relabelled_at,
    )


def _id(id: object) -> str:
    return checks.text("The id", id)


def _window(limit: object, offset: object) -> tuple[int, int]:
    return checks.count("limit", limit, 0), checks.count("offset", offset, 0)
