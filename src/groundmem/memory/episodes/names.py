"""The names of things, compared by their words."""

import re

from groundmem.memory import checks
from groundmem.memory.search import words
from groundmem.memory.search.filters import Filter

_LANDMARK = re.compile(
    r" (?=(?:next to|left of|right of|in|on|at|by|near|beside|between|behind|under|from) )", re.IGNORECASE
)
"""Where a name begins to say where the thing is, as in "bowl next to the plate"."""
_ARTICLE = re.compile(r"^\s*(?:the|an?|my|our) ", re.IGNORECASE)
_MAX_GAP = 1
"""Words that may stand between two of a name's, as in "red coffee mug"."""


def indexed(name: str | None) -> str:
    """As it is stored for `condition`: " bowl | next plate "."""
    own, landmark = _parts(name or "")
    return f" {' '.join([*own, '|', *landmark])} "


def condition(column: str, name: object) -> Filter:
    """The attempts whose `object` or `target` has every word of this name.

    "bowl" finds "grey bowls", but "plate" does not find "bowl next to the plate".
    """
    own, landmark = _parts(checks.name(f"The {column}", name))
    if not own:
        raise checks.refuse(f"The {column}", name, "a name with a word in it")
    patterns = [f"% {word} %|%" for word in own] + [f"%|% {word} %" for word in landmark]
    return Filter(" AND ".join([f"{column}_words LIKE ?"] * len(patterns)), tuple(patterns))


def mentions(text: str, name: str) -> bool:
    """Whether a name's words stand together in a text. "A red bowl by the mug" mentions no "red mug"."""
    wanted, written = words.split(_ARTICLE.sub("", name)), words.split(text)
    gap = rf"(?: \w+){{0,{_MAX_GAP}}} "
    return bool(re.search(rf"\b{gap.join(map(_singular, wanted))}\b", " ".join(map(_singular, written))))


def _parts(name: str) -> tuple[list[str], list[str]]:
    own, *landmark = _LANDMARK.split(name, maxsplit=1)
    return _stems(own), _stems("".join(landmark))


def _stems(name: str) -> list[str]:
    return [_singular(word) for word in words.keywords(name)]


def _singular(word: str) -> str:
    """The same for "box" and "boxes", and for "cube" and "cubes"."""
    return re.sub(r"(?<=\w\w)(?:e?s|e)$", "", word).removesuffix("s") or word
