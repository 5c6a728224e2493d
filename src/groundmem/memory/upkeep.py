"""Looking after a store: counts, the check for damage, new keys, pruning and repair."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from groundmem.errors import StoreError
from groundmem.memory import copying, filters
from groundmem.memory.database import PAGE, Filter, Header, Session, count_rows, paged
from groundmem.memory.records import Entry
from groundmem.memory.storage.backend import Backend
from groundmem.memory.tables import adding, entries, trials
from groundmem.memory.tables.adding import check_keys

_EPISODES = Filter(f"memories WHERE {filters.EPISODES.sql}", filters.EPISODES.parameters)
_COUNTS = {
    "memories": Filter("memories"),
    "episodes": _EPISODES,
    "successes": _EPISODES & Filter("success = 1"),
    "failures": _EPISODES & Filter("success = 0"),
    "unknown": _EPISODES & Filter("success IS NULL"),
    "retired": Filter("memories WHERE retired = 1"),
    "traces": Filter("traces"),
    "images": Filter("images"),
    "cards": Filter("cards"),
    "outcomes": Filter("outcomes WHERE success IS NOT NULL"),
}
_STRAYS = {
    "traces belong to no memory": "traces WHERE memory NOT IN (SELECT id FROM memories)",
    "images belong to no memory": "images WHERE memory NOT IN (SELECT id FROM memories)",
    "trials belong to no memory": "trials WHERE memory NOT IN (SELECT id FROM memories)",
    "memories lack their trace": "memories WHERE has_trace = 1 AND id NOT IN (SELECT memory FROM traces)",
}

Encode = Callable[[list[Entry]], Sequence[Any]]

ENCODED_AT_ONCE = 64
_SAME_ENCODER = 0.9
"""The mean cosine of one encoder's keys for the same pictures. A stored picture is compressed."""


def pages(backend: Backend, size: int = PAGE) -> Iterator[list[Entry]]:
    """Every memory. No transaction stays open between pages, however long the caller takes over one."""
    after = 0
    while True:
        with backend.reading() as session:
            page = entries.select(session, "WHERE seq > ? ORDER BY seq LIMIT ?", after, size)
        if not page:
            return
        yield list(page.values())
        after = max(page)


def stats(backend: Backend) -> dict[str, Any]:
    """How many rows of each kind a store has, its header, and what outcomes have shown."""
    with backend.reading() as session:
        counts = {name: count_rows(session, rows.sql, *rows.parameters) for name, rows in _COUNTS.items()}
        environments = {name: asdict(one) for name, one in trials.environments(session).items()}
        return counts | Header.read(session)._asdict() | {"environments": environments}


def check(backend: Backend) -> list[str]:
    """Everything that is wrong, a line each."""
    if faults := backend.faults():
        return faults
    with backend.reading() as session:
        header = Header.read(session)
        for what, rows in _STRAYS.items():
            if count := count_rows(session, rows):
                faults.append(f"{count} {what}.")
        for page in paged(session, "memories", "seq", "seq"):
            faults += _memory_faults(session, [seq for (seq,) in page], header.key_size)
    if header.frozen and header.frozen != copying.content_hash(backend):
        faults.append("The buffer has changed since it was frozen: its content no longer has its hash.")
    return faults


def _memory_faults(session: Session, seqs: list[int], key_size: int | None) -> list[str]:
    """A line for each of these memories that is damaged."""
    try:
        rows = entries.at(session, seqs)
    except StoreError:
        if len(seqs) > 1:
            return [fault for seq in seqs for fault in _memory_faults(session, [seq], key_size)]
        [(id,)] = session.query("SELECT id FROM memories WHERE seq = ?", seqs[0])
        return [f"Memory {id} cannot be read. Retire it and prune the retired ones, or restore a backup."]
    return [f"Memory {entry.id} {fault}." for entry in rows if (fault := _fault(entry, key_size))]


def _fault(entry: Entry, key_size: int | None) -> str | None:
    vectors = [vector for vector in (entry.key, entry.state) if vector is not None]
    if not (vectors or entry.lesson or entry.position):
        return "has no key, state, lesson or position"
    if entry.key is not None and key_size and len(entry.key) != key_size:
        return f"has a key of {len(entry.key)} values, not {key_size}"
    return None if all(np.isfinite(vector).all() for vector in vectors) else "holds NaN or infinity"


