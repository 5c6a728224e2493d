"""An agent's lessons in a store: recalled at the start of an episode, and written at its end."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from groundmem.frame import Frame
from groundmem.lessons.keys import require_encoder
from groundmem.lessons.preamble import Preamble
from groundmem.lessons.recap import Recaps
from groundmem.lessons.settings import Lessons
from groundmem.memory import Decision, Memory
from groundmem.memory.records import Source


@dataclass
class Experience:
    """What an episode's write must know of its recall."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    state: list[float] | None = None
    """Where the episode began."""
    key: list[float] | None = None
    decision: str | None = None
    preamble: Preamble = field(default_factory=Preamble)


@dataclass(frozen=True)
class Account:
    """An episode that is over."""

    summary: str
    """What was measured, in a few words. It is the lesson unless a VLM writes another."""
    success: bool | None
    source: Source
    trace: Mapping[str, Any]
    images: Mapping[str, bytes]
    frames: Sequence[str]
    """The names of the first, key and last images."""
    outcomes: Mapping[str, bool] = field(default_factory=dict)
    """With several arms, how each fared. The tag `arm` says whose account this is."""


class Notebook:
    def __init__(self, memory: Memory, settings: Lessons) -> None:
        if settings.encoder is not None:
            require_encoder(memory, settings.encoder)
        self.memory, self.settings = memory, settings
        self._scoring = None
        if settings.state_scale is not None:
            self._scoring = replace(memory.scoring, state_scale=settings.state_scale)

    def situate(self, experience: Experience, frame: Frame, state: Sequence[float]) -> None:
        """Note what the episode will be found by: its first image, and its state."""
        encoder, experience.state = self.settings.encoder, list(state)
        picture = next(iter(frame.pictures.values()), None)
        if encoder is not None and picture is not None:
            experience.key = encoder.encode([picture.rgb])[0].tolist()

    def recall(self, experience: Experience, tags: Mapping[str, Any]) -> Decision:
        """Give the episode its preamble."""
        settings = self.settings
        decision = self.memory.recall(
            experience.key,
            state=experience.state,
            where=tags,
            k=settings.k,
            goal=tags.get("task"),
            episode=experience.id,
            min_successes=settings.min_successes,
            scoring=self._scoring,
        )
        experience.decision = decision.id
        experience.preamble = Preamble.of(self.memory, decision, settings)
        return decision

    def write(self, experience: Experience, account: Account, tags: Mapping[str, Any]) -> None:
        """Store the episode. This never waits for the VLM."""
        frames = [name for name in dict.fromkeys(account.frames) if name in account.images]
        data = {"frames": frames, "measured": account.summary}
        self.memory.add(
            experience.key,
            id=experience.id,
            state=experience.state,
            lesson=account.summary,
            success=account.success,
            source=account.source,
            tags=tags,
            data={**data, "outcomes": account.outcomes} if account.outcomes else data,
            trace=account.trace,
            images=account.images,
        )
        if (vlm := self.settings.vlm) is not None and frames and account.success is not None:
            images = [account.images[name] for name in frames]
            Recaps.of(self.memory).request(self.memory, vlm, experience.id, images)

    def score(self, experience: Experience, success: bool | None, shown: bool = True) -> None:
        """Lessons that the policy was not shown take neither credit nor blame."""
        if experience.decision is not None:
            self.memory.feedback(experience.decision, success, used=None if shown else [])

    def wait(self, seconds: float = 60.0) -> None:
        """Give the VLM time to finish its recaps, before the store is closed or frozen."""
        if self.settings.vlm is not None:
            Recaps.of(self.memory).wait(seconds)
