"""Text as words: each database's full-text index, and the comparison of names.

Text is split here, so both databases see the same words, and none of a user's text is read as query syntax.
"""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import dropwhile, pairwise

import regex
from snowballstemmer.english_stemmer import EnglishStemmer

from groundmem.memory import checks
from groundmem.memory.database import Filter, Session

MAX_INDEXED = 100_000
"""Characters of a memory's text. PostgreSQL's full-text vectors hold a megabyte."""
_MAX_WORD = 100
"""Characters. PostgreSQL skips very long words."""

_DROPPED = regex.compile(r"[\u0300-\u036f]|(?<=\w)['\u2019]s\b")
"""Accents, and the ending of a possessive."""
_SCRIPTS = ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar")
"""These put no spaces between words, or join particles to them. Each character is indexed as a word."""
_CHARACTER = r"[\p{L}&&[" + "".join(rf"\p{{scx={script}}}" for script in _SCRIPTS) + "]]"
_SPACED = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_CHARACTER}]+"
_WORD = regex.compile(rf"(?V1){_CHARACTER}\p{{M}}*|{_SPACED}")
_TERM = regex.compile(
    rf"(?V1)(?:(?:{_CHARACTER}\p{{M}}*)+)|{_SPACED}(?: (?:[B-HJ-Zb-hj-z](?![\w-])|A\b|[aIi](?=\W*$)))?"
)
"""A run of such characters, or a word with the letter that labels it, as in "block A"."""
_IRREGULAR = {
    **{f"{stem}ves": f"{stem}f" for stem in ("shel", "loa", "lea", "hal", "scar", "cal", "wol")},
    **{"knives": "knife", "mice": "mouse", "feet": "foot", "teeth": "tooth", "children": "child"},
    **{"buses": "bus", "lenses": "lens", "cacti": "cactus", "people": "person"},
}
"""Plurals that Porter's and Snowball's stemmers do not join to their singular."""
_IRREGULAR_ENDING = regex.compile(rf"(?:{'|'.join(_IRREGULAR)})\b")
_COMMON = (
    "a an the i it its my me we our you is are was were be do did does of to in on at for by with and or "
    "that this what which where when how"
)
_STOP_WORDS = frozenset(_COMMON.split())

TABLE = {
    "sqlite": ["CREATE VIRTUAL TABLE words USING fts5(text, tokenize = 'porter unicode61')"],
    "postgres": [
        # Unlike the server's own `english`, this keeps words such as "up" and "off".
        "CREATE TEXT SEARCH DICTIONARY stems (TEMPLATE = snowball, LANGUAGE = english)",
        "CREATE TEXT SEARCH CONFIGURATION stems (COPY = english)",
        "ALTER TEXT SEARCH CONFIGURATION stems ALTER MAPPING REPLACE english_stem WITH stems",
        "CREATE TABLE words (rowid BIGINT PRIMARY KEY, text TEXT NOT NULL, "
        "stems TSVECTOR GENERATED ALWAYS AS (to_tsvector('stems', text)) STORED)",
        "CREATE INDEX words_by_stem ON words USING gin (stems)",
    ],
}

