"""A memory's words, in each database's own full-text index.

Text is split here, so both databases see the same words, and none of a user's text is read as query syntax.
"""

import hashlib
import re
import unicodedata
from collections.abc import Sequence

from groundmem.memory.storage.schema import Session

MAX_INDEXED = 100_000
"""Characters of a memory's text. PostgreSQL's full-text vectors hold a megabyte."""
_MAX_WORD = 100
"""Characters. PostgreSQL skips very long words."""

_ACCENT = re.compile("[\u0300-\u036f]")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese put no spaces between words.
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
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


def split(text: str) -> list[str]:
    """The words of a text, in lower case and without accents."""
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return [word[:_MAX_WORD] for word in _WORD.findall(plain)]


def keywords(text: str) -> list[str]:
    """The distinct words of a query. Those such as "the" count only if there are no others."""
    found = list(dict.fromkeys(split(text)))
    return [word for word in found if word not in _STOP_WORDS] or found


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
    rows = [(seq, " ".join(split(text))) for seq, text in texts.items()]
    session.many("INSERT INTO words (rowid, text) VALUES (?, ?)", rows)
    # In one order, so that two writers on a server cannot deadlock.
    waiting = sorted({digest(text) or 0: seq for seq, text in texts.items()}.items())
    session.many("INSERT INTO unencoded VALUES (?, ?) ON CONFLICT DO NOTHING", waiting)


def matching(session: Session, wanted: Sequence[str], *, every: bool) -> tuple[str, str]:
    """A condition on the table `words`, and its parameter: it has `every` wanted word, or else any."""
    if session.dialect == "sqlite":
        return "words MATCH ?", (" AND " if every else " OR ").join(f'"{word}"' for word in wanted)
    return "stems @@ to_tsquery('stems', ?)", (" & " if every else " | ").join(f"'{word}'" for word in wanted)


def relevance(session: Session, query: str) -> tuple[str, list[str]]:
    """The database's own score for a row that `matching` found, with its parameters. Higher is better."""
    if session.dialect == "sqlite":
        return "-bm25(words)", []
    return "ts_rank(stems, to_tsquery('stems', ?))", [query]
