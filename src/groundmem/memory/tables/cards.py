"""The table `cards`: a row for each decision."""

from typing import Any

from groundmem.errors import StoreError
from groundmem.memory.database import Session, decoding, pack, unpack
from groundmem.memory.records import Candidate, Decision
from groundmem.memory.tables.entries import as_outcome

CardRow = tuple[str, float, str | None, bytes]
"""id, time, episode, body."""


def to_row(decision: Decision) -> CardRow:
    """A decision as the table `cards` holds it. Each candidate's values are stored in order, less `data`."""
    candidates = [candidate[:-1] for candidate in decision.candidates]
    chosen = [candidate.id for candidate in decision.chosen]
    body = (candidates, chosen, decision.reason, decision.goal, decision.where, decision.state, decision.key)
    return decision.id, decision.time, decision.episode, pack((*body, decision.weights, decision.passed_over))


def from_row(
    id: str, time: float, episode: str | None, body: bytes, success: Any = None, changed: Any = None
) -> Decision:
    """The decision in a row of `cards`, with its outcome."""
    rows, chosen, reason, goal, where, state, key, *added = unpack(body)
    weights, passed_over = (added[0] and tuple(added[0]), added[1]) if added else (None, {})
    by_id = {row[0]: Candidate._make([*row, {}]) for row in rows}
    candidates, chosen = tuple(by_id.values()), tuple(by_id[one] for one in chosen)
    recall = id, time, candidates, chosen, reason, goal, episode, where, state, key
    return Decision(*recall, as_outcome(success), as_outcome(changed), weights, passed_over)


def select(session: Session, clauses: str, *parameters: Any) -> list[Decision]:
    """The decisions that these SQL clauses select."""
    rows = session.query(
        "SELECT id, time, cards.episode, body, success, plan_changed "
        f"FROM cards LEFT JOIN outcomes ON decision = id {clauses}",
        *parameters,
    )
    with decoding("a decision card"):
        return [from_row(*row) for row in rows]


def missing(id: object) -> StoreError:
    """The error for an unknown decision."""
    return StoreError(f"There is no decision {id!r}. If it is an old one, `keep_cards` has dropped its card.")
