"""How near a memory must be to count, judged by how near the stored ones lie to each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from groundmem.memory.recall.gates import Query
from groundmem.memory.recall.shortlist import matrix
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
    alike = _pairwise(query, rows)
    np.fill_diagonal(alike, -np.inf)
    # Similarity falls exponentially with distance, so a multiple of the distance is a power.
    spaced = max(0.0, float(np.median(alike.max(axis=1)))) ** SPACINGS
    return min(spaced, ALWAYS_NEAR if query.key is None else ALWAYS_NEAR_WITH_A_KEY)


def _pairwise(query: Query, rows: list[Any]) -> NDArray[np.float64]:
    """The similarity of each stored key and state with each other, in the parts that the query has."""
    alike = np.zeros((len(rows), len(rows)))
    if query.key is not None:
        keys = matrix([key for key, _ in rows], query.key, absent=0.0)
        keys = keys / np.linalg.norm(keys, axis=1, keepdims=True).clip(1e-30)
        alike += query.key_weight * np.minimum(keys @ keys.T, 1)
    if query.state is not None:
        states = matrix([state for _, state in rows], query.state, absent=np.nan).astype(float)
        distances = np.linalg.norm(states[:, None] - states, axis=2)
        alike += (1 - query.key_weight) * np.nan_to_num(np.exp(distances / -query.state_scale))
    return alike
