"""What stored episodes tell: how often things fail, and where each was last seen.

Both are counted afresh from the attempts and outcomes, so neither goes out of date.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from groundmem.memory import filters, words
from groundmem.memory.database import Filter, Session
from groundmem.memory.filters import Moment
from groundmem.memory.records import Fact, Sighting, StoredAttempt
from groundmem.memory.search.searcher import MAX_FOUND, Finder
from groundmem.memory.tables import attempts, entries

Period = tuple[Moment | None, Moment | None]

FACT_WINDOW = 10_000
"""Facts rest on so many of the latest attempts, and as many episodes."""
_Z = 1.959964
"""For a 95% interval."""
_MEASUREMENT = re.compile(r"\d+(?:\.\d+)?")

_HANDLED = Filter("(hand = 'empties' OR (hand = 'fills' AND verdict = 'achieved'))")
"""A placement that failed or went unjudged still shows where the hand let go."""
_REACHED = Filter("verdict = 'achieved'")
_FEW = 50


class _Try(NamedTuple):
    episode: str
    success: bool | None
    reason: str


def attempt_facts(session: Session, passing: Filter) -> list[Fact]:
    """One for each kind of subgoal, object and target."""
    groups: dict[tuple[str, str | None, str | None], list[_Try]] = defaultdict(list)
    for one in attempts.select(session, passing, FACT_WINDOW):
        reason = one.reason if one.verdict == one.judged else "a person said so"
        names = (one.object and one.object.lower(), one.target and one.target.lower())
        success = None if one.verdict == "unknown" else one.verdict == "achieved"
        groups[(one.kind, *names)].append(_Try(one.episode, success, reason))
    facts = []
    for (kind, thing, target), tries in groups.items():
        named = " at ".join(f"the {name}" for name in dict.fromkeys((thing, target)) if name)
        subject = f"Attempts to {kind.replace('_', ' ')} {named}".strip()
        facts.append(_fact(subject, tries, kind, thing, target))
    return facts


def episode_facts(session: Session, passing: Filter) -> list[Fact]:
    """One for each `task` tag. A note that has such a tag is no episode."""
    groups: dict[str, list[_Try]] = defaultdict(list)
    passing &= filters.EPISODES
    for id, success, tags in session.query(
        f"SELECT id, success, tags FROM memories WHERE {passing.sql} "
        f"ORDER BY time DESC, seq DESC LIMIT {FACT_WINDOW}",
        *passing.parameters,
    ):
        if isinstance(task := entries.readable_tags(tags).get("task"), str):
            groups[task].append(_Try(id, entries.as_outcome(success), ""))
    return [_fact(f"Episodes of {task!r}", tries, "episode", None, None) for task, tries in groups.items()]


def wilson(rate: float, trials: float) -> tuple[float, float]:
    """Wilson's 95% interval for a rate that rests on so many independent trials."""
    centre = (rate * trials + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(trials * rate * (1 - rate) + _Z**2 / 4) / (trials + _Z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def _fact(subject: str, tries: list[_Try], kind: str, thing: str | None, target: str | None) -> Fact:
    failures = [one for one in tries if one.success is False]
    failed, unknown, count = len(failures), sum(one.success is None for one in tries), len(tries)
    episodes = Counter(one.episode for one in tries)
    # Kish's effective size. Tries in one episode share its scene, so they may all have one cause.
    size = count**2 / sum(own**2 for own in episodes.values())
    low, high = wilson(failed / count, size)[0], wilson((failed + unknown) / count, size)[1]
    # Reasons that differ only in their numbers are one reason.
    reasons = Counter(_MEASUREMENT.sub("N", one.reason) for one in failures if one.reason).most_common()
    doubt = f"episodes: {len(episodes)}; " * (len(episodes) < count) + f"{unknown} unknown; " * bool(unknown)
    text = f"{subject} failed {failed} of {count} times ({doubt}95% interval {low:.0%} to {high:.0%})"
    if reasons and reasons[0][1] > failed / 2:
        text += f", mostly because {reasons[0][0]}"
    figures = failed, unknown, count, (low, high)
    return Fact(f"{text}.", kind, thing, target, *figures, dict(reasons), tuple(episodes))


def last_sighting(
    session: Session, name: str, passing: Filter, period: Period, now: float
) -> Sighting | None:
    """An undated recording may be of any age, so it answers only where nothing else does."""
    dated = Filter("tags NOT LIKE ?", (f'%"{filters.UNDATED}":true%',))
    if seen := _newest_sighting(session, name, passing & dated, period, now):
        return seen
    seen = _newest_sighting(session, name, passing, period, now)
    return seen and replace(seen, how=f"{seen.how} (in an undated recording, perhaps long before)")


def _newest_sighting(
    session: Session, name: str, passing: Filter, period: Period, now: float
) -> Sighting | None:
    """The newer of the last attempt that handled a thing and the last note that gives its position."""
    handled = _last_handled(session, name, passing & filters.during(*period, "attempts.time"), now)
    passing &= filters.during(*period) & Filter("has_trace = 0 AND x IS NOT NULL")
    for seq in _with_words(session, name, passing):
        [note] = entries.at(session, [seq])
        if handled and note.time < handled.time:
            break
        if words.mentions(note.lesson, name):
            how = f"noted: {note.lesson}"
            image = max(entries.attached(session, note.id, "images", "name"), default=None)
            return Sighting(name, how, None, note.position, note.time, now - note.time, note.id, image)
    return handled


def _with_words(session: Session, name: str, passing: Filter) -> Iterator[int]:
    """The memories that have the name's words, newest first. One of the first few is usually the answer."""
    yield from (first := Finder(session, passing, _FEW).by_words(words.keywords(name)))
    if len(first) == _FEW:
        yield from Finder(session, passing, MAX_FOUND).by_words(words.keywords(name))[_FEW:]


def _last_handled(session: Session, name: str, passing: Filter, now: float) -> Sighting | None:
    """The newest attempt that moved the thing, or that reached it as a target."""
    moved, reached = words.has_name("object", name) & _HANDLED, words.has_name("target", name) & _REACHED
    either = Filter(f"({moved.sql} OR {reached.sql})", moved.parameters + reached.parameters)
    for one in attempts.select(session, passing & either, 1):
        this = Filter("memory = ? AND number = ?", (one.episode, one.number))
        is_object = bool(attempts.select(session, this & moved, 1))
        called, how = (one.object, _how(one)) if is_object else (one.target, f"seen at {one.subgoal!r}")
        target = one.target if is_object and one.hand == "empties" and one.verdict == "achieved" else None
        return Sighting(
            called or name, how, target, one.position, one.time, now - one.time, one.episode, one.image
        )
    return None


def _how(attempt: StoredAttempt) -> str:
    if attempt.hand == "fills":
        return "picked up"
    if attempt.verdict != "achieved":
        missed = "but not" if attempt.verdict == "failed" else "perhaps"
        return f"let go, {missed} at the {attempt.target}" if attempt.target else "let go"
    return f"put {attempt.relation or 'at'} the {attempt.target}" if attempt.target else "put down"
