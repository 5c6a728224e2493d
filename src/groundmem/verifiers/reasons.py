"""A verdict's reason in plain words, from the cues that weighed most."""

from groundmem.episode import Answer
from groundmem.perception.by_name.vision import Evidence
from groundmem.verifiers.base import ACHIEVED_FROM

_MIDDLE = 0.4
"""Most cues lie between 0 and 1, and say the one thing above this and the other below."""
_WORDS = {
    "found at home": ("it is still where it stood", None),
    "found away": ("it is seen in another spot", None),
    "found there": ("it is recognised at the target", None),
    "rides": ("the hand's camera sees a thing held", "the hand's camera sees nothing held"),
    "seen there": ("it shows at the target", "it does not show at the target"),
    "seen elsewhere": ("it shows elsewhere", None),
    "came over": ("it was brought over the target", None),
    "unchanged": ("the spot where it stood looks the same", "the spot where it stood has changed"),
    "new shape": ("it has taken a new shape", "its shape is much as it was"),
    "new state": (
        "it looks more as the step should leave it",
        "it looks no more as the step should leave it",
    ),
    "back": ("it is back where it stood at first", "it is not back where it stood at first"),
    "load": ("the fingers are loaded", None),
    "still held": ("the fingers have not let go", None),
    "same end": ("the scene ends as in the examples", "the scene does not end as in the examples"),
}
"""What a cue says when it is high, and when it is low."""


def reason_for(evidence: Evidence, outcome: Answer, met: bool, name: str, target: str | None) -> str:
    """What was found, and up to three cues that speak for it. `met` is the side that the verdict leans to."""
    goal, weights = evidence.goal, evidence.views[0].last.models.weights
    if goal.kind == "place":
        relation = goal.relation or "at"
        place = (
            f"{relation} the {target}"
            if target
            else "in a new place"
            if relation == "elsewhere"
            else f"{relation} where it was"
        )
        claims = f"rests {place}", f"is not {place}"
    elif goal.kind == "grasp":
        other = evidence.held(weights) > ACHIEVED_FROM
        claims = (
            "moves with the hand",
            "stayed, and the hand took something else" if other else "does not move with the hand",
        )
    else:
        claims = "has changed as it should", "has not changed as it should"
    claim = (
        f"it is not clear whether the {name} {claims[0]}"
        if outcome == "unknown"
        else f"the {name} {claims[not met]}"
    )
    measured = [(view.model, view.cues_of(view.pair(met))) for view in evidence.views]
    pushes: dict[str, float] = {}
    for model, cues in (*measured, (goal.kind, evidence.cues), ("examples", evidence.taught)):
        for cue, push in weights.terms(model, {name: cue - _MIDDLE for name, cue in cues.items()}).items():
            if cue in _WORDS and (words := _WORDS[cue][int(cues[cue] < _MIDDLE)]) and (push > 0) == met:
                pushes[words] = pushes.get(words, 0) + abs(push)
    grounds = ", ".join(sorted(pushes, key=lambda words: -pushes[words])[:3])
    return f"{claim}: {grounds}" if grounds and outcome != "unknown" else claim
