"""From a query to a choice: the shortlist, the score that reranks it, and when to abstain."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import add, attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from groundmem.memory import checks, filters
from groundmem.memory.database import DAMAGE, Searchable, Session, marks
from groundmem.memory.gates import Gate, Query
from groundmem.memory.records import Candidate, Environment, Floats, Refusal, Share
from groundmem.memory.staleness import chance_unchanged
from groundmem.memory.tables import trials
from groundmem.memory.tables.entries import as_outcome
from groundmem.memory.tables.trials import Evidence

PRIOR_TRIALS = 2.0
"""The utility and risk that a memory was added with count as this many outcomes."""
DEFAULT_HALF_LIFE = 365 * 86400.0
SUSPECT_STALENESS = 1.0
"""As much as similarity can span, so that any newer memory that fits comes first."""

_LN_2 = math.log(2)
_UNTRIED = Evidence()
SPACINGS = 3
"""A memory is near if it is within so many times the usual distance from a memory to its nearest."""
ALWAYS_NEAR = 0.22
"""The similarity of states 1.5 state scales apart. It is near even where all memories share one start."""
ALWAYS_NEAR_WITH_A_KEY = 0.7
"""Higher, since any two pictures of one room are somewhat alike."""
_SPACING_SAMPLE = 20


@dataclass(frozen=True, slots=True)
class Scoring:
    """A candidate's score is similarity + utility - staleness - risk, each times its weight here."""

    similarity: float = 1.0
    utility: float = 1.5
    staleness: float = 1.0
    risk: float = 1.0
    key_weight: float = 0.4
    """For a query with both: similarity = w * cosine + (1 - w) * exp(-distance / state_scale)."""
    state_scale: float = 0.1
    """In the units of the state."""
    min_similarity: float = 0.0
    """A memory less similar than this is never chosen."""
    min_support: int = 1
    """Recall abstains unless this many candidates reach `min_similarity`."""
    exploration: float = 0.7
    """How far uncertainty raises utility. At 0, a memory that is behind is never tried."""
    half_lives: Mapping[str, float] = field(default_factory=dict)
    """Seconds, by `environment` tag ("" for none). These overrule the fitted ones."""
    by_coverage: bool = False
    """Set `min_similarity` anew for each recall, from how closely the shortlisted memories lie together."""

    def __post_init__(self) -> None:
        for name in ("similarity", "utility", "staleness", "risk", "exploration", "min_support"):
            checks.number(f"Scoring.{name}", getattr(self, name), 0, 1e9)
        checks.number("Scoring.key_weight", self.key_weight, 0, 1)
        checks.number("Scoring.state_scale", self.state_scale, 1e-12, 1e12)
        checks.number("Scoring.min_similarity", self.min_similarity, -1, 1)
        for name, seconds in self.half_lives.items():
            checks.number(f"Scoring.half_lives[{name!r}]", seconds, 1e-9, math.inf)

    @property
    def weights(self) -> tuple[float, ...]:
        """Of similarity, utility, staleness and risk."""
        return float(self.similarity), float(self.utility), float(self.staleness), float(self.risk)


class Neighbour(msgspec.Struct, array_like=True):
    """A memory near the query: the columns that its score needs, as the database gives them."""

    seq: int
    id: str
    time: float
    success: int | None
    utility: Share
    risk: Share
    environment: str
    key: bytes | None
    state: bytes | None
    data: Any
    similarity: float = 0.0


_SELECT = f"SELECT {', '.join(Neighbour.__struct_fields__[:-1])} FROM memories"


class Ranking(NamedTuple):
    """What a store has for a query."""

    candidates: tuple[Candidate, ...]
    min_similarity: float
    obstacle: str | None = None
    """Why nothing could be found, if the gates or the store are at fault."""
    fault: str | None = None


