"""A VLM as the policy: it names a position each round, and is told how far off that was.

The words of a round are defined only here, so that training and evaluation cannot drift apart.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from groundmem.errors import LessonError, ObservationError
from groundmem.frame import Image, Observation, Picture
from groundmem.lessons.notebook import FinishedEpisode
from groundmem.lessons.preamble import Preamble, require_filled
from groundmem.models.chat import ChatModel, NoReplyError, Part
from groundmem.records import Record
from groundmem.robot.selector import describe_keys

EDGE, UNIT = 100, 0.005
"""Cells run from -EDGE to EDGE along each axis, and lie so many metres apart."""

Cell = tuple[int, int, int]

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

PREAMBLE_KEY = "past_lessons"

_NEEDED = ("prompt", "hand", "sighting", "distance")

TRACE_VERSION = 1


def cell_at(position: ArrayLike) -> Cell:
    """The nearest cell to a position in metres."""
    return clamp((np.asarray(position) / UNIT).tolist())[0]


def clamp(numbers: Sequence[float]) -> tuple[Cell, bool]:
    """The nearest cell, and whether the numbers lay off the grid and had to be clamped."""
    x, y, z = (round(min(max(number, -EDGE), EDGE)) for number in numbers)
    return (x, y, z), any(abs(number) > EDGE for number in numbers)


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


class Round(Record, frozen=True):
    """One prompt, its reply and its result. Positions are cells of the grid."""

    prompt: str
    """Without the preamble, which is the same all episode."""
    reply: str
    thought: str
    hand: Cell
    sighting: Cell
    action: Cell | None
    """None if the reply named none, and the hand stayed where it was."""
    clamped: bool
    distance: float | None = None
    """Metres that remained after it, as reported."""


class VlmPolicy:
    """A policy that asks a chat model for the hand's next position.

    An observation needs `prompt`, `hand`, `sighting` and `distance`, and may have `front` and `past_lessons`.
    With `images` off, a model that reads only text will do.
    """

    def __init__(self, model: ChatModel, *, images: bool = True) -> None:
        self._model, self._images = model, images
        self.rounds: list[Round] = []

    def reset(self) -> None:
        """Forget the rounds, for a new episode."""
        self.rounds = []

    def observe(self, observation: Observation) -> None:
        """Note how the last round ended. `infer` does so too."""
        if missing := [key for key in _NEEDED if key not in observation]:
            raise ObservationError(
                f"The VLM policy needs {missing}; these came: {describe_keys(observation)}."
            )
        distance = float(np.ravel(observation["distance"])[0])
        if self.rounds and np.isfinite(distance):
            self.rounds[-1] = replace(self.rounds[-1], distance=distance)

    def infer(self, observation: Observation) -> dict[str, Any]:
        """Play a round. `actions` holds the x, y, z and grip; if the reply names none, the hand stays."""
        self.observe(observation)
        if not np.isfinite([observation["hand"], observation["sighting"]]).all():
            raise ObservationError("The VLM policy needs a finite hand and sighting.")
        hand, sighting = (cell_at(observation[key]) for key in ("hand", "sighting"))
        tried = [
            (one.action or one.hand, round(one.distance / UNIT))
            for one in self.rounds
            if one.distance is not None
        ]
        prompt = write_prompt(observation["prompt"], hand, sighting, tried)
        text = self._ask(observation, prompt)
        reply = read_reply(text)
        self.rounds.append(Round(prompt, text, reply.thought, hand, sighting, reply.action, reply.clamped))
        goal = observation["hand"] if reply.action is None else np.multiply(reply.action, UNIT)
        return {"actions": np.append(goal, 1.0)[None], "clamped": reply.clamped}

    def _ask(self, observation: Observation, prompt: str) -> str:
        preamble = [
            part for part in observation.get(PREAMBLE_KEY, ()) if self._images or isinstance(part, str)
        ]
        image = Picture(observation["front"]).rgb if self._images and "front" in observation else None
        try:
            return self._model.ask(message(preamble, image, prompt))
        except NoReplyError:
            return ""


def finished_episode(
    task: str,
    rounds: Sequence[Round],
    images: Sequence[bytes],
    preamble: Preamble,
    success: bool,
    outcomes: Mapping[str, bool],
) -> FinishedEpisode:
    """The episode, ready to be stored. `images` holds what each round was shown, and then the last view."""
    trace = {
        "version": TRACE_VERSION,
        "instruction": task,
        "format": FORMAT,
        "preamble": preamble.text,
        "lessons": [{"id": one.id, "text": one.text, "outcome": one.outcome} for one in preamble.lessons],
        "rounds": msgspec.to_builtins(rounds),
    }
    named = {f"front-{index}": image for index, image in enumerate(images)}
    frames = [f"front-{index}" for index in (0, _key_round(rounds) + 1, len(rounds))]
    return FinishedEpisode(_summary(rounds, success), success, "environment", trace, named, frames, outcomes)


def _key_round(rounds: Sequence[Round]) -> int:
    """The index of the round that came closest or, if that was the first, of the one farthest off."""
    distances = [one.distance or 0.0 for one in rounds]
    closest = distances.index(min(distances))
    return closest or distances.index(max(distances))


def _summary(rounds: Sequence[Round], success: bool) -> str:
    """The episode's lesson: how the best round's position differed from the camera's."""
    best = rounds[-1] if success else min(rounds, key=lambda one: one.distance or 0.0)
    cell = best.action or best.hand
    shift = [there - seen for there, seen in zip(cell, best.sighting, strict=True)]
    verb = "Reached it" if success else f"Came no closer than {round((best.distance or 0) / UNIT)}"
    return (
        f"The camera put the target at {format_cell(best.sighting)}. {verb} at {format_cell(cell)} in round "
        f"{rounds.index(best) + 1}, which is the camera's position plus {format_cell(shift)}."
    )
