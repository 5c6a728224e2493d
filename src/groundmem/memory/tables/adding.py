"""New memories: checked, inserted, and listed in the tables that are derived for searching."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from groundmem.errors import StoreError
from groundmem.memory import checks, words
from groundmem.memory.database import Session, format_of, marks, paged
from groundmem.memory.records import Source
from groundmem.memory.tables import attempts
from groundmem.memory.tables.entries import readable_tags

Batch = dict[str, Any]
"""Columns by name, one value a memory."""

MAX_DATA = 100_000
MAX_ATTACHMENT = 200_000_000

_AT_ONCE = 200
"""Rows in one statement. With their twenty columns, that is well within either database's limit."""


def make_batch(given: Mapping[str, Any], now: float) -> Batch:
    """Check `add_many`'s arguments. Each is None or has one value a row."""
    given = {name: values for name, values in given.items() if values is not None}
    rows = _length(given)
    batch: Batch = {"key": check_keys(given["key"]) if "key" in given else [None] * rows}
    for name, (check, default) in _CHECKS.items():
        default = now if name == "time" else default
        if name == "state" and _is_matrix(given.get(name)):
            batch[name] = checks.vectors("The state", given[name], dimensions=2)
        elif name in given:
            fallback = None if name == "success" else default
            batch[name] = [check(fallback if value is None else value) for value in given[name]]
        else:
            batch[name] = [checks.new_id() for _ in range(rows)] if name == "id" else [check(default)] * rows
    positions = batch.pop("position")
    findable = zip(batch["key"], batch["state"], batch["lesson"], positions, strict=True)
    if any(key is None and state is None and not (text or place) for key, state, text, place in findable):
        raise StoreError("A memory needs a key, a state, a lesson or a position, or nothing could find it.")
    if any(positions):
        batch["x"], batch["y"], batch["z"] = zip(*(one or (None,) * 3 for one in positions), strict=True)
    batch["environment"] = [str(tags.get("environment", "")) for tags in batch["tags"]]
    for environment in set(batch["environment"]):
        checks.text("The tag 'environment'", environment, checks.MAX_NAME)
    batch["tags"] = [msgspec.json.encode(tags).decode() for tags in batch["tags"]]
    batch["has_trace"] = [int(trace is not None) for trace in batch["trace"]]
    return batch


def check_keys(keys: Any) -> Any:
    """A matrix, or a list in which some may be None."""
    if _is_matrix(keys):
        return checks.keys(keys, dimensions=2)
    checked = [checks.key(key) for key in keys]
    if len(sizes := {len(key) for key in checked if key is not None}) > 1:
        raise StoreError(f"The keys differ in size: {sorted(sizes)}. One store holds one size.")
    return checked


def _is_matrix(values: object) -> bool:
    """These are checked whole, which is much quicker than row by row."""
    return isinstance(values, np.ndarray) and values.size > 0 and values.dtype != object


def _length(columns: Mapping[str, Any]) -> int:
    for name, values in columns.items():
        is_column = isinstance(values, Sized) and getattr(values, "ndim", 1) > 0
        if not is_column or isinstance(values, str | Mapping):
            raise checks.refuse(name, values, "a list with one value a row")
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) != 1:
        raise StoreError(f"add_many needs some fields, with one value a row in each; got {lengths}.")
    return max(lengths.values())


def _images(images: object) -> dict[str, bytes] | None:
    if images is None:
        return None
    if not isinstance(images, Mapping):
        raise checks.refuse("images", images, "a dict of names and JPEG bytes")
    for name, jpeg in images.items():
        checks.name("An image's name", name)
        if not isinstance(jpeg, bytes | bytearray) or len(jpeg) > MAX_ATTACHMENT:
            raise checks.refuse(f"The image {name!r}", jpeg, f"at most {MAX_ATTACHMENT:,} bytes of JPEG")
    return {name: bytes(jpeg) for name, jpeg in images.items()}


_CHECKS: dict[str, tuple[Callable[[Any], Any], object]] = {
    "state": (checks.state, None),
    "lesson": (partial(checks.text, "The lesson"), ""),
    "position": (checks.position, None),
    "success": (partial(checks.flag, "success"), True),
    "source": (partial(checks.choice, "source", kind=Source), "environment"),
    "tags": (checks.tags, None),
    "utility": (partial(checks.number, "utility", low=0, high=1), 0.5),
    "risk": (partial(checks.number, "risk", low=0, high=1), 0),
    "time": (partial(checks.number, "time"), None),
    "id": (lambda id: checks.new_id() if id is None else checks.name("The id", id), None),
    "data": (partial(checks.document, "data", limit=MAX_DATA), None),
    "trace": (partial(checks.document, "The trace", limit=MAX_ATTACHMENT), None),
    "images": (_images, None),
}
"""Each field's check and default."""
FIELDS = ("key", *_CHECKS)


