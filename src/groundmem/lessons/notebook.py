"""An agent's lessons in a store: recalled at the start of an episode, and written at its end."""

import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from msgspec import structs

from groundmem.errors import DuplicateError, PlanError, StoreError
from groundmem.frame import Frame
from groundmem.images import decode_image
from groundmem.lessons import recap
from groundmem.lessons.preamble import Preamble
from groundmem.lessons.settings import Lessons
from groundmem.memory import Decision, Entry, Fact, Memory, Scoring
from groundmem.memory.database import UnreachableError
from groundmem.memory.records import Floats, Source
from groundmem.models.encoder import Encoder
from groundmem.plans import Plan, Subgoal, parse_instruction
from groundmem.plans.kinds import KINDS, OTHER

_STEM = 3
"""Letters that a word keeps in the plural, as "knife" does in "knives"."""


@dataclass
class Experience:
    """What is noted at an episode's start, for its recall and for its write at the end."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    state: list[float] | None = None
    """Where the episode began."""
    key: list[float] | None = None
    decision: str | None = None
    preamble: Preamble = field(default_factory=Preamble)
    time: float | None = None
    """When a recording was made, in Unix seconds. A live episode takes the store's clock."""
    shown: bool = False
    """Whether an agent has handed the preamble on, to its policy or its caller."""


@dataclass(frozen=True)
class FinishedEpisode:
    """A finished episode, as it is handed over to be stored."""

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
    """Recalls lessons from `memory` and writes episodes to it, as `settings` say."""

    def __init__(self, memory: Memory, settings: Lessons) -> None:
        if settings.encoder is not None:
            require_encoder(memory, settings.encoder)
        self.memory, self.settings = memory, settings
        self._scoring()  # A bad setting fails at the start.

    def encode_start(self, experience: Experience, frame: Frame, state: Sequence[float]) -> None:
        """Set the key and the state by which the episode is recalled, from its first frame."""
        encoder, experience.state = self.settings.encoder, list(state)
        picture = next(iter(frame.pictures.values()), None)
        if encoder is not None and picture is not None:
            experience.key = encoder.encode([picture.rgb])[0].tolist()

    def recall(self, experience: Experience, tags: Mapping[str, Any], plan: Plan | None = None) -> Decision:
        """Give the episode its preamble, from the episodes that have exactly these tags.

        Given its `plan`, recall across wordings and related robots, with facts, and only from what is near.
        """
        scoring, gates, facts = self._scoring(), tags, []
        if plan is not None:
            if self.settings.min_similarity is None and not scoring.min_similarity:
                scoring = replace(scoring, by_coverage=True)
            with suppress(UnreachableError):  # The recall then says so in its reason.
                gates = similar_episodes(self.memory, tags)
                facts = self._facts(plan, gates)
        decision = self.memory.recall(
            experience.key,
            state=experience.state,
            where=gates,
            k=self.settings.k,
            goal=tags.get("task"),
            episode=experience.id,
            min_successes=self.settings.min_successes,
            scoring=scoring,
        )
        experience.decision = decision.id
        experience.preamble = Preamble.of(self.memory, decision, self.settings, facts)
        return decision

    def write(self, experience: Experience, account: FinishedEpisode, tags: Mapping[str, Any]) -> bool:
        """Store the episode, and return whether it was new. This never waits for the VLM."""
        frames = [name for name in dict.fromkeys(account.frames) if name in account.images]
        data = {"frames": frames, "measured": account.summary}
        try:
            self.memory.add(
                experience.key,
                id=experience.id,
                state=experience.state,
                time=experience.time,
                lesson=account.summary,
                success=account.success,
                source=account.source,
                tags=tags,
                data={**data, "outcomes": account.outcomes} if account.outcomes else data,
                trace=account.trace,
                images=account.images,
                exist_ok=False,
            )
        except DuplicateError:
            return False
        if (vlm := self.settings.vlm) is not None and frames and account.success is not None:
            images = [account.images[name] for name in frames]
            recap.request(self.memory, vlm, experience.id, images)
        return True

    def score(self, experience: Experience, success: bool | None, shown: bool = True) -> None:
        """Tell the store how the episode ended. Only lessons that the policy was `shown` are scored."""
        if experience.decision is not None:
            lessons = experience.preamble.lessons if shown else ()
            self.memory.feedback(experience.decision, success, shown=[lesson.id for lesson in lessons])

    def wait(self, seconds: float = 60.0) -> None:
        """Give the VLM time to finish its recaps, before the store is closed or frozen."""
        if self.settings.vlm is not None:
            recap.wait(self.memory, seconds)

    def _scoring(self) -> Scoring:
        given = {"state_scale": self.settings.state_scale, "min_similarity": self.settings.min_similarity}
        changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        return replace(self.memory.scoring, **changes)

    def _facts(self, plan: Plan, gates: Mapping[str, Any]) -> list[Fact]:
        """How the plan's subgoals have failed before, in any task. The surest failures come first."""
        if not self.settings.facts:
            return []
        where = {name: value for name, value in gates.items() if name != "task"}
        found = {
            fact.text: fact
            for kind, thing, target in dict.fromkeys(
                (one.kind, one.object, one.target) for one in plan.subgoals
            )
            for fact in self.memory.facts(kind=kind, object=thing, target=target, where=where)
            if fact.failures
        }
        return sorted(found.values(), key=lambda fact: -fact.interval[0])[: self.settings.facts]


