"""Decision cards, prepared for display."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from groundmem.memory import Candidate, Decision, Entry, Memory

FIRST_ROWS, MAX_ROWS = 5, 200
"""How many candidates show before a card is unfolded, and after."""
_REFUSALS = {
    "min_similarity": "less similar than min_similarity allows",
    "min_successes": "not a success, and the remaining places are kept for successes",
    "value": "the value function turned it down",
}


class CandidateRow(NamedTuple):
    """One candidate of a card."""

    candidate: Candidate
    entry: Entry | None
    """None if the memory has been erased since."""
    chosen: bool
    passed_over: str | None
    """Why it was not chosen although there was room for it."""


class Card(NamedTuple):
    """A decision with its candidates, best first. `first` has every chosen one; `rest` is folded away."""

    decision: Decision
    gates: list[str]
    first: list[CandidateRow]
    rest: list[CandidateRow]
    has_episode: bool
    """Whether the episode that it names is in the store."""


def describe(memory: Memory, decision: Decision) -> Card:
    """Look up what the store still holds of a decision's candidates."""
    chosen = {one.id for one in decision.chosen}
    shown = [one for place, one in enumerate(decision.candidates) if place < MAX_ROWS or one.id in chosen]
    entries = {one.id: memory.get(one.id) for one in shown if one.id in memory}
    rows = [
        CandidateRow(one, entries.get(one.id), one.id in chosen, _refusal(decision, one)) for one in shown
    ]
    first = [row for place, row in enumerate(rows) if place < FIRST_ROWS or row.chosen]
    rest = [row for row in rows[FIRST_ROWS:] if not row.chosen]
    gates = [f"{name} {_gate(allowed)}" for name, allowed in decision.where.items()]
    return Card(decision, gates, first, rest, decision.episode in memory)


def _refusal(decision: Decision, candidate: Candidate) -> str | None:
    if rule := decision.passed_over.get(candidate.id):
        return _REFUSALS[rule]
    outscores = any(candidate.score > one.score for one in decision.chosen)
    if outscores and candidate not in decision.chosen:
        return "this card is too old to record why"
    return None


def _gate(allowed: Any) -> str:
    """A gate of `Decision.where`, in words."""
    if isinstance(allowed, Mapping):
        ends = {"at least": allowed["low"], "at most": allowed["high"]}
        bounds = [f"{words} {end:g}" for words, end in ends.items() if end is not None]
        return f"is {' and '.join(bounds) or 'any number'}"
    values = allowed if isinstance(allowed, list | tuple) else [allowed]
    return f"is {' or '.join(map(_value, values))}" if values else "allows no value"


def _value(value: object) -> str:
    return "not set" if value is None else value if isinstance(value, str) else json.dumps(value)
