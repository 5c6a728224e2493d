"""Selectors say where in an observation a number lies.

gripper_width                   a key
images.cam_high                 a key inside a key
eef_state[0:3]                  a slice
state[7 of 8]                   only if the array has that many values
2 * observation/state[7]        scaled
state[6] - state[7]             combined; the sign has a space on each side
1.0 - closedness                a constant, which is written with a decimal point
x, y, z                         joined into one vector
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial, reduce
from itertools import chain
from operator import add
from typing import Any, NamedTuple

import numpy as np

from groundmem.errors import ObservationError
from groundmem.frame import Observation, Vector

_TERM = re.compile(
    r"(?:(?P<scale>-?\d+(?:\.\d+)?(?:e-?\d+)?) *\* *)?(?P<key>[^\[\]*,]+?)"
    r"(?:\[(?:(?P<index>-?\d+)|(?P<start>-?\d+)?:(?P<stop>-?\d+)?)(?: of (?P<width>\d+))?\])?"
)


class _Term(NamedTuple):
    scale: float
    key: str | None
    """None for a constant."""
    columns: slice
    width: int | None = None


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
    numbers = match.group("index", "start", "stop", "width")
    index, start, stop, width = (None if n is None else int(n) for n in numbers)
    columns = slice(start, stop) if index is None else slice(index, index + 1 or None)
    return _Term(float(sign + "1") * float(match["scale"] or 1), match["key"], columns, width)


def lookup(observation: Observation, key: str) -> Any:
    """The value under `key`, or None. A dot in the key may step into a nested mapping."""
    if key in observation:
        return observation[key]
    outer, _, inner = key.partition(".")
    nested = observation.get(outer)
    return lookup(nested, inner) if inner and isinstance(nested, Mapping) else None


def chosen(observation: Observation, selectors: Sequence[str]) -> str | None:
    """The first selector whose keys all came, with the widths that it asks for."""
    came = partial(_came, observation)
    for selector in selectors:
        if all(map(came, chain.from_iterable(parse(selector)))):
            return selector
    return None


def _came(observation: Observation, term: _Term) -> bool:
    if term.key is None:
        return True
    value = lookup(observation, term.key)
    if value is None or term.width is None:
        return value is not None
    return _width(value) == term.width


def _width(value: Any) -> int:
    shape = value.shape if hasattr(value, "shape") else np.array(value, object).shape
    return int(shape[-1]) if shape else 1


def select(observation: Observation, selectors: Sequence[str], rows: int = 1) -> Vector | None:
    """Evaluate the `chosen` selector, as (rows, width).

    With `rows` above 1 the values are a recording's whole columns.
    """
    if not selectors or (selector := chosen(observation, selectors)) is None:
        return None
    try:
        parts = [
            _read(observation, rows, terms[0])
            if len(terms) == 1
            else reduce(add, map(partial(_read, observation, rows), terms))
            for terms in parse(selector)
        ]
    except (TypeError, ValueError) as cause:
        raise ObservationError(f"Cannot read {selector!r} as numbers: {cause}.") from cause
    return np.concatenate(parts, axis=1)  # A copy, since callers reuse their arrays.


def _read(observation: Observation, rows: int, term: _Term) -> Vector:
    if term.key is None:
        return np.full((rows, 1), term.scale)
    values = np.asarray(lookup(observation, term.key), dtype=np.float64).reshape(rows, -1)
    start, stop = term.columns.start, term.columns.stop
    picked = values if start is stop is None else values[:, term.columns]
    if not picked.size or (stop and stop > values.shape[1]):
        raise ValueError(f"{term.key!r} holds only {values.shape[1]} values")
    return picked if term.scale == 1 else term.scale * picked


def describe_misfit(observation: Observation, selectors: Sequence[str]) -> str:
    """For an error message: the first array that came under the right key, but with another width."""
    keys = (term.key for one in selectors for term in parse(one)[0] if term.key and term.width)
    came = ((key, value) for key in keys if (value := lookup(observation, key)) is not None)
    return next((f" {key!r} holds {_width(value)} values." for key, value in came), "")


def describe_keys(observation: Observation, limit: int = 40) -> str:
    """An observation's first keys, for an error message."""
    names = []
    for key, value in observation.items():
        names += [f"{key}.{inner}" for inner in value] if isinstance(value, Mapping) else [str(key)]
    return ", ".join(names[:limit]) + (", ..." if len(names) > limit else "") or "none"
