"""Pooled connections to PostgreSQL that never wait for ever, and its own SQL for setup, locks and gates."""

import math
import os
import re
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import psycopg
from pgvector.psycopg import register_vector
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format

from groundmem.errors import StoreError
from groundmem.memory.database import (
    DatabaseError,
    Dialect,
    Session,
    UnavailableError,
    UnreachableError,
    require_same_process,
)
from groundmem.memory.tables import schema

DEFAULTS = {"connect_timeout": 3, "keepalives_idle": 10, "keepalives_interval": 5, "client_encoding": "UTF8"}

# A failed connection carries no error code, so only its text tells a refusal from an absence.
_REFUSED = re.compile(r"authentication failed|no password|pg_hba|does not exist|no such|permission denied")
_READ_ONLY, _TOO_LARGE = "25006", "54"
"""An SQLSTATE, and a class of them."""
_UNREADABLE = (
    "The URL cannot be read; write postgresql://user@host:port/database. "
    "In a password, write / as %2F, @ as %40 and % as %25."
)

# A pooler may give each transaction another session, so nothing is set or prepared for longer than one.
_BEGIN = "BEGIN {}; SET LOCAL search_path = groundmem, public, extensions; SET LOCAL jit = off"


class PostgresConnection(psycopg.Connection[Any]):
    """The store's `Session` on one connection to PostgreSQL."""

    dialect: Dialect = "postgres"
    patience = math.inf
    """Seconds of silence after which the server counts as away. TCP alone cannot tell a hung one."""

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        cursor = self.execute(sql.replace("?", "%s"), parameters, binary=True)
        return cursor.fetchall() if cursor.description else []

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.cursor().executemany(sql.replace("?", "%s"), rows)

    def take_turn(self, name: str) -> None:
        self.query("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended(?, 0))", f"groundmem {name}")

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """As psycopg's, but it gives up on a server that stays silent for `patience`."""
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        heard, ready = time.monotonic(), None
        while time.monotonic() - heard < self.patience:
            try:
                wanted = exchange.send(ready)
            except StopIteration as end:
                return end.value
            if ready := (yield wanted):
                heard = time.monotonic()
        self.patience = 0
        raise psycopg.OperationalError("it does not answer")


class _VectorAsBytes(Loader):
    format = Format.BINARY

    def load(self, data: Any) -> bytes:
        return np.frombuffer(data, ">f4", offset=4).astype("<f4").tobytes()


class Server:
    """A pool of connections to one database, which lends them for transactions."""

    def __init__(self, url: str) -> None:
        try:
            self._settings: dict[str, Any] = DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:
            # The library's own message quotes the URL, password and all.
            raise StoreError(_UNREADABLE) from None
        user, host, port, database = (
            self._settings.get(part, "") for part in ("user", "host", "port", "dbname")
        )
        if "@" in f"{host}{port}{database}".lstrip("@"):  # Part of a password was taken for one of these.
            raise StoreError(_UNREADABLE)
        self.name = f"postgresql://{user and f'{user}@'}{host}{port and f':{port}'}/{database}"
        self._idle: list[PostgresConnection] = []
        self.closed, self._pid = False, os.getpid()

    @contextmanager
    def transaction(self, mode: str = "", patience: float = math.inf) -> Iterator[PostgresConnection]:
        """One that commits on exit. `mode` follows BEGIN, and `patience` is in seconds of silence."""
        with self._plain_errors():
            connection = self._begin(mode, patience)
            try:
                yield connection
                connection.query("COMMIT")
            except BaseException:
                connection.close()  # rolls back without waiting on a server that may be gone
                raise
            self._idle.append(connection)

    def outside_transaction(self, statement: str) -> None:
        """Run what no transaction may hold. The search path is not set, so names need their schemas."""
        with self._plain_errors(), self._connect() as connection:
            connection.query(statement)

    def close(self) -> None:
        """Close the idle connections, and lend no more."""
        self.closed = True
        while self._idle:
            self._idle.pop().close()

    def _begin(self, mode: str, patience: float) -> PostgresConnection:
        require_same_process(self._pid, self.name)
        if self.closed:
            raise StoreError(f"{self.name} has been closed. Open it again.")
        while True:
            try:
                connection, pooled = self._idle.pop(), True
            except IndexError:
                connection, pooled = self._connect(), False
            try:
                connection.patience = patience
                connection.execute(_BEGIN.format(mode))
                if not connection.adapters.types.get("vector"):
                    _learn_vectors(connection)
            except psycopg.Error:
                connection.close()
                if not (pooled and connection.patience):  # a pooled one may only have outlived a restart
                    raise
            else:
                return connection

    def _connect(self) -> PostgresConnection:
        return PostgresConnection.connect(autocommit=True, prepare_threshold=None, **self._settings)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """Turn psycopg's errors into ours, which say whether waiting may help."""
        try:
            yield
        except psycopg.Error as error:
            cause = str(error).strip().splitlines()[0].rpartition("failed: ")[2].rstrip(".")
            if error.sqlstate == _READ_ONLY:
                raise UnavailableError(f"{self.name} is read-only for now: {cause}.") from error
            lasting = _REFUSED.search(str(error)) or (error.sqlstate or "").startswith(_TOO_LARGE)
            if isinstance(error, psycopg.OperationalError) and not lasting:
                raise UnreachableError(f"{self.name} cannot be reached: {cause}.") from error
            raise DatabaseError(f"{self.name} refused: {cause}.") from error


def _learn_vectors(connection: PostgresConnection) -> None:
    if connection.query("SELECT to_regtype('vector') IS NOT NULL")[0][0]:
        register_vector(connection)
        connection.adapters.register_loader("vector", _VectorAsBytes)


def has_store(session: Session) -> bool:
    """Whether this database holds a store."""
    return bool(
        session.query("SELECT 1 FROM pg_tables WHERE schemaname = 'groundmem' AND tablename = 'store'")
    )


def create_store(session: Session) -> None:
    """Make an empty store, unless another client just has."""
    session.take_turn("setup")
    if has_store(session):
        return
    if not session.query("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        raise StoreError("The server lacks pgvector. Install it there, then run CREATE EXTENSION vector.")
    session.query("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    session.query("CREATE SCHEMA IF NOT EXISTS groundmem")
    schema.create(session)
    session.query(  # Keys stay in the rows that a scan reads.
        "ALTER TABLE memories ADD gates JSONB GENERATED ALWAYS AS (tags::jsonb) STORED, "
        "ALTER key SET STORAGE MAIN, SET (toast_tuple_target = 8160)"
    )
    session.query("CREATE INDEX memories_by_gate ON memories USING gin (gates jsonb_path_ops)")
    session.query("CREATE INDEX memories_by_time ON memories (time, seq)")
