"""Which verifier judges which kind of subgoal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import log, tanh
from pkgutil import resolve_name
from typing import Literal

from groundmem.errors import PlanError
from groundmem.models.detector import Detector
from groundmem.perception.by_name.photo import load_detector
from groundmem.plans.kinds import GRASP, KINDS, OTHER, PLACE
from groundmem.robot import Robot
from groundmem.verifiers.base import ACHIEVED_FROM, FAILED_UP_TO, Attempt, Verdict, Verifier, answer_for
from groundmem.verifiers.baselines import AnyClosing, AnyOpening, AnyStop, LiftAndLoad, ReleaseNotDrop
from groundmem.verifiers.before_after import TRUST
from groundmem.verifiers.by_name import GoalVerifier, has_carried_far
from groundmem.verifiers.grasp import by_fingers
from groundmem.verifiers.learned.verifier import LearnedVerifier
from groundmem.verifiers.vlm import VlmVerifier

GOAL_CHECK = "goal check"
"""Beside the kinds, the key of the verifier for subgoals that are open when an episode ends."""

_SURE = 100.0
"""The log-odds of a probability of 1, which no cue can outweigh."""
_SETS: dict[str, Mapping[str, Verifier]] = {
    "evidence": {},
    "attempts": {"grasp": AnyClosing(), "place": AnyOpening(), "visit": AnyStop()},
    "proprioception": {"grasp": LiftAndLoad(), "place": ReleaseNotDrop()},
}


Heard = Sequence[tuple[Verifier, Verdict]]
"""The verifiers that have been asked about an attempt, each with its verdict."""
_Cue = LearnedVerifier | VlmVerifier


@dataclass(frozen=True)
class Cascade:
    """Verifiers that the progress loop asks in turn, the cheapest first. Their log-odds are added."""

    verifiers: tuple[Verifier, ...]

    def needs(self, place: int, attempt: Attempt, heard: Heard) -> bool:
        """Whether the verifier at this place, with those after it, could now change the verdict."""
        if not heard:
            return True
        verifier, so_far = self.verifiers[place], combined(attempt, heard)
        if not isinstance(verifier, _Cue):  # It has no stated weight, and chooses its own moment.
            return so_far.outcome == "unknown"
        if _is_too_early(attempt, heard[0][1]):
            return False
        reach = _log_odds(TRUST) * sum(isinstance(later, _Cue) for later in self.verifiers[place:])
        least, most = (answer_for(_probability(_votes(heard) + shift)) for shift in (-reach, reach))
        may_check = isinstance(verifier, VlmVerifier) and bool(so_far.unchecked)
        return least != most or may_check


Verify = Literal["evidence", "attempts", "proprioception"] | Mapping[str, Verifier | Cascade]
"""A set by name, or your own verifiers by subgoal kind, laid over the default."""


def combined(attempt: Attempt, heard: Heard) -> Verdict:
    """One verdict from all that were given, with what none of their verifiers has checked."""
    first, verdicts = heard[0][1], [verdict for _, verdict in heard]
    knowing = [v for v in verdicts[1:] if v.outcome != "unknown" or v.probability != 0.5]
    reason = "; ".join(dict.fromkeys(v.reason for v in verdicts if v.reason))
    verdict = replace(first, reason=reason)
    if knowing:
        outcome = answer_for(_probability(_votes(heard)))
        if outcome == "failed" and attempt.kind.opens == "start" and not attempt.goal_check:
            outcome = "unknown"  # Until the end, a no means "not yet".
        probability = _probability(sum(_log_odds(v.probability) for v in verdicts))
        unchecked = first.unchecked or knowing[-1].unchecked
        if probability < ACHIEVED_FROM:  # It can pass only by the threshold for what cannot be undone.
            unchecked = unchecked or ("target",)
        evidence = {frame.index: frame for v in verdicts for frame in v.evidence}
        verdict = replace(
            verdict,
            outcome=outcome,
            probability=probability,
            evidence=[evidence[index] for index in sorted(evidence)],
            unchecked=unchecked if outcome == "achieved" else (),
            wrong_object=first.wrong_object and outcome != "achieved",
        )
    if not attempt.final and any(v.ask_again and not v.evidence for v in verdicts[1:]):
        return replace(verdict, outcome="unknown", unchecked=())  # The frames for a cue are still to come.
    agreeing = [verifier for verifier, v in heard if v.outcome == "achieved"]
    if verdict.outcome != "achieved" or any(isinstance(verifier, VlmVerifier) for verifier in agreeing):
        return replace(verdict, unchecked=())
    # The other shipped verifiers see what was done, and not how. A user's own is told the whole text.
    if attempt.subgoal.manner and all(type(one).__module__.startswith("groundmem.") for one in agreeing):
        return replace(verdict, unchecked=(*verdict.unchecked, "manner"))
    return verdict


def _is_too_early(attempt: Attempt, default: Verdict) -> bool:
    """Whether the default verifier says `unknown` only because its evidence is still to come."""
    scene, opens = attempt.scene, attempt.kind.opens
    if default.outcome != "unknown" or attempt.goal_check:
        return False
    if opens == "start":
        return attempt.cut_off and attempt.last  # The goal check follows.
    if attempt.final:
        return False
    if opens == "release":
        return not attempt.settled or scene.vision is not None or scene.is_pointed_out(attempt.subgoal.target)
    if by_fingers(attempt):
        return True
    return not (has_carried_far(attempt) and (scene.vision is None or default.ask_again))


def _votes(heard: Heard) -> float:
    """The sum of the log-odds. A verifier that decided against its own probability counts as it decided."""
    votes = 0.0
    for verifier, verdict in heard:
        probability = verdict.probability
        waiting_vlm = isinstance(verifier, VlmVerifier) and verdict.outcome == "unknown"
        if answer_for(probability) != verdict.outcome and not waiting_vlm:
            probability = {"achieved": ACHIEVED_FROM, "failed": FAILED_UP_TO}.get(verdict.outcome, 0.5)
        votes += _log_odds(probability)
    return votes


def _log_odds(probability: float) -> float:
    if 0 < probability < 1:
        return log(probability / (1 - probability))
    return _SURE if probability >= 1 else -_SURE


def _probability(log_odds: float) -> float:
    return round((1 + tanh(log_odds / 2)) / 2, 9)  # Or a threshold's own log-odds might fall short of it.


def backed_by(*costly: Verifier) -> dict[str, Cascade]:
    """For `verify=`: these add their evidence to the default's on grasps, placements and goal checks.

    A `VlmVerifier` among them also gets the steps that would otherwise wait for a person.
    """
    default, vlms = _defaults(), [one for one in costly if isinstance(one, VlmVerifier)]
    at_end = [one for one in costly if isinstance(one, LearnedVerifier) and one.head.topics]
    backers: dict[str, Sequence[Verifier]] = {GOAL_CHECK: [*at_end, *vlms], OTHER.name: vlms}
    backers |= {GRASP.name: costly, PLACE.name: costly}
    return {key: Cascade((default[key], *others)) for key, others in backers.items() if others}


def default_detector(robot: Robot, verify: Verify) -> Detector | None:
    """The profile's detector, if it has a camera and the default verifiers judge grasps or placements."""
    given = verify if isinstance(verify, Mapping) else _SETS.get(verify, {})
    used = any(isinstance(given.get(kind.name), Cascade | None) for kind in (GRASP, PLACE))
    return load_detector(robot.detector) if used and robot.cameras else None


def choose(verify: Verify) -> dict[str, Verifier | Cascade]:
    """The verifier of each kind."""
    if not isinstance(verify, Mapping) and verify not in _SETS:
        raise PlanError(f"verify is one of {', '.join(_SETS)}, or verifiers by kind; not {verify!r}.")
    return {**_defaults(), **(verify if isinstance(verify, Mapping) else _SETS[verify])}


def _defaults() -> dict[str, Verifier]:
    by_kind = {name: resolve_name(kind.verifier)() for name, kind in KINDS.items() if kind.verifier}
    return by_kind | {GOAL_CHECK: GoalVerifier()}