_LINKS = (
    "(?:next|close|closest|nearest) to|(?:left|right|out) of|(?:farthest|furthest|away) from|to|in|into|on|"
    "onto|off|at|by|near|nearest|beside|between|behind|under|underneath|beneath|below|above|over|inside|"
    r"outside|from|with|without|for|that|which|\w+(?= the )"
)
_LANDMARK = re.compile(rf" (?=(?:{_LINKS}) )", re.IGNORECASE)
"""Where a name begins to speak of another thing, as in "bowl next to the plate" or "lid of the pot"."""
_ARTICLE = re.compile(r"^\s*(?:the|an?|my|our) ", re.IGNORECASE)
_IDENTIFIER = re.compile(r"[a-z]|[a-z]?\d+[a-z]?")
"""What tells one thing from its like, as in "block b" or "shelf 2"."""
_PACKAGING = ("bottle", "can", "carton", "jar", "packet")
"""A "milk carton" is also called "the milk"."""
_AFTER_A_NOUN = re.compile(
    rf"(?:{_LINKS}|{_COMMON.replace(' ', '|')}|has|have|had|will|would|should|must|may|cannot|could|but|"
    r"so|as|if|not|now|still|again|here|there|back|up|down|upright|upside|away|out|next|left|right|close|"
    r"against|along|among|around|atop|within|today|yesterday|last|always|never|also|just|"
    r"(?:sit|lie|hang|live|stay|belong|remain|need|get|go|goe)s?|stands|rests|sat|stood|lay|hung|fell|went|got|"
    r"slid|broke|broken|seen|put|kept|found|hidden|stuck|gone|\w\w+(?:[^e]ed|ly)|"
    r"(?:sitt|stand|ly|hang|rest|lean|miss)ing|\w+(?= an? )|\w+n t)\b|[^a-z]"
)
"""Words that do not continue a noun as "holder" continues "cup": links, adverbs and verbs."""
_NOT_ENGLISH = re.compile(r"(?i)\b(?:der|die|das|ist|het|le|la|les|est|el|los|las|il|na)\b")
"""Compounds are told apart only in English."""


def split(text: str) -> list[str]:
    """The words of a text, in lower case, without accents, and with irregular plurals made singular."""
    plain = _IRREGULAR_ENDING.sub(lambda plural: _IRREGULAR[plural[0]], _plain(text).casefold())
    return [word[:_MAX_WORD] for word in _WORD.findall(plain)]


def keywords(text: str) -> list[str]:
    """The distinct terms of a query: words, or two that must stand together, such as "block a".

    Those such as "the" count only if there are no others.
    """
    found: list[str] = []
    for term in _TERM.finditer(_plain(text)):
        parts = split(term[0])
        found += map(" ".join, pairwise(parts)) if len(parts) > 1 else parts
    found = list(dict.fromkeys(found))
    return [term for term in found if not _STOP_WORDS.issuperset(term.split())] or found


def text_of(task: object, lesson: str) -> str:
    """What a memory is searched by: its `task` tag, if it has one, and its lesson."""
    return (f"{task}. {lesson}" if isinstance(task, str) else lesson)[:MAX_INDEXED].strip()


def digest(text: str) -> int | None:
    """63 bits that stand for a text, so that memories with the same text share one encoding of it."""
    if not text:
        return None
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big") >> 1


def add(session: Session, texts: dict[int, str]) -> None:
    """Index these texts, by their memory's `seq`, and list them for the sentence encoder."""
    texts = {seq: text for seq, text in texts.items() if text}
    rows = [(seq, _for_database(split(text))) for seq, text in texts.items()]
    session.many("INSERT INTO words (rowid, text) VALUES (?, ?)", rows)
    # In one order, so that two writers on a server cannot deadlock.
    waiting = sorted({digest(text) or 0: seq for seq, text in texts.items()}.items())
    session.many("INSERT INTO unencoded VALUES (?, ?) ON CONFLICT DO NOTHING", waiting)


def matching(session: Session, wanted: Sequence[str], *, every: bool) -> tuple[Filter, Filter]:
    """The condition that a row of `words` has `every` wanted word, or else any; and an order by relevance."""
    terms = [_for_database(term.split()) for term in wanted]
    if session.dialect == "sqlite":
        query = (" AND " if every else " OR ").join(f'"{term}"' for term in terms)
        return Filter("words MATCH ?", (query,)), Filter("bm25(words)")
    query = (" & " if every else " | ").join(f"'{term}'" for term in terms)
    relevance = Filter("ts_rank(stems, to_tsquery('stems', ?)) DESC", (query,))
    return Filter("stems @@ to_tsquery('stems', ?)", (query,)), relevance


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", _DROPPED.sub("", unicodedata.normalize("NFKD", text)))


