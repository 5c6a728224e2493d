"""A vision-language model as the judge of a grasp or a placement."""

import re
from dataclasses import dataclass

from groundmem.frame import Frame
from groundmem.models.chat import ChatError, ChatModel
from groundmem.verifiers.background import FutureVerdict, in_background
from groundmem.verifiers.base import Answer, Attempt, Verdict
from groundmem.verifiers.before_after import DELAY, Clip, cameras_of, clip, ends_of

_ANSWER = re.compile(r"\W*(?:answer\W*)?(yes|no)\b", re.IGNORECASE)


@dataclass
class VlmVerifier:
    """Asked once an attempt. Anything but a plain yes or no is `unknown`, and so is a failed request."""

    model: ChatModel
    delay: float = DELAY

    def judge(self, attempt: Attempt) -> Verdict | FutureVerdict:
        frames = ends_of(attempt, self.delay)
        if frames is None:
            return Verdict("unknown", f"there are no front and wrist images {self.delay:g} s apart")
        cut = clip(attempt.subgoal, *frames, cameras_of(attempt.robot))
        return in_background(lambda: self._verdict(cut, frames))

    def _verdict(self, cut: Clip, frames: tuple[Frame, Frame]) -> Verdict:
        try:
            outcome, said = self.ask(cut)
        except ChatError as error:
            return Verdict("unknown", str(error), frames)
        return Verdict(outcome, f"the VLM says {said[:80]!r}", frames)

    def ask(self, cut: Clip) -> tuple[Answer, str]:
        """The outcome, and the words that it was read from."""
        said = self.model.ask(
            [
                "A robot's front and wrist cameras, before:",
                *cut.images[:2],
                "And after:",
                *cut.images[2:],
                f'The robot was told: "{cut.query}". Did it succeed? Answer yes, no or unsure.',
            ]
        )
        answer = _ANSWER.match(said)
        return "unknown" if not answer else "achieved" if answer[1].lower() == "yes" else "failed", said
