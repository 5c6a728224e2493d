"""The two databases that can hold a store, and which of them a location names."""

import os
import re

from groundmem.errors import StoreError, require
from groundmem.memory import checks
from groundmem.memory.storage.backend import Backend
from groundmem.memory.storage.sqlite import SQLite

_ADDRESS = re.compile(r"(?i)^\s*[a-z][a-z0-9+:]+:/|(?:^|[\s;])(?:host|hostaddr|dbname|password)\s*=")


def is_address(location: str | os.PathLike[str]) -> bool:
    """Whether it is any URL or connection string. As a file's name, that would show its password."""
    return bool(_ADDRESS.search(os.fspath(location)))


def connect(location: str | os.PathLike[str], *, read_only: bool = False, seed: int = 0) -> Backend:
    """The back end for a path, a URL or ":memory:"."""
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise checks.refuse("The store", location, "a path or a postgresql:// URL")
    location = os.fspath(location)
    if location.startswith(("postgresql://", "postgres://")):
        require("psycopg", "postgres")
        require("pgvector", "postgres")
        from groundmem.memory.storage.postgres import Postgres

        return Postgres(location, read_only=read_only)
    if is_address(location):
        raise StoreError("A store is a path, or a URL given as text: postgresql://user@host:port/database.")
    return SQLite(location, read_only=read_only, seed=seed)
