"""A SQLite file that threads and processes share: its transactions, and its errors in plain words."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Final

from groundmem.errors import StoreError
from groundmem.memory.storage.schema import Session

BUSY_SECONDS = 120.0
BULK_ROWS = 20_000
"""After a write of so many, the log is copied into the file while the caller goes on."""

_CAUSES = {
    "disk is full": "cannot grow: the disk is full. Free some space; nothing was changed",
    "I/O error": "cannot be read or written: the disk is full or failing. Nothing was changed",
    "not a database": "is not a groundmem store. Give the path of one, or a new path",
    "malformed": "is damaged. Restore a backup",
    "no such": "is damaged: a table or column is missing. Restore a backup",
    "locked": f"has been locked by another writer for {BUSY_SECONDS:.0f} s. Stop that program and try again",
    "readonly": "cannot be written. Check its permissions, or open it with read_only=True",
    "unable to open": "cannot be opened. Check that its folder exists and may be written to",
}


class SQLiteConnection(sqlite3.Connection):
    dialect: Final = "sqlite"

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        return self.execute(sql, parameters).fetchall()

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.executemany(sql, rows)


class SQLiteFile:
    """In write-ahead mode, so readers never wait, and synced at each commit, so a power cut loses nothing."""

    def __init__(self, path: Path, *, read_only: bool = False, durable: bool = True) -> None:
        if path.is_dir():
            raise StoreError(f"{path} is a folder; a store is one file, such as {path / 'robot.mem'}.")
        self.path = path.absolute()
        self._read_only = read_only
        self._durable = durable
        self._idle: list[SQLiteConnection] = []
        self._writer = threading.Lock()  # threads queue here, since SQLite's own waiting is by sleeps
        self._copier = ThreadPoolExecutor(1, "groundmem-checkpoint")
        self._closed = False

    def open_as(self, application_id: int, what: str, create: Callable[[Session], None]) -> None:
        """Create the tables in a new or empty file. Any other kind of file is refused untouched."""
        with self.reading() as session:
            found, empty = _identify(session)
        if empty and not self._read_only and self.path.stat().st_size != 1:  # SQLite takes one byte for none
            self._start_log()
            with self.writing() as session:
                if _identify(session)[1]:
                    create(session)
                    session.query(f"PRAGMA application_id = {application_id}")
                found = _identify(session)[0]
        if found != application_id:
            raise StoreError(f"{self.path} is not {what}. Give the path of one, or a new path.")

    def reading(self) -> AbstractContextManager[SQLiteConnection]:
        return self.connection("BEGIN")

    @contextmanager
    def writing(self, patience: float | None = None) -> Iterator[SQLiteConnection]:
        with self._writer, self.connection("BEGIN IMMEDIATE") as connection:
            before = connection.total_changes
            yield connection
            bulk = connection.total_changes - before > BULK_ROWS
            connection.execute(f"PRAGMA wal_autocheckpoint = {0 if bulk else 1000}")
        if bulk:
            with suppress(RuntimeError):  # Python is exiting, and closing the file copies the log too.
                self._copier.submit(self._checkpoint)

    @contextmanager
    def connection(self, begin: str | None = None) -> Iterator[SQLiteConnection]:
        """One that no other thread is using. With `begin`, it is in a transaction that commits on exit."""
        try:
            connection = self._take()
            try:
                if begin:
                    connection.execute(begin)
                yield connection
                connection.commit()
            finally:
                connection.rollback()
                self._idle.append(connection)
        except sqlite3.Error as error:
            cause = next((text for sign, text in _CAUSES.items() if sign in str(error)), f"failed: {error}")
            raise StoreError(f"{self.path} {cause}.") from error

    def seal(self) -> None:
        """Make it one write-protected file, which can be read without leaving others beside it."""
        self._copier.shutdown()
        while self._idle:
            self._idle.pop().close()
        with self.connection() as connection:
            connection.query("PRAGMA journal_mode = DELETE")
        self.path.chmod(0o444)

    def close(self) -> None:
        self._copier.shutdown()
        self._closed = True
        while self._idle:
            self._idle.pop().close()

    def _checkpoint(self) -> None:
        # Nothing is lost if this fails: the rows stay in the log, and the next write tries again.
        with suppress(StoreError), self.connection() as connection:
            connection.query("PRAGMA wal_checkpoint")

    def _take(self) -> SQLiteConnection:
        if self._closed:
            raise StoreError(f"{self.path} has been closed. Open it again.")
        try:
            return self._idle.pop()
        except IndexError:
            return self._connect()

    def _connect(self) -> SQLiteConnection:
        # On read-only media SQLite cannot make its lock file, and nobody can be writing.
        sealed = not os.access(self.path.parent, os.W_OK) and not Path(f"{self.path}-wal").exists()
        mode = "mode=ro&immutable=1" if sealed else "mode=rw" if self._read_only else "mode=rwc"
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?{mode}",
            uri=True,
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            factory=SQLiteConnection,
        )
        try:
            connection.executescript(
                f"PRAGMA query_only = {self._read_only}; PRAGMA synchronous = {2 * self._durable};"
                "PRAGMA fullfsync = ON; PRAGMA cache_size = -32000; PRAGMA journal_size_limit = 64000000;"
            )
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _start_log(self) -> None:
        """SQLite does not wait for the lock that this needs, and others may be creating the file too."""
        deadline = time.monotonic() + BUSY_SECONDS
        with self.connection() as connection:
            while True:
                try:
                    connection.executescript(
                        "PRAGMA page_size = 8192; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL"
                    )
                    return
                except sqlite3.OperationalError as error:
                    if "locked" not in str(error) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)


def _identify(session: Session) -> tuple[int, bool]:
    """Which program's file this is, and whether it has no tables."""
    [(application_id,)] = session.query("PRAGMA application_id")
    return application_id, not session.query("SELECT 1 FROM sqlite_master LIMIT 1")
