"""The memories nearest to a query, read from the database and compared exactly."""

import json
import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from groundmem.memory.feedback import trials
from groundmem.memory.recall.gates import Gate, Query
from groundmem.memory.records import Environment, Floats, Share
from groundmem.memory.storage.schema import DAMAGE, Searchable, Session, marks

Stored = Sequence[bytes | None]
"""A vector for each row, as the database gives it."""
_Row = tuple[bytes | None, bytes | None, int, str, float, int | None, Share, Share, str, str | None]


class Neighbour(NamedTuple):
    """A memory near the query, with the fields that its score needs."""

    similarity: float
    id: str
    time: float
    success: int | None
    utility: float
    risk: float
    environment: str
    data: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Search:
    """One query, in one transaction."""

    session: Session
    index: Searchable
    query: Query
    damaged: set[int] = field(default_factory=set)
    """The `seq` of each memory that was left out because its row cannot be read."""
    environments: dict[str, Environment] = field(default_factory=dict)
    """What is known of the classes of the memories found so far."""

    def shortlist(self, gate: Gate, size: int, min_successes: int) -> list[Neighbour]:
        """The nearest, with places kept for those that look-alikes must not crowd out."""
        found = self.neighbours(gate, size)
        if len(found) < size:
            return found
        kept = []
        if min_successes and sum(one.success == 1 for one in found) < min_successes:
            kept += self.neighbours(replace(gate, failures=False, unknowns=False), min_successes)
        shifts = [shift_after(one, self.environments) for one in found] if self.environments else []
        if any(at is not None for at in shifts):
            latest = max(at for at in shifts if at is not None)
            kept += [one for one in found if one.success == 1][:min_successes]
            kept += self.neighbours(replace(gate, since=latest), (size + 1) // 2)
        return list({one.id: one for one in kept + found}.values())[:size] if kept else found

    def neighbours(self, gate: Gate, count: int) -> list[Neighbour]:
        """Most similar first; among equals, the newest."""
        seqs = self.index.nearest(self.query, gate, count)
        if not seqs:
            return []
        rows = self.session.query(
            "SELECT key, state, seq, id, time, success, utility, risk, environment, data FROM memories "
            f"WHERE seq IN ({marks(len(seqs))}) ORDER BY seq DESC",
            *seqs,
        )
        found = sorted(self._read(rows), key=attrgetter("similarity"), reverse=True)[:count]
        if names := {one.environment for one in found} - self.environments.keys():
            self.environments.update(trials.environments(self.session, names))
        return found

    def _read(self, rows: list[Any]) -> list[Neighbour]:
        try:
            typed = msgspec.convert(rows, list[_Row])
            keys, states, _, *fields, data = zip(*typed, strict=True)
            decoded = [dict(json.loads(text)) if text else {} for text in data]
            columns = similarities(self.query, keys, states), *fields, decoded
            return list(map(Neighbour._make, zip(*columns, strict=True)))
        except DAMAGE:
            if len(rows) > 1:
                return [one for row in rows for one in self._read([row])]
            self.damaged.add(rows[0][2])
            return []


def describe_damage(session: Session, seqs: Set[int]) -> str | None:
    """A line about the memories that a recall had to leave out, if there are any."""
    if not seqs:
        return None
    [(id,)] = session.query("SELECT id FROM memories WHERE seq = ?", min(seqs))
    others = f", like {len(seqs) - 1} more," if len(seqs) > 1 else ""
    return f"Memory {id!r} is damaged and{others} is left out. Retire it, or restore a backup."


def shift_after(neighbour: Neighbour, environments: Mapping[str, Environment]) -> float | None:
    """When the memory's class shifted, if it has since the memory was made."""
    known = environments.get(neighbour.environment)
    shifted_at = known.shifted_at if known else None
    return shifted_at if shifted_at is not None and neighbour.time < shifted_at else None


def similarities(query: Query, keys: Stored, states: Stored) -> list[float]:
    """Of the query with each row's key and state."""
    total = np.zeros(len(keys))
    if query.key is not None:
        rows = matrix(keys, query.key, absent=0.0)
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        total += query.key_weight * np.minimum(rows @ query.key / np.maximum(lengths, 1e-30), 1)
    if query.state is not None:
        offsets = matrix(states, query.state, absent=math.inf) - query.state.astype(float)
        total += (1 - query.key_weight) * np.exp(np.linalg.norm(offsets, axis=1) / -query.state_scale)
    if not math.isfinite(total.sum()):
        raise ValueError("a vector holds NaN")
    return total.tolist()


def matrix(stored: Stored, like: Floats, absent: float) -> Floats:
    """Stored vectors as rows. One that is missing or unlike `like` in size is filled with `absent`."""
    size = like.nbytes
    filled = [one if one and len(one) == size else np.full_like(like, absent).tobytes() for one in stored]
    return np.frombuffer(b"".join(filled), "<f4").reshape(len(stored), len(like))
