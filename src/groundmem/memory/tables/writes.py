"""Every routine change to a store. Each may be repeated without effect, so a queue can safely retry it."""

import json
import time as clocks
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from groundmem.memory.database import Header, Session, decoding
from groundmem.memory.tables import adding, attempts, trials
from groundmem.memory.tables.adding import Batch
from groundmem.memory.tables.attempts import correct_verdict
from groundmem.memory.tables.cards import CardRow
from groundmem.memory.tables.entries import Label, missing

ATTACHED = ("trace", "images")


class Write(NamedTuple):
    """One of `WRITES` with its arguments, in the form in which an outbox keeps it."""

    receipt: str
    """Unique, and the same each time that this write is tried."""
    name: str
    arguments: Sequence[Any]


def apply(session: Session, write: Write) -> Any:
    """Make the change, unless it has been made before, and return its result."""
    if write.name == "add" and session.dialect == "postgres":
        session.query("LOCK TABLE memories IN ROW EXCLUSIVE MODE")  # Wait for a reembed, then check keys.
    elif write.name != "cards":
        session.take_turn("learning")  # An environment is refitted from all its trials, so one at a time.
    note = "INSERT INTO receipts VALUES (?) ON CONFLICT DO NOTHING RETURNING 1"
    if write.name in OVERWRITING and not session.query(note, write.receipt):
        return None
    with decoding(f"a row that `{write.name}` needs"):  # The arguments were checked, so it is what was read.
        return WRITES[write.name](session, *write.arguments)


def pin(session: Session, encoder: str | None, key_size: int | None) -> None:
    """Refuse keys that do not fit the store; the first to come decide what fits."""
    header = Header.read(session)
    if (encoder and not header.encoder) or (key_size and not header.key_size):
        session.query("UPDATE store SET format = format")  # waits for any other writer who is pinning
        Header.read(session).admit(encoder, key_size)
        first = "UPDATE store SET encoder = coalesce(encoder, ?), key_size = coalesce(key_size, ?)"
        session.query(first, encoder or None, key_size)
    header.admit(encoder, key_size)


def admit(session: Session, encoder: str | None, batch: Batch) -> None:
    """Refuse a batch whose keys do not fit the store."""
    if key_size := next((len(key) for key in batch["key"] if key is not None), None):
        pin(session, encoder, key_size)


def add(session: Session, encoder: str | None, batch: Batch) -> list[str]:
    """Returns the ids that were new."""
    admit(session, encoder, batch)
    added = adding.insert(session, {name: values for name, values in batch.items() if name not in ATTACHED})
    unattached = set(added)
    for id, trace, images in zip(batch["id"], batch["trace"], batch["images"], strict=True):
        if id in unattached:
            unattached.remove(id)
            adding.attach(session, id, trace, images or {})
    return added


def rewrite(session: Session, id: str, lesson: str) -> None:
    """Replace a memory's lesson, and the words that it is found by."""
    found = session.query("UPDATE memories SET lesson = ? WHERE id = ? RETURNING seq, tags", lesson, id)
    if not found:
        raise missing(id)
    [(seq, tags)] = found
    adding.index_text(session, seq, tags, lesson)


def revise(session: Session, batch: Batch) -> None:
    """Replace the data of the batch's one memory and, if it has a trace, all that a verifier said of it."""
    id, trace = batch["id"][0], batch["trace"][0]
    amend(session, id, data=batch["data"][0])
    labelled = "SELECT 1 FROM memories WHERE id = ? AND source <> 'verifier'"
    corrected = "SELECT 1 FROM attempts WHERE memory = ? AND corrected_at IS NOT NULL"
    if trace and not session.query(f"{labelled} UNION {corrected}", id, id):
        for table in ("traces", "images", "attempts"):
            session.query(f"DELETE FROM {table} WHERE memory = ?", id)
        amend(session, id, success=batch["success"][0], has_trace=1)
        rewrite(session, id, batch["lesson"][0])
        adding.attach(session, id, trace, batch["images"][0] or {})


