"""Text on its way into a prompt."""

import json
import re

from groundmem.errors import LessonError

# Angle brackets spell the special tokens of most models, such as <image> and <|im_end|>.
_ACTIVE = re.compile(r"[<>{}\x7f-\x9f\u2028\u2029]|\[(?=[/|]?[A-Za-z_]+\|?\])")
_PLACEHOLDER = re.compile(r"\{\{?\s*[\w.\[\]]*(![rsa])?(:[^\s{}\"]+)?\s*\}")


def quote(text: str) -> str:
    """A JSON string on one line, in which nothing can pass for a marker, a token or a placeholder."""
    return _ACTIVE.sub(lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(text, ensure_ascii=False))


def filled(prompt: str) -> str:
    """The prompt itself, once it is seen to hold no placeholder."""
    if placeholder := _PLACEHOLDER.search(prompt):
        raise LessonError(f"A prompt holds the unfilled placeholder {placeholder[0]}, so it was not sent.")
    return prompt


def shorten(text: str, words: int) -> str:
    """At most so many words, and no more letters than so many long words have."""
    whole = " ".join(text.split())
    kept = " ".join(whole.split(" ", words)[:words])[: 12 * words]
    return whole if kept == whole else f"{kept}..."
