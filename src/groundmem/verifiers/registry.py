"""The sets of verifiers that ship: the default, and two baselines to compare it with."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import dist
from typing import Literal

from groundmem.errors import PlanError
from groundmem.verifiers.base import Attempt, Verdict, Verifier
from groundmem.verifiers.grasp import GraspVerifier, by_fingers, loaded
from groundmem.verifiers.passing import PassVerifier, PushVerifier
from groundmem.verifiers.place import PlaceVerifier
from groundmem.verifiers.press import PressVerifier
from groundmem.verifiers.visit import VisitVerifier, at_rest

Verify = Literal["evidence", "attempts", "proprioception"] | Mapping[str, Verifier]
"""A set by name, or your own verifiers by subgoal kind, laid over the default."""


class ByAttempts:
    """Every closing is a grasp, every opening a placement, and every stop after a move a visit."""

    def judge(self, attempt: Attempt) -> Verdict:
        if attempt.subgoal.kind == "grasp":
            return Verdict("achieved", "the gripper closed")
        if attempt.subgoal.kind == "visit":
            path = [frame.position[:2] for frame in attempt.after if frame.position is not None]
            if path and dist(path[0], path[-1]) > attempt.robot.rules.lift and at_rest(attempt.after):
                return Verdict("achieved", "the hand moved and stopped")
            return Verdict("unknown", "the hand has not moved and stopped")
        if any((frame.opening or 0) > attempt.robot.gripper.open_above for frame in attempt.after):
            return Verdict("achieved", "the gripper opened")
        return Verdict("failed" if attempt.final else "unknown", "the gripper has not opened")


class ByProprioception:
    """Lift and load make a grasp, and a release that was no drop makes a placement."""

    def judge(self, attempt: Attempt) -> Verdict:
        if attempt.subgoal.kind == "place":
            return Verdict("failed", "dropped") if attempt.dropped else Verdict("achieved", "released")
        if verdict := by_fingers(attempt):
            return verdict
        frame, gripper = attempt.after[-1], attempt.robot.gripper
        if loaded(frame, gripper) or (frame.opening or 0) > gripper.empty_below:
            return Verdict("achieved", "the hand rose with its fingers apart")
        return Verdict("failed", "the hand rose with its fingers shut")


@dataclass(frozen=True)
class _Cascade:
    verifiers: tuple[Verifier, ...]

    def judge(self, attempt: Attempt) -> Verdict:
        verdicts = []
        for verifier in self.verifiers:
            verdicts.append(verifier.judge(attempt))
            if verdicts[-1].outcome != "unknown":
                return verdicts[-1]
        return Verdict("unknown", "; ".join(verdict.reason for verdict in verdicts), verdicts[0].evidence)


def backed_by(*costly: Verifier) -> dict[str, Verifier]:
    """For `verify=`: a grasp or a placement that the default leaves `unknown` goes to these in turn."""
    default = choose("evidence")
    return {kind: _Cascade((default[kind], *costly)) for kind in ("grasp", "place")}


def choose(verify: Verify) -> dict[str, Verifier]:
    default: dict[str, Verifier] = {
        "grasp": GraspVerifier(),
        "place": PlaceVerifier(),
        "visit": VisitVerifier(),
        "press": PressVerifier(),
        "push": PushVerifier(),
        "pass": PassVerifier(),
        "arrival": PassVerifier(),
    }
    named: dict[str, Mapping[str, Verifier]] = {
        "evidence": {},
        "attempts": dict.fromkeys(("grasp", "place", "visit"), ByAttempts()),
        "proprioception": dict.fromkeys(("grasp", "place"), ByProprioception()),
    }
    if not isinstance(verify, Mapping) and verify not in named:
        raise PlanError(f"verify is one of {', '.join(named)}, or verifiers by kind; not {verify!r}.")
    return {**default, **(verify if isinstance(verify, Mapping) else named[verify])}
