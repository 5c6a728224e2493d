"""A scripted stand-in for a frozen policy with two arms."""

from math import cos, pi, sin
from typing import Any

import numpy as np

from groundmem.frame import Observation, Vector
from groundmem.sim.faults import SimulatorError
from groundmem.sim.handover.world import HOMES
from groundmem.sim.motion import Hand

_END = 0.04  # Metres from the middle of the bar to where a hand takes it.
_MEETING = np.array([0.0, _END, 0.1, pi / 2, 0.0])  # The left hand's command while it offers the bar.
_ON_THE_TABLE = 0.024

Routes = tuple[list[Vector], list[Vector]]


class HandoverStandIn:
    """Does what the observation's `subgoal` says, and remembers nothing.

    It reads `scene` instead of the images: the bar's x, y, z and heading, the target's x and y, and whether
    the left hand holds the bar. The left lets go once the right is shut, whether or not that holds anything.
    """

    def __init__(self, horizon: int = 16) -> None:
        self._horizon = horizon

    def infer(self, observation: Observation) -> dict[str, Any]:
        """The next `horizon` actions, under `actions`."""
        if missing := {"scene", "command", "command_change", "subgoal"} - set(observation):
            raise SimulatorError(f"The handover's stand-in needs {', '.join(sorted(missing))}.")
        commands, changes = (np.reshape(observation[key], (2, -1)) for key in ("command", "command_change"))
        hands = [Hand(command, change) for command, change in zip(commands, changes, strict=True)]
        routes = _routes(observation["subgoal"].split()[0], np.asarray(observation["scene"]), *hands)
        chunks = [hand.follow(route, self._horizon) for hand, route in zip(hands, routes, strict=True)]
        return {"actions": np.hstack(chunks)}


def _routes(verb: str, scene: Vector, left: Hand, right: Hand) -> Routes:
    bar, heading, target, held = scene[:3], scene[3], scene[4:6], scene[6]
    leftward = _END * np.array([cos(heading), sin(heading), 0])
    if verb == "pick":
        take = left.lift() if held and not left.opening else left.grasp(bar + leftward, heading)
        return take, _home(right, "right")
    if verb == "put":
        return _home(left, "left"), right.release(np.array([target[0], target[1] - _END, _ON_THE_TABLE]))
    if left.opening or left.command[4] == 1 or right.command[4] == 0:
        return _home(left, "left"), right.lift() if left.command[4] == 1 else []
    offering = np.allclose(left.command, _MEETING, atol=0.002)
    return [_MEETING], right.close_on(bar - leftward, heading) if offering else right.hover()


def _home(hand: Hand, side: str) -> list[Vector]:
    home = np.array(HOMES[side])
    return [*hand.hover(), home] if hand.command[4] < 1 or hand.command[2] < 0.149 else [home]
