"""The tables, the same in SQLite and PostgreSQL, and the migrations that bring an old store up to date."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from groundmem.errors import StoreError
from groundmem.memory import words
from groundmem.memory.database import Session
from groundmem.memory.tables import adding

TABLES = """
CREATE TABLE store (
    format INTEGER NOT NULL, encoder TEXT, key_size INTEGER, frozen TEXT,
    epoch BIGINT NOT NULL DEFAULT 0, revision BIGINT NOT NULL DEFAULT 0, indexed BIGINT NOT NULL DEFAULT 0
);
CREATE TABLE memories (
    seq {serial}, id TEXT NOT NULL UNIQUE, time DOUBLE PRECISION NOT NULL,
    success INTEGER, source TEXT NOT NULL, utility DOUBLE PRECISION NOT NULL, risk DOUBLE PRECISION NOT NULL,
    retired INTEGER NOT NULL DEFAULT 0, superseded_by TEXT, revision BIGINT NOT NULL DEFAULT 0,
    has_trace INTEGER NOT NULL, environment TEXT NOT NULL, tags TEXT NOT NULL,
    state {vector}, key {vector}, data TEXT, lesson TEXT NOT NULL
);
CREATE INDEX memories_amended ON memories (revision) WHERE revision > 0;
CREATE TABLE traces (memory TEXT PRIMARY KEY, trace TEXT NOT NULL);
CREATE TABLE images (memory TEXT, name TEXT, jpeg {bytes} NOT NULL, PRIMARY KEY (memory, name));
CREATE TABLE cards (
    seq {serial}, id TEXT NOT NULL UNIQUE, time DOUBLE PRECISION NOT NULL, episode TEXT, body {bytes} NOT NULL
);
CREATE INDEX cards_by_episode ON cards (episode) WHERE episode IS NOT NULL;
CREATE TABLE outcomes (
    decision TEXT PRIMARY KEY, episode TEXT, success INTEGER, plan_changed INTEGER, final INTEGER NOT NULL
);
CREATE INDEX outcomes_by_episode ON outcomes (episode) WHERE episode IS NOT NULL;
CREATE TABLE trials (
    decision TEXT NOT NULL, memory TEXT NOT NULL, goal TEXT NOT NULL, environment TEXT NOT NULL,
    time DOUBLE PRECISION NOT NULL, age DOUBLE PRECISION NOT NULL, weight DOUBLE PRECISION NOT NULL,
    success INTEGER, harmed INTEGER, PRIMARY KEY (decision, memory)
);
CREATE INDEX trials_by_memory ON trials (memory, goal, time, weight, success, harmed);
CREATE INDEX trials_by_environment ON trials (environment, time, decision, age, weight, success);
CREATE TABLE environments (
    name TEXT PRIMARY KEY, half_life DOUBLE PRECISION, shifted_at DOUBLE PRECISION, outcomes BIGINT NOT NULL
)
"""
"""Format 1."""

ADDED_IN_FORMAT_2 = """
ALTER TABLE memories ADD x DOUBLE PRECISION;
ALTER TABLE memories ADD y DOUBLE PRECISION;
ALTER TABLE memories ADD z DOUBLE PRECISION;
ALTER TABLE memories ADD relabelled_at DOUBLE PRECISION;
ALTER TABLE memories ADD digest BIGINT;
CREATE INDEX memories_by_place ON memories ((CAST(4 * x AS BIGINT)), y, x, z, time) WHERE x IS NOT NULL;
CREATE INDEX memories_by_text ON memories (digest, time) WHERE digest IS NOT NULL;
CREATE TABLE meanings (seq {serial}, digest BIGINT NOT NULL UNIQUE, code {bytes} NOT NULL);
CREATE TABLE unencoded (digest BIGINT PRIMARY KEY, seq BIGINT NOT NULL);
CREATE INDEX unencoded_in_order ON unencoded (seq);
CREATE TABLE tasks (digest BIGINT PRIMARY KEY, task TEXT, embodiment TEXT, preset TEXT);
CREATE TABLE attempts (
    memory TEXT NOT NULL, number INTEGER NOT NULL, time DOUBLE PRECISION NOT NULL,
    kind TEXT NOT NULL, subgoal TEXT NOT NULL, hand TEXT NOT NULL, object TEXT, target TEXT, relation TEXT,
    reason TEXT NOT NULL, object_words TEXT NOT NULL, target_words TEXT NOT NULL,
    verdict TEXT NOT NULL, judged TEXT NOT NULL, deciding INTEGER NOT NULL, frame BIGINT NOT NULL, image TEXT,
    hand_x DOUBLE PRECISION, hand_y DOUBLE PRECISION, hand_z DOUBLE PRECISION, corrected_at DOUBLE PRECISION,
    PRIMARY KEY (memory, number)
);
CREATE INDEX attempts_by_time ON attempts (time);
CREATE TABLE IF NOT EXISTS receipts (id TEXT PRIMARY KEY)
"""

ADDED_IN_FORMAT_3 = """
ALTER TABLE memories ADD measured INTEGER;
ALTER TABLE memories ADD measured_by TEXT;
ALTER TABLE outcomes ADD measured INTEGER;
UPDATE outcomes SET measured = success;
ALTER TABLE environments ADD last_shift DOUBLE PRECISION;
UPDATE environments SET last_shift = shifted_at
"""
"""`success` and `source` are as they stand. What a person's label covers is kept in `measured`."""

_TYPES = {
    "sqlite": {"serial": "INTEGER PRIMARY KEY AUTOINCREMENT", "vector": "BLOB", "bytes": "BLOB"},
    "postgres": {
        "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        "vector": "vector",
        "bytes": "BYTEA",
    },
}


def define(session: Session, statements: str) -> None:
    """Run statements that name `{serial}`, `{vector}` and `{bytes}` for the database's own types."""
    for statement in statements.format(**_TYPES[session.dialect]).split(";"):
        session.query(statement)


def create(session: Session) -> None:
    """An empty store of format 1, which the migrations then bring up to date."""
    define(session, TABLES)
    session.query("INSERT INTO store (format) VALUES (1)")


def _add_search(session: Session) -> None:
    define(session, ADDED_IN_FORMAT_2)
    for statement in words.TABLE[session.dialect]:
        session.query(statement)


def _keep_measurements(session: Session) -> None:
    """Format 3 also splits text into words differently."""
    define(session, ADDED_IN_FORMAT_3)
    adding.derive_all(session)


MIGRATIONS: list[Callable[[Session], None]] = [_add_search, _keep_measurements]
"""The first turns format 1 into 2, and so on. A new store is made in format 1 and goes through them all."""


def read_format(session: Session, name: str, newest: int) -> int:
    """The store's format. One that is later than `newest` is refused."""
    [(found,)] = session.query("SELECT max(format) FROM store")
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise StoreError(f"{name} has format {found}, but this groundmem reads {newest}. Upgrade groundmem.")
    return found


def is_outdated(session: Session, name: str) -> bool:
    """Whether a migration is due. A store from a later release is refused."""
    return read_format(session, name, len(MIGRATIONS) + 1) <= len(MIGRATIONS)


def migrate(writing: AbstractContextManager[Session], name: str) -> None:
    """Every step and the new number commit together, so a crash leaves the old format whole."""
    with writing as session:
        session.take_turn("learning")  # The format is read again, since another process may have been first.
        for step in MIGRATIONS[read_format(session, name, len(MIGRATIONS) + 1) - 1 :]:
            step(session)
        session.query("UPDATE store SET format = ?", len(MIGRATIONS) + 1)
