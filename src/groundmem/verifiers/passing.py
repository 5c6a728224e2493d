"""Verdicts on an object that is never in the hand: one that passes a target, or is pushed onto it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import dist, hypot

import numpy as np

from groundmem.frame import Vector
from groundmem.perception.moving_object import follow
from groundmem.perception.scene import Spot
from groundmem.verifiers.base import Attempt, Verdict

_GONE, _MOVED = 1.5, 0.25
"""In radii: how far out a pass is over, and how far a thing must go to have moved."""


@dataclass(frozen=True)
class PassVerifier:
    """A `pass` is achieved at the subgoal's `count`th pass, and an `arrival` the rules' `lead` before it."""

    def judge(self, attempt: Attempt) -> Verdict:
        subgoal, spots = (
            attempt.subgoal,
            follow(attempt.scene, attempt.subgoal.target, (*attempt.before, *attempt.after)),
        )
        if len(spots) < 2:
            return Verdict("unknown", f"nothing is seen to move near the {subgoal.target}")
        times, distances = _distances(spots)
        passes, evidence = _passes(distances), attempt.after[-1:]
        due = _next_arrival(times, distances, passes[-1] if passes else None)
        if len(passes) >= subgoal.count:
            if subgoal.kind == "arrival":
                return Verdict(
                    "failed", f"pass {subgoal.count} of the {subgoal.target} has gone by", evidence
                )
            return Verdict("achieved", f"pass {len(passes)} of the {subgoal.target}", evidence)
        if subgoal.kind == "arrival" and len(passes) == subgoal.count - 1 and due is not None:
            left = due - attempt.after[-1].time
            if left <= attempt.robot.rules.lead:
                return Verdict("achieved", f"pass {subgoal.count} is due in {left:.1f} s", evidence, due=due)
        return Verdict("unknown", f"{len(passes)} passes of the {subgoal.target} so far")


@dataclass(frozen=True)
class PushVerifier:
    def judge(self, attempt: Attempt) -> Verdict:
        name, spots = (
            attempt.subgoal.target,
            follow(attempt.scene, attempt.subgoal.target, (*attempt.before, *attempt.after)),
        )
        since = [spot for spot in spots if spot.time >= attempt.after[0].time]
        if not since or attempt.after[-1].time - since[-1].time > attempt.robot.rules.settle:
            return Verdict("unknown", "no object that has moved is in sight")
        here, evidence = since[-1], (attempt.after[0], attempt.after[-1])
        elsewhere = [spot.time for spot in spots if dist(spot.offset, here.offset) > _MOVED]
        came = next(spot.time for spot in spots if spot.time > max(elsewhere, default=-np.inf))
        if came < since[0].time or here.time - came < attempt.robot.rules.settle - 0.01:
            return Verdict("unknown", "no object has newly come to rest")
        if (off := hypot(*here.offset)) > 1:
            return Verdict("failed", f"the object rests {off:.1f} radii from the {name}", evidence)
        return Verdict("achieved", f"the object rests at the {name}", evidence)


def _distances(spots: Sequence[Spot]) -> tuple[Vector, Vector]:
    """The distance from the target at even times. A fast object is never seen just as it passes."""
    seen, offsets = map(np.array, zip(*spots, strict=True))
    times = np.linspace(seen[0], seen[-1], 8 * len(spots))
    return times, np.hypot(*(np.interp(times, seen, axis) for axis in offsets.T))


def _passes(distances: Vector) -> list[int]:
    """Where in the series each pass came closest."""
    stretches = np.split(np.arange(len(distances)), np.flatnonzero(np.diff(distances > _GONE)) + 1)
    closest = (int(stretch[distances[stretch].argmin()]) for stretch in stretches)
    return [place for place in closest if distances[place] <= 1]


def _next_arrival(times: Vector, distances: Vector, last_pass: int | None) -> float | None:
    """What swings or circles takes as long to come back from a distance as it took to get there."""
    away = distances[last_pass or 0 :]
    turn, now = int(away.argmax()), away[-1]
    if now > away[turn] - _MOVED:
        return None
    if last_pass is None:  # With nothing to go by, it keeps its present speed.
        speed = (distances[-8] - now) / (times[-1] - times[-8])
        return float(times[-1] + now / speed) if speed > 0 else None
    return float(times[-1] + times[last_pass + np.argmax(away >= now)] - times[last_pass])
