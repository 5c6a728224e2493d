"""A vision-language model as the judge of a subgoal."""

import re
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from groundmem.episode import Answer
from groundmem.frame import filmed
from groundmem.models.chat import ChatError, ChatModel, Part
from groundmem.perception.grips import has_just_paused
from groundmem.verifiers.base import Attempt, Verdict
from groundmem.verifiers.before_after import DELAY, TRUST, Clip, cameras_of, ends_of, in_full
from groundmem.workers import in_background

_OVERVIEW = 4
"""Frames of the whole episode that go with each question."""
_PROBABILITY = {"achieved": TRUST, "failed": 1 - TRUST, "unknown": 0.5}
_ANSWER = re.compile(r"\W*(?:answer\W*)?(yes|no)\b", re.IGNORECASE)
_QUESTION = 'The robot was told: "{}". Did it succeed? Answer yes, no or unsure.'


@dataclass
class VlmVerifier:
    """Anything but a plain yes or no is `unknown`, and so is a failed request.

    A grasp or a placement is asked about once. Any other step has no event that ends it, so it is asked
    about whenever the arm pauses, and at the episode's end. Until then a no means "not yet".
    """

    model: ChatModel
    delay: float = DELAY

    def judge(self, attempt: Attempt) -> Verdict | Future[Verdict]:
        ongoing = attempt.kind.opens == "start" and not attempt.cut_off
        if ongoing and not has_just_paused(attempt.after):
            return Verdict("unknown", "the arm has not paused", ask_again=True)
        ends = ends_of(attempt, self.delay)
        if isinstance(ends, Verdict):
            return ends
        cameras = cameras_of(attempt.robot, ends)
        before, after = ([frame.pictures[camera].rgb for camera in cameras] for frame in ends)
        overview = [f.pictures[cameras[0]].rgb for f in filmed(attempt.overview, cameras[0], _OVERVIEW)]

        def verdict() -> Verdict:
            try:
                outcome, said = self._ask(in_full(attempt.subgoal), before, after, overview)
            except ChatError as error:
                return Verdict("unknown", f"the VLM did not answer: {error}", ends, ask_again=ongoing)
            again, reason = ongoing and outcome != "achieved", f"the VLM says {said[:80]!r}"
            probability = _PROBABILITY[outcome]
            return Verdict(
                "unknown" if again else outcome, reason, ends, ask_again=again, probability=probability
            )

        return in_background(verdict)

    def ask(self, cut: Clip) -> tuple[Answer, str]:
        """The outcome, and the words that it was read from."""
        return self._ask(cut.query, cut.images[:2], cut.images[2:])

    def _ask(
        self, text: str, before: Sequence[Part], after: Sequence[Part], overview: Sequence[Part] = ()
    ) -> tuple[Answer, str]:
        parts: list[Part] = ["The whole episode so far, in order:", *overview] if overview else []
        parts += ["A robot's cameras, before this step:", *before, "And after:", *after]
        said = self.model.ask([*parts, _QUESTION.format(text)])
        return _outcome(said), said


def _outcome(said: str) -> Answer:
    answer = _ANSWER.match(said)
    return "unknown" if not answer else "achieved" if answer[1].lower() == "yes" else "failed"