class Search:
    """One query, in one transaction."""

    def __init__(self, session: Session, index: Searchable, query: Query) -> None:
        self._session, self._index, self._query = session, index, query
        self._damaged: set[int] = set()
        """The `seq` of each memory that was left out because its row cannot be read."""
        self._environments: dict[str, Environment] = {}
        """What is known of the environments of the memories found so far."""

    def ranking(
        self, gate: Gate, size: int, min_successes: int, goal: str, scoring: Scoring, now: float
    ) -> Ranking:
        """The shortlist of `size` memories, by their score."""
        found = self._shortlist(gate, size, min_successes)
        return Ranking(
            rank(found, self._evidence(found, goal), self._environments, scoring, now),
            nearness_level(self._query, found) if scoring.by_coverage else scoring.min_similarity,
            None if found else filters.mistaken_gate(self._session, gate.tags),
            self._damage(),
        )

    def _shortlist(self, gate: Gate, size: int, min_successes: int) -> list[Neighbour]:
        """The nearest, with places kept for those that look-alikes must not crowd out."""
        found = self._neighbours(gate, size)
        if len(found) < size:
            return found
        kept = []
        if min_successes and sum(one.success == 1 for one in found) < min_successes:
            kept += self._neighbours(replace(gate, failures=False, unknowns=False), min_successes)
        if shifts := shifts_after(found, self._environments):
            kept += [one for one in found if one.success == 1][:min_successes]
            kept += self._neighbours(replace(gate, since=max(shifts.values())), (size + 1) // 2)
        return list({one.id: one for one in kept + found}.values())[:size] if kept else found

    def _neighbours(self, gate: Gate, count: int) -> list[Neighbour]:
        """Most similar first; among equals, the newest."""
        if not (seqs := self._index.nearest(self._query, gate, count)):
            return []
        rows = self._session.query(f"{_SELECT} WHERE seq IN ({marks(len(seqs))}) ORDER BY seq DESC", *seqs)
        found = sorted(self._read(rows), key=attrgetter("similarity"), reverse=True)[:count]
        if names := {one.environment for one in found} - self._environments.keys():
            self._environments.update(trials.environments(self._session, names))
        return found

    def _read(self, rows: list[Any]) -> list[Neighbour]:
        try:
            found = msgspec.convert(rows, list[Neighbour])
            for one, similarity in zip(found, similarities(self._query, found), strict=True):
                one.similarity, one.data = similarity, dict(json.loads(one.data)) if one.data else {}
        except DAMAGE:
            if len(rows) > 1:
                return [one for row in rows for one in self._read([row])]
            self._damaged.add(rows[0][0])
            return []
        return found

    def _evidence(self, neighbours: Sequence[Neighbour], goal: str) -> dict[str, Evidence]:
        """By id, each neighbour's outcomes for this goal. Untried ones are left out."""
        found: dict[str, Evidence] = {}
        for name, environment in self._environments.items():
            if ids := [one.id for one in neighbours if one.environment == name]:
                found |= trials.evidence(self._session, ids, goal, environment.shifted_at)
        return found

    def _damage(self) -> str | None:
        """A line about the memories that had to be left out, if there are any."""
        if not (seqs := self._damaged.union(self._index.damaged)):
            return None
        [(id,)] = self._session.query("SELECT id FROM memories WHERE seq = ?", min(seqs))
        others = f", like {len(seqs) - 1} more," if len(seqs) > 1 else ""
        return f"Memory {id!r} is damaged and{others} is left out. Retire it, or restore a backup."


def shifts_after(found: Sequence[Neighbour], environments: Mapping[str, Environment]) -> dict[str, float]:
    """By a memory's id, when its environment shifted, if it has since the memory was made."""
    shifts = {name: one.shifted_at for name, one in environments.items() if one.shifted_at is not None}
    having = (one for one in found if one.environment in shifts) if shifts else ()
    return {one.id: at for one in having if one.time < (at := shifts[one.environment])}


def similarities(query: Query, found: Sequence[Neighbour]) -> list[float]:
    """Of the query with each one's key and state."""
    total = np.zeros(len(found))
    if query.key is not None:
        rows = _matrix([one.key for one in found], query.key, absent=0.0)
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        total += query.key_weight * np.minimum(rows @ query.key / np.maximum(lengths, 1e-30), 1)
    if query.state is not None:
        offsets = _matrix([one.state for one in found], query.state, math.inf) - query.state.astype(float)
        total += (1 - query.key_weight) * np.exp(np.linalg.norm(offsets, axis=1) / -query.state_scale)
    if not math.isfinite(total.sum()):
        raise ValueError("a vector holds NaN")
    return total.tolist()


def _matrix(stored: Sequence[bytes | None], like: Floats, absent: float) -> Floats:
    """Stored vectors as rows. One that is missing or unlike `like` in size is filled with `absent`."""
    size = like.nbytes
    filled = [one if one and len(one) == size else np.full_like(like, absent).tobytes() for one in stored]
    return np.frombuffer(b"".join(filled), "<f4").reshape(len(stored), len(like))


def rank(
    neighbours: Sequence[Neighbour],
    evidence: Mapping[str, Evidence],
    environments: Mapping[str, Environment],
    scoring: Scoring,
    now: float,
) -> tuple[Candidate, ...]:
    """Utility and risk are means of Beta posteriors, and utility is raised to an upper confidence bound.

    The bound widens as the shortlist gathers trials, so a memory that is passed over gets its turn.
    Before any feedback it is the mean itself. No chance is involved: a frozen buffer always answers alike.
    """
    optimism = scoring.exploration * math.sqrt(math.log1p(sum(one.trials for one in evidence.values())))
    half_lives = {name: one.half_life for name, one in environments.items() if one.half_life}
    half_lives |= scoring.half_lives
    by_similarity, by_utility, by_staleness, by_risk = scoring.weights
    candidates, shifted = [], shifts_after(neighbours, environments)
    for one in neighbours:
        trials, successes, harms, earlier = evidence.get(one.id, _UNTRIED)
        utility, risk = _means(one, trials, successes, harms) if evidence else (one.utility, one.risk)
        if earlier:
            # An alarm may be false, so what came before it counts as far as the later outcomes agree.
            kept = chance_unchanged(earlier.trials, earlier.successes, trials, successes)
            pooled = _means(one, *map(add, earlier[:3], (trials, successes, harms)))
            utility, risk = utility + kept * (pooled[0] - utility), risk + kept * (pooled[1] - risk)
        uncertainty = math.sqrt(abs(utility * (1 - utility)) / (PRIOR_TRIALS + trials + 1))
        utility = min(1.0, utility + optimism * uncertainty)
        half_lives_old = max(now - one.time, 0.0) / half_lives.get(one.environment, DEFAULT_HALF_LIFE)
        suspect = one.id in shifted and successes < max(1, trials / 2)
        staleness = _LN_2 * half_lives_old + SUSPECT_STALENESS * suspect
        score = by_similarity * one.similarity + by_utility * utility
        score -= by_staleness * staleness + by_risk * risk
        terms, outcome = (one.similarity, utility, staleness, risk), as_outcome(one.success)
        candidates.append(Candidate(one.id, *terms, score, outcome, uncertainty, trials, suspect, one.data))
    return tuple(sorted(candidates, key=attrgetter("score"), reverse=True))


def _means(one: Neighbour, trials: float, successes: float, harms: float) -> tuple[float, float]:
    """Its utility and risk after these outcomes."""
    weight = PRIOR_TRIALS + trials
    return (PRIOR_TRIALS * one.utility + successes) / weight, (PRIOR_TRIALS * one.risk + harms) / weight


def choose(
    ranking: Ranking, min_support: int, k: int, min_successes: int, value: Callable[[Candidate], bool] | None
) -> tuple[tuple[Candidate, ...], str, dict[str, Refusal]]:
    """The best `k` that may be used, a line that says why, and the rule that refused each better one.

    `value` is costly, so it is asked last.
    """
    candidates, least, obstacle, _ = ranking
    if not candidates:
        return (), obstacle or "No memory passes the gates.", {}
    near = [one for one in candidates if one.similarity >= least]
    nearest = max(candidates, key=attrgetter("similarity"))
    if not near or len(near) < min_support:
        reason = (
            f"Coverage is thin: {len(near)} of the {max(min_support, 1)} memories needed reach "
            f"similarity {least:.3g}; the nearest has {nearest.similarity:.2f}."
        )
        return (), reason, {}
    chosen: list[Candidate] = []
    refused: dict[str, Refusal] = {}
    room_for_others = k - min_successes
    for one in candidates:
        if len(chosen) == k:
            break
        if one.similarity < least:
            refused[one.id] = "min_similarity"
        elif not (one.success or room_for_others):
            refused[one.id] = "min_successes"
        elif value is not None and not value(one):
            refused[one.id] = "value"
        else:
            chosen.append(one)
            room_for_others -= not one.success
    if not chosen:
        reason = f"None of {len(near)} near memories passes the success floor and the value function."
        return (), reason, refused
    first = chosen[0]
    which = "the most similar" if first is nearest else f"ahead of the most similar ({nearest.score:.2f})"
    reason = (
        f"Chose {len(chosen)} of {len(candidates)}; the first scores {first.score:.2f} "
        f"at similarity {first.similarity:.2f}, {which}."
    )
    return tuple(chosen), reason, refused


def nearness_level(query: Query, shortlist: Sequence[Neighbour]) -> float:
    """The least similarity that counts as near, from how alike the shortlisted memories are to each other."""
    if len(found := shortlist[:_SPACING_SAMPLE]) < 2:
        return ALWAYS_NEAR
    alike = np.zeros((len(found), len(found)))
    if query.key is not None:
        keys = _matrix([one.key for one in found], query.key, absent=0.0)
        keys = keys / np.linalg.norm(keys, axis=1, keepdims=True).clip(1e-30)
        alike += query.key_weight * np.minimum(keys @ keys.T, 1)
    if query.state is not None:
        states = _matrix([one.state for one in found], query.state, absent=np.nan).astype(float)
        distances = np.linalg.norm(states[:, None] - states, axis=2)
        alike += (1 - query.key_weight) * np.nan_to_num(np.exp(distances / -query.state_scale))
    np.fill_diagonal(alike, -np.inf)
    # Similarity falls exponentially with distance, so a multiple of the distance is a power.
    spaced = max(0.0, float(np.median(alike.max(axis=1)))) ** SPACINGS
    return min(spaced, ALWAYS_NEAR if query.key is None else ALWAYS_NEAR_WITH_A_KEY)
