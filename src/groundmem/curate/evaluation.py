"""An evaluation's episodes in a store, and the order in which to label them.

Each episode is a memory, as `import_episode` makes it. Its record's `name` is the recording's. Its tags
`arm`, `log` and `recording` are its arm, the path of its log, and that of its own file of signals or video.
`data["evaluation"]` is its `Judgement`. A label is `Memory.relabel`, and None there is "cannot tell".

The order is a stratified random sample of each arm, whatever number is taken from its start. An episode's
stratum comes from the probability that the judge gave it before it could learn from that episode's label,
and stays as it is once the store has labels. Within a stratum, the order is that of a hash.
"""

import hashlib
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from statistics import fmean
from typing import NamedTuple

import msgspec

from groundmem.memory import Entry, Memory

KEY = "evaluation"
EDGES = (0.15, 0.5, 0.85)
"""The probabilities of success that part the strata."""
CHANCES = (0.7, 1.0, 1.0, 0.7)
"""How likely an episode of each stratum is to be asked for, relative to the most doubtful."""


class Judgement(msgspec.Struct, frozen=True):
    """What the judge last said of an episode. One that has a label is never judged again."""

    names: tuple[str, ...]
    """ARM/RECORDING in the latest evaluation: one for each copy of the recording, or none."""
    judge: str
    """A digest of the settings and the labels that it was judged with."""
    stratum: int
    success: bool | None
    probability: float
    subgoal: str = ""
    """Where it fell short, and why."""
    reason: str = ""
    stamps: tuple[str, ...] = ()
    """For each name, a digest of its files' sizes and dates, by which it is known without being read."""

    @classmethod
    def of(cls, entry: Entry) -> "Judgement | None":
        """None for a memory that was never evaluated."""
        return msgspec.convert(entry.data[KEY], cls) if KEY in entry.data else None


class Rollout(NamedTuple):
    """One episode of one arm."""

    name: str
    """ARM/RECORDING."""
    id: str = ""
    """Of its memory. One that could not be read has none, and stays unknown."""
    task: str = ""
    success: bool | None = None
    """By its label, or else by the judge."""
    labelled: bool = False
    judged: Judgement = Judgement((), "", -1, None, 0.5)

    @property
    def arm(self) -> str:
        """The name of its log."""
        return self.name.partition("/")[0]


def stratum_of(probability: float) -> int:
    """From 0, for likely failures, to likely successes."""
    return bisect(EDGES, probability)


def expected_rate(episodes: Sequence[Rollout]) -> float:
    """The judge's guess from before any label. Each episode counts as the middle of its stratum."""
    middles = {stratum: sum(ends) / 2 for stratum, ends in enumerate(pairwise((0, *EDGES, 1)))}
    return fmean(middles.get(one.judged.stratum, 0.5) for one in episodes)


def rollouts(memory: Memory) -> list[Rollout]:
    """The episodes of the store's latest evaluation."""
    return [
        Rollout(name, entry.id, str(entry.tags["task"]), entry.success, entry.source != "verifier", judged)
        for entry in memory
        if (judged := Judgement.of(entry))
        for name in judged.names
    ]


def in_order(episodes: Iterable[Rollout]) -> list[Rollout]:
    """The order of labelling. The arms take turns, and each stratum gets its share of any first few."""
    arms: dict[str, dict[int, list[Rollout]]] = defaultdict(lambda: defaultdict(list))
    for episode in sorted(episodes, key=lambda one: hashlib.sha256(f"{one.id}{one.name}".encode()).digest()):
        if episode.id:
            arms[episode.arm][episode.judged.stratum].append(episode)
    turns = []
    for strata in arms.values():
        # Sainte-Laguë's apportionment, with a start that favours small strata.
        due = {
            (stratum, rank): (rank + 0.25) / (CHANCES[stratum] * len(members))
            for stratum, members in strata.items()
            for rank in range(len(members))
        }
        places = sorted(due, key=lambda place: (due[place], place))
        turns += [(turn, strata[stratum][rank]) for turn, (stratum, rank) in enumerate(places)]
    return [episode for _, episode in sorted(turns, key=lambda turn: (turn[0], turn[1].arm))]


def sample(ordered: Sequence[Rollout]) -> set[str]:
    """The names in each arm's order up to its first without a label. Later labels are no random sample."""
    arms = ([one for one in ordered if one.arm == arm] for arm in {one.arm for one in ordered})
    return {one.name for arm in arms for one in takewhile(lambda one: one.labelled, arm)}
