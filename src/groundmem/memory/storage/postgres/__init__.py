"""A store on a PostgreSQL server, which robots share and can do without for a while."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from groundmem.errors import StoreError
from groundmem.memory import database
from groundmem.memory.database import Header, Searchable, Session, UnreachableError
from groundmem.memory.storage.backend import Backend
from groundmem.memory.storage.outbox import Outbox
from groundmem.memory.storage.postgres import server
from groundmem.memory.storage.postgres.ivfflat import Builder
from groundmem.memory.storage.postgres.nearest import ServerSearch
from groundmem.memory.storage.postgres.server import Server
from groundmem.memory.tables import schema

_SNAPSHOT = "ISOLATION LEVEL REPEATABLE READ READ ONLY"


class Postgres(Backend):
    """Every write may wait in the outbox."""

    patience, background_patience = 5.0, 60.0
    """After one call has found the server silent for so long, others do not ask until it is back."""

    def __init__(self, url: str, *, read_only: bool) -> None:
        self._server = Server(url)
        self.name, self._builder = self._server.name, Builder(self._server)
        outbox, self._prepared = Outbox(_outbox_path(self.name), read_only=read_only), False
        try:
            super().__init__(outbox, self._prepare(read_only, self.background_patience))
        except UnreachableError as error:
            # A server that has never answered is more likely a wrong URL than an outage.
            if read_only or not (header := outbox.header()):
                raise
            super().__init__(outbox, header)
            self._note(error)
        else:
            if not read_only:
                outbox.create(self.header)
            self._resume()

    def reading(self) -> AbstractContextManager[Session]:
        if database.is_impatient():
            return self._urgent_read()
        if self.trouble:
            self.deliver(self.patience)  # so that a caller reads its own writes
        return self._server.transaction(_SNAPSHOT, self.background_patience)

    @contextmanager
    def searching(self) -> Iterator[tuple[Session, Searchable]]:
        with self._urgent_read() as session:
            yield session, ServerSearch(session)

    def submit(self, name: str, *arguments: Any) -> Any:
        self._builder.added += len(arguments[1]["id"]) if name == "add" else 0
        return super().submit(name, *arguments)

    def reindex(self) -> None:
        if not self.trouble:
            self._builder.start(self.patience)

    def discard_index(self, session: Session) -> None:
        self._builder.discard(session)

    def close(self) -> None:
        super().close()
        self._server.close()

    def _transaction(self, patience: float) -> AbstractContextManager[Session]:
        """A server that was away at the start must be migrated before queued writes reach it."""
        if not self._prepared:
            self._prepare(read_only=False, patience=patience)
        return self._server.transaction(patience=patience)

    @contextmanager
    def _urgent_read(self) -> Iterator[Session]:
        """A read that a robot waits for."""
        if isinstance(trouble := self.trouble, UnreachableError):
            raise UnreachableError(str(trouble))
        try:
            with self._server.transaction(_SNAPSHOT, self.patience) as session:
                yield session
        except UnreachableError as error:
            self._note(error)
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
            schema.migrate(self._server.transaction(), self.name)
        self._prepared = True
        return header


def _outbox_path(server: str) -> Path:
    """One file for each server, shared by this user's processes."""
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return home / "groundmem" / f"outbox-{hashlib.sha256(server.encode()).hexdigest()[:16]}.sqlite"
