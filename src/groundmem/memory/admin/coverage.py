"""Where a store's experience is thin."""

from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random
from statistics import median
from typing import Any

from groundmem.memory.memory import Memory
from groundmem.memory.records import Decision, Entry

SAMPLE = 200
"""Memories tried from each group."""
CARDS = 10_000


def coverage(memory: Memory, by: Sequence[str]) -> dict[str, Any]:
    """For each combination of the tags `by`, how often recall finds nothing near; the thinnest first.

    `uncovered` is measured by leaving a memory out and recalling with its own key and state, under the
    store's `scoring`. `gaps` are the situations, from decision cards, in which recall did abstain.
    """
    sizes: Counter[tuple[Any, ...]] = Counter()
    successes: Counter[tuple[Any, ...]] = Counter()
    samples: dict[tuple[Any, ...], list[Entry]] = {}
    rng = Random(0)
    for entry in memory:
        if (
            entry.success is not None
            and not entry.retired
            and (entry.key is not None or entry.state is not None)
        ):
            group = tuple(entry.tags.get(tag) for tag in by)
            sizes[group] += 1
            successes[group] += entry.success
            sample = samples.setdefault(group, [])
            if len(sample) < SAMPLE:
                sample.append(entry)
            elif (place := rng.randrange(sizes[group])) < SAMPLE:
                sample[place] = entry
    groups: list[dict[str, Any]] = []
    for group, sample in samples.items():
        tags = dict(zip(by, group, strict=True))
        groups.append({"tags": tags, "memories": sizes[group], "successes": successes[group]})
        groups[-1] |= _support(memory, sample, tags)
    groups.sort(key=lambda row: (-row["uncovered"], row["nearest"] or 0))
    cards = memory.cards(limit=CARDS)
    return {"groups": groups, "recalls": len(cards), "gaps": list(_gaps(cards))}


def _support(memory: Memory, sample: Sequence[Entry], tags: dict[str, Any]) -> dict[str, Any]:
    needed = max(1, int(memory.scoring.min_support))
    nearest, covered = [], 0
    for entry in sample:
        found = memory.recall(entry.key, state=entry.state, where=tags, k=1, shortlist=needed + 1)
        others = [one.similarity for one in found.candidates if one.id != entry.id]
        nearest += sorted(others)[-1:]
        covered += sum(similarity >= memory.scoring.min_similarity for similarity in others) >= needed
    return {"nearest": median(nearest) if nearest else None, "uncovered": 1 - covered / len(sample)}


def _gaps(cards: Sequence[Decision]) -> Iterator[dict[str, Any]]:
    situations: dict[str, list[Decision]] = {}
    for card in cards:
        situations.setdefault(repr((card.goal, sorted(card.where.items()))), []).append(card)
    for asked in sorted(situations.values(), key=lambda some: -sum(not card.chosen for card in some)):
        if missed := [card for card in asked if not card.chosen]:
            latest = missed[0]
            yield {
                "goal": latest.goal,
                "where": latest.where,
                "recalls": len(asked),
                "abstained": len(missed),
                "latest_state": None if latest.state is None else latest.state.tolist(),
                "latest_reason": latest.reason,
            }
