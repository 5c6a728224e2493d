"""Users' files: settings that are typed and checked, and results that appear only once they are whole."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import msgspec

from groundmem.errors import Error
from groundmem.text import decode

MAX_BYTES = 4 << 20
MAX_DEPTH = 32
"""Tables and lists inside one another."""

# tomllib takes time and memory in the square of a dotted key's parts.
_LONG_KEY = re.compile(rf"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){{{MAX_DEPTH}}}""")

T = TypeVar("T")


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A frozen record that can be read from TOML or JSON. A misspelt field is an error."""


def read_text(path: Path, error: type[Error]) -> str:
    """Read a small text file, however an editor encoded it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as cause:
        raise error(f"Cannot read {path}: {cause.strerror}.") from cause
    if len(data) > MAX_BYTES:
        raise error(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    text = decode(data)
    if not text.strip():
        raise error(f"{path} is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_settings(path: Path, error: type[Error]) -> dict[str, Any]:
    """Read a TOML file, or a JSON file if it is named so."""
    text = read_text(path, error)
    language = "JSON" if path.suffix.lower() == ".json" else "TOML"
    too_deep = f"{path} is nested deeper than the limit of {MAX_DEPTH} levels."
    if language == "TOML" and _LONG_KEY.search(text):
        raise error(too_deep)
    try:
        settings = json.loads(text) if language == "JSON" else msgspec.toml.decode(text)
    except (ValueError, RecursionError, msgspec.DecodeError) as cause:
        raise error(f"{path} is not valid {language}: {cause}") from cause
    if not isinstance(settings, dict):
        raise error(f"{path} must hold named fields, not a {type(settings).__name__}.")
    if _depth(settings) > MAX_DEPTH:
        raise error(too_deep)
    return settings


def _depth(settings: dict[str, Any]) -> int:
    depth = 0
    level: list[Any] = [settings]
    while level:
        depth += 1
        values = (
            value for outer in level for value in (outer.values() if isinstance(outer, dict) else outer)
        )
        level = [value for value in values if isinstance(value, dict | list)]
    return depth


def convert(settings: Mapping[str, Any], kind: type[T], origin: object, error: type[Error]) -> T:
    """Check `settings` against the record `kind`. `origin` says in errors where they came from."""
    try:
        return msgspec.convert(settings, kind)
    except msgspec.ValidationError as cause:
        raise error(f"{origin}: {str(cause).replace('`$.', '`')}") from cause


def read_versioned(path: Path, kind: type[T], newest: int, error: type[Error]) -> T:
    """Read a file that holds one record, of a format up to `newest`."""
    settings = read_settings(path, error)
    check_version(settings, newest, path, error)
    return convert(settings, kind, path, error)


def check_version(settings: Mapping[str, Any], newest: int, origin: object, error: type[Error]) -> None:
    """Raise `error` for a version that is no whole number, or is later than `newest`."""
    version = settings.get("version", newest)
    if type(version) is not int or version < 1:
        raise error(f"{origin}: version must be a whole number from 1, not {version!r}.")
    if version > newest:
        raise error(f"{origin} has format version {version}; this groundmem reads {newest}. Upgrade it.")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A place to write a file or a folder, which moves to `path` once all of it is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".groundmem-", dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(path)
