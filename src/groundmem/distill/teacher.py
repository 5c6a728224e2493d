"""A scripted stand-in for a teacher that reads. It is arithmetic on the prompt, and no language model."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from groundmem.lessons.rounds import UNIT, cell_at, clamp, format_cell, write_reply
from groundmem.models.chat import Part
from groundmem.sim.reach import ReachStandIn

_CELL = r"(-?\d+) (-?\d+) (-?\d+)"
_SHIFT = re.compile(rf"outcome: success.*position plus {_CELL}")
_SIGHTING = re.compile(rf"Camera puts the target at: {_CELL}")
_TRY = re.compile(rf"{_CELL} \(missed by (\d+)\)")


class StandInTeacher:
    """Adds the successful lessons' mean shift to the sighting. After a miss it acts as `ReachStandIn`."""

    def ask(self, parts: Sequence[Part], /) -> str:
        """The reply to a round's message."""
        *lessons, prompt = (part for part in parts if isinstance(part, str))
        sighting, shifts = _numbers(_SIGHTING, prompt)[0], _numbers(_SHIFT, "".join(lessons))
        shift = shifts.mean(axis=0).round().astype(int) if len(shifts) else np.zeros(3, int)
        goal, _ = clamp((sighting + shift).tolist())
        if len(tries := _numbers(_TRY, prompt)):
            hand, distance = np.split(tries[-1] * UNIT, [3])
            seen = {"sighting": np.multiply(goal, UNIT), "hand": hand, "distance": distance}
            goal = cell_at(ReachStandIn().infer(seen)["actions"][0, :3])
        thought = f"{format_cell(sighting.tolist())} plus {format_cell((goal - sighting).tolist())}"
        return write_reply(goal, thought, f"add {format_cell(shift.tolist())}" if lessons else "")


def _numbers(pattern: re.Pattern[str], text: str) -> NDArray[np.int_]:
    return np.array(pattern.findall(text), dtype=int)
