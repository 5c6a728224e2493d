"""The searched parts of every memory as arrays, with keys at a byte a value, and the gates over them."""

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import msgspec
import numkong
import numpy as np
from numpy.typing import NDArray

from groundmem.memory.checks import MAX_MAGNITUDE
from groundmem.memory.database import DAMAGE
from groundmem.memory.gates import Allowed, Between, Gate
from groundmem.memory.records import Floats, Tag

Rows = NDArray[np.integer]
"""Positions in the index."""

CHUNK = 512
"""Rows gathered at a time: few enough to still be in the cache when they are multiplied."""
LONG_RUN = 100
"""Rows that lie side by side in runs of this length are quicker to multiply where they lie."""

Block = dict[str, NDArray[Any]]
"""Some rows of each column. A column that none of them has a value for is left out."""

Mask = NDArray[np.bool_]

FAILURE, SUCCESS, UNKNOWN, RETIRED, DAMAGED = range(5)
STATUS = f"CASE WHEN retired = 1 THEN {RETIRED} ELSE coalesce(success, {UNKNOWN}) END"
SELECT = f"SELECT seq, time, {STATUS}, CAST(tags AS BLOB), state, key FROM memories"
_Row = tuple[int, float, Annotated[int, msgspec.Meta(ge=0, le=DAMAGED)], bytes, bytes | None, bytes | None]
_decode_tags = msgspec.json.Decoder(dict[str, Tag]).decode

Test = Callable[[NDArray[Any]], Mask]

SAMPLED_ROWS = 400
"""How many rows are tested to tell how wide a gate is. A wrong guess costs only time."""


class Probe(NamedTuple):
    """A query of unit length, nearly `bytes * scale`. For one key, `Codes.of` takes twice as long."""

    bytes: NDArray[np.int8]
    scale: float

    @classmethod
    def of(cls, key: Floats) -> "Probe":
        """Round a key to a byte a value."""
        rounded = np.rint(key * (127 / float(np.abs(key).max())))
        return cls(rounded.astype(np.int8)[None], 1 / math.sqrt(rounded @ rounded))


class Codes(NamedTuple):
    """Unit vectors, each nearly `bytes * scale`. A row without a key has scale 0."""

    bytes: NDArray[np.int8]
    scale: Floats

    @classmethod
    def of(cls, keys: Floats) -> "Codes":
        """Round each row's direction to a byte a value."""
        rounded = np.abs(keys)
        peak = np.maximum(rounded.max(axis=1, keepdims=True), 1e-30)
        np.rint(np.multiply(keys, 127 / peak, out=rounded), out=rounded)
        # Scaling by the code's own length cancels most of the rounding error between near keys.
        length = np.sqrt(np.einsum("ij,ij->i", rounded, rounded))
        return cls(rounded.astype(np.int8), ((length > 0) / np.maximum(length, 1)).astype(np.float32))

    def take(self, rows: Rows) -> "Codes":
        """A copy of these rows."""
        return Codes(self.bytes.take(rows, axis=0), self.scale.take(rows))

    def decode(self) -> Floats:
        """The unit vectors, but for rounding."""
        return self.bytes * self.scale[:, None]

    def cosines(self, query: Probe, rows: Rows) -> Floats:
        """Of the query with each of these rows."""
        dots = np.empty((1, len(rows)), np.float32)
        breaks = (rows[1:] - rows[:-1] != 1).nonzero()[0]
        if in_runs := LONG_RUN * (len(breaks) + 1) <= len(rows):
            starts = [0, *(breaks + 1).tolist()]
        else:
            starts = list(range(0, len(rows), CHUNK))
        for start, stop in pairwise([*starts, len(rows)]):
            part = rows[start:stop]
            matrix = self.bytes[part[0] : part[-1] + 1] if in_runs else self.bytes.take(part, axis=0)
            numkong.cdist(query.bytes, matrix, metric="dot", out=dots[:, start:stop])
        return dots.ravel() * self.scale.take(rows) * np.float32(query.scale)

    def sweep(self, query: Probe) -> Floats:
        """The cosines of all rows."""
        dots = np.empty((1, len(self.scale)), np.float32)
        numkong.cdist(query.bytes, self.bytes, metric="dot", out=dots)
        return dots.ravel() * self.scale * np.float32(query.scale)


