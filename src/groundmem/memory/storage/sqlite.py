"""A store in one SQLite file."""

import logging
import os
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from groundmem.errors import StoreError
from groundmem.memory import checks
from groundmem.memory.database import Header, Searchable, Session, is_impatient
from groundmem.memory.index.index import Index, index_faults
from groundmem.memory.storage.backend import Backend
from groundmem.memory.storage.outbox import Outbox
from groundmem.memory.storage.sqlite_file import BUSY_SECONDS, SQLiteFile, gone
from groundmem.memory.tables import schema
from groundmem.memory.tables.writes import Write

log = logging.getLogger(__name__)

APPLICATION_ID = int.from_bytes(b"gmem", "big")
_SAVE_WAIT = 1.0
"""Seconds that an index which is to be saved waits for another writer."""


class _Opened(NamedTuple):
    file: SQLiteFile
    vectors: Index


class SQLite(Backend):
    """Whichever store is at a path. Its outbox lies beside that file."""

    patience, background_patience = 0.25, 0.05

    def __init__(self, location: str, *, read_only: bool, seed: int) -> None:
        self.name, self._read_only, self._seed = location, read_only, seed
        self._scratch = tempfile.TemporaryDirectory(prefix="groundmem-") if location == ":memory:" else None
        path = Path(self._scratch.name, "store") if self._scratch else Path(location).expanduser()
        if read_only and not path.exists():
            raise StoreError(f"There is no store at {location}.")
        self._opening, self._delivering = threading.Lock(), threading.Lock()
        self._reindexing = threading.Lock()
        self._closed = self._warm = False
        with ExitStack() as undo:
            self._opened, header = self._open(path, None if read_only else _create)
            file = self._opened.file
            undo.callback(file.close)
            self._may_save = not (read_only or header.frozen) and os.access(path, os.W_OK)
            super().__init__(Outbox(Path(f"{file.path}-outbox"), read_only=not self._may_save), header)
            self._resume()
            undo.pop_all()

    @property
    def file(self) -> SQLiteFile:
        """The file that is at the store's path now."""
        return self._current().file

    def reading(self) -> AbstractContextManager[Session]:
        if self.trouble and not is_impatient():
            self.deliver(0)  # so that a caller reads its own writes
        return self.file.reading()

    @contextmanager
    def searching(self) -> Iterator[tuple[Session, Searchable]]:
        if not self._warm:
            self.reindex()
        file, index = self._current()
        with index.lock, file.reading() as session:
            index.catch_up(session)
            yield session, index

    def submit(self, name: str, *arguments: Any) -> Any:
        """A caller who can wait does so, and gets an error in the end."""
        if not (is_impatient() or name == "cards"):
            self._send_waiting(BUSY_SECONDS)
            return self._send(Write(checks.new_id(), name, arguments), BUSY_SECONDS)
        if self.trouble:
            self.deliver(0)
        return super().submit(name, *arguments)

    def deliver(self, patience: float) -> None:
        with self._delivering:
            super().deliver(patience)

    def checkpoint(self) -> None:
        with suppress(StoreError):
            self.file.checkpoint()

    def reindex(self) -> None:
        with self._reindexing:
            file, index = self._current()
            self._warm = True  # From now on a search does not wait for this.
            if (update := index.refresh(file.reading())) and self._may_save:
                try:
                    with file.writing(_SAVE_WAIT) as session:
                        update.save(session)
                except StoreError as error:
                    log.warning("The index is not saved, so the next start will be slower: %s", error)

    def discard_index(self, session: Session) -> None:
        """The new epoch tells every process to start afresh."""
        session.query("DROP TABLE IF EXISTS search_index")
        session.query("UPDATE store SET epoch = epoch + 1, indexed = 0")

    def faults(self) -> list[str]:
        with self.reading() as session:
            found = [line for (line,) in session.query("PRAGMA integrity_check(10)") if line != "ok"]
            faults = [f"SQLite reports: {line}" for line in found] or index_faults(session)
        return faults + super().faults()

    def close(self) -> None:
        super().close()
        with self._opening:
            self._closed = True
            self._opened.file.close()
            self._opened = _Opened(self._opened.file, Index(0))
        if self._scratch:
            self._scratch.cleanup()

    def _transaction(self, patience: float) -> AbstractContextManager[Session]:
        return self.file.writing(min(patience, BUSY_SECONDS))

    def _current(self) -> _Opened:
        """The store that is at the path now, which need not be the one that was opened."""
        if self._opened.file.closed or self._opened.file.moved:
            with self._opening:
                file = self._opened.file
                if self._closed:
                    raise StoreError(f"{self.name} has been closed. Open it again.")
                if file.closed or file.moved:
                    file.close()
                    self._opened = self._reopen(file.path)
        return self._opened

    def _reopen(self, path: Path) -> _Opened:
        try:
            opened, header = self._open(path, None)
        except StoreError as error:
            raise gone(path) from error
        if header.frozen != self.header.frozen:
            opened.file.close()
            raise gone(path)
        return opened

    def _open(self, path: Path, create: Callable[[Session], None] | None) -> tuple[_Opened, Header]:
        file = SQLiteFile(path, read_only=self._read_only, durable=not self._scratch)
        try:
            file.open_as(APPLICATION_ID, "a groundmem store", create)
            with file.reading() as session:
                outdated, header = schema.is_outdated(session, self.name), Header.read(session)
            if outdated and not (self._read_only or header.frozen) and os.access(path, os.W_OK):
                schema.migrate(file.writing(), self.name)
        except StoreError:
            file.close()
            raise
        return _Opened(file, Index(self._seed)), header


def _create(session: Session) -> None:
    if sqlite3.sqlite_version_info < (3, 35):
        raise StoreError(f"This Python has SQLite {sqlite3.sqlite_version}; groundmem needs 3.35 or later.")
    schema.create(session)
    # Listing and counting read this alone, and so skip the keys.
    session.query("CREATE INDEX memories_by_time ON memories (time, seq, success, has_trace, retired, tags)")
