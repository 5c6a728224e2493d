"""Which subgoal was achieved, where a plan leaves the order open, and whether the right thing was taken."""

from collections.abc import Callable

from groundmem.perception.colours import confusable
from groundmem.plans import Plan, Subgoal
from groundmem.progress.pointer import Pointer
from groundmem.verifiers import Verdict


def judge_in_any_order(
    plan: Plan, pointer: Pointer, ask: Callable[[Subgoal], Verdict]
) -> tuple[int, Verdict]:
    """The verdict, and the place in the plan of the subgoal that it is about."""
    index, verdict = pointer.index, ask(plan[pointer.index])
    kind = plan.kind(plan[index])
    others = plan.alternatives(index) if pointer.resume is None else []
    others = [other for other in others if plan.kind(plan[other]).opens == kind.opens]
    if kind.hand == "fills" and (verdict.wrong_object or "identity" in verdict.unchecked):
        for other in (other for other in others if plan[other].object != plan[index].object):
            instead = ask(plan[other])
            if instead.outcome == "achieved" and (verdict.wrong_object or not instead.unchecked):
                return other, instead
    if kind.hand == "fills":
        return _by_colour(plan, [index, *others], verdict)
    for other in others if verdict.outcome != "achieved" else []:
        if (instead := ask(plan[other])).outcome == "achieved":
            return other, instead
    return index, verdict


def _by_colour(plan: Plan, places: list[int], verdict: Verdict) -> tuple[int, Verdict]:
    seen, colours = verdict.colour, {place: plan[place].colour for place in places}
    if verdict.outcome != "achieved" or seen is None:
        return places[0], verdict
    exact = [place for place, colour in colours.items() if colour == seen]
    close = [place for place, colour in colours.items() if colour is None or confusable(colour, seen)]
    if exact or close:
        return (exact or close)[0], verdict
    wanted = " or ".join(dict.fromkeys(filter(None, colours.values())))
    return places[0], Verdict("failed", f"it took something {seen}, and {wanted} is wanted", verdict.evidence)
