"""A store in one SQLite file."""

import json
import logging
import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from groundmem.errors import StoreError
from groundmem.memory.index import Index, persist
from groundmem.memory.recall.gates import Allowed, Between
from groundmem.memory.storage import migrations, schema
from groundmem.memory.storage.schema import Header, Nearest, Session
from groundmem.memory.storage.sqlite.file import SQLiteFile
from groundmem.memory.storage.writes import WRITES

log = logging.getLogger(__name__)

APPLICATION_ID = int.from_bytes(b"gmem", "big")


class SQLite:
    patience = 0.25

    def __init__(self, location: str, *, read_only: bool, seed: int) -> None:
        self.name = location
        self._scratch = tempfile.TemporaryDirectory(prefix="groundmem-") if location == ":memory:" else None
        path = Path(self._scratch.name, "store") if self._scratch else Path(location).expanduser()
        if read_only and not path.exists():
            raise StoreError(f"There is no store at {location}.")
        self.file = SQLiteFile(path, read_only=read_only, durable=not self._scratch)
        try:
            self.file.open_as(APPLICATION_ID, "a groundmem store", _create)
            with self.reading() as session:
                outdated = migrations.is_outdated(session, location)
                self.header = Header.read(session)
            self._may_save = not (read_only or self.header.frozen) and os.access(path, os.W_OK)
            if outdated and self._may_save:
                migrations.migrate(self.writing(), location)
        except StoreError:
            self.close()
            raise
        self._index = Index(seed)
        self._searching = threading.Lock()
        self._reindexing = threading.Lock()
        self._warm = False

    def reading(self) -> AbstractContextManager[Session]:
        return self.file.reading()

    def writing(self, patience: float | None = None) -> AbstractContextManager[Session]:
        return self.file.writing(patience)

    @contextmanager
    def searching(self) -> Iterator[tuple[Session, Nearest]]:
        if not self._warm:
            self.reindex()
        with self._searching, self.reading() as session:
            self._index.catch_up(session)
            yield session, self._index.nearest

    def submit(self, write: str, *arguments: Any) -> None:
        with self.writing() as session:
            WRITES[write](session, *arguments)

    def reindex(self) -> None:
        """The slow parts run outside the lock that recall takes."""
        with self._reindexing:
            with self._searching, self.reading() as session:
                self._index.catch_up(session)
                work = self._index.due()
            self._warm = True
            if not work:
                return
            done = work()
            with self._searching:
                self._index.adopt(done)
            if self._may_save:
                try:
                    with self.writing() as session:
                        done.save(session)
                except StoreError as error:
                    log.warning("The index is not saved, so the next start will be slower: %s", error)

    def discard_index(self, session: Session) -> None:
        persist.discard(session)

    def faults(self) -> list[str]:
        with self.reading() as session:
            found = [line for (line,) in session.query("PRAGMA integrity_check(10)") if line != "ok"]
            return [f"SQLite reports: {line}" for line in found] or persist.faults(session)

    def condition(self, tag: str, allowed: Allowed) -> tuple[str, list[Any]]:
        has = "EXISTS (SELECT 1 FROM json_each(tags) AS tag WHERE tag.key = ? AND {})".format
        if isinstance(allowed, Between):
            return has("tag.type != 'text' AND tag.atom BETWEEN ? AND ?"), [tag, *allowed.ends]
        sql, values = has("tag.atom IN (SELECT value FROM json_each(?))"), json.dumps(allowed)
        if None in allowed:
            return f"({sql} OR NOT {has('TRUE')})", [tag, values, tag]
        return sql, [tag, values]

    def tag_counts(self) -> list[tuple[str, Any, int]]:
        with self.reading() as session:
            rows = session.query(
                "SELECT tag.key, tag.atom, tag.type, sum(n) FROM "
                "(SELECT tags, count(*) AS n FROM memories GROUP BY tags), json_each(tags) AS tag "
                "GROUP BY 1, 2, 3"
            )
        return [(name, bool(one) if kind in ("true", "false") else one, n) for name, one, kind, n in rows]

    def close(self) -> None:
        self.file.close()
        self._index = Index(0)
        if self._scratch:
            self._scratch.cleanup()


def _create(session: Session) -> None:
    if sqlite3.sqlite_version_info < (3, 35):
        raise StoreError(f"This Python has SQLite {sqlite3.sqlite_version}; groundmem needs 3.35 or later.")
    schema.create(session)
    # Listing and counting read this alone, and so skip the keys.
    session.query("CREATE INDEX memories_by_time ON memories (time, seq, success, has_trace, retired, tags)")
