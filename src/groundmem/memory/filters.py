"""The conditions of a search, as SQL."""

import json
import math
from collections.abc import Mapping
from datetime import datetime
from functools import reduce
from typing import Any

from groundmem.errors import StoreError
from groundmem.memory import checks, gates
from groundmem.memory.database import Dialect, Filter, Session, marks
from groundmem.memory.gates import Allowed, Between
from groundmem.memory.records import Outcome, Position

Moment = float | datetime
"""Unix seconds, or a date and time. One without a time zone is local."""
Where = Mapping[str, Any] | None
"""Gates on tags."""

INTERNAL_KINDS = ("correction", "appearance", "steering")
"""Memories with these `kind` tags are for the agent's own use. A search finds them only if it names one."""
_STRIPS, _MAX_STRIPS = 4, 4000
"""Strips a metre, as the index was made, and the most that a search lists."""
_ROUNDING = 1 + 1e-9
"""So that a point which lies exactly on the edge of a radius is kept."""
_OUTCOMES = {"success": "success = 1", "failure": "success = 0", "unknown": "success IS NULL"}
_FIELDS = {
    "time": "search(since=, until=)",
    "success": "outcome=",
    "position": "search(near=)",
    "lesson": "search(text)",
}
"""What users take for a tag, and how it is asked for instead."""


PUBLIC = Filter(
    "retired = 0" + " AND tags NOT LIKE ?" * len(INTERNAL_KINDS),
    tuple(f'%"kind":"{kind}"%' for kind in INTERNAL_KINDS),
)
UNDATED = "undated"
"""The tag of a recording that does not say when it was made. Its time is only the latest that it can be."""
EPISODES = Filter("(has_trace = 1 OR tags LIKE ?)", ('%"kind":"episode"%',))
"""Any other memory is a note or a correction. Its `success`, true by default, belongs in no rate."""


def tagged(
    session: Session,
    where: object,
    outcome: str | None = None,
    has_trace: bool | None = None,
    hidden: bool = True,
) -> Filter:
    """The memories that pass the gates `where`, ended so, and have or lack a trace.

    The `hidden` ones are the retired and, unless a gate names a kind, the agent's internal ones.
    """
    tags = gates.parse(where)
    if mistake := mistaken_gate(session, tags):
        raise StoreError(mistake)
    found = gated(session.dialect, tags)
    if not hidden:
        found &= Filter("retired = 0") if "kind" in tags else PUBLIC
    if outcome is not None:
        found &= Filter(_OUTCOMES[checks.choice("outcome", outcome, Outcome)])
    if has_trace is not None:
        found &= Filter("has_trace = ?", (checks.flag("has_trace", has_trace),))
    return found


def gated(dialect: Dialect, tags: Mapping[str, Allowed]) -> Filter:
    """Gates as SQL."""
    condition = _sqlite_condition if dialect == "sqlite" else _postgres_condition
    return reduce(Filter.__and__, map(condition, tags, tags.values()), Filter())


def _sqlite_condition(tag: str, allowed: Allowed) -> Filter:
    has = "EXISTS (SELECT 1 FROM json_each(tags) AS tag WHERE tag.key = ? AND {})".format
    if isinstance(allowed, Between):
        return Filter(has("tag.type != 'text' AND tag.atom BETWEEN ? AND ?"), (tag, *allowed.ends))
    sql, values = has("tag.atom IN (SELECT value FROM json_each(?))"), json.dumps(allowed)
    if None in allowed:
        return Filter(f"({sql} OR NOT {has('TRUE')})", (tag, values, tag))
    return Filter(sql, (tag, values))


def _postgres_condition(tag: str, allowed: Allowed) -> Filter:
    if isinstance(allowed, Between):
        number = (
            "CASE jsonb_typeof(gates -> ?::text) WHEN 'number' THEN (gates -> ?::text)::float8 "
            "WHEN 'boolean' THEN (gates -> ?::text)::boolean::int END"
        )
        return Filter(f"{number} BETWEEN ? AND ?", (tag, tag, tag, *allowed.ends))
    values = [value for value in allowed if value is not None]
    values += [twin for value in values if value in (0, 1) for twin in (int(value), bool(value))]
    sql, wanted = "gates @> ANY(?::jsonb[])", [json.dumps({tag: value}) for value in values]
    if None in allowed:
        return Filter(f"({sql} OR gates -> ?::text IS NULL)", (wanted, tag))
    return Filter(sql, (wanted,))


def during(since: Moment | None, until: Moment | None, column: str = "time") -> Filter:
    """Both ends are included, and either may be left open."""
    start, end = _seconds("since", since), _seconds("until", until)
    if start is not None and end is not None and start > end:
        raise StoreError(f"since ({since}) is later than until ({until}), so nothing could be found.")
    found = Filter() if start is None else Filter(f"{column} >= ?", (start,))
    return found if end is None else found & Filter(f"{column} <= ?", (end,))


def squared_distance(centre: Position) -> Filter:
    """An expression, in square metres."""
    x, y, z = centre
    return Filter("(x - ?) * (x - ?) + (y - ?) * (y - ?) + (z - ?) * (z - ?)", (x, x, y, y, z, z))


def within(centre: Position, radius: float | None) -> Filter:
    """The memories that have a position, no farther than `radius`."""
    if radius is None:
        return Filter("x IS NOT NULL")
    distance, reach = squared_distance(centre), radius * _ROUNDING
    return Filter(f"{distance.sql} <= ?", (*distance.parameters, reach * reach))


def around(centre: Position, radius: float) -> Filter:
    """A box that holds all that is `within` the radius, in the terms of the index `memories_by_place`.

    That index cuts the floor into strips along x, and orders each strip by y.
    """
    (x, y, _), reach = centre, radius * _ROUNDING
    first, last = math.floor(_STRIPS * (x - reach)), math.ceil(_STRIPS * (x + reach))
    if last - first >= _MAX_STRIPS:
        return Filter()
    strips = range(first, last + 1)
    box = f"x IS NOT NULL AND CAST({_STRIPS} * x AS BIGINT) IN ({marks(len(strips))}) AND y BETWEEN ? AND ?"
    return Filter(box, (*strips, y - reach, y + reach))


def mistaken_gate(session: Session, tags: Mapping[str, Allowed]) -> str | None:
    """Why nothing can be found, if a gate names one of a memory's own fields and no memory has such a tag."""
    for name in sorted(tags.keys() & _FIELDS.keys()):
        if isinstance(allowed := tags[name], tuple) and None in allowed:
            continue
        if not session.query("SELECT 1 FROM memories WHERE tags LIKE ? LIMIT 1", f'%"{name}":%'):
            return f"`where` tests tags, and no memory has a tag {name!r}. Use {_FIELDS[name]}."
    return None


def _seconds(what: str, moment: Moment | None) -> float | None:
    if isinstance(moment, datetime):
        return moment.timestamp()
    return None if moment is None else checks.number(what, moment, -float("inf"), float("inf"))