class Columns:
    """Rows are appended, or moved into new arrays, so another thread may go on using its views.

    The column `added` has each row's number in the order added, and `place` is its inverse.
    """

    def __init__(self) -> None:
        self.size = 0
        self._capacity = 0
        self._arrays: Block = {}
        self._plan = np.empty(0, int)

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name][: self.size]

    @property
    def codes(self) -> Codes:
        """The keys."""
        return Codes(self["code"], self["scale"])

    def view(self) -> Block:
        """Every column as it is now. Later rows do not show in it."""
        return {name: self[name] for name in self._arrays}

    def reserve(self, rows: int) -> None:
        """Room to spare costs nothing: pages that are never written take no memory."""
        if rows > self._capacity:
            self._capacity = 2 * rows + 1024
            for name, used in self.view().items():
                self._allocate(name, used)[: self.size] = used

    def append(self, block: Block) -> None:
        """Add rows. A column that they lack is zero for them."""
        rows = slice(self.size, self.size + len(block["seq"]))
        self.reserve(rows.stop)
        added = np.arange(rows.start, rows.stop)
        planned = self._plan[rows]
        place = np.concatenate([planned, added[len(planned) :]])
        for name, values in (block | {"added": added, "place": place}).items():
            array = self._arrays[name] if name in self._arrays else self._allocate(name, values)
            array[rows if name == "place" or not len(planned) else place] = values
        self.size = rows.stop

    def find(self, seq: int) -> int:
        """The row of the memory with this `seq`."""
        return int(self["place"][self["seq"].searchsorted(seq, sorter=self["place"])])

    def arrange(self, order: Rows) -> None:
        """Put the first rows in this order, since memory is read fastest in sequence.

        Done before the rows are loaded, it costs little: each is put straight in its place.
        """
        order = np.concatenate([order, np.arange(len(order), self.size)])
        moved = np.empty_like(order)
        moved[order] = np.arange(len(order))
        if not self.size:
            self._plan = moved
            self.reserve(len(order))
        for name, used in self.view().items():
            values, rows = (moved, used) if name == "place" else (used, order)
            values.take(rows, axis=0, out=self._allocate(name, used)[: self.size], mode="clip")

    def _allocate(self, name: str, like: NDArray[Any]) -> NDArray[Any]:
        self._arrays[name] = np.zeros((self._capacity, *like.shape[1:]), like.dtype)
        return self._arrays[name]


@lru_cache(maxsize=4096)
def fingerprint(value: Tag | None) -> int:
    """63 bits of hash: positive for text, negative for a number, and the same for 1, 1.0 and True."""
    if value is None:
        return 0
    spelling = value if isinstance(value, str) else repr(int(value) if value == int(value) else value)
    bits = int.from_bytes(hashlib.blake2b(spelling.encode(), digest_size=8).digest(), "big") >> 1 or 1
    return bits if isinstance(value, str) else -bits


def to_block(rows: Sequence[Any], key_size: int | None) -> Block:
    """From rows of `SELECT`. One that cannot be read is kept as an empty one, which no gate passes."""
    try:
        return _parsed(rows, key_size)
    except DAMAGE:
        return _parsed([_readable(row, key_size) for row in rows], key_size)


def _readable(row: Any, key_size: int | None) -> Any:
    try:
        _parsed([row], key_size)
    except DAMAGE:
        return row[0], 0.0, RETIRED if row[2] == RETIRED else DAMAGED, b"{}", None, None
    return row


