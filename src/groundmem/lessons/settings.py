"""How episodes are keyed, recapped and shown to a policy that can read."""

from dataclasses import dataclass

from groundmem.errors import LessonError
from groundmem.models.chat import ChatModel
from groundmem.models.encoder import Encoder


@dataclass(frozen=True, kw_only=True)
class Lessons:
    """The settings of lessons. Any number of agents may share one, and with it the loaded encoder."""

    encoder: Encoder | None = None
    """Keys each episode by its first image. Without one, episodes are found by their start state alone."""
    vlm: ChatModel | None = None
    """Writes each recap. Without one, or if it fails, the recap comes from the verdicts."""
    key: str | None = None
    """Where in the observation the policy is given the preamble's parts."""
    k: int = 3
    min_successes: int = 2
    """This many of the `k` places go only to successes."""
    state_scale: float | None = None
    """How far apart two start states may be and still be alike, in the profile's units. By default the
    store's, which suits metres and radians."""
    budget: int = 2000
    """The most tokens that the preamble may take, images included."""
    image_tokens: int = 256
    """What an image costs the model that reads the preamble."""
    images: int = 3
    """The most images shown of each lesson."""
    facts: int = 0
    """The most facts shown about the plan's subgoals, such as how often a grasp of its object has failed."""
    min_similarity: float | None = None
    """An agent recalls no episode that is less similar. By default the store's, if that was set; or else a
    level is taken from how closely the stored episodes lie together."""

    def __post_init__(self) -> None:
        if self.encoder is not None and not all(hasattr(self.encoder, name) for name in ("name", "encode")):
            raise LessonError(f"An encoder is an object such as Dinov2(), not {self.encoder!r}.")
        if self.vlm is not None and not hasattr(self.vlm, "ask"):
            raise LessonError(f"A vlm is an object such as Chat(url), not {self.vlm!r}.")
        for name in ("k", "min_successes", "budget", "image_tokens", "images", "facts"):
            least = 1 if name == "k" else 0
            if not isinstance(value := getattr(self, name), int) or value < least:
                raise LessonError(f"Lessons.{name} is a whole number from {least}, not {value!r}.")
        if self.min_successes > self.k:
            raise LessonError(f"min_successes is {self.min_successes}; it cannot be more than k, {self.k}.")
