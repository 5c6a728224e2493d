"""An episode of rounds, as it is stored."""

from collections.abc import Mapping, Sequence

import msgspec

from groundmem.lessons.notebook import FinishedEpisode
from groundmem.lessons.preamble import Preamble
from groundmem.lessons.rounds.format import FORMAT, format_cell
from groundmem.lessons.rounds.grid import Grid
from groundmem.lessons.rounds.policy import Round

VERSION = 1


def account(
    task: str,
    rounds: Sequence[Round],
    grid: Grid,
    images: Sequence[bytes],
    preamble: Preamble,
    success: bool,
    outcomes: Mapping[str, bool],
) -> FinishedEpisode:
    """The episode, ready to be stored. `images` holds what each round was shown, and then the last view."""
    trace = {
        "version": VERSION,
        "instruction": task,
        "format": FORMAT,
        "preamble": preamble.text,
        "lessons": [{"id": one.id, "text": one.text, "outcome": one.outcome} for one in preamble.lessons],
        "rounds": msgspec.to_builtins(rounds),
    }
    named = {f"front-{index}": image for index, image in enumerate(images)}
    frames = [f"front-{index}" for index in (0, key_round(rounds) + 1, len(rounds))]
    return FinishedEpisode(
        summary(rounds, grid, success), success, "environment", trace, named, frames, outcomes
    )


def key_round(rounds: Sequence[Round]) -> int:
    """The index of the round that came closest or, if that was the first, of the one farthest off."""
    distances = [one.distance or 0.0 for one in rounds]
    closest = distances.index(min(distances))
    return closest or distances.index(max(distances))


def summary(rounds: Sequence[Round], grid: Grid, success: bool) -> str:
    """The episode's lesson: how the best round's position differed from the camera's."""
    best = rounds[-1] if success else min(rounds, key=lambda one: one.distance or 0.0)
    cell = best.action or best.hand
    shift = [there - seen for there, seen in zip(cell, best.sighting, strict=True)]
    verb = "Reached it" if success else f"Came no closer than {round((best.distance or 0) / grid.unit)}"
    return (
        f"The camera put the target at {format_cell(best.sighting)}. {verb} at {format_cell(cell)} in round "
        f"{rounds.index(best) + 1}, which is the camera's position plus {format_cell(shift)}."
    )
