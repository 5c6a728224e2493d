"""The nearest memories, found on the server by pgvector."""

from dataclasses import dataclass
from typing import Any

from groundmem.memory.recall.gates import Gate, Query
from groundmem.memory.storage.postgres.sql import condition
from groundmem.memory.storage.schema import Session


@dataclass(frozen=True)
class ServerSearch:
    """A `Searchable` for one transaction. The server's types let no damaged vector or tag in."""

    session: Session
    damaged: frozenset[int] = frozenset()

    def nearest(self, query: Query, gate: Gate, count: int) -> list[int]:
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
        rows = self.session.query(
            f"SELECT seq FROM memories WHERE {' AND '.join(sql for sql, _ in conditions)} "
            f"AND ({' OR '.join(sql for sql, _ in comparable)}) "
            f"ORDER BY {' + '.join(sql for sql, _ in terms)} DESC, seq DESC LIMIT {count}",
            *(one for _, parameters in conditions + terms for one in parameters),
        )
        return [seq for (seq,) in rows]
