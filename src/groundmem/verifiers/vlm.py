"""A vision-language model as the judge of a grasp or a placement."""

import re
from dataclasses import dataclass, field

from groundmem.frame import Frame
from groundmem.models.chat import ChatError, ChatModel
from groundmem.verifiers.base import Answer, Attempt, Verdict
from groundmem.verifiers.before_after import DELAY, Clip, clip, ends_of

_ANSWER = re.compile(r"\W*(?:answer\W*)?(yes|no)\b", re.IGNORECASE)


@dataclass
class VlmVerifier:
    """Asked once an attempt. Anything but a plain yes or no is `unknown`, and so is a failed request."""

    model: ChatModel
    delay: float = DELAY
    _last: tuple[Frame, Verdict] | None = field(default=None, init=False, repr=False)

    def judge(self, attempt: Attempt) -> Verdict:
        frames, last = ends_of(attempt, self.delay), self._last
        if frames is None:
            return Verdict("unknown", f"there are no front and wrist images {self.delay:g} s apart")
        if last is None or last[0] is not frames[0]:
            try:
                outcome, said = self.ask(clip(attempt.subgoal, *frames))
                reason = f"the VLM says {said[:80]!r}"
            except ChatError as error:
                outcome, reason = "unknown", str(error)
            last = self._last = frames[0], Verdict(outcome, reason, frames)
        return last[1]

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
