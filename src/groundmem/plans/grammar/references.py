"""What "it" means when it is no thing in the hand."""

from groundmem.plans.grammar.lexicon import OPENS, SWITCHES
from groundmem.plans.grammar.tokens import UnclearError
from groundmem.plans.plan import Subgoal

_ABLE = {"open": OPENS, "close": OPENS, "turn_on": SWITCHES, "turn_off": SWITCHES}


def fixture_meant(kind: str, last: Subgoal) -> str:
    """What "open it" or "turn it on" acts on, after the subgoal `last`.

    After a placement that is the thing or its place, whichever can be opened or switched.
    """
    if last.kind != "place":
        candidates = [last.target or last.object]
    elif last.relation == "in" and kind in ("open", "close"):
        candidates = [last.target]
    else:
        candidates = [name for name in (last.object, last.target) if _ABLE[kind] & _head_words(name or "")]
    if len(candidates) != 1 or candidates[0] is None:
        raise UnclearError(f"it is unclear what 'it' is after {last.text!r}")
    return candidates[0]


def place_meant(last_place: str | None, inside: bool) -> str:
    """What "in it" or "on it" refers to. Nothing goes into a door or onto a drawer: the whole is meant."""
    if last_place is None:
        raise UnclearError("'it' does not say where")
    part, _, whole = last_place.partition(" of the ")
    *rest, noun = part.split()
    if noun in ("door", "lid") or (noun == "drawer" and whole and not inside):
        return whole or " ".join(rest) or noun
    return last_place


def _head_words(name: str) -> set[str]:
    return set(name.partition(" the ")[0].split())
