"""Settings that users write in files: typed, checked, and refused with the place of the fault."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from groundmem.errors import Error

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_BYTES = 4 << 20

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
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    if not text.strip():
        raise error(f"{path} is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_settings(path: Path, error: type[Error]) -> dict[str, Any]:
    """Read a TOML file, or a JSON file if it is named so."""
    text = read_text(path, error)
    language = "JSON" if path.suffix.lower() == ".json" else "TOML"
    try:
        settings = json.loads(text) if language == "JSON" else tomllib.loads(text)
    except (ValueError, RecursionError) as cause:
        raise error(f"{path} is not valid {language}: {cause}") from cause
    if not isinstance(settings, dict):
        raise error(f"{path} must hold named fields, not a {type(settings).__name__}.")
    return settings


def convert(settings: Mapping[str, Any], kind: type[T], origin: object, error: type[Error]) -> T:
    """Check `settings` against the record `kind`. `origin` says in errors where they came from."""
    try:
        return msgspec.convert(settings, kind)
    except msgspec.ValidationError as cause:
        raise error(f"{origin}: {str(cause).replace('`$.', '`')}") from cause


def check_version(settings: Mapping[str, Any], newest: int, origin: object, error: type[Error]) -> None:
    version = settings.get("version", newest)
    if type(version) is not int or version < 1:
        raise error(f"{origin}: version must be a whole number from 1, not {version!r}.")
    if version > newest:
        raise error(f"{origin} has format version {version}; this groundmem reads {newest}. Upgrade it.")
