"""Getting one instruction's plan: at once from the grammar, or later from a planner."""

import logging
import time
from collections.abc import Callable
from concurrent import futures

from msgspec.structs import replace

from groundmem.errors import Error, PlanError
from groundmem.frame import Frame, Image
from groundmem.plans.grammar.instructions import MAX_LENGTH
from groundmem.plans.grammar.tokens import beyond_any_plan
from groundmem.plans.plan import Plan, repeated
from groundmem.plans.planner import Planner
from groundmem.plans.prompts import Conditioning
from groundmem.workers import in_background

MAX_WAIT = 120.0
"""Seconds after which a planner that has not answered has refused."""


class Planning:
    """The plan to come for an instruction. Whatever its source, it is checked against the policy's prompts.

    A written plan that cannot be used, or a bad `times`, raises at once. What the grammar refuses, and no
    planner is asked, becomes one step unless `strict`. Any other refusal is raised by `result`.
    """

    def __init__(
        self,
        instruction: str | Plan,
        times: int,
        conditioning: Conditioning,
        planner: Planner | None,
        strict: bool = False,
    ) -> None:
        repeated([], times)
        self.instruction = instruction
        self._strict = strict
        self.passed_over = False
        """It was refused, and the episode goes on without a plan."""
        self._times, self._conditioning, self._planner = times, conditioning, planner
        self._answer = futures.Future[Plan]()
        self._deadline: float | None = None
        try:
            self._answer.set_result(self._checked(instruction))
        except PlanError as refusal:
            if not isinstance(instruction, str):
                raise
            worth_asking = 0 < len(instruction.strip()) <= MAX_LENGTH and not beyond_any_plan(instruction)
            if planner is None or not worth_asking:
                self._refuse(refusal)
            elif not getattr(planner, "sees", False):
                self.show(None)

    @property
    def wants_image(self) -> bool:
        """Whether the planner has yet to be asked, which `show` does."""
        return self._deadline is None and not self._answer.done()

    @property
    def pending(self) -> bool:
        """Whether there is neither a plan nor a refusal yet."""
        return not self._answer.done() and (self._deadline is None or time.monotonic() < self._deadline)

    def show(self, image: Image | None) -> None:
        """Ask the planner, on a thread of its own."""
        self._deadline = time.monotonic() + MAX_WAIT
        self._answer = in_background(lambda: self._ask(image))

    def wait(self) -> None:
        """Block until a planner that has been asked has answered, or its time is up."""
        if self._deadline is not None:
            futures.wait([self._answer], self._deadline - time.monotonic())

    def poll(self, lenient: bool) -> Plan | None:
        """The plan if it has come. A refusal raises, or if `lenient` is logged once and `passed_over`."""
        if lenient and self.passed_over:
            return None
        try:
            return None if self.pending else self.result()
        except PlanError as refusal:
            if not lenient:
                raise
            logging.getLogger("groundmem").warning(f"Passing through. {refusal}")
            self.passed_over = True
            return None

    def finish(self, look: Callable[[], Image | None]) -> Plan:
        """The `result`, for a caller that can wait. `look` gives the first image if it is wanted."""
        if self.wants_image:
            self.show(look())
        self.wait()
        return self.result()

    def result(self) -> Plan:
        """The plan, once it is no longer `pending`. A refusal raises `PlanError`."""
        if not self._answer.done():
            raise PlanError(f"The planner gave no plan of {self.instruction!r} within {MAX_WAIT:g} s.")
        if refusal := self._answer.exception():
            raise PlanError(str(refusal)) from refusal.__cause__
        return self._answer.result()

    def _checked(self, instruction: str | Plan) -> Plan:
        plan = self._conditioning.plan(instruction, self._times)
        self._conditioning.prompts(plan)
        return plan

    def _ask(self, image: Image | None) -> Plan:
        planner, instruction = self._planner, str(self.instruction).strip()
        assert planner is not None
        try:
            plan = planner.plan(instruction, image, self._conditioning.phrases)
            if not isinstance(plan, Plan):
                raise PlanError(f"It answered with a {type(plan).__name__}, which is no Plan.")
            plan = replace(plan, task=instruction, planner=plan.planner or type(planner).__name__)
            return self._checked(plan)
        except Exception as cause:  # noqa: BLE001 (a planner may be anyone's)
            reason = cause if isinstance(cause, Error) else f"{type(cause).__name__}: {cause}"
            raise PlanError(f"The planner gave no plan of {instruction!r}. {reason}") from None

    def _refuse(self, refusal: PlanError) -> None:
        instruction = str(self.instruction)
        fits = 0 < len(instruction.strip()) <= MAX_LENGTH and self._times == 1
        if self._strict or not fits or self._conditioning.phrases:
            return self._answer.set_exception(refusal)
        logging.getLogger("groundmem").warning(f"The instruction is judged as one step. {refusal}")
        # A condition or a negation cannot be seen in what has changed.
        return self._answer.set_result(Plan.whole(instruction, checkable=not beyond_any_plan(instruction)))


def first_image(frame: Frame) -> Image | None:
    """What a planner is shown of a frame, which lists the scene camera first."""
    return next((picture.rgb for picture in frame.pictures.values()), None)
