"""Asking verifiers, who may be slow, late or broken, without letting any of that reach the arm."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

from groundmem.errors import LogError, PlanError
from groundmem.frame import Frame, filmed
from groundmem.perception.handles import note_pull
from groundmem.perception.moving_object import extend_trail
from groundmem.plans import Plan
from groundmem.plans.kinds import Kind
from groundmem.verifiers import Attempt, Verdict, Verifier
from groundmem.verifiers.person import PersonVerifier
from groundmem.verifiers.registry import Cascade, Verify, choose

MAX_WAIT = 30.0
"""Seconds after which a pending verdict counts as `unknown`."""
_SLOW = 0.1
"""Seconds on the control thread that make a user's verifier skip the rest of a batch of frames."""


class VerdictPendingError(Exception):
    """A verifier's future is not done. Ask the same question again once it is."""


class Judge:
    """One episode's verifiers, and the futures that they have given for the open attempt."""

    def __init__(self, verify: Verify, plan: Plan, report: Callable[[str], None]) -> None:
        self._verifiers, self._report = choose(verify), report
        if unknown := {subgoal.kind for subgoal in plan.subgoals} - set(self._verifiers):
            kinds = ", ".join(self._verifiers)
            raise PlanError(f"No verifier judges {sorted(unknown)}; the kinds are {kinds}.")
        self._own = set() if isinstance(verify, str) else set(verify)
        self._futures: dict[tuple[object, ...], Future[Verdict]] = {}
        self._last_looks: dict[tuple[object, ...], Frame] = {}
        self.awaited: Future[Verdict] | None = None
        self.slow = False

    def needs_person(self, kind: str) -> bool:
        """Whether only `confirm` can pass a subgoal of this kind."""
        return isinstance(self._verifiers[kind], PersonVerifier)

    def ask(self, attempt: Attempt, kind: Kind) -> Verdict:
        """The verdict on an attempt so far. Raises `VerdictPendingError` instead of waiting for it."""
        self._futures = {key: future for key, future in self._futures.items() if key[0] == attempt.id}
        self._last_looks = {key: frame for key, frame in self._last_looks.items() if key[0] == attempt.id}
        self.awaited, verifier, began = None, self._verifiers[kind.name], time.monotonic()
        self._guarded(lambda: _perceive(attempt, kind))
        if isinstance(verifier, Cascade):
            verdict = verifier.judge(attempt, self._ask_once)
        else:
            verdict = self._ask_once(verifier, attempt)
        self.slow = kind.name in self._own and time.monotonic() - began > _SLOW
        return verdict

    def give_up(self) -> None:
        """Answer `unknown` in place of the awaited future."""
        self._report(f"A verifier gave no verdict within {MAX_WAIT:g} s.")
        unknown = Future[Verdict]()
        unknown.set_result(Verdict("unknown", f"no verdict came within {MAX_WAIT:g} s"))
        self._futures = {key: unknown if f is self.awaited else f for key, f in self._futures.items()}
        self.drop()

    def drop(self) -> None:
        """Stop waiting for a verdict that is no longer wanted."""
        if self.awaited is not None:
            self.awaited.cancel()
        self.awaited = None

    def _ask_once(self, verifier: Verifier, attempt: Attempt) -> Verdict:
        key = attempt.id, attempt.subgoal, id(verifier)
        if key in self._last_looks:
            attempt = replace(attempt, last_look=self._last_looks[key])
        answer = self._futures.get(key) or self._guarded(lambda: verifier.judge(attempt))
        if isinstance(answer, Future):
            self._futures[key] = answer
            if not answer.done():
                self.awaited = answer
                raise VerdictPendingError
            answer = self._guarded(answer.result)
        if not isinstance(answer, Verdict) or answer.outcome not in ("achieved", "failed", "unknown"):
            self._report(f"A {type(verifier).__name__} answered {answer!r:.80}, which is no Verdict.")
            return Verdict("unknown", "the verifier gave no verdict")
        if answer.ask_again and attempt.after:
            self._futures.pop(key, None)
            self._last_looks[key] = attempt.after[-1]
        return answer

    def _guarded(self, call: Callable[[], object]) -> object:
        try:
            return call()
        except LogError:  # A damaged recording is an error of the replay, and no arm is waiting.
            raise
        except Exception as error:  # noqa: BLE001 (a verifier or a camera may be anyone's)
            self._report(f"A verifier failed, which counts as unknown: {type(error).__name__}: {error}")
            return Verdict("unknown", f"the verifier failed: {error}")


def _perceive(attempt: Attempt, kind: Kind) -> None:
    """Bring the scene up to date with what the verifier will read from it."""
    scene, target = attempt.scene, attempt.subgoal.target
    if "moving object" in kind.needs:
        extend_trail(scene, target, (*attempt.before, *attempt.after))
    if "hand path" in kind.needs:
        note_pull(scene, target, attempt.after)
    if kind.opens == "release" and attempt.settled and scene.is_pointed_out(target):
        carry, since = (
            filmed(attempt.before, scene.camera, at_most=3),
            filmed(attempt.after, scene.camera, at_most=2),
        )
        scene.relocate(target, [*carry, *since[-1:]])