def relabel(session: Session, id: str, success: int | None, time: float | None = None) -> None:
    """Override a memory's outcome with a label. A write that the first release queued has no time."""
    _override(session, id, success, clocks.time() if time is None else time)
    follow_label(session, id)


def unlabel(session: Session, id: str) -> None:
    """Bring back the measured outcome from under a label."""
    found = session.query("SELECT relabelled_at FROM memories WHERE id = ?", id)
    if not found:
        raise missing(id)
    if found[0][0] is not None:
        _restore(session, id)
        follow_label(session, id)


def follow_label(session: Session, episode: str) -> None:
    """Recompute all that an episode taught from its present label. Earlier labels have no effect."""
    attempts.follow_label(session, episode)
    trials.follow_label(session, episode)
    label = Label.overruling(session, episode)
    for id in _corrections_from(session, episode):
        if label and label.said != 1:
            _override(session, id, label.said, None)
        else:
            _restore(session, id)


def _override(session: Session, id: str, success: int | None, time: float | None) -> None:
    keep = "UPDATE memories SET measured = success, measured_by = source WHERE id = ? AND measured_by IS NULL"
    session.query(keep, id)
    amend(session, id, success=success, source="person", relabelled_at=time)


def _restore(session: Session, id: str) -> None:
    """Undo `_override`, if it was done."""
    kept = "SELECT measured, measured_by FROM memories WHERE id = ? AND measured_by IS NOT NULL"
    for success, by in session.query(kept, id):
        amend(session, id, success=success, source=by, measured=None, measured_by=None, relabelled_at=None)


def _corrections_from(session: Session, episode: str) -> Iterator[str]:
    """The ids of the corrections that an episode found, but for those with a label of their own."""
    for id in (f"{episode}-{number}" for number in count()):
        found = session.query("SELECT data, relabelled_at FROM memories WHERE id = ?", id)
        if not found or json.loads(found[0][0] or "{}").get("episode") != episode:
            return
        if found[0][1] is None:
            yield id


def retire(session: Session, id: str, superseded_by: str | None) -> None:
    """Mark a memory as never to be recalled."""
    if superseded_by and not session.query("SELECT 1 FROM memories WHERE id = ?", superseded_by):
        raise missing(superseded_by)
    amend(session, id, retired=1, superseded_by=superseded_by)


def cards(session: Session, waiting: Sequence[CardRow], keep: int | None) -> None:
    """Store decision cards, and drop all but the newest `keep`."""
    # Retention counts by `seq`, and an insert that is skipped only for its conflict would use one up.
    new = "SELECT ?, ?, ?, ? WHERE NOT EXISTS (SELECT 1 FROM cards WHERE id = ?) ON CONFLICT DO NOTHING"
    session.many(f"INSERT INTO cards (id, time, episode, body) {new}", [(*row, row[0]) for row in waiting])
    if keep is not None:
        session.query("DELETE FROM cards WHERE seq <= (SELECT max(seq) FROM cards) - ?", keep)


def amend(session: Session, id: str, **columns: Any) -> None:
    """Change which gates a memory passes. The revision tells each process's index."""
    [(columns["revision"],)] = session.query("UPDATE store SET revision = revision + 1 RETURNING revision")
    assignments = ", ".join(f"{name} = ?" for name in columns)
    if not session.query(
        f"UPDATE memories SET {assignments} WHERE id = ? RETURNING seq", *columns.values(), id
    ):
        raise missing(id)


_REPEATABLE = pin, add, cards, trials.feedback
OVERWRITING = {one.__name__: one for one in (rewrite, revise, relabel, unlabel, retire, correct_verdict)}
"""A late repeat of these could undo someone else's write, so the store keeps a receipt for each."""
WRITES: dict[str, Callable[..., Any]] = {**OVERWRITING, **{one.__name__: one for one in _REPEATABLE}}
