"""How near a memory must be to count, judged by how near the stored ones lie to each other."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from groundmem.memory.recall.gates import Query
from groundmem.memory.recall.shortlist import similarities
from groundmem.memory.storage.schema import Session, marks

SPACINGS = 3
"""A memory is near if it is within so many times the usual distance from a memory to its nearest."""
ALWAYS_NEAR = 0.22
"""The similarity of states 1.5 state scales apart. It is near even where all memories share one start."""
ALWAYS_NEAR_WITH_A_KEY = 0.7
"""Higher, since any two pictures of one room are somewhat alike."""
_SAMPLE = 20


def level(session: Session, query: Query, ids: Sequence[str]) -> float:
    """The least similarity that counts as near, from the spacing of the shortlisted memories `ids`."""
    if len(ids) < 2:
        return ALWAYS_NEAR
    ids = ids[:_SAMPLE]
    rows = session.query(f"SELECT key, state FROM memories WHERE id IN ({marks(len(ids))})", *ids)
    nearest = [
        max(np.delete(similarities(_as_query(query, *row), rows), own)) for own, row in enumerate(rows)
    ]
    # Similarity falls exponentially with distance, so a multiple of the distance is a power.
    spaced = max(0.0, float(median(nearest))) ** SPACINGS
    return min(spaced, ALWAYS_NEAR if query.key is None else ALWAYS_NEAR_WITH_A_KEY)


def _as_query(like: Query, key: bytes | None, state: bytes | None) -> Query:
    """A memory as a query, with those of its parts that `like` has too."""
    own_key = np.frombuffer(key, "<f4") if key and like.key is not None else None
    own_state = np.frombuffer(state, "<f4") if state and like.state is not None else None
    return replace(like, key=None if own_key is None else own_key / np.linalg.norm(own_key), state=own_state)
