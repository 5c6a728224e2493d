"""Where a thing was last seen or put, from the attempts that handled it and from notes with a position."""

from groundmem.memory.episodes import attempts, names
from groundmem.memory.records import Entry, Sighting, StoredAttempt
from groundmem.memory.search.filters import Filter
from groundmem.memory.storage.schema import Session

_HANDLED = Filter("(hand = 'empties' OR (hand = 'fills' AND verdict = 'achieved'))")
"""A placement that failed or went unjudged still shows where the hand let go."""
_REACHED = Filter("verdict = 'achieved'")


def last_handled(session: Session, name: str, passing: Filter, now: float) -> Sighting | None:
    """The newest attempt that moved the thing, or that reached it as a target."""
    moved, reached = names.condition("object", name) & _HANDLED, names.condition("target", name) & _REACHED
    either = Filter(f"({moved.sql} OR {reached.sql})", moved.parameters + reached.parameters)
    for one in attempts.select(session, passing & either, 1):
        this = Filter("memory = ? AND number = ?", (one.episode, one.number))
        is_object = bool(attempts.select(session, this & moved, 1))
        called, how = (one.object, _how(one)) if is_object else (one.target, f"seen at {one.subgoal!r}")
        target = one.target if is_object and one.hand == "empties" and one.verdict == "achieved" else None
        return Sighting(
            called or name, how, target, one.position, one.time, now - one.time, one.episode, one.image
        )
    return None


def noted(name: str, note: Entry, images: list[str], now: float) -> Sighting:
    """A memory that names the thing and has a position."""
    image = images[-1] if images else None
    return Sighting(
        name, f"noted: {note.lesson}", None, note.position, note.time, now - note.time, note.id, image
    )


def _how(attempt: StoredAttempt) -> str:
    if attempt.hand == "fills":
        return "picked up"
    if attempt.verdict != "achieved":
        missed = "but not" if attempt.verdict == "failed" else "perhaps"
        return f"let go, {missed} at the {attempt.target}" if attempt.target else "let go"
    return f"put {attempt.relation or 'at'} the {attempt.target}" if attempt.target else "put down"
