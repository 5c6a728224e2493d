"""From one store to another: merges, backups and frozen buffers, across both back ends."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from groundmem.errors import StoreError
from groundmem.memory import database, words
from groundmem.memory.database import Header, Session, decoding, format_of, later_columns, marks, pack, paged
from groundmem.memory.storage import is_address
from groundmem.memory.storage.backend import Backend
from groundmem.memory.storage.sqlite import SQLite
from groundmem.memory.tables import trials, writes
from groundmem.memory.tables.adding import attach, insert
from groundmem.records import staged

_MEMORY = (
    "id, time, success, source, utility, risk, retired, superseded_by, "
    "has_trace, environment, tags, data, lesson"
)
_IMAGES = "SELECT name, jpeg FROM images WHERE memory = ?"
_TRACE = "SELECT trace FROM traces WHERE memory = ?"


def merge(source: Backend, target: Backend, *, with_cards: bool = True) -> int:
    """Add what `target` lacks and return how many memories that was. A merge that is cut off can be repeated.

    Of a memory in both, the target's stays, but takes a retirement or a person's later label.
    """
    added = 0
    with source.reading() as reading, decoding(f"a row of {source.name}"):
        for rows in paged(reading, "memories", "seq", f"{_MEMORY}, {later_columns(reading)}, state, key"):
            with target.writing() as session:
                _admit(source.name, reading, session)  # It may have been reembedded since the last page.
                added += _merge_memories(reading, session, rows)
        for rows in paged(reading, "cards", "seq", "id, time, episode, body") if with_cards else ():
            with target.writing() as session:
                writes.cards(session, rows, None)
        for rows in () if format_of(reading) == 1 else paged(reading, "meanings", "seq", "digest, code"):
            with target.writing() as session:
                words.save_meanings(session, [digest for digest, _ in rows], rows)
        with target.writing() as session:
            _admit(source.name, reading, session)  # Even an empty store passes on its encoder.
            _merge_outcomes(reading, session)
            labelled = "SELECT id FROM memories WHERE measured_by IS NOT NULL AND relabelled_at IS NOT NULL"
            for (id,) in session.query(labelled):
                writes.follow_label(session, id)
            session.many(
                "UPDATE attempts SET verdict = ?, corrected_at = ? WHERE memory = ? AND number = ? "
                "AND (corrected_at IS NULL OR corrected_at < ?)",
                [(verdict, at, id, number, at) for id, number, verdict, at in _labelled_attempts(reading)],
            )
    target.reindex()
    return added


def merge_all(sources: Sequence[Backend], target: Backend) -> int:
    """`merge` each. One whose keys do not fit is found before anything changes."""
    with target.writing() as session:
        for source in sources:
            with source.reading() as reading:
                _admit(source.name, reading, session)
    return sum(merge(source, target) for source in sources)


def to_file(source: Backend, path: str | os.PathLike[str], *, freeze: bool) -> str | None:
    """Copy a store into a new file: with its cards, or frozen. Returns a frozen one's content hash."""
    with new_file(path) as draft, closing(SQLite(str(draft), read_only=False, seed=0)) as copy:
        merge(source, copy, with_cards=not freeze)
        digest = content_hash(copy) if freeze else source.header.frozen
        with copy.writing() as session:
            session.query("UPDATE store SET frozen = ?", digest)
        if freeze:
            copy.file.seal()
    return digest


def content_hash(backend: Backend) -> str:
    """Each memory is hashed with its attachments, and the hashes are sorted, so order does not count."""
    digests = []
    with backend.reading() as session, decoding("a memory"):
        pictured = {id for (id,) in session.query("SELECT DISTINCT memory FROM images")}
        by_memory, corrected = defaultdict(list), defaultdict(list)
        for id, *trial in session.query(
            "SELECT memory, goal, time, weight, success, harmed FROM trials WHERE success IS NOT NULL"
        ):
            by_memory[id].append(trial)
        for id, number, verdict, _ in _labelled_attempts(session):
            corrected[id].append((number, verdict))
        content = "time, success, source, utility, risk, retired, data, lesson, state, key"
        columns = f"id, tags, has_trace, {later_columns(session)}, {content}"
        for rows in paged(session, "memories", "seq", columns):
            for id, tags, has_trace, x, y, z, _, _, _, *fields in rows:
                fields += [sorted(json.loads(tags).items()), sorted(by_memory.get(id, ()))]
                fields += [session.query(_TRACE, id) if has_trace else []]
                fields += [sorted(session.query(_IMAGES, id)) if id in pictured else []]
                if x is not None or id in corrected:  # Without these, the hash is the one of format 1.
                    fields += [x, y, z, sorted(corrected.get(id, ()))]
                digests.append(hashlib.sha256(pack(fields)).digest())
        return hashlib.sha256(pack([Header.read(session).encoder, sorted(digests)])).hexdigest()


