"""Names, and the things that a clause handles. Whatever leaves a count open is refused."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from string import ascii_lowercase
from typing import get_args

from groundmem.number_words import value
from groundmem.plans.grammar.clauses import Phrase, two_colours
from groundmem.plans.grammar.lexicon import (
    ARTICLES,
    COLOURS,
    NO_THING,
    NOT_IN_A_NAME,
    NOUNS,
    POSITIONS,
    ROBOT,
    lemmas,
    phrases,
)
from groundmem.plans.grammar.tokens import Token, UnclearError, is_keyword, spell
from groundmem.robot.target import Colour

_MISTYPED = {
    typo
    for word in phrases(
        "the|and|then|from|into|onto|put|place|pick|take|move|open|close|not|with|twice|times"
    )
    for i in range(len(word) - 1)
    for typo in (word[:i] + word[i + 1] + word[i] + word[i + 2 :], word[: i + 2] + word[i + 1 :])
} - phrases("ton|putt|thee|form")
"""The grammar's commonest words, with two letters swapped or one doubled."""
_SHORTEST_RARE = 5
"""Letters. A shorter word that the dictionary lacks is more often chat than a noun."""
_UNITS = phrases("m|mm|cm|g|mg|kg|l|ml|cl|oz|lb|inch|meter|metre|liter|litre|gram|ounce|cent|pin")
_NAMED_BY_COLOUR = phrases("juice|tea|wine|cheese|soda|bull")
"""The colour in "orange juice" says nothing of how its carton looks."""
_PAIRS = phrases("scissors|pliers|tongs|tweezers|headphones")
"""The same in the singular."""
_SOLD_AS_ONE = phrases(
    "grapes|fries|chips|crisps|noodles|oats|cornflakes|crackers|pretzels|raisins|wipes|pringles|doritos, "
    "keys|sunglasses|eyeglasses|spectacles|goggles|binoculars|earphones|shears|pants|trousers|jeans|shorts"
)
"""One thing, unless a number is given."""


@dataclass(frozen=True)
class Thing:
    """Something that is handled, such as the cups of "two red cups on the left from the top shelf"."""

    head: str
    """Singular and with no article: "red cup"."""
    count: int | None = None
    """None for "the cup" or "a cup"."""
    description: str = ""
    """ " on the left"."""
    source: str = ""
    """ " from the top shelf"."""

    @property
    def name(self) -> str:
        """All its words, as a subgoal has them."""
        return self.head + self.description + self.source

    @property
    def noun(self) -> str:
        """Such as "piece" for "small piece of cake"."""
        return self.head.partition(" of ")[0].split()[-1]

    @property
    def colour(self) -> Colour | None:
        """Its own colour, if it has just one. "The lid of the red pot" has none."""
        words = self.head.partition(" of ")[0].split()
        own = [
            word for word, after in zip(words, [*words[1:], ""], strict=True) if after not in _NAMED_BY_COLOUR
        ]
        found: list[Colour] = [colour for colour in get_args(Colour) if colour in own]
        return found[0] if len(found) == 1 and "and" not in words else None


def name(tokens: Sequence[Token]) -> str:
    """One name without its article. It is refused if it holds anything but a name's words."""
    bare = tokens[1:] if tokens and tokens[0].text in ARTICLES else tokens
    if not bare:
        raise UnclearError("a name is missing")
    edge = Token("")
    for before, token, after in zip([edge, *bare], bare, [*bare[1:], edge], strict=False):
        if token.text in ("the", "a", "an") and before.text != "of":
            raise UnclearError(f"{spell(tokens)!r} is more than a name")
        is_label = token.text.isdecimal() and len(before.text) > 2 and after is edge  # "bin 3"
        if not (_is_plain(token) or is_label or (token.text == "and" and two_colours(before, after))):
            raise UnclearError(f"{token.text!r} in {spell(tokens)!r} is not understood")
    for index, token in enumerate(bare[1:], 1):
        if _is_stray(spell(bare[:index]).rpartition(" of")[2].split(), token.text, index == len(bare) - 1):
            raise UnclearError(f"{token.text!r} in {spell(tokens)!r} may be no part of the name")
    return spell(bare)


def _is_stray(before: list[str], word: str, is_last: bool) -> bool:
    """Whether a word follows a name that was whole without it, as in "coaster inverted" or "shelf twise".

    Once a name has a noun, it must end in a plain noun, or in a word that is too rare for the dictionary.
    """
    is_label = is_last and (len(word) == 1 or any(map(str.isdecimal, word)))
    if is_label or word in ("of", "and") or {word, _singular(word)} & NOUNS or all(map(_is_modifier, before)):
        return False
    if not lemmas(word) and _is_mistyped(word):
        return True
    return is_last and (_singular(word) in NO_THING or not _is_plain_noun(word))


def _is_plain_noun(word: str) -> bool:
    """Whether it can be a noun, and cannot say how. "Diagonal" makes an adverb, and "cream" does not."""
    parts, adverbs = lemmas(word), (f"{word}ly", f"{word[:-1]}ly", f"{word[:-1]}ily")
    says_how = "ADV" in parts or ("ADJ" in parts and any("ADV" in lemmas(form) for form in adverbs))
    return not parts or ("NOUN" in parts and not says_how)


def _is_mistyped(word: str) -> bool:
    """Whether a word that the dictionary lacks may be chat, or a way of doing it, such as "genlty"."""
    if len(word) < _SHORTEST_RARE or word.endswith(("ly", "ed", "ing", "wise")):
        return True
    cuts = [(word[:index], word[index:]) for index in range(len(word) + 1)]
    swapped = {head + tail[1:2] + tail[:1] + tail[2:] for head, tail in cuts}
    changes = product(cuts, [*ascii_lowercase, " ", ""], (0, 1))
    edits = swapped | {head + letter + tail[skip:] for (head, tail), letter, skip in changes}
    return any(is_keyword(edit) or "ADV" in lemmas(edit) for edit in edits)


