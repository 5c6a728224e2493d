"""Writes that wait on the robot's own disk while the server is away."""

import hashlib
import os
from pathlib import Path
from typing import Any

from groundmem.errors import StoreError
from groundmem.memory.storage import migrations, writes
from groundmem.memory.storage.packing import pack, unpack
from groundmem.memory.storage.schema import Header, Session
from groundmem.memory.storage.sqlite.file import SQLiteFile

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"gmob", "big")


def default_path(server: str) -> Path:
    """One file for each server, shared by this user's processes."""
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return home / "groundmem" / f"outbox-{hashlib.sha256(server.encode()).hexdigest()[:16]}.sqlite"


class Outbox:
    """First in, first out. It keeps the store's header too, so that a robot can start and check keys."""

    def __init__(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(
                f"The outbox cannot be kept in {path.parent}: {error.strerror}. Set XDG_STATE_HOME."
            ) from error
        self.file = SQLiteFile(path)
        self.file.open_as(APPLICATION_ID, "a groundmem outbox", _create)
        with self.file.reading() as session:
            migrations.read_format(session, str(path), FORMAT)

    def put(self, receipt: str, write: str, arguments: tuple[Any, ...]) -> None:
        with self.file.writing() as session:
            if write == "add":
                writes.admit(session, *arguments)
            session.query("INSERT INTO waiting (body) VALUES (?)", pack((receipt, write, arguments)))

    def first(self) -> tuple[int, list[Any]] | None:
        """Its number, and what `put` was given."""
        with self.file.reading() as session:
            rows = session.query("SELECT seq, body FROM waiting ORDER BY seq LIMIT 1")
        return (rows[0][0], unpack(rows[0][1])) if rows else None

    def remove(self, seq: int, refusal: str | None = None) -> None:
        """A write that the server refused is set aside, not erased, and the rest go on."""
        with self.file.writing() as session:
            if refusal:
                session.query("INSERT INTO refused SELECT body, ? FROM waiting WHERE seq = ?", refusal, seq)
            session.query("DELETE FROM waiting WHERE seq = ?", seq)

    def is_empty(self) -> bool:
        with self.file.reading() as session:
            return not session.query("SELECT 1 FROM waiting LIMIT 1")

    def faults(self) -> list[str]:
        with self.file.reading() as session:
            [(waiting,)] = session.query("SELECT count(*) FROM waiting")
            refused = session.query("SELECT count(*), reason FROM refused GROUP BY reason")
        late = [f"{waiting} writes still wait in {self.file.path}."] if waiting else []
        return late + [
            f"{n} queued writes were refused and lie in {self.file.path}: {why}" for n, why in refused
        ]

    def remember(self, header: Header) -> None:
        with self.file.writing() as session:
            session.query("UPDATE store SET encoder = ?, key_size = ?, frozen = ?, met = 1", *header)

    def header(self) -> Header | None:
        """As last seen; None if the server has never answered."""
        with self.file.reading() as session:
            return Header.read(session) if session.query("SELECT 1 FROM store WHERE met") else None


def _create(session: Session) -> None:
    session.query(
        "CREATE TABLE store (format INTEGER, encoder TEXT, key_size INTEGER, frozen TEXT, met INTEGER)"
    )
    session.query("CREATE TABLE waiting (seq INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL)")
    session.query("CREATE TABLE refused (body BLOB NOT NULL, reason TEXT NOT NULL)")
    session.query("INSERT INTO store (format) VALUES (?)", FORMAT)
