"""Which subgoal was achieved, where a plan leaves the order open, and whether the right thing was taken."""

from collections.abc import Callable

from groundmem.perception.colours import confusable
from groundmem.plans.plan import Plan, Subgoal
from groundmem.progress.pointer import Pointer
from groundmem.verifiers.base import Verdict


def judge(plan: Plan, pointer: Pointer, ask: Callable[[Subgoal], Verdict]) -> tuple[Plan, Verdict]:
    """The verdict, and the plan in such an order that the verdict is about the subgoal at the pointer."""
    index, verdict = pointer.index, ask(plan[pointer.index])
    others = plan.alternatives(index) if pointer.resume is None else []
    if plan[index].kind == "grasp":
        return _by_colour(plan, index, others, verdict)
    for other in others if verdict.outcome != "achieved" else []:
        if plan[other].kind != "grasp" and (instead := ask(plan[other])).outcome == "achieved":
            return plan.brought_forward(other, index), instead
    return plan, verdict


def _by_colour(plan: Plan, index: int, others: list[int], verdict: Verdict) -> tuple[Plan, Verdict]:
    seen, colours = verdict.colour, [plan[place].colour for place in (index, *others)]
    if verdict.outcome != "achieved" or seen is None:
        return plan, verdict
    exact = [colour == seen for colour in colours]
    close = [colour is None or confusable(colour, seen) for colour in colours]
    for place, fits in [
        *zip((index, *others), exact, strict=True),
        *zip((index, *others), close, strict=True),
    ]:
        if fits and plan[place].kind == "grasp":
            return plan.brought_forward(place, index), verdict
    wanted = " or ".join(dict.fromkeys(filter(None, colours)))
    return plan, Verdict("failed", f"it took something {seen}, and {wanted} is wanted", verdict.evidence)
