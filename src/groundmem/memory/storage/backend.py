"""What both databases do alike: a write goes in if the database takes it, and otherwise to the outbox."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from groundmem.errors import StoreError
from groundmem.memory import checks
from groundmem.memory.database import (
    DatabaseError,
    Header,
    Searchable,
    Session,
    UnavailableError,
    is_impatient,
    unpack,
)
from groundmem.memory.storage.outbox import Outbox
from groundmem.memory.tables import writes
from groundmem.memory.tables.writes import Write

log = logging.getLogger("groundmem")


class Backend(ABC):
    """A database that holds a store. Each write is retried until acknowledged, and takes effect once."""

    name: str
    """For messages. It holds no password."""
    patience: float
    """Seconds that a write which can be put off waits for the database."""
    background_patience: float
    """Seconds that the outbox's own thread waits for it."""

    def __init__(self, outbox: Outbox, header: Header) -> None:
        self._outbox, self.header = outbox, header
        self._sending = not outbox.read_only
        self.trouble: UnavailableError | None = None
        """Why writes go to the outbox, while they do."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[Session]:
        """One consistent view, which never waits for a writer."""

    @abstractmethod
    def searching(self) -> AbstractContextManager[tuple[Session, Searchable]]:
        """One consistent view, with an index that is up to date."""

    @abstractmethod
    def reindex(self) -> None:
        """Make search fast again after many rows have come or gone."""

    @abstractmethod
    def discard_index(self, session: Session) -> None:
        """Call this before rows go or keys change. It keeps other writers out until the session ends."""

    @abstractmethod
    def _transaction(self, patience: float) -> AbstractContextManager[Session]:
        """Begin one for writing, or raise `UnavailableError` after so many seconds."""

    @contextmanager
    def writing(self, patience: float = math.inf) -> Iterator[Session]:
        """All or nothing, and durable on exit."""
        with self._transaction(patience) as session:
            session.take_turn("learning")
            yield session

    def submit(self, name: str, *arguments: Any) -> Any:
        """Do one of `writes.WRITES` and return its result, or put it in the outbox and return None."""
        write, trouble = Write(checks.new_id(), name, arguments), self.trouble
        if trouble is None and self._outbox.is_empty():
            try:
                return self._send(write, self.patience)
            except UnavailableError as error:
                self._note(trouble := error)
            except DatabaseError as error:
                if name == "add" and is_impatient():  # No caller is there to add it again.
                    self._outbox.set_aside(write, str(error))
                raise
        if self._outbox.header() is None:
            self._outbox.create(self.header)
        self._outbox.put(write)
        self.trouble = self.trouble or trouble or UnavailableError("Earlier writes are still being sent.")
        return None

    def deliver(self, patience: float) -> None:
        """Send what waits in the outbox, for as long as the database takes it."""
        try:
            self._send_waiting(patience)
        except UnavailableError as error:
            self._note(error)

    def checkpoint(self) -> None:  # noqa: B027 (a server keeps its own log)
        """Copy the write-ahead log into the store's file."""

    def faults(self) -> list[str]:
        """What is wrong outside the store's tables."""
        return self._outbox.faults()

    def close(self) -> None:
        """Try a last delivery. What is left is sent by the next program that opens the store."""
        with suppress(StoreError):
            self.deliver(self.patience)
        self._sending = False
        self._outbox.close()

    def _resume(self) -> None:
        """On opening: send what earlier programs left in the outbox."""
        if self._sending and self._outbox.path.exists():
            self._outbox.create(self.header)
            self._outbox.retry_refused()
            self.deliver(self.patience)
            return
        with suppress(StoreError):  # A reader may have no right to the outbox, and does not need it.
            if not self._outbox.is_empty():
                log.warning("Writes wait in %s until the store is opened for writing.", self._outbox.path)

    def _note(self, trouble: UnavailableError) -> None:
        """Send writes to the outbox until a delivery has got through."""
        if self._sending:
            if self.trouble is None:
                log.warning("%s Meanwhile, writes wait in %s.", trouble, self._outbox.path)
            self.trouble = trouble

    def _send(self, write: Write, patience: float) -> Any:
        with self._transaction(patience) as session:
            result, header = writes.apply(session, write), Header.read(session)
        if header != self.header:
            self.header = header
            if self._outbox.path.exists():
                self._outbox.create(header)
        return result

    def _send_waiting(self, patience: float) -> None:
        if self._sending and (self.trouble or not self._outbox.is_empty()):
            while self._send_first(patience):
                pass
            self.trouble = None

    def _send_first(self, patience: float) -> bool:
        """Send the oldest write, or set it aside if it is refused. False if there was none."""
        seq, refusal = None, None
        try:
            with self._transaction(patience) as session:
                # Processes that share the outbox take turns, or an old write could land after a newer one.
                session.take_turn(str(self._outbox.path))
                if (first := self._outbox.first()) is None:
                    return False
                seq, packed = first
                writes.apply(session, Write(*unpack(packed)))
        except Exception as error:
            if seq is None or isinstance(error, UnavailableError):
                raise
            refusal = str(error) or type(error).__name__
            log.error("A queued write was refused and is set aside in %s: %s", self._outbox.path, refusal)
        self._outbox.remove(seq, refusal)
        return True
