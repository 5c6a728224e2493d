"""One connection to a SQLite file, and its errors in plain words."""

import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Final

from groundmem.memory.storage.schema import DatabaseError, UnavailableError, UnreachableError, damaged

BUSY_SECONDS = 120.0
"""How long a caller who must wait for a lock does so."""

_CAUSES: dict[str, tuple[type[DatabaseError], str]] = {
    "disk is full": (UnavailableError, "cannot grow: the disk is full. Free some space; nothing was changed"),
    "I/O error": (
        UnavailableError,
        "cannot be read or written: the disk is full or failing. Nothing was changed",
    ),
    "locked": (UnavailableError, "is locked by another writer. Let that program finish, or stop it"),
    "readonly": (
        UnavailableError,
        "cannot be written. Check its permissions, or open it with read_only=True",
    ),
    "unable to open": (
        UnavailableError,
        "cannot be opened. Check that its folder exists and may be written to",
    ),
    "not a database": (DatabaseError, "is not a groundmem store. Give the path of one, or a new path"),
    "malformed": (DatabaseError, "is damaged. Restore a backup"),
    "no such": (DatabaseError, "is damaged: a table or column is missing. Restore a backup"),
}


class SQLiteConnection(sqlite3.Connection):
    """A `Session` on SQLite."""

    dialect: Final = "sqlite"
    _patience = BUSY_SECONDS

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        try:
            return self.execute(sql, parameters).fetchall()
        except sqlite3.OperationalError as error:
            if "Could not decode" in str(error):
                raise damaged("a row", ValueError("its text is not UTF-8")) from error
            raise

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.executemany(sql, rows)

    def set_patience(self, seconds: float) -> None:
        """How long its statements wait for another connection's lock."""
        if seconds != self._patience:
            self.execute(f"PRAGMA busy_timeout = {1000 * seconds:.0f}")
            self._patience = seconds


def explained(path: Path, message: str) -> DatabaseError:
    """Our error for one of SQLite's messages. Its class says whether waiting may help."""
    known = (cause for sign, cause in _CAUSES.items() if sign in message)
    kind, text = next(known, (DatabaseError, f"failed: {message}"))
    return kind(f"{path} {text}.")


def gone(path: Path) -> UnreachableError:
    """The error for a file that is no longer where it was opened."""
    return UnreachableError(f"{path} was moved, deleted or replaced while in use. Put a store there again.")
