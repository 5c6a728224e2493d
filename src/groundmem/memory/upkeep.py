"""The two changes that take something away: new keys for old, and pruning."""

import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from groundmem.errors import StoreError
from groundmem.memory import catalogue, learning
from groundmem.memory.batch import check_keys
from groundmem.memory.records import Entry
from groundmem.memory.schema import Backend

Encode = Callable[[list[Entry]], Sequence[Any]]

ENCODED_AT_ONCE = 64


def reembed(backend: Backend, encoder: str, encode: Encode) -> None:
    """The new keys wait in a scratch file, so that the store is locked only to put them in."""
    with tempfile.TemporaryFile() as scratch:
        sizes: dict[str, int] = {}

        def stage(entries: list[Entry]) -> None:
            keys = check_keys(encode(entries))
            if len(keys) != len(entries):
                raise StoreError(f"The encoder gave {len(keys)} keys for {len(entries)} memories.")
            for entry, key in zip(entries, keys, strict=True):
                if key is None and entry.state is None:
                    raise StoreError(f"Memory {entry.id} got no key and has no state. Nothing was changed.")
                sizes[entry.id] = 0 if key is None else scratch.write(key.tobytes())

        for page in catalogue.pages(backend, ENCODED_AT_ONCE):
            stage(page)
        with backend.writing() as session:
            backend.discard_index(session)
            for id in {id for (id,) in session.query("SELECT id FROM memories")} - sizes.keys():
                stage([entry for _, entry in catalogue.select(session, "WHERE id = ?", id)])
            if len(found := {size // 4 for size in sizes.values() if size}) > 1:
                raise StoreError(f"The new keys differ in size: {sorted(found)}. Nothing was changed.")
            scratch.seek(0)
            session.many(
                "UPDATE memories SET key = ? WHERE id = ?",
                ((np.frombuffer(scratch.read(n), "<f4") if n else None, id) for id, n in sizes.items()),
            )
            session.query("UPDATE store SET encoder = ?, key_size = ?", encoder, max(found, default=None))
    backend.reindex()


def prune(backend: Backend, condition: str, parameters: Sequence[Any]) -> int:
    """Erase the memories that meet an SQL condition, with their traces, images and trials."""
    doomed = f"SELECT id FROM memories WHERE {condition}"
    with backend.writing() as session:
        [(count,)] = session.query(f"SELECT count(*) FROM memories WHERE {condition}", *parameters)
        if not count:
            return 0
        backend.discard_index(session)
        for table in ("traces", "images", "trials"):
            session.query(f"DELETE FROM {table} WHERE memory IN ({doomed})", *parameters)
        session.query(f"DELETE FROM memories WHERE {condition}", *parameters)
        for environment in learning.environments(session):
            learning.refit(session, environment)
    backend.reindex()
    return int(count)
