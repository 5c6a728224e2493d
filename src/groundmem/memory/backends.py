"""Which back end a location names."""

import os
import re

from groundmem.errors import StoreError
from groundmem.memory import checks
from groundmem.memory.schema import Backend
from groundmem.memory.sqlite import SQLite


def is_server(location: object) -> bool:
    return isinstance(location, str) and location.startswith(("postgresql://", "postgres://"))


def connect(location: str | os.PathLike[str], *, read_only: bool = False, seed: int = 0) -> Backend:
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise checks.refuse("The store", location, "a path or a postgresql:// URL")
    location = os.fspath(location)
    if scheme := re.match(r"([a-z][a-z0-9+]+):/", location):
        raise StoreError(f"A store is a path or a postgresql:// URL, not {scheme[1]}:.")
    return SQLite(location, read_only=read_only, seed=seed)
