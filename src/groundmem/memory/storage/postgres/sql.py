"""What is said differently to PostgreSQL: setting up, gates, and the search on pgvector."""

import json
from typing import Any

from groundmem.errors import StoreError
from groundmem.memory.recall.gates import Allowed, Between, Gate, Query
from groundmem.memory.storage import schema
from groundmem.memory.storage.schema import Session

TAG_COUNTS = "SELECT tag.key, tag.value, count(*) FROM memories, jsonb_each(gates) AS tag GROUP BY 1, 2"


def lock(session: Session, name: str) -> None:
    """Held until the transaction ends."""
    session.query("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended(?, 0))", f"groundmem {name}")


def exists(session: Session) -> bool:
    return bool(
        session.query("SELECT 1 FROM pg_tables WHERE schemaname = 'groundmem' AND tablename = 'store'")
    )


def create(session: Session) -> None:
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
    session.query("CREATE TABLE receipts (id TEXT PRIMARY KEY)")
    session.query("CREATE INDEX memories_by_gate ON memories USING gin (gates jsonb_path_ops)")
    session.query("CREATE INDEX memories_by_time ON memories (time, seq)")


def condition(tag: str, allowed: Allowed) -> tuple[str, list[Any]]:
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


def nearest(session: Session, query: Query, gate: Gate, count: int) -> list[int]:
    """Exact: the gates' index finds the survivors, and pgvector compares every one of them."""
    conditions = [condition(tag, allowed) for tag, allowed in gate.tags.items()]
    outcomes = ["success = 1", *["success = 0"] * gate.failures, *["success IS NULL"] * gate.unknowns]
    conditions.append((f"retired = 0 AND ({' OR '.join(outcomes)})", []))
    if gate.since is not None:
        conditions.append(("time >= ?", [gate.since]))
    comparable: list[tuple[str, list[Any]]] = []
    terms: list[tuple[str, list[Any]]] = []
    if query.key is not None:
        comparable.append(("key IS NOT NULL", []))
        terms.append(("coalesce(? * (1 - (key <=> ?)), 0)", [query.key_weight, query.key]))
    if query.state is not None:
        fits = f"vector_dims(state) = {len(query.state)}"
        comparable.append((fits, []))
        # The exponential would round far states to the same zero, so alone they are ranked by distance.
        term = "? * exp(-least((state <-> ?) / ?, 600))" if terms else "? * -(state <-> ?) / ?"
        settings = [1 - query.key_weight, query.state, query.state_scale]
        terms.append((f"CASE WHEN {fits} THEN {term} ELSE 0 END", settings))
    rows = session.query(
        f"SELECT seq FROM memories WHERE {' AND '.join(sql for sql, _ in conditions)} "
        f"AND ({' OR '.join(sql for sql, _ in comparable)}) "
        f"ORDER BY {' + '.join(sql for sql, _ in terms)} DESC, seq DESC LIMIT {count}",
        *(one for _, parameters in conditions + terms for one in parameters),
    )
    return [seq for (seq,) in rows]