def _for_database(words: Sequence[str]) -> str:
    """Words beyond ASCII go in as hexadecimal, since each database would split them again in its own way."""
    return " ".join(word if word.isascii() else f"u{word.encode().hex()}0" for word in words)


def save_meanings(session: Session, digests: Sequence[int], encoded: Sequence[tuple[int, bytes]]) -> None:
    """Store these codes by their digests, and remove `digests` from the table `unencoded`."""
    session.many("INSERT INTO meanings (digest, code) VALUES (?, ?) ON CONFLICT DO NOTHING", encoded)
    session.many("DELETE FROM unencoded WHERE digest = ?", [(digest,) for digest in sorted(digests)])


def indexed_name(name: str | None) -> str:
    """As it is stored for `has_name`: " grey bowl *bowl | next plate "."""
    own, landmark = _name_parts(name or "")
    return f" {' '.join([*own, '|', *landmark])} "


def has_name(column: str, name: object) -> Filter:
    """The attempts whose `object` or `target` has every word of this name, and the same head noun.

    "bowl" finds "grey bowls", but neither "bowl lid" nor "apple in the bowl".
    """
    own, landmark = _name_parts(checks.name(f"The {column}", name))
    if not own:
        raise checks.refuse(f"The {column}", name, "a name with a word in it")
    patterns = [f"% {word} %|%" for word in own] + [f"%|% {word} %" for word in landmark]
    return Filter(" AND ".join([f"{column}_words LIKE ?"] * len(patterns)), tuple(patterns))


def mentions(text: str, name: str) -> bool:
    """Whether a text names this thing. Neither "a red bowl by the mug" nor "red mug rack" names a "red mug".

    One word may stand between two of the name's, as in "red coffee mug", but not before an identifier.
    """
    pattern = ""
    for word in _stems(_ARTICLE.sub("", name)):
        gap = r"(?: \S+)?" if pattern and not _IDENTIFIER.fullmatch(word) else ""
        pattern += f"{gap} {word}"
    for clause in re.split(r"[.,;:!?()=>]+(?:\s|$)|\s[-\u2013\u2014(]|\n", text):
        spelt = split(clause)
        stems = f" {' '.join(map(_stem, spelt))} "
        for match in re.finditer(f"{pattern}(?= )", stems):
            after = spelt[stems.count(" ", 0, match.end()) :]
            rest = " ".join(dropwhile(_is_part_of_a_name, after))
            if _AFTER_A_NOUN.match(f"{rest} ") or _NOT_ENGLISH.search(text):
                return True
    return False


def _is_part_of_a_name(word: str) -> bool:
    """Whether the name before this word still means the same thing, as in "block B" and "milk carton"."""
    return bool(_IDENTIFIER.fullmatch(word)) or word.removesuffix("s") in _PACKAGING


def _name_parts(name: str) -> tuple[list[str], list[str]]:
    """A thing's own words, with its head nouns repeated after a star, and its landmark's words."""
    own, *landmark = _LANDMARK.split(_ARTICLE.sub("", name), maxsplit=1)
    found = []
    for part in re.split(" of | and ", own):  # A "slice of bread" is a slice, and is bread.
        stems = _stems(part)
        nouns = [word for word in stems if not _IDENTIFIER.fullmatch(word)]
        heads = nouns[-2:] if nouns and nouns[-1] in map(_stem, _PACKAGING) else nouns[-1:]
        found += [*stems, *(f"*{head}" for head in heads)]
    return found, _stems(" ".join(keywords("".join(landmark))))


def _stems(text: str) -> list[str]:
    return list(map(_stem, split(text)))


@lru_cache(maxsize=10_000)
def _stem(word: str) -> str:
    """The same for "box" and "boxes". A name is no verb, so a "bearing" is kept apart from a "bear"."""
    if word.endswith(("ing", "ings")):
        return word.removesuffix("s")
    return str(EnglishStemmer().stemWord(word))  # A stemmer has state, so threads cannot share one.
