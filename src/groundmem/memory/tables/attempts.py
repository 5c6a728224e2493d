"""The table `attempts`: a row for each verdict in a stored episode's trace."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from groundmem.episode import Answer, EpisodeRecord, Event
from groundmem.errors import StoreError
from groundmem.memory import checks, words
from groundmem.memory.database import Filter, Session, marks
from groundmem.memory.records import StoredAttempt
from groundmem.memory.tables.entries import Label, as_outcome

_NEWEST = "attempts.time DESC, seq DESC, number DESC"
_NAME = re.compile(r".*?\b(?:the|an?) (?:(?:first|second|third|\w+th) )?(.+?)(?: for the .*)?", re.IGNORECASE)


def add(session: Session, episode: str, trace: str) -> None:
    """A trace that is not an agent's has no attempts. An overruling labels the one that it takes back."""
    try:
        record = EpisodeRecord.from_trace(json.loads(trace), episode)
    except (ValueError, StoreError):
        return
    [(time,)] = session.query("SELECT time FROM memories WHERE id = ?", episode)
    images = sorted(name for (name,) in session.query("SELECT name FROM images WHERE memory = ?", episode))
    images.sort(key=lambda name: name.rpartition("-")[0] not in record.cameras[:1])
    numbered = enumerate(_rows(record, images))
    rows = [(episode, n, time, *row) for n, row in numbered if record.events[n].overrules is None]
    session.many(
        f"INSERT INTO attempts VALUES ({marks(20)}, NULL) ON CONFLICT (memory, number) DO UPDATE SET "
        "object_words = excluded.object_words, target_words = excluded.target_words",
        rows,
    )
    session.many(
        "UPDATE attempts SET verdict = 'failed', corrected_at = time "
        "WHERE memory = ? AND number = ? AND corrected_at IS NULL",
        [(episode, event.overrules) for event in record.events if event.overrules is not None],
    )
    follow_label(session, episode)


def select(session: Session, passing: Filter, limit: int, offset: int = 0) -> list[StoredAttempt]:
    """Newest first. The filter may test the columns of the episode's memory too."""
    rows = session.query(
        "SELECT memory, number, attempts.time, kind, subgoal, hand, object, target, relation, verdict, "
        "judged, reason, frame, image, corrected_at, hand_x, hand_y, hand_z "
        "FROM attempts CROSS JOIN memories "
        f"WHERE id = memory AND {passing.sql} ORDER BY {_NEWEST} LIMIT ? OFFSET ?",
        *(*passing.parameters, limit, offset),
    )
    return [StoredAttempt._make((*row, None if x is None else (x, y, z))) for *row, x, y, z in rows]


def outcomes(session: Session, ids: Sequence[str]) -> dict[str, tuple[bool | None, list[Answer]]]:
    """Of each memory that is not retired, its outcome and its attempts' verdicts, by their numbers."""
    found: dict[str, tuple[bool | None, list[Answer]]] = {}
    for id, success, number, verdict in session.query(
        "SELECT id, success, number, verdict FROM memories LEFT JOIN attempts ON memory = id "
        f"WHERE id IN ({marks(len(ids))}) AND retired = 0 ORDER BY number",
        *ids,
    ):
        _, verdicts = found.setdefault(id, (as_outcome(success), []))
        if verdict:
            verdicts += ["unknown"] * (number - len(verdicts))  # An overruling leaves a gap.
            verdicts.append(verdict)
    return found


def matching(kind: str | None, object: str | None, target: str | None) -> Filter:
    """The attempts that match each of these that is given."""
    passing = Filter() if kind is None else Filter("kind = ?", (checks.name("The kind", kind),))
    for column, name in (("object", object), ("target", target)):
        if name is not None:
            passing &= words.has_name(column, name)
    return passing


def correct_verdict(session: Session, episode: str, number: int, verdict: str, time: float) -> None:
    """Store a person's label of one attempt."""
    if not session.query(
        "UPDATE attempts SET verdict = ?, corrected_at = ? WHERE memory = ? AND number = ? RETURNING number",
        *(verdict, time, episode, number),
    ):
        raise StoreError(f"There is no attempt {number} of an episode {episode!r}. They count from 0.")


def follow_label(session: Session, episode: str) -> None:
    """The verdict that decided an episode is unknown while a person's label contradicts it."""
    outcome = "SELECT success, coalesce(measured_by, source) FROM memories WHERE id = ?"
    [(success, first_source)] = session.query(outcome, episode)
    by_person = first_source == "person" or Label.overruling(session, episode)
    contradicted = {1: "judged = 'failed'", 0: "judged = 'achieved'", None: "TRUE"}[success]
    session.query(
        f"UPDATE attempts SET verdict = CASE WHEN {contradicted if by_person else 'FALSE'} THEN 'unknown' "
        "ELSE judged END WHERE memory = ? AND deciding = 1 AND corrected_at IS NULL",
        episode,
    )


def _rows(record: EpisodeRecord, images: list[str]) -> Iterator[tuple[Any, ...]]:
    held = None
    for number, (event, detail) in enumerate(zip(record.events, record.attempts, strict=True)):
        text = record.subgoal(event)
        if detail.hand == "fills":
            thing = held = detail.object or _name_in(text)
        else:
            thing = detail.object or (held if detail.hand == "empties" else None)
        last = number == len(record.events) - 1
        deciding = last and (event.verdict == "failed" or event.pointer == len(record.plan))
        texts = (event.kind, text, detail.hand, thing, detail.target, detail.relation, event.reason)
        yield (
            *(one and checks.storable(one) for one in texts),
            *(words.indexed_name(thing), words.indexed_name(detail.target)),
            *(event.verdict, event.verdict, int(deciding), event.frame, _evidence(event, images)),
            *(detail.position or (None, None, None)),
        )


def _name_in(subgoal: str) -> str | None:
    """For subgoals that name no object: "red cube" from "pick up the second red cube"."""
    found = _NAME.fullmatch(subgoal[: checks.MAX_NAME])
    return found[1] if found else None


def _evidence(event: Event, images: list[str]) -> str | None:
    """The stored image of the last frame that the verdict rests on. Images are named camera-frame."""
    for frame in (*reversed(event.evidence), event.frame):
        if taken := [name for name in images if name.endswith(f"-{frame}")]:
            return taken[0]
    return None