def similar_episodes(memory: Memory, tags: Mapping[str, Any]) -> dict[str, Any]:
    """An episode's tags as gates, which pass its task's other wordings and its preset's other profiles.

    The tag `extends` names the preset of a profile that is not itself one.
    """
    gates = {name: value for name, value in tags.items() if name != "extends"}
    task, embodiment = tags.get("task"), tags.get("embodiment")
    if not (isinstance(task, str) and isinstance(embodiment, str)):
        return gates
    stored = memory.tasks(str(tags.get("extends", embodiment)))
    own, pattern = _meaning(task), _name_pattern(task)
    wordings = {wording for wording, _ in stored if pattern.search(wording) and _meaning(wording) == own}
    robots = {robot for _, robot in stored}
    return gates | {"task": sorted({task, *wordings}), "embodiment": sorted({embodiment, *robots})}


def _name_pattern(task: str) -> re.Pattern[str]:
    """Matches any wording that names the task's first object, so that most of a store need not be parsed."""
    meaning = _meaning(task)
    name = meaning if isinstance(meaning, str) else meaning[0].object or meaning[0].target or ""
    return re.compile("|".join(re.escape(word[:_STEM]) for word in name.split()), re.IGNORECASE)


@lru_cache(maxsize=100_000)
def _meaning(wording: str) -> tuple[Subgoal, ...] | str:
    """What two wordings of a task have in common: their subgoals, or else their normalised text.

    A subgoal of a kind that has a verifier is compared by its fields. Any other is compared by its text too.
    """
    try:
        plan = parse_instruction(wording)
    except PlanError:
        return " ".join(wording.casefold().split()).rstrip(".")
    described = {name for name, kind in KINDS.items() if kind.verifier and kind is not OTHER}
    return tuple(
        structs.replace(one, text="" if one.kind in described else one.text) for one in plan.subgoals
    )


def require_encoder(memory: Memory, encoder: Encoder) -> None:
    """Raise StoreError unless the store's keys come from this encoder. An empty store adopts it."""
    if memory.encoder is None and not len(memory) and not memory.read_only:
        reembed(memory, encoder)
    if memory.encoder != encoder.name:
        raise StoreError(
            f"The store's keys come from {memory.encoder or 'no encoder'}, not from {encoder.name}. "
            f"To change them, run: groundmem memory reembed STORE --encoder {encoder.name}"
        )


def reembed(
    memory: Memory, encoder: Encoder, *, drop_keys: bool = False, watch: Callable[[int], object] | None = None
) -> int:
    """Key each memory anew by its first image, all or nothing, and return how many got a key.

    A key that came with no image cannot be made again, so it is an error unless `drop_keys` lets it go.
    `watch` is told the size of each batch that is done.
    """
    keyed: set[str] = set()

    def encode(entries: Sequence[Entry]) -> list[Floats | None]:
        names = {entry.id: name for entry in entries if (name := _first_image(memory, entry))}
        lost = [entry.id for entry in entries if entry.key is not None and entry.id not in names]
        if lost and not drop_keys:
            raise StoreError(
                f"Memory {lost[0]} has a key but no image to make another from, so nothing was changed. "
                "With --drop-keys, such memories are found by their state alone."
            )
        images = [decode_image(memory.image(id, name)) for id, name in names.items()]
        keys = dict(zip(names, encoder.encode(images), strict=True)) if images else {}
        keyed.update(keys)
        if watch:
            watch(len(entries))
        return [keys.get(entry.id) for entry in entries]

    memory.reembed(encoder.name, encode)
    return len(keyed)


def _first_image(memory: Memory, entry: Entry) -> str | None:
    """Images are named camera-frame, such as front-61."""
    names: list[str] = memory.images(entry.id)
    order = {name: [*map(int, re.findall(r"\d+$", name))] for name in names}
    return min(names, key=lambda name: (not name.startswith("front"), order[name], name), default=None)
