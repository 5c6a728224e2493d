"""New memories, checked and laid out as the database's columns."""

from collections.abc import Callable, Mapping, Sized
from functools import partial
from typing import Any, get_args

import msgspec
import numpy as np

from groundmem.errors import StoreError
from groundmem.memory import checks
from groundmem.memory.records import Source

Batch = dict[str, Any]
"""Columns by name, one value a memory."""

MAX_DATA = 100_000
MAX_ATTACHMENT = 200_000_000


def make_batch(given: Mapping[str, Any], now: float) -> Batch:
    """Check `add_many`'s arguments. Each is None or has one value a row."""
    rows = _length({name: values for name, values in given.items() if values is not None})
    defaults = {
        "lesson": "",
        "success": True,
        "source": "environment",
        "utility": 0.5,
        "risk": 0,
        "time": now,
    }
    batch: Batch = {"key": [None] * rows if given["key"] is None else check_keys(given["key"])}
    for name, check in _CHECKS.items():
        default = defaults.get(name)
        if name == "state" and _is_matrix(given[name]):
            batch[name] = checks.vectors("The state", given[name], dimensions=2)
        elif given[name] is not None:
            fallback = None if name == "success" else default
            batch[name] = [check(fallback if value is None else value) for value in given[name]]
        elif name == "id":
            batch[name] = [checks.new_id() for _ in range(rows)]
        else:
            batch[name] = [check(default)] * rows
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
        if (
            isinstance(values, str | Mapping)
            or not isinstance(values, Sized)
            or getattr(values, "ndim", 1) < 1
        ):
            raise checks.refuse(name, values, "a list with one value a row")
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) != 1:
        raise StoreError(f"add_many needs some fields, with one value a row in each; got {lengths}.")
    return max(lengths.values())


def _source(value: object) -> object:
    if not isinstance(value, str) or value not in get_args(Source):
        raise checks.refuse("source", value, " or ".join(map(repr, get_args(Source))))
    return checks.name("source", value)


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


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "id": lambda id: checks.new_id() if id is None else checks.name("The id", id),
    "state": checks.state,
    "position": checks.position,
    "lesson": partial(checks.text, "The lesson"),
    "success": partial(checks.flag, "success"),
    "source": _source,
    "tags": checks.tags,
    "utility": partial(checks.number, "utility", low=0, high=1),
    "risk": partial(checks.number, "risk", low=0, high=1),
    "time": partial(checks.number, "time"),
    "data": partial(checks.document, "data", limit=MAX_DATA),
    "trace": partial(checks.document, "The trace", limit=MAX_ATTACHMENT),
    "images": _images,
}