def _is_modifier(word: str) -> bool:
    """Whether it can be an adjective or a participle, so that the name's noun may be still to come."""
    if word in COLOURS | POSITIONS | ARTICLES | {"and"} or word.endswith(("ed", "'s")) or "-" in word:
        return True
    return word not in NOUNS and "ADJ" in lemmas(word)


def describe(modifiers: Sequence[Phrase]) -> str:
    """Phrases that tell a thing from others, as text with a space in front."""
    for phrase in modifiers:
        pair = [index for index, token in enumerate(phrase.name) if token.role == "pair"]
        for part in (phrase.name[: pair[0]], phrase.name[pair[0] + 1 :]) if pair else (phrase.name,):
            if part or phrase.meaning not in ("in front of", "behind"):
                name([token for token in part if token.role != "number" or phrase.meaning != "between"])
    return "".join(f" {spell(phrase.tokens)}" for phrase in modifiers)


def things(tokens: list[Token], modifiers: Sequence[Phrase] = (), several: bool = False) -> list[Thing]:
    """Read a list such as "two red cubes, one blue cube and the marker".

    `modifiers` are the phrases after it. `several` says that a later "them" shows it to be a list.
    """
    parts = _parts(tokens)
    if len(parts) == 2 and spell(parts[0][:1]) == "both":
        parts[0], several = parts[0][1:], True
    found = [_thing(part) for part in parts]
    # With no article at all, "apple and banana" is a list. "Salt and pepper shaker" may be a name.
    is_terse = parts[0][0].text not in ARTICLES and (len(parts[-1]) == 1 or parts[-1][0].text in COLOURS)
    several = several or is_terse or len(parts) > 2
    for part, thing in zip(parts, found, strict=True):
        stands_alone = (several or part[0].text in ARTICLES) and thing.head not in COLOURS
        if len(parts) > 1 and thing.count is None and not stands_alone:
            raise UnclearError(f"{spell(tokens)!r} may be one thing or several")
    *others, last = found
    if last.head.split()[0] in COLOURS and " " in last.head:  # "Two red and three blue cubes".
        others = [replace(t, head=f"{t.head} {last.noun}") if t.head in COLOURS else t for t in others]
    start = next((i for i, phrase in enumerate(modifiers) if phrase.meaning == "from"), len(modifiers))
    last = replace(last, description=describe(modifiers[:start]))
    return [replace(thing, source=describe(modifiers[start:])) for thing in (*others, last)]


def is_several(name: str) -> bool:
    """Whether a name, in lower case, means more than one thing, as "blocks" and "every block" do."""
    words = name.partition(" of ")[0].split()
    plural = words[-1] not in _SOLD_AS_ONE and _singular(words[-1]) != words[-1]
    return plural or words[0] in ("all", "each", "every", "everything")


def _is_plain(token: Token) -> bool:
    word = token.text
    is_count = word.strip("x").replace("-", "").isdecimal()  # "x3", "2-3"
    is_other = word in NOT_IN_A_NAME or word in _MISTYPED or word.endswith(("ward", "wards"))
    return token.role == "word" and word[0].isalnum() and not is_count and not is_other


def _parts(tokens: list[Token]) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for index, token in enumerate(tokens):
        within_name = 0 < index < len(tokens) - 1 and two_colours(tokens[index - 1], tokens[index + 1])
        if token.text not in ("and", ",") or within_name:
            parts[-1].append(token)
        elif parts[-1]:
            parts.append([])
    return parts


def _thing(tokens: list[Token]) -> Thing:
    count, rest = _count(tokens)
    head, of, tail = name(rest).partition(" of ")
    *modifiers, noun = head.split()
    singular = head if count is None and noun in _SOLD_AS_ONE else " ".join([*modifiers, _singular(noun)])
    if head in ROBOT or noun in ("left", "right"):
        raise UnclearError(f"{spell(tokens)!r} is not a thing to handle")
    if count is None:
        if singular != head and tokens[0].text not in ("a", "an"):
            raise UnclearError(f"{spell(tokens)!r} does not say how many")
        return Thing(head + of + tail)
    number_in_name = count > 1 and singular == head and tokens[0].text == "the" and head not in COLOURS
    has_unit = modifiers and modifiers[0].rstrip("s") in _UNITS
    if number_in_name or has_unit:  # "the 7 up can", "10 mm bolts"
        raise UnclearError(f"the number in {spell(tokens)!r} may be part of a name")
    return Thing(singular + of + tail, count)


def _count(tokens: list[Token]) -> tuple[int | None, list[Token]]:
    """The number of "all three of the cubes", "both cubes" or "3x cubes", and the name after it."""
    start = next((i for i, token in enumerate(tokens) if token.text not in ("the", "all", "exactly")), None)
    if start is None:
        return None, tokens
    word, rest = tokens[start], tokens[start + 1 :]
    if word.text == "both":
        count = 2
    elif word.role == "number" or word.text.removesuffix("x").isdecimal():
        count = value(word.text if word.role == "number" else word.text[:-1])
    else:
        return None, tokens
    while rest and rest[0].text in ("x", "of"):
        rest = rest[1:]
    return count, rest


def _singular(noun: str) -> str:
    if not noun.endswith("s") or noun.endswith(("ss", "us")) or noun in _PAIRS:
        return noun
    forms = lemmas(noun).get("NOUN", [noun[:-1] or noun])
    return max(forms, key=lambda form: form.endswith("f"))  # "Leaves" are no "leave".
