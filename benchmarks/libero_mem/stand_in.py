"""A scripted stand-in for a policy. It is no VLA: it reads the simulator's poses, and keeps no count."""

from itertools import takewhile

import numpy as np
from robosuite.utils.transform_utils import quat2axisangle, quat_distance

from benchmarks.libero_mem.kitchen import OPEN, PLATES, SHUT, STANDS_ON, TABLE

CHUNK = 5
"""Steps from one call to the next, as in openpi's LIBERO client."""
GRIPS = {"akita_black_bowl_1": (-0.043, 0.0, 0.03), "wine_bottle_1": (0.0, 0.0, 0.125)}
"""Where the fingers close, from the middle of the thing's foot: the bowl's rim and the bottle's neck."""
_UP = np.array([0.0, 0.0, 0.1])
_TRAVEL, _COAST = 0.058, 0.011
"""Metres that the hand moves in a chunk at full speed, and after it."""
_DOWN = np.array([1.0, 1.0, 0.0, 0.0]) / np.sqrt(2)
"""The hand's orientation, a quarter turn from its first, so that it fits between cabinet and bottle."""
_SUBGOAL = "Current subgoal: "


def true_subgoal(kitchen):
    """The oracle's prompt, by the benchmark's own count. A placement that is done leaves the arm at rest."""
    return _SUBGOAL + ("place" if kitchen.carrying or kitchen.count == kitchen.task.times else "pick")


class StandIn:
    """Does what the prompt's subgoal says, and fails a share of its grasps and of its placements.

    A failed grasp closes above the thing. A failed placement sets it down on the table, 11 to 16 cm from its
    plate. Told no subgoal, it goes on until it guesses that it is done. A seed fixes the luck of the n-th
    grasp and of the n-th placement, in every arm.
    """

    def __init__(self, kitchen, seed, faults):
        self._kitchen, self._faults, self._speed = kitchen, faults, np.zeros(3)
        luck = np.random.default_rng([seed, kitchen.task.number])
        self._grasps, self._places, self._guesses = luck.spawn(3)
        self._grip, self._fingers = np.array(GRIPS[kitchen.task.thing]), OPEN
        self._subgoal = self._move = None
        self.has_stopped = False
        self.attempts = self.failed = 0
        self.idle = 0
        """Calls since it has done all that it was told."""

    def infer(self, observation):
        subgoal = observation["prompt"].partition(_SUBGOAL)[2]
        if subgoal != self._subgoal:
            moves = {"pick": self._pick, "place": self._place, "": self._guess}
            self._subgoal, self._move = subgoal, moves[subgoal.partition(" ")[0]]()
        goal = next(self._move, None)
        self.idle = 0 if goal is not None else self.idle + 1
        action = self._towards(self._kitchen.hand if goal is None else goal)
        return {"actions": np.tile(action, (CHUNK, 1))}

    def _guess(self):
        """To stop after each placement with a chance of one in N is the best that can be done uncounted."""
        kitchen = self._kitchen
        while not self.has_stopped:
            yield from self._pick()
            yield from self._place()
            is_placed = np.linalg.norm((kitchen.thing - kitchen.plate)[:2]) < 0.03
            self.has_stopped = is_placed and self._guesses.random() < 1 / kitchen.task.times

    def _pick(self):
        kitchen = self._kitchen
        while not self._holds():
            yield from self._set_fingers(OPEN)
            grip = kitchen.thing + self._grip
            yield from self._go([*grip[:2], max(grip[2] + 0.08, kitchen.hand[2] - 0.1)], 0.015)
            grip[2] += self._grasps.uniform(0.055, 0.07) * self._fails(self._grasps)
            yield from self._go(grip, 0.007)
            yield from self._set_fingers(SHUT)
            yield from self._go(grip + _UP, 0.025)

    def _place(self):
        kitchen = self._kitchen
        spot = self._beside() if self._fails(self._places) else np.add(kitchen.plate, [0, 0, 0.006])
        yield from self._go([*kitchen.hand[:2], TABLE + self._grip[2] + 0.14], 0.02)
        held = kitchen.hand - kitchen.thing if self._holds() else self._grip
        if np.linalg.norm((spot + held - kitchen.hand)[:2]) > 0.02:
            yield from self._go(spot + held + _UP, 0.015)
        # To go on steering after it has touched down would lift it again, which the benchmark may count.
        lowering = self._go(spot + held, 0.007)
        yield from takewhile(lambda _: kitchen.hand[2] > spot[2] + held[2] + 0.003, lowering)
        yield from self._set_fingers(OPEN)
        yield from self._go(kitchen.hand + _UP, 0.025)

    def _fails(self, luck):
        fails = luck.random() < self._faults
        self.attempts, self.failed = self.attempts + 1, self.failed + fails
        return fails

    def _beside(self):
        """Of some spots around the plate and within reach, the one with the most room."""
        kitchen = self._kitchen
        angles, radius = self._places.uniform(0, 2 * np.pi, 32), self._places.uniform(0.11, 0.16)
        spots = kitchen.plate[:2] + radius * np.column_stack([np.cos(angles), np.sin(angles)])
        spots = spots[((spots > (-0.28, -0.11)) & (spots < (0.14, 0.3))).all(axis=1)]
        others = [kitchen.position(name)[:2] for name in PLATES if name != STANDS_ON[kitchen.task.thing]]
        room = np.linalg.norm(spots[:, None] - others, axis=2).min(axis=1)
        return np.array([*spots[np.minimum(room, 0.2).argmax()], TABLE + 0.002])

    def _holds(self):
        kitchen = self._kitchen
        return self._fingers == SHUT and kitchen.thing[2] > TABLE + 0.02

    def _go(self, goal, within):
        """A move yields the hand's goal for each chunk."""
        for _ in range(12):
            if np.linalg.norm(goal - self._kitchen.hand) < within:
                return
            yield goal

    def _set_fingers(self, command):
        here, changes, self._fingers = self._kitchen.hand, command != self._fingers, command
        for _ in range(2 * changes):
            yield here

    def _towards(self, goal):
        move = (goal - self._kitchen.hand - _COAST * self._speed) / _TRAVEL
        self._speed = move / max(1, np.abs(move).max())
        turn = quat_distance(_DOWN, self._kitchen.orientation)
        turn = np.clip(1.3 * quat2axisangle(turn * np.sign(turn[3])), -1, 1)
        return np.array([*self._speed, *turn, self._fingers])
