"""A scripted stand-in for a teacher that reads. It is arithmetic on the prompt, and no language model."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from groundmem.lessons.rounds import Grid, write_reply
from groundmem.lessons.rounds.format import spell
from groundmem.lessons.rounds.grid import guard
from groundmem.models.chat import Part
from groundmem.sim.reach import ReachStandIn

_CELL = r"(-?\d+) (-?\d+) (-?\d+)"
_SHIFT = re.compile(rf"outcome: success.*position plus {_CELL}")
_SIGHTING = re.compile(rf"Camera puts the target at: {_CELL}")
_TRY = re.compile(rf"{_CELL} \(missed by (\d+)\)")


class StandInTeacher:
    """It adds to the sighting the mean shift of the successful lessons. After a miss, it searches from
    there as `ReachStandIn` does."""

    def ask(self, parts: Sequence[Part], /) -> str:
        *lessons, prompt = (part for part in parts if isinstance(part, str))
        sighting, shifts = _numbers(_SIGHTING, prompt)[0], _numbers(_SHIFT, "".join(lessons))
        shift = shifts.mean(axis=0).round().astype(int) if len(shifts) else np.zeros(3, int)
        goal, _ = guard((sighting + shift).tolist())
        if len(tries := _numbers(_TRY, prompt)):
            grid = Grid()
            hand, distance = np.split(tries[-1] * grid.unit, [3])
            seen = {"sighting": grid.position(goal), "hand": hand, "distance": distance}
            goal = grid.cell(ReachStandIn().infer(seen)["actions"][0, :3])
        thought = f"{spell(sighting.tolist())} plus {spell((goal - sighting).tolist())}"
        return write_reply(goal, thought, f"add {spell(shift.tolist())}" if lessons else "")


def _numbers(pattern: re.Pattern[str], text: str) -> NDArray[np.int_]:
    return np.array(pattern.findall(text), dtype=int)
