"""Names that only memory can put a thing to, such as "the container hiding the green cube"."""

import re
from functools import lru_cache
from typing import Literal

from groundmem.number_words import ORDINALS, ordinal
from groundmem.records import Record

Deed = Literal["picked", "put on", "pushed", "marked", "pressed", "visited"]

_DEEDS: dict[str, Deed] = {
    "picked up": "picked",
    "picked": "picked",
    "grasped": "picked",
    "pushed": "pushed",
    "marked": "marked",
    "highlighted": "marked",
    "pressed": "pressed",
    "visited": "visited",
}
_PLACES = {"last": -1} | ORDINALS
_NOT_IN_A_NAME = "the|an?|and|then|that|which|where|was|it|on|onto|in|into|to|from|with|up|before|after"
_WORD = rf"(?!(?:{_NOT_IN_A_NAME})\b)[a-z][\w-]*"
_NAME = rf"{_WORD}(?: {_WORD}){{0,3}}"
_NTH, _DONE = "|".join(_PLACES), "|".join(_DEEDS)
_WHEN = (
    r"(?: (?:right |just |immediately )?(?P<side>before|after) "
    rf"the {_NAME} was (?P<other>{_DONE}))?(?: before| earlier| previously)?"
)
_WHICH = rf"(?:(?P<every>every|each|all)(?: of)?(?: the)? |(?:same )?(?:(?P<nth>{_NTH}) )?)"
_ADVERB = r"(?:previously |(?P<end>first|last) )?"
_THING, _IT = rf"(?P<name>{_NAME})", rf"(?:the (?!it )|(?=it |something ))(?P<of>it|{_NAME})"
_WAS_DONE = rf"{_ADVERB}(?P<deed>{_DONE}){_WHEN}"
FORMS = (
    rf"{_THING} (?:(?:that|which) (?:hides|covers|is hiding|is covering)|hiding|covering) "
    rf"(?:the|an?) (?P<hides>{_NAME})",
    rf"{_WHICH}{_THING} (?:where |that |(?:on |in )?which )?{_IT} "
    rf"was {_ADVERB}(?P<put>placed|put)(?: on| onto| in| into)?{_WHEN}",
    rf"{_WHICH}(?P<name>spot|place|point) where {_IT} was {_WAS_DONE}",
    rf"{_WHICH}{_THING} (?:that|which) (?:was|were|has been|have been) {_WAS_DONE}",
    rf"{_WHICH}(?P<deed>highlighted) {_THING}",
)
"""The patterns of such a name, without its article."""


class Reference(Record, frozen=True):
    """Which thing is meant: the one that hides another, or the one that had something done to it."""

    name: str
    """What it is called by itself, such as "container". Only a colour in it narrows the choice."""
    hides: str | None = None
    deed: Deed | None = None
    """For "put on", the thing meant is the one that received another."""
    of: str | None = None
    """What was put there, or had the deed done to it at that spot. "it" is the subgoal's object."""
    nth: int = -1
    """Which of the times that fit, from 1. -1 is the last."""
    every: bool = False
    before: Deed | None = None
    """Only what happened before the first such deed fits."""
    after: Deed | None = None

    @property
    def is_spot(self) -> bool:
        """Whether the place at which it happened is meant, and not the thing, which may have moved since."""
        return self.name in ("spot", "place", "point")

    @classmethod
    def to(cls, deed: Deed, nth: int, spot: bool) -> "Reference":
        """The `nth` thing that had a deed done to it, or the `nth` spot at which that happened."""
        of = "something" if spot or deed == "put on" else None
        return cls("spot" if spot else "thing", deed=deed, of=of, nth=nth)

    @property
    def text(self) -> str:
        """The name of one that `to` made, as a subgoal and a plan's file hold it."""
        deed = "put" if self.is_spot and self.deed == "put on" else self.deed
        words = ordinal(self.nth), self.name, "where" if self.is_spot else "that", self.of, "was", deed
        return " ".join(filter(None, words))


def bare(name: str) -> str:
    """A name in lower case, without its article or a full stop."""
    return re.sub(r"^(?:the|an?|another) ", "", " ".join(name.lower().split()).rstrip(".?!"))


@lru_cache(maxsize=256)
def parse_reference(name: str | None) -> Reference | None:
    """What a name refers to, or None for a plain name."""
    words = bare(name or "")
    match = next(filter(None, (re.fullmatch(form, words) for form in FORMS)), None)
    if match is None:
        return None
    found = match.groupdict()
    side, other = found.get("side"), _DEEDS.get(found.get("other") or "")
    return Reference(
        found["name"],
        found.get("hides"),
        "put on" if found.get("put") else _DEEDS.get(found.get("deed") or ""),
        found.get("of"),
        _PLACES[found.get("nth") or found.get("end") or ("first" if side == "after" else "last")],
        bool(found.get("every")),
        other if side == "before" else None,
        other if side == "after" else None,
    )


def one_of(name: str, number: int) -> str:
    """The name of one of the things that an `every` names: "second highlighted cube"."""
    return re.sub(
        r"^(?:the )?(?:every|each|all)(?: of)?(?: the)?", ordinal(number), name, flags=re.IGNORECASE
    )
