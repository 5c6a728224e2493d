"""Reading the table `memories`: one by one or in pages, with their traces, images and labels."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from groundmem.errors import StoreError
from groundmem.memory.database import DAMAGE, PAGE, Session, damaged, decoding, later_columns, marks
from groundmem.memory.records import Entry, Share, Source, Tag

_COLUMNS = "id, time, success, source, utility, risk, lesson, tags, data, has_trace, retired, superseded_by"
_TAGS = msgspec.json.Decoder(dict[str, Tag])
_Plain = tuple[str, float, Literal[0, 1] | None, Source, Share, Share, str]
"""The first of those columns, which need only be checked."""


def select(session: Session, clauses: str, *parameters: Any) -> dict[int, Entry]:
    """By `seq`, the memories that these SQL clauses select."""
    columns, found = f"seq, {_COLUMNS}, state, key, {later_columns(session)}", {}
    for seq, *row in session.query(f"SELECT {columns} FROM memories {clauses}", *parameters):
        try:
            found[seq] = _entry(row)
        except DAMAGE as error:
            raise damaged(f"memory {row[0]!r}", error) from error
    return found


def get(session: Session, id: str) -> Entry:
    """The memory with this id."""
    for entry in select(session, "WHERE id = ?", id).values():
        return entry
    raise missing(id)


def _entry(row: list[Any]) -> Entry:
    id, time, success, source, utility, risk, lesson = msgspec.convert(row[:7], _Plain)
    tags, data, has_trace, retired, successor, state, key, x, y, z, labelled_at, measured, by = row[7:]
    return Entry(
        *(id, time, as_outcome(success), source, utility, risk, lesson),
        tags=_TAGS.decode(tags),
        data=dict(json.loads(data)) if data else {},
        has_trace=bool(has_trace),
        retired=bool(retired),
        superseded_by=successor,
        state=state and np.frombuffer(state, "<f4"),
        key=key and np.frombuffer(key, "<f4"),
        position=None if x is None else (x, y, z),
        relabelled_at=labelled_at,
        measured=by and (as_outcome(measured), by),
    )


def as_outcome(flag: int | None) -> bool | None:
    """An outcome, from the 1, 0 or NULL that the database holds."""
    return None if flag is None else bool(flag)


def at(session: Session, seqs: Sequence[int]) -> list[Entry]:
    """The memories with these `seq`, in the same order."""
    found: dict[int, Entry] = {}
    for some in (seqs[start : start + PAGE] for start in range(0, len(seqs), PAGE)):
        found |= select(session, f"WHERE seq IN ({marks(len(some))})", *some)
    return [found[seq] for seq in seqs]


def attached(session: Session, id: str, table: str, column: str) -> list[Any]:
    """A column of a memory's rows in another table."""
    rows = session.query(f"SELECT {column} FROM memories LEFT JOIN {table} ON memory = id WHERE id = ?", id)
    if not rows:
        raise missing(id)
    return [value for (value,) in rows if value is not None]


def trace(session: Session, id: str) -> dict[str, Any] | None:
    """A memory's trace, if it has one."""
    found = attached(session, id, "traces", "trace")
    with decoding(f"the trace of {id!r}"):
        return dict(json.loads(found[0])) if found else None


def image(session: Session, id: str, name: str) -> bytes:
    """The bytes of one of a memory's images."""
    for (jpeg,) in session.query("SELECT jpeg FROM images WHERE memory = ? AND name = ?", id, name):
        if not isinstance(jpeg, bytes):
            raise damaged(f"the image {name!r} of {id!r}", TypeError("it is no picture"))
        return jpeg
    names = sorted(attached(session, id, "images", "name"))
    raise StoreError(f"Memory {id!r} has no image {name!r}; it has {names}.")


def readable_tags(stored: str) -> dict[str, Tag]:
    """Empty if they are damaged, since one row must not stop work on all the others. `check` reports it."""
    try:
        return _TAGS.decode(stored)
    except DAMAGE:
        return {}


def tag_counts(session: Session) -> dict[str, dict[Tag, int]]:
    """By tag, how many memories have each value, the commonest first."""
    counts: dict[str, Counter[Tag]] = defaultdict(Counter)
    for tags, number in session.query("SELECT tags, count(*) FROM memories GROUP BY tags"):
        for name, value in readable_tags(tags).items():
            counts[name][value] += number
    return {name: dict(counts[name].most_common()) for name in sorted(counts)}


def missing(id: object) -> StoreError:
    """The error for an unknown memory."""
    return StoreError(f"There is no memory {id!r} in this store.")


class Label(NamedTuple):
    """What a person says of an episode, against what was measured. Each is 1, 0 or None for unknown."""

    said: int | None
    measured: int | None

    @classmethod
    def overruling(cls, session: Session, episode: str | None) -> "Label | None":
        """The episode's label, unless it has none or that agrees with what was measured."""
        labelled = "SELECT success, measured FROM memories WHERE id = ? AND measured_by IS NOT NULL"
        rows = session.query(labelled, episode)
        return next((cls(said, measured) for said, measured in rows if said != measured), None)

    def of_try(self, success: int | None) -> int | None:
        """The outcome of one try within the episode. The label can put it in doubt, but never reverses it."""
        doubted = self.said != 1 if success else self.measured == 0
        return None if doubted else success
