"""What an evaluation shows: each arm's rate, arm against arm, the judge's errors and the failures."""

import base64
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import combinations
from typing import TypeVar

import msgspec

from groundmem.curate.evaluation import Rollout, expected_rate, in_order, sample
from groundmem.lessons.preamble import key_frames
from groundmem.memory import Memory
from groundmem.study.pages import render
from groundmem.study.stats import compare
from groundmem.study.stats.corrected import Rate, corrected, difference
from groundmem.study.stats.proportions import Count, weights, wilson
from groundmem.study.trial import UNKNOWN, Result

K = TypeVar("K")


class Tally(msgspec.Struct, frozen=True):
    """The outcomes of some episodes, by their labels or else by the judge, and the policy's rate."""

    episodes: int
    succeeded: int
    failed: int
    unknown: int
    labelled: int
    sampled: int
    """The labels from the start of the order, which correct the rate. With none it is only the judge's."""
    rate: float
    interval: tuple[float, float]


class JudgeErrors(msgspec.Struct, frozen=True):
    """The judge against the sampled labels. Each episode was judged before it had its own."""

    false_successes: int
    false_failures: int
    rate: float
    """The share of all the arm's episodes on which it is wrong. An unknown is no error."""
    interval: tuple[float, float]


class Failure(msgspec.Struct, frozen=True):
    """One way in which an arm fails, and the episode that the judge is surest of."""

    task: str
    subgoal: str
    reason: str
    count: int
    episode: str
    id: str


class Arm(Tally, frozen=True):
    """All that is known of one log."""

    tasks: dict[str, Tally]
    judge: JudgeErrors | None
    failures: list[Failure]
    """The commonest first."""


class Contrast(msgspec.Struct, frozen=True):
    """The first arm's rate minus the second's, within the tasks that both ran."""

    arms: tuple[str, str]
    tasks: int
    corrected: bool
    """By labels, which both arms need. Otherwise it is only the judge's."""
    difference: float
    interval: tuple[float, float]


class Scores(msgspec.Struct, frozen=True):
    """What `evaluate --json` prints."""

    arms: dict[str, Arm]
    comparisons: list[Contrast]
    to_label: list[str]


def score(rollouts: Sequence[Rollout]) -> Scores:
    """Everything that the episodes' judgements and labels show."""
    ordered, arms = in_order(rollouts), _grouped(rollouts, lambda one: one.arm)
    sampled = sample(ordered)
    contrasts = (_contrast(arms[a], arms[b], sampled) for a, b in combinations(sorted(arms), 2))
    return Scores(
        {name: _arm(arms[name], sampled) for name in sorted(arms)},
        list(filter(None, contrasts)),
        [one.name for one in ordered if not one.labelled],
    )


def tally(episodes: Sequence[Rollout], sampled: Collection[str]) -> Tally:
    """The counts and the rate of an arm's episodes, or of those of one of its tasks."""
    outcomes, total = Counter(one.success for one in episodes), len(episodes)
    counted = sum(one.name in sampled for one in episodes)
    if counted:
        rate, interval = _rate(episodes, sampled, expected=expected_rate(episodes))
    else:
        least, most = Count(outcomes[True], total), Count(total - outcomes[False], total)
        rate, interval = least.rate, (wilson(least)[0], wilson(most)[1])
    labelled = sum(one.labelled for one in episodes)
    return Tally(total, outcomes[True], outcomes[False], outcomes[None], labelled, counted, rate, interval)


def report(scores: Scores, memory: Memory) -> str:
    """The text of one HTML file that needs nothing else."""

    def pictures(id: str) -> list[str]:
        names = key_frames(memory.get(id), memory.images(id))
        return [base64.b64encode(memory.image(id, name)).decode() for name in names]

    return render("groundmem.study", "evaluation.html", scores=scores, pictures=pictures)


def _arm(episodes: Sequence[Rollout], sampled: Collection[str]) -> Arm:
    whole, tasks = tally(episodes, sampled), _grouped(episodes, lambda one: one.task)
    return Arm(
        **msgspec.structs.asdict(whole),
        tasks={task: tally(tasks[task], sampled) for task in sorted(tasks)},
        judge=_errors(episodes, sampled) if whole.sampled else None,
        failures=_failures(episodes),
    )


def _rate(
    episodes: Sequence[Rollout],
    sampled: Collection[str],
    weight: dict[str, float] | None = None,
    expected: float | None = None,
) -> Rate:
    """`weight` is that of an episode of each task."""
    return corrected(
        [one.judged.stratum for one in episodes],
        [one.success for one in episodes],
        [one.name in sampled for one in episodes],
        [weight[one.task] if weight else 1 for one in episodes],
        expected,
    )


def _errors(episodes: Sequence[Rollout], sampled: Collection[str]) -> JudgeErrors:
    def is_wrong(one: Rollout) -> bool | None:
        said = one.judged.success
        return said is not None and (None if one.success is None else said != one.success)

    pairs = Counter((one.judged.success, one.success) for one in episodes if one.name in sampled)
    wrong = _rate([one._replace(success=is_wrong(one)) for one in episodes], sampled)
    return JudgeErrors(pairs[True, False], pairs[False, True], *wrong)


def _failures(episodes: Sequence[Rollout]) -> list[Failure]:
    def cause(one: Rollout) -> tuple[str, str]:
        missed = "", "labelled as a failure, which the judge took for a success"
        return missed if one.judged.success else (one.judged.subgoal, one.judged.reason)

    failed = sorted((one for one in episodes if one.success is False), key=lambda one: one.judged.probability)
    # Reasons that differ only in their measurements are one.
    ways = _grouped(failed, lambda one: (one.task, cause(one)[0], re.sub(r"[\d.]+", "", cause(one)[1])))
    return [
        Failure(alike[0].task, *cause(alike[0]), len(alike), alike[0].name, alike[0].id)
        for alike in sorted(ways.values(), key=len, reverse=True)
    ]


def _contrast(a: Sequence[Rollout], b: Sequence[Rollout], sampled: Collection[str]) -> Contrast | None:
    """None if they ran no task in common."""
    common = Counter(one.task for one in a if one.id) & Counter(one.task for one in b if one.id)
    if not (tasks := [task for task, _ in common.most_common()]):
        return None
    # An episode that could not be read has no task, and counts as an unknown of the commonest.
    shared = [
        [one._replace(task=one.task or tasks[0]) for one in arm if one.task in common or not one.id]
        for arm in (a, b)
    ]
    names, sizes = (a[0].arm, b[0].arm), [Counter(one.task for one in arm) for arm in shared]
    if all(any(one.name in sampled for one in arm) for arm in shared):
        shares = dict(zip(tasks, weights(*([size[task] for task in tasks] for size in sizes)), strict=True))
        rates = (
            _rate(arm, sampled, {task: shares[task] / size[task] for task in tasks})
            for arm, size in zip(shared, sizes, strict=True)
        )
        return Contrast(names, len(tasks), True, *difference(*rates))
    results = [
        Result(bool(one.success), task=one.task, arm=one.arm, flag=UNKNOWN if one.success is None else "")
        for one in (*shared[0], *shared[1])
    ]
    found = compare(results, *names)
    return Contrast(names, len(tasks), False, found.difference, found.interval)


def _grouped(episodes: Iterable[Rollout], key: Callable[[Rollout], K]) -> dict[K, list[Rollout]]:
    groups = defaultdict(list)
    for episode in episodes:
        groups[key(episode)].append(episode)
    return groups
