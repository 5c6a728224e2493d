"""A policy that asks a VLM, round by round, where the hand should go."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from groundmem.errors import ObservationError
from groundmem.frame import Observation, Picture
from groundmem.lessons.rounds import format
from groundmem.lessons.rounds.grid import Cell, Grid
from groundmem.models.chat import ChatModel, NoReplyError
from groundmem.records import Record
from groundmem.robot.selector import describe_keys

PREAMBLE_KEY = "past_lessons"

_NEEDED = ("prompt", "hand", "sighting", "distance")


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

    def __init__(self, model: ChatModel, grid: Grid | None = None, *, images: bool = True) -> None:
        self._model, self._images, self.grid = model, images, grid or Grid()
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
        hand, sighting = (self.grid.cell(observation[key]) for key in ("hand", "sighting"))
        tried = [
            (one.action or one.hand, round(one.distance / self.grid.unit))
            for one in self.rounds
            if one.distance is not None
        ]
        prompt = format.write_prompt(observation["prompt"], hand, sighting, tried)
        text = self._ask(observation, prompt)
        reply = format.read_reply(text)
        self.rounds.append(Round(prompt, text, reply.thought, hand, sighting, reply.action, reply.clamped))
        goal = observation["hand"] if reply.action is None else self.grid.position(reply.action)
        return {"actions": np.append(goal, 1.0)[None], "clamped": reply.clamped}

    def _ask(self, observation: Observation, prompt: str) -> str:
        preamble = [
            part for part in observation.get(PREAMBLE_KEY, ()) if self._images or isinstance(part, str)
        ]
        image = Picture(observation["front"]).rgb if self._images and "front" in observation else None
        try:
            return self._model.ask(format.message(preamble, image, prompt))
        except NoReplyError:
            return ""
