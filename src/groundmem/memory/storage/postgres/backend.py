"""The PostgreSQL back end, and what it does while the server is away."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any

from groundmem.errors import StoreError
from groundmem.memory import checks
from groundmem.memory.recall.gates import Allowed
from groundmem.memory.storage import migrations, writes
from groundmem.memory.storage.postgres import sql
from groundmem.memory.storage.postgres.outbox import Outbox, default_path
from groundmem.memory.storage.postgres.server import Server
from groundmem.memory.storage.schema import Header, Nearest, Session, UnreachableError

log = logging.getLogger(__name__)

ROBOT_PATIENCE = 5.0
"""How long one call may find the server silent. After that, calls do not ask until it is back."""
PATIENCE = 60.0
RETRY_SECONDS = 0.5

_SNAPSHOT = "ISOLATION LEVEL REPEATABLE READ READ ONLY"
_OVERWRITING = ("rewrite", "relabel", "retire", "correct_verdict")
"""A late repeat of these could undo another client's write, so the server keeps a receipt for each."""


class Postgres:
    """Each write arrives exactly once: it is retried until acknowledged, and a repeat changes nothing."""

    patience = ROBOT_PATIENCE

    def __init__(self, url: str, *, read_only: bool) -> None:
        self._server = Server(url)
        self.name = self._server.name
        self._sending = not read_only
        self._away: str | None = None
        self._closed = threading.Event()
        path = default_path(self.name)
        self._outbox = Outbox(path) if path.exists() or not read_only else None
        try:
            self.header = self._meet(read_only)
        except UnreachableError as error:
            # A server that has never answered is more likely a wrong URL than an outage.
            if read_only or not (header := self._outbox and self._outbox.header()):
                raise
            self.header = header
            self._lose(error)
        else:
            self._deliver(ROBOT_PATIENCE)
        if self._sending:
            threading.Thread(target=self._keep_delivering, name="groundmem-outbox", daemon=True).start()

    def reading(self) -> AbstractContextManager[Session]:
        if self._away:
            self._deliver(ROBOT_PATIENCE)  # so that a caller reads its own writes
        return self._server.transaction(_SNAPSHOT, PATIENCE)

    @contextmanager
    def searching(self) -> Iterator[tuple[Session, Nearest]]:
        if self._away:
            raise UnreachableError(self._away)
        try:
            with self._server.transaction(_SNAPSHOT, ROBOT_PATIENCE) as session:
                yield session, partial(sql.nearest, session)
        except UnreachableError as error:
            self._lose(error)
            raise

    @contextmanager
    def writing(self, patience: float | None = None) -> Iterator[Session]:
        with self._server.transaction(patience=patience or math.inf) as session:
            sql.lock(session, "learning")
            yield session

    def submit(self, write: str, *arguments: Any) -> None:
        assert self._outbox
        receipt = checks.new_id()
        if not self._away and self._outbox.is_empty():
            try:
                with self._server.transaction(patience=ROBOT_PATIENCE) as session:
                    _apply(session, receipt, write, arguments)
                    header = Header.read(session)
            except UnreachableError as error:
                self._lose(error)
            else:
                self._note(header)
                return
        self._outbox.put(receipt, write, arguments)

    def condition(self, tag: str, allowed: Allowed) -> tuple[str, list[Any]]:
        return sql.condition(tag, allowed)

    def tag_counts(self) -> list[tuple[str, Any, int]]:
        with self.reading() as session:
            return session.query(sql.TAG_COUNTS)

    def reindex(self) -> None:
        """The server keeps its own indexes."""

    def discard_index(self, session: Session) -> None:
        session.query("LOCK TABLE store, memories IN EXCLUSIVE MODE")

    def faults(self) -> list[str]:
        return self._outbox.faults() if self._outbox else []

    def close(self) -> None:
        self._closed.set()
        try:
            self._deliver(ROBOT_PATIENCE)
        finally:
            self._sending = False
            self._server.close()
            if self._outbox:
                self._outbox.file.close()

    def _meet(self, read_only: bool) -> Header:
        with self._server.transaction(patience=PATIENCE) as session:
            if not sql.exists(session):
                if read_only:
                    raise StoreError(f"There is no store at {self.name}.")
                sql.create(session)
            outdated = migrations.is_outdated(session, self.name)
            header = Header.read(session)
        if outdated and not read_only and not header.frozen:
            migrations.migrate(self.writing(), self.name)
        if self._outbox and self._outbox.header() != header:
            self._outbox.remember(header)
        return header

    def _note(self, header: Header) -> None:
        if self._outbox and header != self.header:
            self.header = header
            self._outbox.remember(header)

    def _lose(self, error: UnreachableError) -> None:
        if self._sending:
            if not self._away:
                log.warning("%s Writes are queued on disk, and recall abstains, until it is back.", error)
            self._away = str(error)

    def _keep_delivering(self) -> None:
        pause = RETRY_SECONDS
        while not self._closed.wait(pause):
            try:
                self._deliver(PATIENCE)
                pause = RETRY_SECONDS
            except StoreError as error:
                if not self._closed.is_set():
                    log.warning("Queued writes cannot be sent: %s", error)
                pause = 10

    def _deliver(self, patience: float) -> None:
        if self._sending and self._outbox and (self._away or not self._outbox.is_empty()):
            with suppress(UnreachableError):
                while self._deliver_one(self._outbox, patience):
                    pass
                self._away = None

    def _deliver_one(self, outbox: Outbox, patience: float) -> bool:
        refusal = None
        with self._server.transaction(patience=patience) as session:
            # Processes that share the outbox take turns, or an old write could land after a newer one.
            sql.lock(session, str(outbox.file.path))
            if not (first := outbox.first()):
                return False
            seq, queued = first
            session.query("SAVEPOINT untouched")
            try:
                with self._server.plain_errors():
                    _apply(session, *queued)
            except UnreachableError:
                raise
            except StoreError as error:
                refusal = str(error)
                session.query("ROLLBACK TO untouched")
                log.error("A queued write was refused and is set aside in %s: %s", outbox.file.path, error)
        outbox.remove(seq, refusal)
        return True


def _apply(session: Session, receipt: str, write: str, arguments: Any) -> None:
    if write in _OVERWRITING and not session.query(
        "INSERT INTO receipts VALUES (?) ON CONFLICT DO NOTHING RETURNING 1", receipt
    ):
        return
    if write == "add":
        session.query("LOCK TABLE memories IN ROW EXCLUSIVE MODE")  # wait for a reembed, then check the keys
    elif write != "cards":
        sql.lock(session, "learning")  # a class is refitted from all its trials, so one at a time
    writes.WRITES[write](session, *arguments)
