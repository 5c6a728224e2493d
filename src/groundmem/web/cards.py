"""Decision cards, prepared for display."""

import json
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import Any, NamedTuple

from groundmem.memory import Candidate, Decision, Entry, Memory

FIRST_ROWS, MAX_ROWS = 5, 200
"""How many candidates show before a card is unfolded, and after."""
_LABEL_LENGTH, _CONTEXT = 120, 25
"""Characters of a label, and of what it keeps on each side of a part that it skips."""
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
    label: str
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
    labels = _labels({id: entry.lesson for id, entry in entries.items()})
    rows = [
        CandidateRow(
            one, entries.get(one.id), labels.get(one.id) or one.id, one.id in chosen, _refusal(decision, one)
        )
        for one in shown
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


def _labels(lessons: Mapping[str, str]) -> dict[str, str]:
    """Each lesson in one line. Where a rival begins alike, the label skips to the words that differ."""
    lines = {id: " ".join(lesson.split()) for id, lesson in lessons.items()}
    in_order = sorted(set(lines.values()))
    return {id: _label(line, in_order) for id, line in lines.items()}


def _label(text: str, texts: Sequence[str]) -> str:
    """`texts` are sorted, so the rival that begins most alike is a neighbour."""
    place = texts.index(text)
    neighbours = [*texts[max(place - 1, 0) : place], *texts[place + 1 : place + 2]]
    shared = max((len(commonprefix([text, other])) for other in neighbours), default=0)  # noqa: RUF071
    if shared > 3 * _CONTEXT and len(text) > _LABEL_LENGTH:
        opening = text[:_CONTEXT].rsplit(" ", 1)[0]
        lead_in = text[shared - _CONTEXT : shared].split(" ", 1)[-1]
        text = f"{opening} … {lead_in}{text[shared:]}"
    return text if len(text) <= _LABEL_LENGTH else f"{text[: _LABEL_LENGTH - 1]}…"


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
