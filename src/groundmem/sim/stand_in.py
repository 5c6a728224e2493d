"""A scripted stand-in for a frozen policy. It can do each subgoal, and remembers nothing."""

import zlib
from math import dist
from typing import Any

import numpy as np

from groundmem.frame import Observation, Vector
from groundmem.sim.faults import SimulatorError
from groundmem.sim.motion import Hand
from groundmem.sim.scene import Scene, Thing
from groundmem.sim.tasks import COLOURS, NUMBERS, TOLERANCE

_RELEASE_HEIGHTS = {"target": 0.026, "bin": 0.075}
_PRESS_HEIGHT = 0.031


class StandIn:
    """Each chunk of actions depends on the one observation alone, so any counting must come from outside.

    It obeys the observation's `subgoal`, and then hovers until that changes. Without one, it guesses.
    It reads `scene` instead of the images.
    """

    def __init__(self, horizon: int = 16) -> None:
        self._horizon = horizon

    def infer(self, observation: Observation) -> dict[str, Any]:
        if missing := {"scene", "command", "command_change", "prompt"} - set(observation):
            raise SimulatorError(f"The stand-in needs the simulator's {', '.join(sorted(missing))}.")
        scene = Scene.unpack(observation["scene"])
        hand = Hand(np.asarray(observation["command"]), np.asarray(observation["command_change"]))
        subgoal = observation.get("subgoal") or _guess(observation["prompt"], scene)
        return {"actions": hand.follow(_route(subgoal, scene, hand), self._horizon)}


def _route(subgoal: str, scene: Scene, hand: Hand) -> list[Vector]:
    verb, *words = subgoal.split()
    if verb == "press":
        return hand.press(np.array([*scene.button.position[:2], _PRESS_HEIGHT]))
    if verb in ("place", "put"):
        return hand.release(np.array([*scene.goal.position[:2], _RELEASE_HEIGHTS[scene.goal.kind]]))
    cubes = [cube for cube in scene.cubes if cube.kind in words]
    if not cubes:
        return hand.hover()
    if any(cube.held for cube in cubes) and not hand.opening:
        return hand.lift()
    cube = min(cubes, key=lambda cube: dist(cube.position[:2], hand.command[:2]))
    return hand.grasp(cube.position, _roomiest_yaw(cube, scene))


def _roomiest_yaw(cube: Thing, scene: Scene) -> float:
    """Of the two ways to take a cube, the one that turns the hand less, unless something is in its way."""
    obstacles = [(other.position[:2], 0.028) for other in scene.cubes if other is not cube]
    obstacles += [(scene.button.position[:2], 0.035)] + [(scene.goal.position[:2], 0.07)] * (
        scene.goal.kind == "bin"
    )

    def room(yaw: float) -> float:
        reach = 0.045 * np.array([-np.sin(yaw), np.cos(yaw)])
        fingers = cube.position[:2] + reach, cube.position[:2] - reach
        return min(0.012, *(dist(finger, spot) - size for finger in fingers for spot, size in obstacles))

    yaw = (cube.yaw + np.pi / 4) % (np.pi / 2) - np.pi / 4
    return max(yaw, yaw - np.copysign(np.pi / 2, yaw), key=room)


def _guess(instruction: str, scene: Scene) -> str:
    """The best that can be done with no memory. Only when to stop is a guess."""
    if any(cube.held for cube in scene.cubes):
        return "place"
    words = instruction.split()
    cubes = [cube for cube in scene.cubes if cube.kind in COLOURS.keys() & words]
    if scene.goal.kind == "bin":
        # No number of spare cubes is likelier than none.
        return f"pick {' '.join(cube.kind for cube in cubes)}" if cubes else "press"
    # A placement is the last of N with odds of 1 in N. The spot where the cube lies serves as the die.
    count = next((NUMBERS.index(word) + 1 for word in words if word in NUMBERS), 1)
    spot = cubes[0].position[:2]
    last = zlib.crc32(np.round(spot * 2000).astype(np.int64).tobytes()) % count == 0
    return "press" if last and dist(spot, scene.goal.position[:2]) <= TOLERANCE else f"pick {cubes[0].kind}"