def reembed(backend: Backend, encoder: str, encode: Encode) -> None:
    """The new keys wait in a scratch file, so that the store is locked only to put them in."""
    with backend.reading() as session:
        same_label = Header.read(session).encoder == encoder
    with tempfile.TemporaryFile() as scratch:
        sizes: dict[str, int] = {}

        def stage(page: list[Entry]) -> None:
            keys = check_keys(encode(page))
            if len(keys) != len(page):
                raise StoreError(f"The encoder gave {len(keys)} keys for {len(page)} memories.")
            if same_label:
                _require_alike(encoder, page, keys)
            for entry, key in zip(page, keys, strict=True):
                if key is None and entry.state is None and entry.key is not None:
                    raise StoreError(f"Memory {entry.id} got no key and has no state. Nothing was changed.")
                sizes[entry.id] = 0 if key is None else scratch.write(key.tobytes())

        for page in pages(backend, ENCODED_AT_ONCE):
            stage(page)
        with backend.writing() as session:
            backend.discard_index(session)
            for id in {id for (id,) in session.query("SELECT id FROM memories")} - sizes.keys():
                stage([entries.get(session, id)])
            if len(found := {size // 4 for size in sizes.values() if size}) > 1:
                raise StoreError(f"The new keys differ in size: {sorted(found)}. Nothing was changed.")
            scratch.seek(0)
            session.many(
                "UPDATE memories SET key = ? WHERE id = ?",
                ((np.frombuffer(scratch.read(n), "<f4") if n else None, id) for id, n in sizes.items()),
            )
            session.query("UPDATE store SET encoder = ?, key_size = ?", encoder, max(found, default=None))
    backend.reindex()


def _require_alike(encoder: str, page: list[Entry], keys: Sequence[Any]) -> None:
    """Only the label tells other programs that their keys no longer fit."""
    cosines = [
        old @ new / np.linalg.norm(old) / np.linalg.norm(new) if len(old) == len(new) else 0
        for old, new in zip((entry.key for entry in page), keys, strict=True)
        if old is not None and new is not None
    ]
    if cosines and np.mean(cosines) < _SAME_ENCODER:
        raise StoreError(
            f"The new keys are unlike those stored as {encoder!r}, so nothing was changed. "
            "Give a changed encoder a new label, or its folder a new name."
        )


def prune(backend: Backend, selected: Filter, keep_cards: int | None, *, dry_run: bool) -> tuple[int, int]:
    """Erase memories, with their traces, images and trials, and old cards. Returns how many of each."""
    rows, parameters = f"memories WHERE {selected.sql}", selected.parameters
    with backend.reading() if dry_run else backend.writing() as session:
        memories = count_rows(session, rows, *parameters)
        cards = 0 if keep_cards is None else max(0, count_rows(session, "cards") - keep_cards)
        if dry_run:
            return memories, cards
        session.query("DELETE FROM cards WHERE seq IN (SELECT seq FROM cards ORDER BY seq LIMIT ?)", cards)
        if memories:
            backend.discard_index(session)
            for table in ("traces", "images", "trials", "attempts"):
                session.query(f"DELETE FROM {table} WHERE memory IN (SELECT id FROM {rows})", *parameters)
            session.query(f"DELETE FROM words WHERE rowid IN (SELECT seq FROM {rows})", *parameters)
            session.query(f"DELETE FROM {rows}", *parameters)
            for table in ("meanings", "unencoded"):
                used = f"SELECT 1 FROM memories WHERE memories.digest = {table}.digest"
                session.query(f"DELETE FROM {table} WHERE NOT EXISTS ({used})")
            adding.list_tasks_anew(session)
            for environment in trials.environments(session):
                trials.refit(session, environment)
    backend.reindex()
    return memories, cards


def rebuild_index(backend: Backend) -> None:
    """Make everything that is derived from the memories anew."""
    with backend.writing() as session:
        backend.discard_index(session)
        adding.derive_all(session)
    backend.reindex()
