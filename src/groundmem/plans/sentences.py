"""A plan as whole ordinary sentences, for a policy that was never trained on subgoals."""

from collections.abc import Sequence

from groundmem.plans.plan import Plan, Subgoal

_PLAINER = {" into the ": " in the ", " onto the ": " on the "}


def sentences(plan: Plan) -> list[str]:
    """The sentence for each subgoal. All from a grasp to its placement share one.

    A plan of one sentence keeps the task's own words, unless a planner has had to interpret them.
    """
    parts: list[list[Subgoal]] = []
    for index, subgoal in enumerate(plan.subgoals):
        if plan.carrying(index) is None:
            parts.append([])
        parts[-1].append(subgoal)
    if len(parts) == 1 and plan.planner is None:
        return [plan.task] * len(plan)
    return [_sentence(part) for part in parts for _ in part]


def _sentence(part: Sequence[Subgoal]) -> str:
    """ "Put the butter in the basket" for a grasp and its placement, and else the texts joined."""
    last = part[-1]
    if len(part) != 2 or last.object is None or not (" it " in last.text or last.object in last.text):
        return " and ".join(subgoal.text for subgoal in part)
    text = last.text.replace(" it ", f" the {last.object} ", 1)
    for stiff, plain in _PLAINER.items():
        text = text.replace(stiff, plain)
    return text
