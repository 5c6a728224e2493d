"""What is said differently to PostgreSQL: setting up, locks and gates."""

import json
from typing import Any

from groundmem.errors import StoreError
from groundmem.memory.recall.gates import Allowed, Between
from groundmem.memory.storage import schema
from groundmem.memory.storage.schema import Session

TAG_COUNTS = "SELECT tag.key, tag.value, count(*) FROM memories, jsonb_each(gates) AS tag GROUP BY 1, 2"


def lock(session: Session, name: str) -> None:
    """Held until the transaction ends."""
    session.query("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended(?, 0))", f"groundmem {name}")


def try_lock(session: Session, name: str) -> bool:
    """As `lock`, but False at once if another transaction has it."""
    [(taken,)] = session.query(
        "SELECT pg_try_advisory_xact_lock(hashtextextended(?, 0))", f"groundmem {name}"
    )
    return bool(taken)


def exists(session: Session) -> bool:
    """Whether this database holds a store."""
    return bool(
        session.query("SELECT 1 FROM pg_tables WHERE schemaname = 'groundmem' AND tablename = 'store'")
    )


def create(session: Session) -> None:
    """Make an empty store, unless another client just has."""
    lock(session, "setup")
    if exists(session):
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


def condition(tag: str, allowed: Allowed) -> tuple[str, list[Any]]:
    """A gate as SQL, with its parameters."""
    if isinstance(allowed, Between):
        number = (
            "CASE jsonb_typeof(gates -> ?::text) WHEN 'number' THEN (gates -> ?::text)::float8 "
            "WHEN 'boolean' THEN (gates -> ?::text)::boolean::int END"
        )
        return f"{number} BETWEEN ? AND ?", [tag, tag, tag, *allowed.ends]
    values = [value for value in allowed if value is not None]
    values += [twin for value in values if value in (0, 1) for twin in (int(value), bool(value))]
    sql, parameters = "gates @> ANY(?::jsonb[])", [[json.dumps({tag: value}) for value in values]]
    return (
        (f"({sql} OR gates -> ?::text IS NULL)", [*parameters, tag]) if None in allowed else (sql, parameters)
    )
