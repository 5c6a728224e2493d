"""The noun phrases of an instruction. Whatever leaves a count or a place open is refused."""

import re
from typing import NamedTuple, get_args

from groundmem.plans.number_words import NUMBER, value
from groundmem.robot.target import Colour

_NOT_IN_A_NAME = re.compile(
    r"\b(and|or|but|then|not|no|without|except|until|unless|if|while|when|after|before|again|"
    r"that|which|these|those|is|are|there|here|now|too|also|only|forever|together|away|down|off|out|"
    r"all|each|every|everything|any|some|few|several|many|more|most|both|either|neither|another|multiple|"
    r"couple|pairs?|dozen|half|rest|bunch|lots?|handful|pile|\w+(?:ful|ous|ent|ant|al|ate|ive)ly|"
    r"hundred|thousand|times?|once|twice|thrice|repeat\w*|it|them|x\d+|\d+x|"
    r"in|into|inside|on|onto|to|at|from|under|behind|beside|between|near|over|above|below|for|by|using|"
    rf"put|place|pick|take|move|press|push|pull|{NUMBER})\b(?!-)|[^\w '\u2019-]|^-|^(the|an?)$"
)
_NOT_A_THING = re.compile(
    r"^(?:(?:left|right|robot|robot's) )?(?:arm|gripper|hand|robot|end[ -]effector)$"
    r"|^(?:left|right|up|forward)$"
    r"|(?<=[^s]s) (?:left|remaining|lying|standing|upright|with)\b"
)
"""The robot itself, a direction, or things of which no number is given."""
_MEASURE = re.compile(
    r"(?:[mck]?[mgl]|oz|lbs?|inch|(?:milli|centi)?(?:met|lit)(?:er|re)|gram|ounce|cent|pin) "
)
_COUNTED = re.compile(
    rf"(?:(?:the |all |exactly )*(?P<count>{NUMBER}|both)(?: ?x)?(?: of)?(?: the)? )?(?P<rest>.+)"
)
_ARTICLE = re.compile(r"^(the|an?|this|that|my|your) ")
_COLOUR = re.compile("red|orange|yellow|green|blue|purple|pink|brown|black|white|gr[ae]y")
_NO_COLOUR = re.compile(r" (?:of|with) .*|\w+ (?:juice|tea|wine|cheese|soda|bull)\b")
_ONE_THING = re.compile(r"(ss|us|chassis|axis|iris|lens|canvas|scissors|pliers|tongs|tweezers|headphones)$")
_SINGULARS = [
    (r"(cook|brown|smooth|vegg|sharp|\bp|\bt)ies$", r"\1ie"),
    (r"ies$", "y"),
    (r"knives$", "knife"),
    (r"(lea|loa|shel|hal)ves$", r"\1f"),
    (r"(ch|sh|x|ss|tomato|potato|mango|domino|lens)es$", r"\1"),
    (r"s$", ""),
]


class UnclearError(ValueError):
    """Says which words could not be understood."""


class Item(NamedTuple):
    name: str
    """Singular, with no article."""
    count: int | None  # type: ignore[assignment]
    """None for "the marker" or "a marker"."""


def name(phrase: str) -> str:
    """A place or a thing, without its article."""
    bare = _ARTICLE.sub("", phrase)
    if re.search(r"(?<! of) (?:the|an?) ", bare):
        raise UnclearError(f"{phrase!r} is more than a name")
    if found := _NOT_IN_A_NAME.search(re.sub(r"(?<=[a-z]{3}) \d+$", "", bare)):  # "bin 3" is a name.
        raise UnclearError(f"{found[0]!r} in {phrase!r} is not understood")
    return bare


def colour(thing: str) -> Colour | None:
    """The thing's own colour. "Orange juice" and "the lid of the red pot" give none."""
    words = _NO_COLOUR.sub("", thing).split()
    found: list[Colour] = [colour for colour in get_args(Colour) if colour in words]
    return found[0] if len(found) == 1 else None


def items(phrase: str) -> list[Item]:
    """For example "two red cubes, one blue cube and the marker"."""
    parts = re.split(r",? and |, ", phrase)
    if len(parts) == 2:
        parts[0] = parts[0].removeprefix("both ")
    *others, last = found = [_item(part) for part in parts]
    for part, item in zip(parts, found, strict=True):
        if others and item.count is None and (not _ARTICLE.match(part) or _COLOUR.fullmatch(item.name)):
            raise UnclearError(f"{phrase!r} may be one thing or several")
    # "two red and three blue cubes" names the cubes once.
    noun = last.name.split()[-1]
    return [*(Item(f"{n} {noun}" if _elided(n, last) else n, count) for n, count in others), last]


def _elided(first: str, last: Item) -> bool:
    adjective, _, noun = last.name.partition(" ")
    return bool(noun and _COLOUR.fullmatch(first) and _COLOUR.fullmatch(adjective))


def _item(phrase: str) -> Item:
    match = _COUNTED.fullmatch(phrase)
    if match is None:
        raise UnclearError("a thing to move is missing")
    head, of, tail = name(match["rest"]).partition(" of ")
    singular = head if _ONE_THING.search(head) else _singular(head)
    if _NOT_A_THING.search(head):
        raise UnclearError(f"{phrase!r} is not a thing to move, or does not say how many")
    if match["count"] is None:
        if singular != head and not phrase.startswith(("a ", "an ")):
            raise UnclearError(f"{phrase!r} does not say how many")
        return Item(head + of + tail, None)
    count = 2 if match["count"] == "both" else value(match["count"])
    one = count > 1 and singular == head and phrase.startswith("the ") and not _COLOUR.fullmatch(head)
    if one or _MEASURE.match(head):  # "the 7 up can", "10 mm bolts"
        raise UnclearError(f"the number in {phrase!r} may be part of a name")
    return Item(singular + of + tail, count)


def _singular(noun: str) -> str:
    return next((re.sub(end, new, noun) for end, new in _SINGULARS if re.search(end, noun)), noun)
