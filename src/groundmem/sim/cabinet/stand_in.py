"""A scripted stand-in for a frozen policy at the cabinet, and what it is told in place of perception."""

from math import pi
from typing import Any, NamedTuple

import numpy as np

from groundmem.frame import Observation, Vector
from groundmem.sim.cabinet.world import TRAVEL, TURN, CabinetWorld
from groundmem.sim.faults import SimulatorError
from groundmem.sim.motion import Hand

SCENE_SHAPE = (5, 5)

_ACROSS = pi / 2  # The hand's yaw at which the fingers close across the handle.
_OVER_THE_RIM, _ON_THE_STOVE = 0.1, 0.026  # Heights in metres at which the block is let go.
_DONE_METRES, _DONE_RADIANS = 0.008, 0.2


class Scene(NamedTuple):
    """A row for each thing: x, y, z, yaw, and one number more."""

    block: Vector
    """And whether it is held."""
    handle: Vector
    """And how far the drawer is out."""
    knob: Vector
    drawer: Vector
    stove: Vector

    @classmethod
    def of(cls, world: CabinetWorld) -> "Scene":
        """Read from the simulator, as only a stand-in may."""
        more = {
            "block": (world.block_yaw, world.held == "block"),
            "handle": (_ACROSS, world.joint("drawer")),
            "knob": (world.joint("knob"), 0),
        }
        return cls(*(np.append(world.position(name), more.get(name, (0, 0))) for name in cls._fields))


class CabinetStandIn:
    """Does what the observation's `subgoal` says, and then hovers. It remembers nothing.

    It reads `scene` instead of the images. Once its fingers are shut it goes through with a pull or a turn,
    whether or not they hold anything.
    """

    def __init__(self, horizon: int = 16) -> None:
        self._horizon = horizon

    def infer(self, observation: Observation) -> dict[str, Any]:
        """The next `horizon` actions, under `actions`."""
        if missing := {"scene", "command", "command_change", "subgoal"} - set(observation):
            raise SimulatorError(f"The cabinet's stand-in needs {', '.join(sorted(missing))}.")
        hand = Hand(np.asarray(observation["command"]), np.asarray(observation["command_change"]))
        route = _route(observation["subgoal"].split(), Scene(*np.asarray(observation["scene"])), hand)
        return {"actions": hand.follow(route, self._horizon)}


def _route(words: list[str], scene: Scene, hand: Hand) -> list[Vector]:
    if "open" in words or "close" in words:
        to_go = TRAVEL * ("open" in words) - scene.handle[4]
        end = scene.handle[:4] - (0, to_go, 0, 0)
        return hand.work(scene.handle[:4], end, is_done=abs(to_go) < _DONE_METRES)
    if "turn" in words:
        end = np.append(scene.knob[:3], 0 if "off" in words else TURN)
        return hand.work(scene.knob[:4], end, is_done=abs(end[3] - scene.knob[3]) < _DONE_RADIANS)
    if "drawer" in words:
        return hand.release(np.append(scene.drawer[:2], _OVER_THE_RIM))
    if "stove" in words:
        return hand.release(np.append(scene.stove[:2], _ON_THE_STOVE))
    if "block" not in words:
        return hand.hover()
    if scene.block[4] and not hand.opening:
        return hand.lift()
    return hand.grasp(scene.block[:3], scene.block[3])