def _labelled_attempts(session: Session) -> list[Any]:
    sql = "SELECT memory, number, verdict, corrected_at FROM attempts WHERE corrected_at IS NOT NULL"
    return [] if format_of(session) == 1 else session.query(sql)


def _admit(source: str, reading: Session, session: Session) -> None:
    encoder, key_size, _ = Header.read(reading)
    if key_size and not encoder and (pinned := Header.read(session).encoder):
        raise StoreError(
            f"The keys of {source} come from an encoder that was not named, not from {pinned!r}. "
            "Convert them with `groundmem memory reembed`."
        )
    writes.pin(session, encoder, key_size)


def _merge_memories(reading: Session, session: Session, rows: list[Any]) -> int:
    names = [*_MEMORY.split(", "), *database.LATER_COLUMNS, "state", "key"]
    theirs = {row[0]: dict(zip(names, row, strict=True)) for row in rows}
    among = f"IN ({marks(len(theirs))})"
    ours = f"SELECT id, source, relabelled_at, retired FROM memories WHERE id {among}"
    for id, source, relabelled_at, retired in session.query(ours, *theirs):
        other = theirs.pop(id)
        later = source != "person" or (other["relabelled_at"] or 0) > (relabelled_at or 0)
        inherited = other["measured_by"] and other["relabelled_at"] is None  # from a correction's episode
        if other["source"] == "person" and later and not inherited:
            writes.relabel(session, id, other["success"], other["relabelled_at"] or other["time"])
        if other["retired"] > retired:
            writes.amend(session, id, retired=1, superseded_by=other["superseded_by"])
    columns = {name: [row[name] for row in theirs.values()] for name in names}
    for name in ("state", "key"):
        columns[name] = [one and np.frombuffer(one, "<f4") for one in columns[name]]
    added = insert(session, columns)
    ids = [row[0] for row in rows]
    pictured = {
        id for (id,) in reading.query(f"SELECT DISTINCT memory FROM images WHERE memory {among}", *ids)
    }
    for id in added:
        if theirs[id]["has_trace"] or id in pictured:
            trace = reading.query(_TRACE, id)
            attach(session, id, trace[0][0] if trace else None, dict(reading.query(_IMAGES, id)))
    return len(added)


def _merge_outcomes(reading: Session, session: Session) -> None:
    measured, last_shift = ("success", "shifted_at") if format_of(reading) < 3 else ("measured", "last_shift")
    columns = f"decision, episode, success, plan_changed, final, {measured}"
    for rows in paged(reading, "outcomes", "decision", columns):
        for outcome in rows:
            if session.query(
                "INSERT INTO outcomes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (decision) DO UPDATE SET "
                "success = excluded.success, plan_changed = excluded.plan_changed, final = excluded.final, "
                "measured = excluded.measured WHERE outcomes.final < excluded.final RETURNING decision",
                *outcome,
            ):
                session.query("DELETE FROM trials WHERE decision = ?", outcome[0])
                taught = reading.query("SELECT * FROM trials WHERE decision = ?", outcome[0])
                session.many(f"INSERT INTO trials VALUES ({marks(9)})", taught)
    known = reading.query(f"SELECT name, half_life, shifted_at, outcomes, {last_shift} FROM environments")
    session.many("INSERT INTO environments VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", known)
    for name, *_ in known:
        trials.refit(session, name)


@contextmanager
def new_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Where to write a file that appears at `path` only once it is whole."""
    if is_address(path):
        raise StoreError("This copy must be a file. To fill a server, use `groundmem memory copy`.")
    if (path := Path(path).expanduser()).exists():
        raise StoreError(f"{path} exists already. Choose another name, or remove it first.")
    try:
        with staged(path) as draft:
            yield draft
    except OSError as error:
        raise StoreError(f"{path} cannot be written: {error.strerror}.") from error
