"""The way of a write: into the database if it can, and otherwise through the outbox, in order."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, Protocol

from groundmem.errors import StoreError
from groundmem.memory import checks
from groundmem.memory.storage.outbox import Outbox
from groundmem.memory.storage.packing import unpack
from groundmem.memory.storage.patience import is_impatient
from groundmem.memory.storage.schema import DatabaseError, Header, Session, UnavailableError
from groundmem.memory.storage.writes import Write

log = logging.getLogger("groundmem")


class Database(Protocol):
    """What a `Writer` needs of a back end."""

    def transaction(self, patience: float) -> AbstractContextManager[Session]:
        """One for writing. It raises `UnavailableError` after waiting `patience` seconds."""

    def apply(self, session: Session, write: Write) -> Any:
        """`writes.apply`, under whatever locks this database needs for it."""

    def take_turn(self, session: Session, name: str) -> None:
        """Wait until no other transaction has taken a turn under this name."""


class Writer:
    """Each write takes effect once: it is retried until acknowledged, and a repeat changes nothing."""

    def __init__(self, database: Database, outbox: Outbox, header: Header) -> None:
        self._database, self.outbox, self._header = database, outbox, header
        self._sending = not outbox.read_only
        self.trouble: UnavailableError | None = None
        """Why writes go to the outbox, while they do."""

    def resume(self, patience: float) -> None:
        """On opening: send what earlier programs left in the outbox."""
        if self._sending and self.outbox.path.exists():
            self.outbox.create(self._header)
            self.outbox.retry_refused()
            self.deliver(patience)
            return
        with suppress(StoreError):  # A reader may have no right to the outbox, and does not need it.
            if not self.outbox.is_empty():
                log.warning("Writes wait in %s until the store is opened for writing.", self.outbox.path)

    def write(self, name: str, arguments: Sequence[Any], patience: float) -> Any:
        """Write now, after all that waits, and return the result. If that fails, raise."""
        self._send_waiting(patience)
        return self._send(Write(checks.new_id(), name, arguments), patience)

    def write_or_defer(self, name: str, arguments: Sequence[Any], patience: float) -> Any:
        """Write now and return the result, or else put the write in the outbox and return None."""
        write, trouble = Write(checks.new_id(), name, arguments), self.trouble
        if trouble is None and self.outbox.is_empty():
            try:
                return self._send(write, patience)
            except UnavailableError as error:
                self.note(trouble := error)
            except DatabaseError as error:
                if name == "add" and is_impatient():  # No caller is there to add it again.
                    self.outbox.set_aside(write, str(error))
                raise
        if self.outbox.header() is None:
            self.outbox.create(self._header)
        self.outbox.put(write)
        self.trouble = self.trouble or trouble or UnavailableError("Earlier writes are still being sent.")
        return None

    def deliver(self, patience: float) -> None:
        """Send what waits, for as long as the database takes it."""
        try:
            self._send_waiting(patience)
        except UnavailableError as error:
            self.note(error)

    def note(self, trouble: UnavailableError) -> None:
        """Send writes to the outbox until a delivery has got through."""
        if self._sending:
            if self.trouble is None:
                log.warning("%s Meanwhile, writes wait in %s.", trouble, self.outbox.path)
            self.trouble = trouble

    def close(self, patience: float) -> None:
        """Try a last delivery. What is left is sent by the next program that opens the store."""
        with suppress(StoreError):
            self.deliver(patience)
        self._sending = False
        self.outbox.close()

    def _send(self, write: Write, patience: float) -> Any:
        with self._database.transaction(patience) as session:
            result, header = self._database.apply(session, write), Header.read(session)
        if header != self._header:
            self._header = header
            if self.outbox.path.exists():
                self.outbox.create(header)
        return result

    def _send_waiting(self, patience: float) -> None:
        if self._sending and (self.trouble or not self.outbox.is_empty()):
            while self._send_first(patience):
                pass
            self.trouble = None

    def _send_first(self, patience: float) -> bool:
        """Send the oldest write, or set it aside if it is refused. False if there was none."""
        seq, refusal = None, None
        try:
            with self._database.transaction(patience) as session:
                # Processes that share the outbox take turns, or an old write could land after a newer one.
                self._database.take_turn(session, str(self.outbox.path))
                if (first := self.outbox.first()) is None:
                    return False
                seq, packed = first
                self._database.apply(session, Write(*unpack(packed)))
        except Exception as error:
            if seq is None or isinstance(error, UnavailableError):
                raise
            refusal = str(error) or type(error).__name__
            log.error("A queued write was refused and is set aside in %s: %s", self.outbox.path, refusal)
        self.outbox.remove(seq, refusal)
        return True
