"""Asking verifiers, who may be slow, late or broken, without letting any of that reach the arm."""

import time
from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import replace
from typing import TypeVar

from groundmem.errors import LogError, PlanError
from groundmem.frame import Frame
from groundmem.perception.colours import confusable
from groundmem.plans import Plan, Subgoal
from groundmem.plans.kinds import Kind
from groundmem.progress.pointer import Pointer
from groundmem.verifiers import Attempt, Verdict, Verifier
from groundmem.verifiers.by_name import GoalVerifier
from groundmem.verifiers.registry import GOAL_CHECK, Cascade, Verify, choose, combined

MAX_WAIT = 30.0
"""Seconds after which a pending verdict counts as `unknown`."""
_SLOW = 0.1
"""Seconds on the control thread that make a user's verifier skip the rest of a batch of frames."""

T = TypeVar("T")
Pending = Generator[Future[Verdict], None, T]
"""Work that stops at each verdict which is not in yet, by yielding its future. Resuming it before that is
done gives the verdict up."""


class Judge:
    """One episode's verifiers, and what they have answered for the open attempt."""

    def __init__(self, verify: Verify, plan: Plan, report: Callable[[str], None]) -> None:
        self._verifiers, self._report = choose(verify), report
        if unknown := {subgoal.kind for subgoal in plan.subgoals} - set(self._verifiers):
            kinds = ", ".join(self._verifiers)
            raise PlanError(f"No verifier judges {sorted(unknown)}; the kinds are {kinds}.")
        self._own = set() if isinstance(verify, str) else set(verify)
        self._replaced = self._own or (set() if verify in ("evidence", {}) else set(self._verifiers))
        self._attempt = ""
        self._last_words: dict[tuple[Subgoal, int], Verdict] = {}
        """By subgoal and verifier: a future's answer, which stands for the rest of the attempt."""
        self._last_looks: dict[tuple[Subgoal, int], Frame] = {}
        self.waits = 0
        """How many verdicts had to be waited for."""
        self.slow = False

    def needs_person(self, kind: Kind, sees: bool) -> bool:
        """Whether only `confirm` can pass a subgoal of this kind. `sees` says that there is a detector."""
        return isinstance(self._verifiers[kind.name], GoalVerifier) and not (sees and kind.goal)

    def checks_goal(self, kind: Kind, sees: bool) -> bool:
        """Whether an open subgoal of this kind is judged at the end. Not if its verifier is replaced."""
        own = kind.name in self._replaced and not isinstance(self._verifiers[kind.name], Cascade)
        return bool(kind.goal) and not own and (sees or GOAL_CHECK in self._own)

    def ask(self, attempt: Attempt) -> Pending[Verdict]:
        """The verdict on an attempt so far."""
        kind = attempt.kind
        if attempt.id != self._attempt:
            self._attempt, self._last_words, self._last_looks = attempt.id, {}, {}
        verifier = self._verifiers[GOAL_CHECK if attempt.goal_check else kind.name]
        began, waits = time.monotonic(), self.waits
        self._guarded(lambda: _perceive(attempt, kind))
        cascade = verifier if isinstance(verifier, Cascade) else Cascade((verifier,))
        heard: list[tuple[Verifier, Verdict]] = []
        for place, one in enumerate(cascade.verifiers):
            if cascade.needs(place, attempt, heard):
                heard.append((one, (yield from self._ask_once(one, attempt))))
        self.slow = kind.name in self._own and self.waits == waits and time.monotonic() - began > _SLOW
        return combined(attempt, heard)

    def _ask_once(self, verifier: Verifier, attempt: Attempt) -> Pending[Verdict]:
        key = attempt.subgoal, id(verifier)
        if key in self._last_words:
            return self._last_words[key]
        if key in self._last_looks:
            attempt = replace(attempt, last_look=self._last_looks[key])
        given = self._guarded(lambda: verifier.judge(attempt))
        answer = (yield from self._result(given)) if isinstance(given, Future) else given
        if not isinstance(answer, Verdict) or answer.outcome not in ("achieved", "failed", "unknown"):
            self._report(f"A {type(verifier).__name__} answered {answer!r:.80}, which is no Verdict.")
            answer = Verdict("unknown", "the verifier gave no verdict")
        if answer.ask_again and attempt.after:
            self._last_looks[key] = attempt.after[-1]
        elif isinstance(given, Future):
            self._last_words[key] = answer
        return answer

    def _result(self, future: Future[Verdict]) -> Pending[object]:
        if not future.done():
            self.waits += 1
            yield future
        if future.done():
            return self._guarded(future.result)
        future.cancel()
        self._report(f"A verifier gave no verdict within {MAX_WAIT:g} s.")
        return Verdict("unknown", f"no verdict came within {MAX_WAIT:g} s")

    def _guarded(self, call: Callable[[], object]) -> object:
        try:
            return call()
        except LogError:  # A damaged recording is an error of the replay, and no arm is waiting.
            raise
        except Exception as error:  # noqa: BLE001 (a verifier or a camera may be anyone's)
            self._report(f"A verifier failed, which counts as unknown: {type(error).__name__}: {error}")
            return Verdict("unknown", f"the verifier failed: {error}")


def judge_in_any_order(
    plan: Plan, pointer: Pointer, ask: Callable[[Subgoal], Pending[Verdict]]
) -> Pending[tuple[int, Verdict]]:
    """The verdict, and the place in the plan of the subgoal that it is about. A plan may leave that open."""
    index, verdict = pointer.index, (yield from ask(plan[pointer.index]))
    kind = plan.kind(plan[index])
    others = plan.alternatives(index) if pointer.resume is None else []
    others = [other for other in others if plan.kind(plan[other]).opens == kind.opens]
    if kind.hand == "fills" and (verdict.wrong_object or "identity" in verdict.unchecked):
        for other in (other for other in others if plan[other].object != plan[index].object):
            instead = yield from ask(plan[other])
            if instead.outcome == "achieved" and (verdict.wrong_object or not instead.unchecked):
                return other, instead
    if kind.hand == "fills":
        return _by_colour(plan, [index, *others], verdict)
    for other in others if verdict.outcome != "achieved" else []:
        if (instead := (yield from ask(plan[other]))).outcome == "achieved":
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


def _perceive(attempt: Attempt, kind: Kind) -> None:
    """Bring the scene up to date with what the verifier will read from it."""
    landed = kind.opens == "release" and attempt.settled
    attempt.scene.update(attempt.subgoal.target, kind.needs, attempt.before, attempt.after, landed)
