"""Selectors say where in an observation a number lies.

gripper_width                   a key
images.cam_high                 a key inside a key
eef_state[0:3]                  a slice
2 * observation/state[7]        scaled
state[6] - state[7]             combined; the sign has a space on each side
1.0 - closedness                a constant, which is written with a decimal point
x, y, z                         joined into one vector
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from groundmem.errors import ObservationError
from groundmem.frame import Observation, Vector

_TERM = re.compile(
    r"(?:(?P<scale>-?\d+(?:\.\d+)?(?:e-?\d+)?) *\* *)?(?P<key>[^\[\]*,]+?)"
    r"(?:\[(?:(?P<index>-?\d+)|(?P<start>-?\d+)?:(?P<stop>-?\d+)?)\])?"
)


class _Term(NamedTuple):
    scale: float
    key: str | None
    """None for a constant."""
    columns: slice


@lru_cache(maxsize=1024)
def parse(selector: str) -> tuple[tuple[_Term, ...], ...]:
    """The selector as a list of sums."""
    sums = []
    for part in selector.split(","):
        pieces = ["+", *re.split(r" +([+-]) +", part.strip())]
        sums.append(tuple(map(_parse_term, pieces[::2], pieces[1::2])))
    return tuple(sums)


def _parse_term(sign: str, text: str) -> _Term:
    if re.fullmatch(r"\d+\.\d+", text):
        return _Term(float(sign + text), None, slice(None))
    match = _TERM.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is no selector; write one such as 'state[6]' or 'x, y, z'")
    index, start, stop = (None if n is None else int(n) for n in match.group("index", "start", "stop"))
    columns = slice(start, stop) if index is None else slice(index, index + 1 or None)
    return _Term(float(sign + "1") * float(match["scale"] or 1), match["key"], columns)


def lookup(observation: Observation, key: str) -> Any:
    """The value under `key`, or None. A dot in the key may step into a nested mapping."""
    if key in observation:
        return observation[key]
    outer, _, inner = key.partition(".")
    nested = observation.get(outer)
    return lookup(nested, inner) if inner and isinstance(nested, Mapping) else None


def select(observation: Observation, selectors: Sequence[str], rows: int = 1) -> Vector | None:
    """Evaluate the first selector whose keys all came, as (rows, width).

    With `rows` above 1 the values are a recording's whole columns.
    """
    for selector in selectors:
        sums = parse(selector)
        if all(lookup(observation, term.key) is not None for terms in sums for term in terms if term.key):
            try:
                parts = [reduce(add, [_read(observation, term, rows) for term in terms]) for terms in sums]
            except (TypeError, ValueError) as cause:
                raise ObservationError(f"Cannot read {selector!r} as numbers: {cause}.") from cause
            return np.concatenate(parts, axis=1)  # A copy, since callers reuse their arrays.
    return None


def _read(observation: Observation, term: _Term, rows: int) -> Vector:
    if term.key is None:
        return np.full((rows, 1), term.scale)
    values = np.asarray(lookup(observation, term.key), dtype=np.float64).reshape(rows, -1)
    chosen = values[:, term.columns]
    if not chosen.size or (term.columns.stop or 0) > values.shape[1]:
        raise ValueError(f"{term.key!r} holds only {values.shape[1]} values")
    return chosen if term.scale == 1 else term.scale * chosen


def describe_keys(observation: Observation, limit: int = 40) -> str:
    """An observation's first keys, for an error message."""
    names = []
    for key, value in observation.items():
        names += [f"{key}.{inner}" for inner in value] if isinstance(value, Mapping) else [str(key)]
    return ", ".join(names[:limit]) + (", ..." if len(names) > limit else "") or "none"
