"""pgvector's inverted files on keys and states, and the thread that builds them as the store grows.

An inverted file takes a row in a fraction of the time that a graph does, so writers stay fast.
"""

import logging
import math
import secrets
import threading
from typing import Literal, NamedTuple

from groundmem.errors import StoreError
from groundmem.memory.storage.postgres import sql
from groundmem.memory.storage.postgres.server import Server
from groundmem.memory.storage.schema import Session, UnreachableError

log = logging.getLogger(__name__)

Column = Literal["key", "state"]

MIN_ROWS = 5000
GROWTH = 3
"""The centres are found anew when the store has grown so many times."""
LOOK_EVERY = 1000
"""Rows that one process adds before it asks whether a build is due."""
MAX_SIZE = {"key": 4000, "state": 2000}
"""The most values that pgvector indexes."""
_METRICS: dict[Column, str] = {"key": "halfvec_ip_ops", "state": "vector_l2_ops"}

_PREFIX = "memories_near_"
_INDEXES = (
    "SELECT relname::text, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid "
    f"WHERE indrelid = 'memories'::regclass AND starts_with(relname, '{_PREFIX}')"
)

_STANDING = """
SELECT (SELECT coalesce(max(seq), 0) FROM memories), indexed,
    pg_has_role(relowner, 'USAGE') AND string_to_array(extversion, '.')::int[] >= '{0, 8}'
FROM store, pg_class, pg_extension WHERE pg_class.oid = 'memories'::regclass AND extname = 'vector'
"""
"""Only the table's owner may build, and iterative scans came with pgvector 0.8."""


class Vectors(NamedTuple):
    """The keys or the states that have one size. An index covers one such set."""

    column: Column
    size: int

    @property
    def present(self) -> str:
        """The SQL condition that a row has one."""
        return f"vector_dims({self.column}) = {self.size}"

    def indexed(self, vector: str) -> str:
        """The SQL for a vector as the index holds it. A key keeps only its direction, in 16 bits a value."""
        if self.column == "key":
            return f"l2_normalize({vector})::halfvec({self.size})"
        return f"{vector}::vector({self.size})"


def list_counts(session: Session) -> dict[Vectors, int]:
    """How many lists each usable index has."""
    names = [name.removeprefix(_PREFIX).split("_") for name, valid in session.query(_INDEXES) if valid]
    return {Vectors(column, int(size)): int(lists) for column, size, lists, _ in names}


class Builder:
    """It never holds up a reader or a writer. Of a fleet's processes, one builds at a time."""

    def __init__(self, server: Server) -> None:
        self._server, self._thread = server, threading.Thread()
        self.added = LOOK_EVERY
        """Rows since it last looked."""

    def start(self) -> None:
        """Build in the background, if that may be due."""
        if self.added >= LOOK_EVERY and not self._thread.is_alive():
            self._thread = threading.Thread(target=self._run, name="groundmem-index", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        while self.added >= LOOK_EVERY:
            self.added = 0
            try:
                if self._due():
                    self._build_in_turn()
            except StoreError as error:
                if not (self._server.closed or isinstance(error, UnreachableError)):
                    log.warning("The search index was not built, so recall is slower: %s", error)

    def _due(self) -> int | None:
        """The newest row's `seq`, if a build is due."""
        with self._server.transaction() as session:
            [(newest, indexed, able)] = session.query(_STANDING)
        return newest if able and newest >= max(MIN_ROWS, GROWTH * indexed) else None

    def _build_in_turn(self) -> None:
        """A lock that lasts for a transaction works behind a pooler, and ends if this process does."""
        with self._server.transaction() as turn:
            if sql.try_lock(turn, "index") and (newest := self._due()):
                turn.execute("SELECT")  # Drops the last query's snapshot, for which the build would wait.
                self._build(newest)

    def _build(self, newest: int) -> None:
        with self._server.transaction() as session:
            old, wanted = session.query(_INDEXES), _wanted(session)
        self._server.alone("ANALYZE groundmem.memories")
        for vectors, lists in wanted.items():
            name = f"{_PREFIX}{vectors.column}_{vectors.size}_{lists}_{secrets.token_hex(4)}"
            self._server.alone(
                f"CREATE INDEX CONCURRENTLY {name} ON groundmem.memories "
                f"USING ivfflat (({vectors.indexed(vectors.column)}) {_METRICS[vectors.column]}) "
                f"WITH (lists = {lists}) WHERE {vectors.present}"
            )
        for name, _ in old:
            self._server.alone(f"DROP INDEX CONCURRENTLY IF EXISTS groundmem.{name}")
        with self._server.transaction() as session:
            session.query("UPDATE store SET indexed = ?", newest)


def _wanted(session: Session) -> dict[Vectors, int]:
    """The vectors that are many, each with its number of lists. The server's memory limits that."""
    [(memory,)] = session.query("SELECT pg_size_bytes(current_setting('maintenance_work_mem'))")
    wanted = {}
    for column in _METRICS:
        counts = f"SELECT vector_dims({column}), count(*) FROM memories WHERE {column} IS NOT NULL GROUP BY 1"
        for size, rows in session.query(counts):
            lists = round(2 * math.sqrt(rows))
            while lists and _bytes_to_build(lists, size) > memory:
                lists = lists * 9 // 10
            if lists and rows >= MIN_ROWS and size <= MAX_SIZE[column]:
                wanted[Vectors(column, size)] = lists
    return wanted


def _bytes_to_build(lists: int, size: int) -> int:
    """At most: pgvector's k-means keeps each of its samples, and a bound from each to each centre."""
    samples = max(50 * lists, 10_000) + 3 * lists
    return 4 * samples * (size + lists + 8)
