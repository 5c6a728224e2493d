"""The conditions of a search, as SQL that both databases read."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from groundmem.errors import StoreError
from groundmem.memory import checks
from groundmem.memory.recall import gates
from groundmem.memory.records import Position
from groundmem.memory.storage.schema import Backend, Session

Moment = float | datetime
"""Unix seconds, or a date and time. One without a time zone is local."""

INTERNAL_KINDS = ("correction", "appearance")
"""Memories with these `kind` tags are for the agent's own use. A search finds them only if it names one."""
_OUTCOMES = {"success": "success = 1", "failure": "success = 0", "unknown": "success IS NULL"}
_FIELDS = {
    "time": "search(since=, until=)",
    "success": "outcome=",
    "position": "search(near=)",
    "lesson": "search(text)",
}
"""What users take for a tag, and how it is asked for instead."""


@dataclass(frozen=True)
class Filter:
    """A condition with its parameters. `&` joins two."""

    sql: str = "TRUE"
    parameters: tuple[Any, ...] = ()

    def __and__(self, other: "Filter") -> "Filter":
        return Filter(f"{self.sql} AND {other.sql}", self.parameters + other.parameters)


def tagged(
    backend: Backend, where: object, outcome: str | None = None, has_trace: bool | None = None
) -> Filter:
    """The memories that pass the gates `where`, ended so, and have or lack a trace."""
    found = Filter()
    for tag, allowed in gates.parse(where).items():
        sql, parameters = backend.condition(tag, allowed)
        found &= Filter(sql, tuple(parameters))
    if outcome is not None:
        if outcome not in list(_OUTCOMES):
            raise checks.refuse("outcome", outcome, "success, failure or unknown")
        found &= Filter(_OUTCOMES[outcome])
    if has_trace is not None:
        found &= Filter("has_trace = ?", (checks.flag("has_trace", has_trace),))
    return found


def visible(where: object) -> Filter:
    """Leaves out retired memories and, unless `where` names a kind, the agent's internal ones."""
    found = Filter("retired = 0")
    for kind in () if "kind" in gates.parse(where) else INTERNAL_KINDS:
        found &= Filter("tags NOT LIKE ?", (f'%"kind":"{kind}"%',))
    return found


def during(since: Moment | None, until: Moment | None, column: str = "time") -> Filter:
    """Both ends are included, and either may be left open."""
    start, end = _seconds("since", since), _seconds("until", until)
    if start is not None and end is not None and start > end:
        raise StoreError(f"since ({since}) is later than until ({until}), so nothing could be found.")
    found = Filter() if start is None else Filter(f"{column} >= ?", (start,))
    return found if end is None else found & Filter(f"{column} <= ?", (end,))


def squared_distance(centre: Position) -> str:
    """An SQL expression. The numbers were checked, so they can stand in its text."""
    return " + ".join(f"({axis} - ({at:.17e})) * ({axis} - ({at:.17e}))" for axis, at in _axes(centre))


def within(centre: Position, radius: float | None) -> Filter:
    """The memories that have a position, no farther than `radius`. The box around it lets an index help."""
    if radius is None:
        return Filter("x IS NOT NULL")
    reach = radius * (1 + 1e-9)  # So that rounding keeps a point that lies exactly on the edge.
    found = Filter()
    for axis, at in _axes(centre):
        found &= Filter(f"{axis} BETWEEN ? AND ?", (at - reach, at + reach))
    return found & Filter(f"{squared_distance(centre)} <= ?", (reach * reach,))


def mistaken_gate(session: Session, where: object) -> str | None:
    """Why nothing was found, if a gate names one of a memory's own fields and no memory has such a tag."""
    for name in sorted(gates.parse(where).keys() & _FIELDS.keys()):
        if not session.query("SELECT 1 FROM memories WHERE tags LIKE ? LIMIT 1", f'%"{name}":%'):
            return f"`where` tests tags, and no memory has a tag {name!r}. Use {_FIELDS[name]}."
    return None


def _axes(centre: Position) -> list[tuple[str, float]]:
    return list(zip("xyz", centre, strict=True))


def _seconds(what: str, moment: Moment | None) -> float | None:
    if isinstance(moment, datetime):
        return moment.timestamp()
    return None if moment is None else checks.number(what, moment, -float("inf"), float("inf"))
