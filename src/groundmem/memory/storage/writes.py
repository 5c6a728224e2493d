"""Every routine change to a store. Each may be repeated without effect, so a queue can safely retry it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from groundmem.errors import StoreError
from groundmem.memory.feedback import trials
from groundmem.memory.feedback.cards import CardRow
from groundmem.memory.storage.batch import Batch
from groundmem.memory.storage.schema import Header, Session, marks

ATTACHED = ("trace", "images")


def pin(session: Session, encoder: str | None, key_size: int | None) -> None:
    """Refuse keys that do not fit the store; the first to come decide what fits."""
    header = Header.read(session)
    if (encoder and not header.encoder) or (key_size and not header.key_size):
        session.query("UPDATE store SET format = format")  # waits for any other writer who is pinning
        Header.read(session).admit(encoder, key_size)
        session.query(
            "UPDATE store SET encoder = coalesce(encoder, ?), key_size = coalesce(key_size, ?)",
            encoder,
            key_size,
        )
    header.admit(encoder, key_size)


def admit(session: Session, encoder: str | None, batch: Batch) -> None:
    if key_size := next((len(key) for key in batch["key"] if key is not None), None):
        pin(session, encoder, key_size)


def add(session: Session, encoder: str | None, batch: Batch) -> None:
    admit(session, encoder, batch)
    seen = set()
    for id, trace, images in zip(batch["id"], batch["trace"], batch["images"], strict=True):
        if (
            (trace or images)
            and id not in seen
            and not session.query("SELECT 1 FROM memories WHERE id = ?", id)
        ):
            attach(session, id, trace, images or {})
        seen.add(id)
    columns = [name for name in batch if name not in ATTACHED]
    session.many(
        f"INSERT INTO memories ({', '.join(columns)}) VALUES ({marks(len(columns))}) ON CONFLICT DO NOTHING",
        zip(*(batch[name] for name in columns), strict=True),
    )


def attach(session: Session, id: str, trace: str | None, images: Mapping[str, bytes]) -> None:
    if trace:
        session.query("INSERT INTO traces VALUES (?, ?) ON CONFLICT DO NOTHING", id, trace)
    for name, jpeg in images.items():
        session.query("INSERT INTO images VALUES (?, ?, ?) ON CONFLICT DO NOTHING", id, name, jpeg)


def rewrite(session: Session, id: str, lesson: str) -> None:
    if not session.query("UPDATE memories SET lesson = ? WHERE id = ? RETURNING seq", lesson, id):
        raise missing(id)


def relabel(session: Session, id: str, success: int | None) -> None:
    amend(session, id, success=success, source="person")
    trials.overrule(session, id, success)


def retire(session: Session, id: str, superseded_by: str | None) -> None:
    if superseded_by and not session.query("SELECT 1 FROM memories WHERE id = ?", superseded_by):
        raise missing(superseded_by)
    amend(session, id, retired=1, superseded_by=superseded_by)


def cards(session: Session, rows: Sequence[CardRow], keep: int | None) -> None:
    session.many(
        "INSERT INTO cards (id, time, episode, body) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows
    )
    if keep is not None:
        session.query("DELETE FROM cards WHERE seq <= (SELECT max(seq) FROM cards) - ?", keep)


def missing(id: object) -> StoreError:
    return StoreError(f"There is no memory {id!r} in this store.")


def amend(session: Session, id: str, **columns: Any) -> None:
    """Change which gates a memory passes. The revision tells each process's index."""
    [(columns["revision"],)] = session.query("UPDATE store SET revision = revision + 1 RETURNING revision")
    assignments = ", ".join(f"{name} = ?" for name in columns)
    if not session.query(
        f"UPDATE memories SET {assignments} WHERE id = ? RETURNING seq", *columns.values(), id
    ):
        raise missing(id)


WRITES: dict[str, Callable[..., None]] = {
    write.__name__: write for write in (pin, add, rewrite, relabel, retire, cards, trials.feedback)
}
