"""A scripted stand-in for a policy. It is no VLA: it can do each subgoal, and remembers nothing."""

import re
import zlib
from collections.abc import Mapping
from math import dist
from typing import Any

import numpy as np

from groundmem.frame import Observation
from groundmem.number_words import NUMBER, ORDINALS, value
from groundmem.sim.faults import Faults, SimulatorError
from groundmem.sim.robomme.moves import Moves, Route
from groundmem.sim.robomme.stand_in_perception import COLOURS, Detection

_PLACES = re.compile("(?:right|left)-side target|target|bin|table|button")
_COLOUR = "|".join(COLOURS)
_SIDES = ("right-side target", "left-side target")


class StandIn:
    """Answers a request of the challenge interface, with depth and camera matrices, with one whole move.

    The answer depends on that request alone, faults included. It obeys `simple_subgoal`, and without one
    it guesses. `faults` is as for the tabletop, less the sensor noise.
    """

    def __init__(self, faults: Faults | Mapping[str, float] | float = 0.0, seed: int = 0) -> None:
        self._faults, self._seed = Faults.of(faults), seed

    def infer(self, request: Observation) -> dict[str, Any]:
        """The joint angles and grip of one move, under `actions`."""
        if missing := {"task_goal", "front_depth_list", "front_camera_intrinsic"} - set(request):
            raise SimulatorError(f"The stand-in needs {', '.join(sorted(missing))} in each request.")
        luck = zlib.crc32(np.asarray(request["joint_state_list"]).tobytes())
        moves = Moves(request, self._faults, np.random.default_rng([self._seed, luck]))
        subgoal = request.get("simple_subgoal")
        route = _obey(subgoal, moves) if subgoal else _guess(request["task_goal"][0], moves)
        return {"actions": route.actions()}


def _obey(subgoal: str, moves: Moves) -> Route:
    verb, place = subgoal.split()[0], _PLACES.search(subgoal)
    if verb == "pick" and (colour := re.search(_COLOUR, subgoal)):
        return moves.pick(colour[0])
    if verb in ("place", "put", "move") and place:
        return moves.visit(place[0]) if verb == "move" else moves.put(place[0])
    if "stop the cube" in subgoal:
        return moves.stop(arrival[0]) if (arrival := moves.arrival()) else moves.wait()
    return moves.press() if verb == "press" else moves.wait()


def _guess(goal: str, moves: Moves) -> Route:
    """The move to make without a subgoal. It uses all that is visible, and guesses only when to stop."""
    if goal.startswith("press"):
        return _guess_pass(goal, moves)
    if "-side" in goal:
        return _guess_swing(goal, moves)
    place = "bin" if " bin" in goal else "target"
    if moves.holding:
        return moves.put(place)
    colours = [c for n, c in re.findall(f"({NUMBER}|the) ({_COLOUR})", goal) for _ in range(_count(n))]
    if place == "bin":
        placed = moves.width > 0.06 and _near(moves.perception.fixture(place), moves.here.end[:2], 0.03)
    else:
        placed = any(
            _near(moves.perception.fixture(place), cube.xy, 0.05)
            for cube in moves.perception.cubes(colours[0])
        )
    # A placement is the last of N with odds of 1 in N.
    last = placed and moves.random.random() * len(colours) * _times(goal) < 1
    return moves.press() if last else moves.pick(str(moves.random.choice(colours)))


def _guess_swing(goal: str, moves: Moves) -> Route:
    colour, hand = re.findall(_COLOUR, goal)[0], moves.here.end
    right, left = map(moves.perception.fixture, _SIDES)
    if not moves.holding:
        put_down = any(_near(left, cube.xy, 0.04) for cube in moves.perception.cubes(colour))
        return moves.press() if put_down else moves.pick(colour)
    low = hand[2] < 0.12
    if low and _near(left, hand[:2], 0.03):
        return moves.put("table") if moves.random.random() * _times(goal) < 1 else moves.visit(_SIDES[0])
    return moves.visit(_SIDES[bool(low and (hand[1] > 0 or _near(right, hand[:2], 0.03)))])


def _guess_pass(goal: str, moves: Moves) -> Route:
    """Odd passes go one way and even ones the other, so half of them can be ruled out."""
    if moves.here.end[2] > 0.1 or not _near(moves.perception.fixture("button"), moves.here.end[:2], 0.02):
        return moves.visit("button")
    if (arrival := moves.arrival()) is None:
        return moves.wait()
    steps, sideways = arrival
    wanted = next(ORDINALS[word] for word in goal.split() if word in ORDINALS)
    fits = (sideways > 0) == (wanted % 2 == 1) and moves.random.random() * ((wanted + 1) // 2) < 1
    return moves.stop(steps) if fits else moves.here.wait(20)


def _near(thing: Detection | None, xy: Any, within: float) -> bool:
    return thing is not None and dist(thing.xy, xy) < within


def _count(word: str) -> int:
    return 1 if word == "the" else value(word)


def _times(goal: str) -> int:
    return value(found[1]) if (found := re.search(f"({NUMBER}) times", goal)) else 1
