"""The thread that builds a server's indexes as its store grows."""

import logging
import math
import threading
from contextlib import suppress
from typing import NamedTuple

from groundmem.errors import StoreError
from groundmem.memory.storage.postgres import ivfflat, sql
from groundmem.memory.storage.postgres.ivfflat import InvertedFile, Vectors
from groundmem.memory.storage.postgres.server import Server
from groundmem.memory.storage.schema import Session, UnreachableError

log = logging.getLogger(__name__)

MIN_ROWS = 5000
REVIEW_AT, RETRAIN_AT = 1.5, 3
"""By what factor the store grows until its indexes are reviewed, and until one gets new centres."""
ASK_EVERY = 1000
"""Rows that one process adds before it asks whether a review is due."""

_BUILDS = (
    "pg_stat_progress_create_index JOIN pg_class ON pg_class.oid = index_relid "
    f"WHERE datname = current_database() AND starts_with(relname, '{ivfflat.PREFIX}') "
    "AND pg_has_role(relowner, 'USAGE')"
)
_STATUS = f"""
SELECT epoch, (SELECT coalesce(max(seq), 0) FROM memories), extnamespace::regnamespace || '.', indexed,
    pg_has_role(relowner, 'USAGE') AND string_to_array(extversion, '.')::int[] >= '{{0, 8}}'
    AND NOT EXISTS (SELECT FROM {_BUILDS})
FROM store, pg_class, pg_extension WHERE pg_class.oid = 'memories'::regclass AND extname = 'vector'
"""
"""Only the table's owner may build. Iterative scans need pgvector 0.8. A build may outlive its client."""


class _Review(NamedTuple):
    epoch: int
    newest: int
    schema: str


class Builder:
    """Builds indexes in the background. Of a fleet's processes, one does so at a time."""

    def __init__(self, server: Server) -> None:
        self._server, self._thread = server, threading.Thread()
        self.added = ASK_EVERY
        """Rows since it last asked."""

    def start(self, patience: float) -> None:
        """Begin to build, if that is due. It asks on this thread, so most clients need one connection."""
        if self.added >= ASK_EVERY and not self._thread.is_alive():
            with suppress(StoreError):
                if self._due(patience):
                    self._thread = threading.Thread(target=self._run, name="groundmem-index", daemon=True)
                    self._thread.start()
                else:
                    self.added = 0

    def discard(self, session: Session) -> None:
        """Outdate every index. A build is cancelled, since waiting for it would stop all writers."""
        session.query(f"SELECT pg_cancel_backend(pid) FROM {_BUILDS}")
        session.query("LOCK TABLE store, memories IN EXCLUSIVE MODE")
        session.query("UPDATE store SET epoch = epoch + 1, indexed = 0")
        self.added = ASK_EVERY

    def _run(self) -> None:
        while self.added >= ASK_EVERY:
            self.added = 0
            try:
                while self._due() and self._review_in_turn():
                    pass
            except StoreError as error:
                answered = getattr(error.__cause__, "sqlstate", None) or not isinstance(
                    error, UnreachableError
                )
                if answered and not self._server.closed:
                    log.warning("The search index was not built, so recall is slower: %s", error.__cause__)

    def _due(self, patience: float = math.inf) -> _Review | None:
        with self._server.transaction(patience=patience) as session:
            [(epoch, newest, schema, reviewed, able)] = session.query(_STATUS)
        return (
            _Review(epoch, newest, schema) if able and newest >= max(MIN_ROWS, REVIEW_AT * reviewed) else None
        )

    def _review_in_turn(self) -> bool:
        """A lock that lasts for a transaction works behind a pooler, and ends if this process does."""
        with self._server.transaction("ISOLATION LEVEL READ COMMITTED") as turn:
            if not (sql.try_lock(turn, "index") and (review := self._due())):
                return False
            # As a simple query, this also drops the last one's snapshot, for which a build would wait.
            turn.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            self._review(review)
        return True

    def _review(self, review: _Review) -> None:
        with self._server.transaction() as session:
            usable, failed = ivfflat.existing(session), ivfflat.existing(session, valid=False)
            wanted = _list_counts(session)
        fresh = [
            one for one in usable if one.epoch == review.epoch and review.newest < RETRAIN_AT * one.newest
        ]
        self._drop(failed)
        self._server.outside_transaction("ANALYZE groundmem.memories")
        for vectors in sorted(wanted.keys() - {one.vectors for one in fresh}):
            new = InvertedFile(vectors, wanted[vectors], review.epoch, review.newest)
            self._server.outside_transaction(new.definition(review.schema))
        self._drop([one for one in usable if one not in fresh])
        with self._server.transaction() as session:
            session.query("UPDATE store SET indexed = ? WHERE epoch = ?", review.newest, review.epoch)

    def _drop(self, indexes: list[InvertedFile]) -> None:
        for index in indexes:
            self._server.outside_transaction(f"DROP INDEX CONCURRENTLY IF EXISTS groundmem.{index.name}")


def _list_counts(session: Session) -> dict[Vectors, int]:
    """For each set of vectors that is large enough to index."""
    [(memory,)] = session.query("SELECT pg_size_bytes(current_setting('maintenance_work_mem'))")
    counts = {}
    for column, largest in ivfflat.MAX_SIZE.items():
        sizes = f"SELECT vector_dims({column}), count(*) FROM memories WHERE {column} IS NOT NULL GROUP BY 1"
        for size, rows in session.query(sizes):
            if rows >= MIN_ROWS and size <= largest and (lists := ivfflat.list_count(rows, size, memory)):
                counts[Vectors(column, size)] = lists
    return counts