def _parsed(rows: Sequence[Any], key_size: int | None) -> Block:
    seq, time, status, tags, states, keys = zip(*msgspec.convert(rows, list[_Row]), strict=True)
    block: Block = {
        "seq": np.array(seq, np.int64),
        "time": np.array(time, np.float64),
        "status": np.array(status, np.uint8),
        "has key": np.array([key is not None for key in keys]),
    }
    for size in {len(key) for key in keys if key is not None}:
        if size != 4 * (key_size or 0):
            raise ValueError(f"a key has {size} bytes")
        block["code"], block["scale"] = Codes.of(_matrix(keys, size))
    for size in {len(state) for state in states if state}:
        block[f"has state {size // 4}"] = np.array([len(state or b"") == size for state in states])
        block[f"state {size // 4}"] = _matrix(states, size)
    named = list(map(_decode_tags, tags))
    for name in set().union(*named):
        values = [row.get(name) for row in named]
        block[f"tag {name}"] = prints = np.array(list(map(fingerprint, values)), np.int64)
        if (numeric := prints < 0).any():
            block[f"number {name}"] = np.where(numeric, np.array(values, object), 0).astype(np.float64)
    return block


def _matrix(vectors: Sequence[bytes | None], size: int) -> NDArray[np.float32]:
    blank = bytes(size)
    joined = b"".join([one if one and len(one) == size else blank for one in vectors])
    matrix = np.frombuffer(joined, "<f4").reshape(len(vectors), size // 4)
    if not -MAX_MAGNITUDE < matrix.min() <= matrix.max() < MAX_MAGNITUDE:
        raise ValueError("a vector holds NaN or a value that is too large")
    return matrix


class RowFilter:
    """Which rows pass one gate."""

    def __init__(self, columns: Columns, gate: Gate) -> None:
        self._columns = columns
        self._tests: list[tuple[str, Test]] = []
        self.prints: dict[str, list[int]] = {}
        """By column, the fingerprints of which a row must have one."""
        worst = UNKNOWN if gate.unknowns else SUCCESS
        self._tests.append(("status", lambda status: status <= worst))
        if not gate.failures:
            self._tests.append(("status", lambda status: status != FAILURE))
        if (since := gate.since) is not None:
            self._tests.append(("time", lambda time: time >= since))
        for name, allowed in gate.tags.items():
            self._require(name, allowed)

    @cached_property
    def survivors(self) -> float:
        """About how many rows pass."""
        size = self._columns.size
        if size < 1024:
            return size
        return size * np.count_nonzero(self.passes(_sample(size // 1024))) / SAMPLED_ROWS

    def passes(self, rows: Rows | slice, having: str | None = None) -> Mask:
        """`having` names a column of flags that must be set too."""
        mask = self._of_all[rows] if isinstance(rows, slice) else self._test(rows)
        return mask & self._columns[having][rows] if having else mask

    @cached_property
    def _of_all(self) -> Mask:
        return self._test(slice(None))

    def _test(self, rows: Rows | slice) -> Mask:
        mask, *others = (test(self._columns[name][rows]) for name, test in self._tests)
        for other in others:
            mask &= other
        return mask

    def _require(self, name: str, allowed: Allowed) -> None:
        tag, number = f"tag {name}", f"number {name}"
        if isinstance(allowed, Between) and number in self._columns:
            low, high = allowed.ends
            self._tests.append((number, lambda numbers: (numbers >= low) & (numbers <= high)))
            self._tests.append((tag, lambda prints: prints < 0))
        elif not isinstance(allowed, Between) and tag in self._columns:
            self.prints[tag] = wanted = [fingerprint(value) for value in allowed]
            if len(wanted) == 1:
                self._tests.append((tag, lambda prints: prints == wanted[0]))
            else:
                self._tests.append((tag, lambda prints: np.isin(prints, np.array(wanted, np.int64))))
        elif isinstance(allowed, Between) or None not in allowed:
            self._tests.append(("status", lambda status: np.zeros(len(status), bool)))


@lru_cache(maxsize=8)
def _sample(thousands: int) -> Rows:
    return np.sort(np.random.default_rng(0).integers(1024 * thousands, size=SAMPLED_ROWS))
