"""An episode's outcome, which is a decision apart from the pointer's: a success is what was checked whole."""

from collections.abc import Collection, Iterator, Sequence

from groundmem.episode import Event
from groundmem.frame import Mark
from groundmem.plans import Plan
from groundmem.progress.pointer import Pointer

_PLAINLY = 0.1


def outcome_of(plan: Plan, pointer: Pointer, events: Sequence[Event]) -> tuple[bool | None, float]:
    """Success, failure or None wherever the verdicts leave room for doubt, and the probability of success."""
    standing = _standing(plan, pointer, events)
    passed = min((event.probability for event in standing), default=1.0)
    if pointer.index == len(plan):
        unverified = pointer.unverified or any(event.unchecked for event in standing)
        return None if unverified else True, passed
    if checks := [event for event in events if event.goal_check and event.pointer <= event.subgoal]:
        doubt = min(event.probability for event in checks)
        tries = [event for event in events if not event.goal_check and event.verdict != "unknown"]
        if tries and doubt <= 0.5 and _outweighs_check(tries[-1], plan):
            return False, tries[-1].probability
        failed = any(event.verdict == "failed" for event in checks)
        return False if failed else None, min(
            passed, doubt, 0.5 if all(e.verdict == "achieved" for e in checks) else 1
        )
    only_terminal_left = all(plan.kind(subgoal).terminal for subgoal in plan.subgoals[pointer.index :])
    # An attempt that was left unknown may have done what the plan still waits for.
    doubted = any(event.verdict == "unknown" for event in events)
    if pointer.stuck and events[-1].verdict == "failed":
        return False, events[-1].probability
    if not events or pointer.unverified or only_terminal_left or doubted:
        return None, 0.5
    return False, 0.0 if events[-1].verdict == "achieved" else events[-1].probability


def goals_left(plan: Plan, start: int) -> Iterator[tuple[int, bool]]:
    """The subgoals from `start` on that the last scene can show, and for each whether it is there only once.

    A grasp shows in its placement. What another step undoes, as closing does opening, does not show.
    """
    left = {
        index: subgoal
        for index, subgoal in enumerate(plan.subgoals[start:], start)
        if plan.kind(subgoal).hand != "fills" or index == len(plan) - 1
    }
    for index, subgoal in left.items():
        same = [
            place for place, other in left.items() if other.object == subgoal.object and plan.kind(other).goal
        ]
        alike = all(
            (left[place].kind, left[place].target) == (subgoal.kind, subgoal.target) for place in same
        )
        if alike and same[:1] == [index]:
            yield index, len(same) == 1


def _outweighs_check(last: Event, plan: Plan) -> bool:
    """Whether a try has plainly failed. Cameras that doubted a placement saw no more than the check does."""
    by_sight = last.probability > 0 and plan.kind(plan[last.subgoal]).opens == "release" and not last.dropped
    return last.probability < _PLAINLY and not by_sight


def _standing(plan: Plan, pointer: Pointer, events: Sequence[Event]) -> list[Event]:
    """The verdict that passed each subgoal that is done, unless a later one saw more of its object."""
    passed = {event.subgoal: event for event in events if event.subgoal < min(event.pointer, pointer.index)}
    seen_again = {
        plan.carrying(index)
        for index, event in passed.items()
        if any(mark.label == plan[index].object for mark in event.marks)
    }
    return [e for index, e in passed.items() if index not in seen_again or "manner" in e.unchecked]


def placed_at(events: Sequence[Event], name: str, moving: Collection[str]) -> Mark | None:
    """Where a still camera saw this thing put down, unless it has been taken up since."""
    last = next((event for event in reversed(events) if event.marks and event.marks[0].label == name), None)
    if last is None or (last.kind, last.verdict) != ("place", "achieved"):
        return None
    ends = [m for m in last.marks if m.label == name and m.camera not in moving and m.frame >= last.start]
    return ends[0] if ends else None
