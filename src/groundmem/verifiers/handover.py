"""Did the object pass to the other hand? It is asked once the giving hand has let go."""

from copy import copy
from dataclasses import replace
from math import dist

from groundmem.verifiers.base import Attempt, Verdict
from groundmem.verifiers.grasp import GraspVerifier, loaded

_APART = 0.3
"""Metres between two hands that cannot both hold one thing."""
_LOAD_SECONDS = 0.6
"""Seconds for which the receiving hand must bear the object alone."""


class HandoverVerifier:
    """The receiving fingers must stay loaded. Where they cannot tell, it is judged as a grasp."""

    def judge(self, attempt: Attempt) -> Verdict:
        receiver = [
            frame.swapped() for frame in attempt.after if frame.other and frame.other.opening is not None
        ]
        if not receiver or not attempt.settled:
            return Verdict("unknown", "the other hand has not been seen with it")
        robot, first, last = attempt.robot.swapped, receiver[0], receiver[-1]
        evidence, load = (attempt.before[-1], attempt.after[-1]), loaded(last, robot.gripper)
        if load is False or (first.opening or 0) > robot.gripper.open_above:
            return Verdict("failed", "the other hand does not hold it", evidence)
        giver = first.swapped().position
        if giver is not None and first.position is not None and dist(giver, first.position) > _APART:
            return Verdict("failed", "it was let go far from the other hand", evidence)
        if load and (attempt.final or attempt.elapsed >= _LOAD_SECONDS):
            return Verdict("achieved", "the other hand holds it alone", evidence)
        scene = copy(attempt.scene)
        scene.robot = robot
        if (
            not load
            and GraspVerifier().judge(replace(attempt, scene=scene, before=(), after=receiver)).outcome
            == "achieved"
        ):
            return Verdict("achieved", "it rides with the other hand", evidence)
        return Verdict("unknown", "nothing shows that the other hand holds it", evidence)
