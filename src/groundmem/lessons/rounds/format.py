"""The words of a round, defined once, so that training and evaluation cannot drift apart."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from groundmem.errors import LessonError
from groundmem.frame import Image
from groundmem.lessons.quoting import require_filled
from groundmem.lessons.rounds.grid import Cell, clamp
from groundmem.models.chat import Part

_PROMPT = """Task: {task}.
Positions are x y z, whole numbers from -100 to 100. The camera may be wrong; distances are right.
Hand: {hand}
Camera puts the target at: {sighting}
Tried: {tried}
Name the hand's next position. You may first write a line "THOUGHT: ...". End with a line "ACTION: x y z"."""
_TRY = "{cell} (missed by {distance})"
_MAX_TRIES = 8

FORMAT = hashlib.sha256(f"{_PROMPT}{_TRY}{_MAX_TRIES} GIST THOUGHT ACTION".encode()).hexdigest()[:12]
"""Stored with every episode. It changes whenever the words do."""

_PROMPT_SHAPE = re.compile(re.sub(r"\\\{\w+\\\}", ".+", re.escape(_PROMPT)))
_NUMBER = r"(?:[xyz] *[=:] *)?([-+]?\d+(?:\.\d+)?)"
_ACTION = re.compile(
    rf"\bACTION\b[*:=\s(\[`]+{_NUMBER}[, ]+{_NUMBER}[, ]+{_NUMBER}(?!\w|\.\d|[, ]+[-+]?\d)", re.IGNORECASE
)
_NOTE = re.compile(r"^[* ]*(GIST|THOUGHT)\**:[* ]*(.*)$", re.IGNORECASE | re.MULTILINE)


class Reply(NamedTuple):
    """What a model's reply says."""

    action: Cell | None
    """None if the reply names no position."""
    thought: str = ""
    gist: str = ""
    """A short summary of the lessons. Only a student that was trained to write one does."""
    clamped: bool = False


def write_prompt(task: str, hand: Cell, sighting: Cell, tried: Sequence[tuple[Cell, int]]) -> str:
    """A round's prompt. `tried` holds each earlier position and the distance in cells that remained."""
    tries = "; ".join(
        _TRY.format(cell=format_cell(cell), distance=left) for cell, left in tried[-_MAX_TRIES:]
    )
    task = " ".join(task.split()).rstrip(".")
    return _PROMPT.format(
        task=task, hand=format_cell(hand), sighting=format_cell(sighting), tried=tries or "nothing yet"
    )


def message(preamble: Sequence[Part], image: Image | bytes | None, prompt: str) -> list[Part]:
    """All that the model is shown in a round, in order."""
    check(prompt)
    parts = [*preamble, *([] if image is None else [image]), prompt]
    return [require_filled(part) if isinstance(part, str) else part for part in parts]


def write_reply(action: Cell, thought: str = "", gist: str = "") -> str:
    """A reply as a student should learn to give it."""
    lines = {"GIST": gist, "THOUGHT": thought, "ACTION": format_cell(action)}
    return "\n".join(f"{name}: {' '.join(text.split())}" for name, text in lines.items() if text.strip())


def read_reply(text: str) -> Reply:
    """Parse a reply. Its last action counts, since a model may quote an earlier one while it thinks."""
    notes = {name.lower(): note.strip() for name, note in _NOTE.findall(text)}
    actions = _ACTION.findall(text.replace("\N{MINUS SIGN}", "-"))
    action, clamped = clamp([float(number) for number in actions[-1]]) if actions else (None, False)
    return Reply(action, notes.get("thought", ""), notes.get("gist", ""), clamped)


def check(prompt: str, reply: str | None = None, format: str = FORMAT) -> None:
    """Refuse a prompt that the policy would not send, or a training target that it would not read back."""
    if format != FORMAT:
        raise LessonError(
            f"These rounds are in format {format}, and the policy speaks {FORMAT}. Collect anew."
        )
    if not _PROMPT_SHAPE.fullmatch(require_filled(prompt)):
        raise LessonError(f"This is not a prompt that the policy sends: {prompt[:80]!r}.")
    if reply is not None:
        action, thought, gist, _ = read_reply(reply)
        if action is None or write_reply(action, thought, gist) != reply:
            raise LessonError(f"This reply does not read back as it was written: {reply[-80:]!r}.")


def format_cell(cell: Sequence[int]) -> str:
    """A cell as "x y z"."""
    return " ".join(map(str, cell))
