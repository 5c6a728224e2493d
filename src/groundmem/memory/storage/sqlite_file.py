"""A SQLite file that threads and processes share: its transactions, its log and its errors."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from groundmem.errors import StoreError
from groundmem.memory.database import (
    DatabaseError,
    Dialect,
    Session,
    UnavailableError,
    UnreachableError,
    damaged,
    require_same_process,
)

LOG_BYTES = 8_000_000
"""A write that takes the write-ahead log past this size copies it into the file."""
BUSY_SECONDS = 120.0
"""How long a caller who must wait for a lock does so."""

_CAUSES: dict[str, tuple[type[DatabaseError], str]] = {
    "disk is full": (UnavailableError, "cannot grow: the disk is full. Free some space; nothing was changed"),
    "I/O error": (UnavailableError, "cannot be used: the disk is full or failing. Nothing was changed"),
    "locked": (UnavailableError, "is locked by another writer. Let that program finish, or stop it"),
    "readonly": (UnavailableError, "cannot be written. Check its permissions, or open it read-only"),
    "unable to open": (UnavailableError, "cannot be opened. Check that its folder exists and is writable"),
    "not a database": (DatabaseError, "is not a groundmem store. Give the path of one, or a new path"),
    "malformed": (DatabaseError, "is damaged. Restore a backup"),
    "no such": (DatabaseError, "is damaged: a table or column is missing. Restore a backup"),
}


class SQLiteConnection(sqlite3.Connection):
    """A `Session` on SQLite."""

    dialect: Dialect = "sqlite"
    _patience = BUSY_SECONDS

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        try:
            return self.execute(sql, parameters).fetchall()
        except sqlite3.OperationalError as error:
            if "Could not decode" in str(error):
                raise damaged("a row", ValueError("its text is not UTF-8")) from error
            raise

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.executemany(sql, rows)

    def take_turn(self, name: str) -> None:
        """A transaction that writes has the whole file to itself."""

    def set_patience(self, seconds: float) -> None:
        """How long its statements wait for another connection's lock."""
        if seconds != self._patience:
            self.execute(f"PRAGMA busy_timeout = {1000 * seconds:.0f}")
            self._patience = seconds


def explained(path: Path, message: str) -> DatabaseError:
    """Our error for one of SQLite's messages. Its class says whether waiting may help."""
    known = (cause for sign, cause in _CAUSES.items() if sign in message)
    kind, text = next(known, (DatabaseError, f"failed: {message}"))
    return kind(f"{path} {text}.")


def gone(path: Path) -> UnreachableError:
    """The error for a file that is no longer where it was opened."""
    return UnreachableError(f"{path} was moved, deleted or replaced while in use. Put a store there again.")


class _Identity(NamedTuple):
    """Which files are at a store's path. None stands for one that is missing."""

    inode: int | None
    log_inode: int | None
    modified: int | None
    """Only of a file that is read without locks, where nothing else shows that it was written to."""


