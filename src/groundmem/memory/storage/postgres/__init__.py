"""A store on a PostgreSQL server, which robots share and can do without for a while."""

import hashlib
import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from groundmem.errors import StoreError
from groundmem.memory import database
from groundmem.memory.database import Header, Searchable, Session, UnavailableError, UnreachableError
from groundmem.memory.storage.outbox import Outbox, Writer
from groundmem.memory.storage.postgres import server
from groundmem.memory.storage.postgres.ivfflat import Builder
from groundmem.memory.storage.postgres.nearest import ServerSearch
from groundmem.memory.storage.postgres.server import Server
from groundmem.memory.tables import schema

ROBOT_PATIENCE = 5.0
"""How long one call may find the server silent. After that, calls do not ask until it is back."""
PATIENCE = 60.0

_SNAPSHOT = "ISOLATION LEVEL REPEATABLE READ READ ONLY"


class Postgres:
    """A `Backend` that a robot can do without for a while: every write may wait in the outbox."""

    patience = ROBOT_PATIENCE

    def __init__(self, url: str, *, read_only: bool) -> None:
        self._server = Server(url)
        self.name, self._builder = self._server.name, Builder(self._server)
        outbox, outage = Outbox(_outbox_path(self.name), read_only=read_only), None
        try:
            self.header = self._prepare(read_only, PATIENCE)
        except UnreachableError as error:
            # A server that has never answered is more likely a wrong URL than an outage.
            if read_only or not (header := outbox.header()):
                raise
            self.header, outage = header, error
        self._prepared = outage is None
        self._writer = Writer(self._transaction, outbox, self.header)
        if outage:
            self._writer.note(outage)
        else:
            if not read_only:
                outbox.create(self.header)
            self._writer.resume(ROBOT_PATIENCE)

    @property
    def trouble(self) -> UnavailableError | None:
        return self._writer.trouble

    def reading(self) -> AbstractContextManager[Session]:
        if database.is_impatient():
            return self._urgent_read()
        if self.trouble:
            self._writer.deliver(ROBOT_PATIENCE)  # so that a caller reads its own writes
        return self._server.transaction(_SNAPSHOT, PATIENCE)

    @contextmanager
    def searching(self) -> Iterator[tuple[Session, Searchable]]:
        with self._urgent_read() as session:
            yield session, ServerSearch(session)

    @contextmanager
    def writing(self, patience: float | None = None) -> Iterator[Session]:
        with self._server.transaction(patience=patience or math.inf) as session:
            session.take_turn("learning")
            yield session

    def submit(self, write: str, *arguments: Any) -> Any:
        self._builder.added += len(arguments[1]["id"]) if write == "add" else 0
        return self._writer.write_or_defer(write, arguments, ROBOT_PATIENCE)

    def deliver(self) -> None:
        self._writer.deliver(PATIENCE)

    def checkpoint(self) -> None:
        """The server keeps its own log."""

    def reindex(self) -> None:
        if not self.trouble:
            self._builder.start(ROBOT_PATIENCE)

    def discard_index(self, session: Session) -> None:
        self._builder.discard(session)

    def faults(self) -> list[str]:
        return self._writer.outbox.faults()

    def close(self) -> None:
        self._writer.close(ROBOT_PATIENCE)
        self._server.close()

    def _transaction(self, patience: float) -> AbstractContextManager[Session]:
        """A server that was away at the start must be migrated before queued writes reach it."""
        if not self._prepared:
            self._prepare(read_only=False, patience=patience)
            self._prepared = True
        return self._server.transaction(patience=patience)

    @contextmanager
    def _urgent_read(self) -> Iterator[Session]:
        """A read that a robot waits for."""
        if isinstance(trouble := self.trouble, UnreachableError):
            raise UnreachableError(str(trouble))
        try:
            with self._server.transaction(_SNAPSHOT, ROBOT_PATIENCE) as session:
                yield session
        except UnreachableError as error:
            self._writer.note(error)
            raise

    def _prepare(self, read_only: bool, patience: float) -> Header:
        with self._server.transaction(patience=patience) as session:
            if not server.has_store(session):
                if read_only:
                    raise StoreError(f"There is no store at {self.name}.")
                server.create_store(session)
            outdated = schema.is_outdated(session, self.name)
            header = Header.read(session)
        if outdated and not read_only and not header.frozen:
            schema.migrate(self.writing(), self.name)
        return header


def _outbox_path(server: str) -> Path:
    """One file for each server, shared by this user's processes."""
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return home / "groundmem" / f"outbox-{hashlib.sha256(server.encode()).hexdigest()[:16]}.sqlite"
