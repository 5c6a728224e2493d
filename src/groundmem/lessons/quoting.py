"""Making stored text safe to put in a prompt."""

import json
import re

from groundmem.errors import LessonError

# Angle brackets spell the special tokens of most models, such as <image> and <|im_end|>.
_ACTIVE = re.compile(r"[<>{}\x7f-\x9f\u2028\u2029]|\[(?=[/|]?[A-Za-z_]+\|?\])")
_PLACEHOLDER = re.compile(r"\{\{?\s*[\w.\[\]]*(![rsa])?(:[^\s{}\"]+)?\s*\}")


def quote(text: str) -> str:
    """A JSON string on one line, in which nothing can pass for a marker, a token or a placeholder."""
    return _ACTIVE.sub(lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(text, ensure_ascii=False))


def require_filled(prompt: str) -> str:
    """Return the prompt, or raise LessonError if it still holds a placeholder such as {task}."""
    if placeholder := _PLACEHOLDER.search(prompt):
        raise LessonError(f"A prompt holds the unfilled placeholder {placeholder[0]}, so it was not sent.")
    return prompt


def shorten(text: str, words: int) -> str:
    """The text on one line, cut to at most `words` words and 12 characters for each."""
    whole = " ".join(text.split())
    kept = " ".join(whole.split(" ", words)[:words])[: 12 * words]
    return whole if kept == whole else f"{kept}..."