def insert(session: Session, columns: Mapping[str, Sequence[Any]]) -> list[str]:
    """Add the rows whose id is new, and return those ids. `columns` has one value a row under each name."""
    ids, tags = columns["id"], columns["tags"]
    decoded = {one: readable_tags(one) for one in set(tags) if '"task"' in one}
    wordings = (decoded.get(one, {}).get("task") for one in tags)
    texts = list(map(words.text_of, wordings, columns["lesson"]))
    rows = list(zip(*columns.values(), map(words.digest, texts), strict=True))
    added: dict[str, int] = {}
    for start in range(0, len(rows), _AT_ONCE):
        some = rows[start : start + _AT_ONCE]
        values = ",".join([f"({marks(len(columns) + 1)})"] * len(some))
        sql = f"INSERT INTO memories ({', '.join(columns)}, digest) VALUES {values} ON CONFLICT DO NOTHING"
        added.update(session.query(f"{sql} RETURNING id, seq", *chain.from_iterable(some)))
    first_texts = dict(zip(reversed(ids), reversed(texts), strict=True))  # An id may come twice.
    words.add(session, {seq: first_texts[id] for id, seq in added.items()})
    _add_tasks(session, decoded.values())
    return list(added)


def attach(session: Session, id: str, trace: str | None, images: Mapping[str, bytes]) -> None:
    """Give a new memory its images and trace."""
    for name, jpeg in images.items():
        session.query("INSERT INTO images VALUES (?, ?, ?) ON CONFLICT DO NOTHING", id, name, jpeg)
    if trace:
        session.query("INSERT INTO traces VALUES (?, ?) ON CONFLICT DO NOTHING", id, trace)
        attempts.add(session, id, trace)


def index_text(session: Session, seq: int, tags: str, lesson: str) -> None:
    """After a memory's lesson has changed."""
    text = words.text_of(readable_tags(tags).get("task"), lesson)
    session.query("DELETE FROM words WHERE rowid = ?", seq)
    session.query("UPDATE memories SET digest = ? WHERE seq = ?", words.digest(text), seq)
    words.add(session, {seq: text})
    # A reader looks only at the end of this list for what is new.
    newest = "UPDATE unencoded SET seq = (SELECT max(seq) FROM memories) WHERE digest = ?"
    session.query(newest, words.digest(text))


def derive_all(session: Session) -> None:
    """Fill the derived tables from the memories and traces. People's labels of attempts stay."""
    session.query("DELETE FROM words")
    for rows in paged(session, "memories", "seq", "seq, id, tags, lesson, has_trace"):
        tags = [readable_tags(row[2]) for row in rows]
        texts = {row[0]: words.text_of(one.get("task"), row[3]) for row, one in zip(rows, tags, strict=True)}
        digests = [(words.digest(text), seq) for seq, text in texts.items() if text]
        session.many("UPDATE memories SET digest = ? WHERE seq = ?", digests)
        words.add(session, texts)
        _add_tasks(session, tags)
        for id in (id for _, id, _, _, has_trace in rows if has_trace):
            for (trace,) in session.query("SELECT trace FROM traces WHERE memory = ?", id):
                attempts.add(session, id, trace)


def list_tasks_anew(session: Session) -> None:
    """After memories were erased, so that their tasks' wordings go too."""
    session.query("DELETE FROM tasks")
    stored = session.query("SELECT DISTINCT tags FROM memories WHERE tags LIKE ?", '%"task"%')
    _add_tasks(session, (readable_tags(tags) for (tags,) in stored))


def _add_tasks(session: Session, all_tags: Iterable[Mapping[str, Any]]) -> None:
    """List the tasks of those of these memories that are episodes."""
    rows = sorted((words.digest(json.dumps(row)), *row) for row in _task_rows(all_tags))
    session.many("INSERT INTO tasks VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)


def tasks_of_family(session: Session, preset: str) -> list[tuple[str, str]]:
    """Each task and embodiment of a preset, and of the profiles that extend it."""
    if format_of(session) == 1:
        stored = session.query("SELECT DISTINCT tags FROM memories WHERE has_trace = 1")
        rows = _task_rows(readable_tags(tags) for (tags,) in stored)
        return sorted({(task, embodiment) for task, embodiment, base in rows if preset in (embodiment, base)})
    return session.query(
        "SELECT DISTINCT task, embodiment FROM tasks WHERE ? IN (embodiment, preset)", preset
    )


def _task_rows(all_tags: Iterable[Mapping[str, Any]]) -> set[tuple[str, ...]]:
    episodes = (tags for tags in all_tags if tags.get("kind") == "episode" and "task" in tags)
    return {tuple(str(tags.get(name, "")) for name in ("task", "embodiment", "extends")) for tags in episodes}
