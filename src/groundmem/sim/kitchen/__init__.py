"""A kitchen table of everyday objects, which an instruction names: its environment and a stand-in policy."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from groundmem.frame import Observation, Vector
from groundmem.sim.base import RATE, ArmEnv, Cameras, Randoms
from groundmem.sim.faults import Faults, SimulatorError
from groundmem.sim.kitchen.objects import FLOOR, ITEMS, OBJECTS, PLACES
from groundmem.sim.kitchen.world import GRIP_DEPTH, TASKS, KitchenTask, KitchenWorld
from groundmem.sim.motion import Hand, Route, ScriptedPolicy

__all__ = ["CAMERAS", "TASKS", "Kitchen", "KitchenStandIn", "release_height"]

CAMERAS = {"front": ("counter", 320), "wrist": ("arm/wrist", 224)}
_STEPS_A_MOVE = 30 * RATE

SCENE_SHAPE = (len(OBJECTS), 6)
"""A row for each of `OBJECTS`: x, y, z and yaw, whether it is on the table, and whether it is held."""
_PRESENT, _HELD = 4, 5
_DROP = 0.006  # Metres that an item falls when it is let go.


class Kitchen(ArmEnv[KitchenWorld]):
    """An arm, four everyday items and three places. `PutOne` moves one item to a place, and `PutTwo` two.

    Actions, observations, `faults` and `lazy_images` are as in `Tabletop`. `wrong_object` is the share of
    grasps at which the stand-in takes another item for the one that it was told to pick.

    `info` has `success`, the true `subgoal`, the number of items `placed` out of `count`, and the name of the
    item that is `held`.
    """

    tasks = TASKS
    _cameras: ClassVar[Cameras] = {"arm": CAMERAS}
    _scene_shape = SCENE_SHAPE
    _fault_scale = 2.0

    def __init__(
        self,
        task: str = "PutOne",
        *,
        faults: Faults | Mapping[str, float] | float = 0.0,
        wrong_object: float = 0.0,
        lazy_images: bool = False,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(task, faults=faults, lazy_images=lazy_images, render_mode=render_mode)
        if not 0 <= wrong_object <= 1:
            raise SimulatorError(f"wrong_object must lie between 0 and 1, not {wrong_object}.")
        self._moves, self._wrong_object = TASKS[task], wrong_object
        self._step_limit = _STEPS_A_MOVE * self._moves

    def _lay_out(self, randoms: Randoms) -> KitchenWorld:
        self._random, self._attempt = randoms["scene"], -1
        return KitchenWorld(KitchenTask.draw(self._moves, randoms["layout"]))

    def _scene(self) -> Vector:
        """A mistaken item is noticed once it has been carried for a second, or the fingers have reopened."""
        world, hand = self._world, self._injectors["arm"]
        if hand.attempt > self._attempt:  # A mistake shifts the items' names by some places.
            chance, places = self._random.random(), self._random.integers(1, len(world.items))
            self._attempt, self._mistake = hand.attempt, int(places) if chance < self._wrong_object else 0
        shift = self._mistake if hand.carried_for < RATE - 1 else 0
        rows = {name: [*pose[:2], 0, pose[2], True, False] for name, pose in world.task.poses.items()}
        for name, seen in zip(world.items, np.roll(world.items, shift).tolist(), strict=True):
            rows[name] = [*world.grip(seen), True, seen == world.held]
        return np.array([rows.get(name, [0] * SCENE_SHAPE[1]) for name in OBJECTS], float)

    def _info(self) -> dict[str, Any]:
        placed = self._moves - len(self._world.remaining)
        return {**super()._info(), "placed": placed, "count": self._moves, "held": self._world.held}


class KitchenStandIn(ScriptedPolicy):
    """Told to pick one item while it holds another, it puts that down."""

    def _routes(self, observation: Observation, hands: Sequence[Hand]) -> Sequence[Route]:
        rows = zip(OBJECTS, np.asarray(observation["scene"]), strict=True)
        return [_route(observation["subgoal"], {name: row for name, row in rows if row[_PRESENT]}, *hands)]


def _route(subgoal: str, scene: dict[str, Vector], hand: Hand) -> Route:
    held = next((name for name, row in scene.items() if row[_HELD]), None)
    named = [name for name in scene if f" {name} " in f"{subgoal} "]
    if place := next((name for name in named if name in PLACES), None):
        return hand.release(np.append(scene[place][:2], release_height(held)))
    if not named:
        return hand.hover()
    if held not in (None, named[0]) and not hand.opening and hand.command[4] == 0:
        return hand.release(np.append(hand.command[:2], release_height(held)))
    return hand.grasp(scene[named[0]][:3], scene[named[0]][3], held=held == named[0])


def release_height(item: str | None) -> float:
    """The height of the hand, in metres, at which it lets an item go."""
    half_height = ITEMS[item].half_size[2] if item else 0.03
    return FLOOR + _DROP + max(half_height, 2 * half_height - GRIP_DEPTH)
