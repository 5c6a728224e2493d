"""The writes that a database could not take yet, in order, on the robot's own disk."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from groundmem.errors import StoreError
from groundmem.memory import database
from groundmem.memory.database import Header, Session, UnavailableError
from groundmem.memory.storage.sqlite_file import SQLiteFile
from groundmem.memory.tables import schema, writes
from groundmem.memory.tables.writes import Write

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"gmob", "big")


class Outbox:
    """First in, first out, in a SQLite file that is made when it is first needed. Processes may share it.

    It keeps the store's header too, so that a robot can start and check keys without the store.
    """

    def __init__(self, path: Path, *, read_only: bool) -> None:
        self.path, self.read_only = path, read_only
        self._opened: SQLiteFile | None = None
        self._opening = threading.Lock()

    def create(self, header: Header) -> None:
        """Make the file if there is none, and keep this header in it."""
        if self.header() != header:
            with self._writing() as session:
                session.query("UPDATE store SET encoder = ?, key_size = ?, frozen = ?, met = 1", *header)

    def header(self) -> Header | None:
        """As last kept; None if the store has never answered."""
        rows = self._query("SELECT encoder, key_size, frozen FROM store WHERE met")
        return Header(*rows[0]) if rows else None

    def put(self, write: Write) -> None:
        """Add a write at the end. Keys that the store would refuse are refused now."""
        with self._writing() as session:
            if write.name == "add":
                writes.admit(session, *write.arguments)
            session.query("INSERT INTO waiting (body) VALUES (?)", database.pack(write))

    def is_empty(self) -> bool:
        """Whether no write waits. Those that were set aside do not count."""
        return not self._query("SELECT 1 FROM waiting LIMIT 1")

    def first(self) -> tuple[int, bytes] | None:
        """The number of the write that has waited longest, and that write, packed."""
        return next(iter(self._query("SELECT seq, body FROM waiting ORDER BY seq LIMIT 1")), None)

    def remove(self, seq: int, refusal: str | None = None) -> None:
        """A write that the store refused is set aside, not erased, and the rest go on."""
        with self._writing() as session:
            if refusal:
                session.query("INSERT INTO refused SELECT body, ? FROM waiting WHERE seq = ?", refusal, seq)
            session.query("DELETE FROM waiting WHERE seq = ?", seq)

    def set_aside(self, write: Write, refusal: str) -> None:
        """Keep a write that the store has just refused."""
        with self._writing() as session:
            session.query("INSERT INTO refused VALUES (?, ?)", database.pack(write), refusal)

    def retry_refused(self) -> None:
        """Put the writes that were set aside in line again, but for those that could undo a later one."""
        if not self._query("SELECT 1 FROM refused LIMIT 1"):
            return
        with self._writing() as session:
            for (row,) in session.query("SELECT rowid FROM refused ORDER BY rowid"):
                [(body,)] = session.query("SELECT body FROM refused WHERE rowid = ?", row)
                if _may_come_late(body):
                    session.query("INSERT INTO waiting (body) VALUES (?)", body)
                    session.query("DELETE FROM refused WHERE rowid = ?", row)

    def faults(self) -> list[str]:
        """What has not reached the store, a line for each reason."""
        waiting = self._query("SELECT count(*) FROM waiting GROUP BY NULL")
        refused = self._query("SELECT count(*), reason FROM refused GROUP BY reason")
        return [f"{count} writes still wait in {self.path}." for (count,) in waiting] + [
            f"{count} queued writes were refused and lie in {self.path}: {why}" for count, why in refused
        ]

    def close(self) -> None:
        """Close its file, if that was ever opened."""
        if self._opened:
            self._opened.close()

    def _query(self, sql: str, *parameters: Any) -> list[Any]:
        """No rows while there is no file."""
        if not self.path.exists():
            return []
        with self._file().reading() as session:
            return session.query(sql, *parameters)

    @contextmanager
    def _writing(self) -> Iterator[Session]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UnavailableError(
                f"The outbox cannot be kept in {self.path.parent}: {error.strerror}. "
                "For a server's, set XDG_STATE_HOME."
            ) from error
        with self._file().writing() as session:
            yield session

    def _file(self) -> SQLiteFile:
        with self._opening:
            if self._opened is None or self._opened.moved:
                self.close()
                self._opened = None
                self._opened = self._open()
            return self._opened

    def _open(self) -> SQLiteFile:
        file = SQLiteFile(self.path, read_only=self.read_only)
        try:
            file.open_as(APPLICATION_ID, "a groundmem outbox", None if self.read_only else _create)
            with file.reading() as session:
                schema.read_format(session, str(self.path), FORMAT)
        except StoreError:
            file.close()
            raise
        return file


def _may_come_late(body: bytes) -> bool:
    try:
        return Write(*database.unpack(body)).name not in writes.OVERWRITING
    except (msgspec.DecodeError, TypeError, ValueError):
        return False


def _create(session: Session) -> None:
    session.query(
        "CREATE TABLE store (format INTEGER, encoder TEXT, key_size INTEGER, frozen TEXT, met INTEGER)"
    )
    session.query("CREATE TABLE waiting (seq INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL)")
    session.query("CREATE TABLE refused (body BLOB NOT NULL, reason TEXT NOT NULL)")
    session.query("INSERT INTO store (format) VALUES (?)", FORMAT)