class SQLiteFile:
    """In write-ahead mode, so readers never wait, and synced at each commit, so a power cut loses nothing.

    It stands for the file that was at `path` on opening. Once that has `moved`, close this and open another.
    """

    def __init__(self, path: Path, *, read_only: bool = False, durable: bool = True) -> None:
        if path.is_dir():
            raise StoreError(f"{path} is a folder; a store is one file, such as {path / 'robot.mem'}.")
        self.path = path.resolve()
        self.closed, self._pid = False, os.getpid()
        self._log = Path(f"{self.path}-wal")
        self._read_only, self._durable = read_only, durable
        # In a folder that it may not write, SQLite cannot make its lock file, and so must read without one.
        self._lockless = not os.access(self.path.parent, os.W_OK) and not self._log.exists()
        self._identity = self._identify() if self._lockless else None
        self._creating = False
        self._logged = False
        """Whether the log holds writes of ours that the file lacks."""
        self._idle: list[SQLiteConnection] = []
        self._writer = threading.Lock()  # threads queue here, since SQLite's own waiting is by sleeps

    @property
    def moved(self) -> bool:
        """Whether the file or its log has been renamed, deleted or replaced. SQLite would write on unseen."""
        return self._identity is not None and self._identify() != self._identity

    def open_as(self, application_id: int, what: str, create: Callable[[Session], None] | None) -> None:
        """Have `create` make the tables in a new or empty file. Any other kind is refused untouched."""
        self._creating = create is not None
        with self.reading() as session:
            found, empty = _contents(session)
        if create and empty and self.path.stat().st_size != 1:  # SQLite takes one byte for none
            self._start_log()
            with self.writing() as session:
                if _contents(session)[1]:
                    create(session)
                    session.query(f"PRAGMA application_id = {application_id}")
                found = _contents(session)[0]
        if found != application_id:
            raise StoreError(f"{self.path} is not {what}. Give the path of one, or a new path.")
        self._creating, self._identity = False, self._identity or self._identify()

    def reading(self) -> AbstractContextManager[SQLiteConnection]:
        """One consistent view."""
        return self._connection("BEGIN")

    @contextmanager
    def writing(self, patience: float = BUSY_SECONDS) -> Iterator[SQLiteConnection]:
        """A transaction that commits on exit. It waits `patience` seconds for other writers."""
        with self._exclusive(patience) as connection:
            yield connection
        self._require_in_place()
        self._logged = self._durable
        if (log := _stat(self._log)) and log.st_size > LOG_BYTES:
            self._copy_log()

    def checkpoint(self) -> None:
        """Copy our writes from the log into the file, so that they go with it if it is moved."""
        if self._logged:
            self._copy_log()

    def seal(self) -> None:
        """Make it one write-protected file, which can be read without leaving others beside it."""
        self._identity = None
        while self._idle:
            self._idle.pop().close()
        with self._connection() as connection:
            connection.query("PRAGMA journal_mode = DELETE")
        self.path.chmod(0o444)

    def close(self) -> None:
        """Connections that are in use are closed when their transactions end."""
        self.closed = True
        with suppress(IndexError):
            while True:
                self._release(self._idle.pop())

    def _copy_log(self) -> None:
        """Before SQLite 3.51.3, a checkpoint beside a write can corrupt the file, so this holds the lock.

        Nothing is lost if it fails: the rows stay in the log.
        """
        with suppress(StoreError), self._exclusive(0), self._connection() as other:
            [(_, frames, copied)] = other.query("PRAGMA wal_checkpoint")
            self._logged = self._durable and copied < frames

    @contextmanager
    def _exclusive(self, patience: float) -> Iterator[SQLiteConnection]:
        if not self._writer.acquire(timeout=patience):
            raise explained(self.path, "locked")
        try:
            self._require_in_place()
            with self._connection("BEGIN IMMEDIATE", patience) as connection:
                yield connection
        finally:
            self._writer.release()

    @contextmanager
    def _connection(self, begin: str = "", patience: float = BUSY_SECONDS) -> Iterator[SQLiteConnection]:
        """One that no other thread is using. With `begin`, it is in a transaction that commits on exit."""
        try:
            connection = self._take()
            try:
                connection.set_patience(patience)
                connection.execute(begin)
                yield connection
                connection.commit()
            finally:
                connection.rollback()
                self._idle.append(connection)
                if self.closed:
                    self.close()
        except sqlite3.Error as error:
            self._require_in_place()
            raise explained(self.path, str(error)) from error
        if self._lockless and self.moved:
            raise UnreachableError(f"{self.path} was written to while it was being read. Try again.")

    def _take(self) -> SQLiteConnection:
        require_same_process(self._pid, self.path)
        if self.closed:
            self._require_in_place()
            raise StoreError(f"{self.path} has been closed. Open it again.")
        try:
            return self._idle.pop()
        except IndexError:
            self._require_in_place()
            return self._connect()

    def _connect(self) -> SQLiteConnection:
        mode = "mode=ro&immutable=1" if self._lockless else "mode=rwc" if self._creating else "mode=rw"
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
                "PRAGMA fullfsync = ON; PRAGMA cache_size = -32000;"
                f"PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {LOG_BYTES};"
            )
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _release(self, connection: SQLiteConnection) -> None:
        """SQLite would leave a moved file's latest writes behind in its log, so we copy them first."""
        if self._identity and self.moved and not self._read_only:
            taken_over = self._identify().log_inode not in (None, self._identity.log_inode)
            if not taken_over:
                with suppress(sqlite3.Error):
                    connection.set_patience(1.0)
                    connection.query("PRAGMA wal_checkpoint(TRUNCATE)")
        connection.close()

    def _start_log(self) -> None:
        """SQLite does not wait for the lock that this needs, and others may be creating the file too."""
        deadline = time.monotonic() + BUSY_SECONDS
        with self._connection() as connection:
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

    def _identify(self) -> _Identity:
        file, log = _stat(self.path), _stat(self._log)
        modified = file.st_mtime_ns if file and self._lockless else None
        return _Identity(file.st_ino if file else None, log.st_ino if log else None, modified)

    def _require_in_place(self) -> None:
        if self.moved:
            raise gone(self.path)


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def _contents(session: Session) -> tuple[int, bool]:
    """Which program's file this is, and whether it has no tables."""
    [(application_id,)] = session.query("PRAGMA application_id")
    return application_id, not session.query("SELECT 1 FROM sqlite_master LIMIT 1")
