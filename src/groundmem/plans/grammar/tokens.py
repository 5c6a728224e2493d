"""Cutting an instruction into the lexicon's phrases and plain words."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from groundmem.number_words import NUMBERS
from groundmem.plans.grammar import lexicon

_WORD_OR_SIGN = re.compile(r"\w[\w'-]*|\S")
_SPELLED = str.maketrans({"_": " ", "&": " and ", "\u2019": "'"})


class UnclearError(ValueError):
    """Says which words could not be understood."""


class Token(NamedTuple):
    """A word, or a phrase of the lexicon."""

    text: str
    role: str = "word"
    """`word`, `number`, `verb`, `preposition`, `refused`, or a key of `lexicon.OTHER_WORDS`."""
    meaning: str = ""
    """The key under which the lexicon lists it."""


def _entries(table: dict[str, str], role: str | None = None) -> dict[str, Token]:
    return {
        phrase: Token(phrase, role or meaning, meaning)
        for meaning, entry in table.items()
        for phrase in lexicon.phrases(entry)
    }


_ANYWHERE = {
    **{number: Token(number, "number") for number in NUMBERS},
    **_entries(lexicon.REFUSED, "refused"),
    **_entries(lexicon.PREPOSITIONS, "preposition"),
    **_entries(lexicon.OTHER_WORDS),
}
_VERBS = _entries(lexicon.VERBS, "verb")
_OPENERS = {word: Token(word, "filler") for word in ("first", "now", "next")}
_AT_CLAUSE_START = _ANYWHERE | _VERBS | _OPENERS
_LONGEST_PHRASE = max(len(phrase.split()) for phrase in _AT_CLAUSE_START)


def tokenize(instruction: str) -> list[Token]:
    """The instruction's tokens, in lower case and without fillers. The longest phrase wins."""
    words = _words(instruction)
    tokens: list[Token] = []
    at_start, in_between = True, False
    while words:
        # "Pick up the cup put it down" has no word that joins its clauses.
        verb_allowed = at_start or (words[1:2] in (["it"], ["them"]) and words[0] in _VERBS)
        token = _longest(words, _AT_CLAUSE_START if verb_allowed else _ANYWHERE)
        del words[: len(token.text.split())]
        if token.role == "manner" and tokens and not at_start and _is_adjective(token, words):
            token = Token(token.text)
        if token.role == "refused":
            raise UnclearError(f"{token.text!r} {token.meaning}")
        if in_between and token.text == "and":
            token, in_between = Token("and", "pair"), False
        in_between = token.meaning == "between" or (in_between and token.role != "join")
        if token.role != "filler":
            tokens.append(token)
            at_start = token.role == "join" or (at_start and token.role == "manner")
    return tokens


def beyond_any_plan(instruction: str) -> bool:
    """Whether it holds a negation or a condition."""
    words = _words(instruction)
    return any(_longest(words[i:], _ANYWHERE).meaning in lexicon.BEYOND_ANY_PLAN for i in range(len(words)))


def spell(tokens: Iterable[Token]) -> str:
    """The tokens as text."""
    return " ".join(token.text for token in tokens if token.text).replace(" ,", ",")


def _words(instruction: str) -> list[str]:
    return _WORD_OR_SIGN.findall(instruction.lower().translate(_SPELLED).strip().strip(".!?\"'"))


def _is_adjective(manner: Token, rest: list[str]) -> bool:
    """Whether it is the "upright" of "the upright can", and not that of "put the can upright on the tray"."""
    if not rest or rest[0] in lexicon.ARTICLES or manner.text.split()[0] in ("with", "using", "use"):
        return False
    return _longest(rest, _ANYWHERE).role == "word" and rest[0] not in lexicon.NOT_IN_A_NAME


def _longest(words: list[str], known: dict[str, Token]) -> Token:
    for length in range(_LONGEST_PHRASE, 0, -1):
        if token := known.get(" ".join(words[:length])):
            return token
    return Token(words[0], "number" if words[0].isdecimal() else "word")
