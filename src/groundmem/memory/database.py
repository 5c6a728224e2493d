"""What both databases offer a store: transactions, their errors, and the packing of arrays."""

import os
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, Protocol

import msgspec
import numpy as np

from groundmem.errors import StoreError
from groundmem.memory.gates import Gate, Query

LATER_COLUMNS = {"x": 2, "y": 2, "z": 2, "relabelled_at": 2, "measured": 3, "measured_by": 3}
"""The columns of `memories` that are not derived and that format 1 lacks, with the format that added each."""

Dialect = Literal["sqlite", "postgres"]
"""Which database it is, for the little SQL that differs."""
PAGE = 1000
"""Rows that are read by one statement, where all of a table is."""
UNNAMED = ""
"""The encoder of a program that gave no label, and opened a store that had none."""

_ARRAY = 1

_impatient = ContextVar("impatient", default=False)


class DatabaseError(StoreError):
    """The database failed. What was asked of it may have been right."""


class UnavailableError(DatabaseError):
    """It takes no writes for now: it is locked, full or read-only."""


class UnreachableError(UnavailableError):
    """It cannot be read either for now: the server is away, or the file is gone."""


class Filter(NamedTuple):
    """A condition with its parameters. `&` joins two."""

    sql: str = "TRUE"
    parameters: tuple[Any, ...] = ()

    def __and__(self, other: "Filter") -> "Filter":
        return Filter(f"{self.sql} AND {other.sql}", self.parameters + other.parameters)


class Session(Protocol):
    """One transaction. Parameters are written `?`; vectors go in as arrays and come out as float32 bytes."""

    dialect: Dialect

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        """Run one statement, and return all its rows."""

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """Run one statement for each row of parameters."""

    def take_turn(self, name: str) -> None:
        """Wait until no other transaction has taken a turn under this name."""


class Searchable(Protocol):
    """A back end's index, during one transaction."""

    @property
    def damaged(self) -> Set[int]:
        """The `seq` of each memory that it could not read, and so never finds."""

    def nearest(self, query: Query, gate: Gate, count: int) -> list[int]:
        """The `seq` of the most similar memories that pass the gate, and of any too close to tell apart."""


class Header(NamedTuple):
    """The one row of `store`."""

    encoder: str | None
    key_size: int | None
    frozen: str | None

    @classmethod
    def read(cls, session: Session) -> "Header":
        """As it is in this transaction."""
        return cls(*session.query("SELECT encoder, key_size, frozen FROM store")[0])

    def admit(self, encoder: str | None, key_size: int | None = None) -> None:
        """Refuse keys that cannot be compared with the stored ones."""
        if encoder == UNNAMED and self.encoder:
            raise StoreError(
                f"The store's keys now come from {self.encoder!r}, and did not when it was opened. "
                "Use that encoder, and open the store again."
            )
        if encoder and encoder != self.encoder and (self.encoder or self.key_size):
            made_by = repr(self.encoder) if self.encoder else "an encoder that was not named"
            raise StoreError(
                f"The store's keys come from {made_by}, not {encoder!r}. "
                "Use that encoder, or convert the store with `groundmem memory reembed`."
            )
        if key_size and self.key_size and key_size != self.key_size:
            raise StoreError(
                f"The key has {key_size} values, but the store's keys have {self.key_size}. "
                "Use the encoder that made them."
            )


def format_of(session: Session) -> int:
    """A frozen or read-only store is not migrated, so readers must know which tables it has."""
    return int(session.query("SELECT format FROM store")[0][0])


def later_columns(session: Session) -> str:
    """`LATER_COLUMNS` for a SELECT, with NULL for those that this store lacks."""
    found = format_of(session)
    return ", ".join(name if added <= found else "NULL" for name, added in LATER_COLUMNS.items())


DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, msgspec.MsgspecError)
"""What decoding a damaged row may raise. SQLite lets any column hold anything."""


def damaged(what: str, error: Exception) -> DatabaseError:
    """The error for a row, such as "memory 'a'", that cannot be read."""
    return DatabaseError(f"The store is damaged: {what} cannot be read ({error}). Restore a backup.")


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Within this, any sign of `DAMAGE` is blamed on the stored `what`."""
    try:
        yield
    except DAMAGE as error:
        raise damaged(what, error) from error


def require_same_process(pid: int, store: object) -> None:
    """A forked child shares its parent's connections, and using them would corrupt the store."""
    if os.getpid() != pid:
        raise StoreError(f"{store} was opened before this process was forked. Open it after the fork.")


def marks(count: int) -> str:
    """So many SQL parameters, such as "?,?,?"."""
    return ",".join("?" * count)


def count_rows(session: Session, rows: str, *parameters: Any) -> int:
    """How many there are of `rows`, a table with any clauses."""
    return int(session.query(f"SELECT count(*) FROM {rows}", *parameters)[0][0])


def paged(session: Session, table: str, order: str, columns: str) -> Iterator[list[Any]]:
    """A table's rows, a page at a time, by its unique column `order`."""
    select, limit = f"SELECT {order} AS place, {columns} FROM {table}", f"ORDER BY {order} LIMIT {PAGE}"
    rows = session.query(f"{select} {limit}")
    while rows:
        yield [row[1:] for row in rows]
        rows = session.query(f"{select} WHERE {order} > ? {limit}", rows[-1][0])


def _encode_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    header = msgspec.msgpack.encode((value.dtype.str, value.shape))
    return msgspec.msgpack.Ext(_ARRAY, bytes([len(header)]) + header + value.tobytes())


def _decode_array(_code: int, packed: memoryview) -> Any:
    start = 1 + packed[0]
    dtype, shape = msgspec.msgpack.decode(packed[1:start])
    return np.frombuffer(bytes(packed[start:]), dtype).reshape(shape)


def pack(value: object) -> bytes:
    """As MessagePack, arrays included."""
    return msgspec.msgpack.encode(value, enc_hook=_encode_array)


def unpack(packed: bytes) -> Any:
    """Arrays come back read-only."""
    return msgspec.msgpack.decode(packed, ext_hook=_decode_array)


@contextmanager
def impatient() -> Iterator[None]:
    """Within this, a write that cannot be made soon goes to the outbox, and such a read raises."""
    token = _impatient.set(True)
    try:
        yield
    finally:
        _impatient.reset(token)


is_impatient = _impatient.get
"""Whether the caller is within `impatient`."""
