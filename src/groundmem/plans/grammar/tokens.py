"""Cutting an instruction into the lexicon's phrases and plain words."""

import re
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from groundmem.number_words import NUMBERS
from groundmem.plans.grammar import lexicon

_WORD_OR_SIGN = re.compile(r"\w[\w'-]*|->|\S")
_SPELLED = str.maketrans({"&": " and ", "\u2019": "'"} | dict.fromkeys('_*`"\u201c\u201d', " "))
_TYPED = {
    r"^(?:[a-z_]+_scene\d+_)?(\w+)_demo$": r"\1",  # As LIBERO names its files.
    r"(?m)^\s*(?:[-*•]\s|\(?\d+[.)]\s)|\bstep \d+\s*[:.)-]?|\([a-z\d]\)": ". ",  # The marks of a list.
    r"[:;]-?[()dp]$|[\U0001f300-\U0001faff\u2600-\u27bf\ufe0f]": " ",  # Smileys and emoji.
    r"\s[-\u2013\u2014]+\s": ", ",
    r"\bw/o\b": "without",
    r"\s\(?(?:x(\d+)|(\d+)x)\)?\W*$": r" \1\2 times",
}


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
_OPENERS = {phrase: Token(phrase, "filler") for phrase in lexicon.phrases(lexicon.OPENERS)}
_AT_CLAUSE_START = _ANYWHERE | _VERBS | _OPENERS
_ANY_MOVE = ("take", "put", "carry")
_LONGEST_PHRASE = max(len(phrase.split()) for phrase in _AT_CLAUSE_START)


def without_layout(instruction: str) -> str:
    """The instruction as one line in lower case, with full stops for the numbers and lines of a list."""
    text = instruction.lower().strip()
    if re.match(
        r"(?:[\w ]+:)?\s*1 ?[.):-](?!\d)", text
    ):  # Only the next number is a mark: "bin 7." is a name.
        for number in count(1):
            text, found = re.subn(rf"(?<!\S){number} ?[.):-](?!\d|\s*{number}[.)])", ". ", text, count=1)
            if not found:
                break
    for pattern, plain in _TYPED.items():
        text = re.sub(pattern, plain, text)
    text = re.sub(r"\n\s*(?=(\w+))", lambda line: ". " if line[1] in _VERBS else " ", text)
    return " ".join(text.split())


def tokenize(instruction: str) -> list[Token]:
    """The instruction's tokens, in lower case and without fillers. The longest phrase wins."""
    words = _words(instruction)
    tokens: list[Token] = []
    at_start, in_between = True, False
    while words:
        token = _longest(words, _AT_CLAUSE_START if at_start else _ANYWHERE)
        if not at_start and token.role == "word" and _begins_clause(tokens, words):
            token = _longest(words, _VERBS)
        del words[: len(token.text.split())]
        if token.text in ("without", "while") and words and words[0].endswith("ing"):
            token = Token(token.text, "pose")
        if token.role == "manner" and tokens and not at_start and _is_adjective(tokens[-1], token, words):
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


def content_words(text: str) -> list[str]:
    """The words that ask for more than to take a thing and put it down, in order."""
    words, found = _words(text), []
    while words:
        token = _longest(words, _AT_CLAUSE_START)
        del words[: len(token.text.split())]
        if token.role not in ("join", "filler") and token.meaning not in _ANY_MOVE:
            found.append(token.meaning if token.role == "preposition" else token.text)
    return [word for word in found if word not in lexicon.ARTICLES | lexicon.LINKS]


def is_keyword(words: str) -> bool:
    """Whether the lexicon lists this word or phrase."""
    return words in _AT_CLAUSE_START


def spell(tokens: Iterable[Token]) -> str:
    """The tokens as text."""
    return " ".join(token.text for token in tokens if token.text).replace(" ,", ",")


def _begins_clause(tokens: list[Token], words: list[str]) -> bool:
    """Whether a verb follows with no joining word: "pick up the cup put it down", "get cup drop in bin"."""
    verb = _longest(words, _VERBS)
    rest = words[len(verb.text.split()) :]
    if verb.role != "verb" or not rest or any(token.role in ("pose", "purpose") for token in tokens[-1:]):
        return False
    if rest[0] in ("it", "them"):
        return True
    following = _longest(rest, _ANYWHERE)
    if verb.text in ("put", "place", "drop") and (following.role == "preposition" or rest[0] == "the"):
        return tokens[-1].role == "word"
    # With articles, "the door open button" is a name.
    is_terse = following.role == "word" and all(token.text != "the" for token in tokens)
    return tokens[-1].text in lexicon.WHOLE_NAMES and (rest[0] == "the" or is_terse)


def _words(instruction: str) -> list[str]:
    return _WORD_OR_SIGN.findall(instruction.lower().translate(_SPELLED).strip().strip(".!?\"'"))


def _is_adjective(before: Token, manner: Token, rest: list[str]) -> bool:
    """Whether it is the "upright" of "the upright can", and not that of "put the can upright on the tray"."""
    if not rest or rest[0] in lexicon.ARTICLES or manner.text.split()[0] in ("with", "using", "use", "by"):
        return False
    if before.text in lexicon.WHOLE_NAMES or before.text == "it":
        return False
    return _longest(rest, _ANYWHERE).role == "word" and rest[0] not in lexicon.NOT_IN_A_NAME


def _longest(words: list[str], known: dict[str, Token]) -> Token:
    for length in range(_LONGEST_PHRASE, 0, -1):
        if token := known.get(" ".join(words[:length])):
            return token
    word = words[0]
    is_adverb = word.endswith("ly") and lexicon.lemmas(word).keys() & {"ADV", "NOUN"} == {"ADV"}
    return Token(word, "number" if word.isdecimal() else "manner" if is_adverb else "word")
