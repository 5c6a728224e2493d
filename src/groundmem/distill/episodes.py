"""Playing the experiment's episodes: the teacher's, which fill the buffer, and each arm's."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from groundmem.distill.pool import Pool
from groundmem.distill.settings import ArmSettings, DistillError, Recipe
from groundmem.distill.students import TrainingRecord
from groundmem.lessons import Notebook
from groundmem.lessons.rounds import VlmPolicy
from groundmem.memory import Memory
from groundmem.models.chat import ChatModel, Part
from groundmem.sim.reach import Turn, play
from groundmem.study import Outcome
from groundmem.study.episode import lessons_of

if TYPE_CHECKING:
    from groundmem.distill.model import Model

T = TypeVar("T")


def collect(settings: ArmSettings, buffer: Path, say: Callable[[str], object]) -> None:
    """Let the teacher play, each time with the lessons of its earlier episodes, and freeze its store.

    The writable store stays beside `buffer`, so that a killed collection resumes. `say` is told the progress.
    """
    teacher, env = settings.teacher, settings.environment(settings.teacher.rounds)
    chat = teacher.chat()
    policy = VlmPolicy(chat, images=teacher.images)
    buffer.parent.mkdir(parents=True, exist_ok=True)
    with Memory(buffer.with_stem(f"{buffer.stem}.living"), seed=teacher.first_seed) as memory:
        notebook = Notebook(memory, replace(lessons_of(settings.lessons), vlm=chat if teacher.url else None))
        for done in range(len(memory) // len(env.arms), teacher.episodes):
            play(env, policy, teacher.seeds[done], notebook)
            notebook.wait()
            if (done + 1) % max(teacher.episodes // 10, 1) == 0:
                say(f"The teacher has played {done + 1} of {teacher.episodes} episodes.")
        memory.freeze(buffer)


def evaluate(settings: ArmSettings, seeds: range) -> dict[int, dict[str, Outcome]]:
    """Play these seeds, and return each outcome by seed and by the robot's arm."""
    with ExitStack() as stack:
        env, notebook = settings.environment(), None
        if settings.recall:
            _require(Path(settings.memory))
            # With the clock stopped no lesson ages, so a trial gives the same result on any day.
            memory = stack.enter_context(Memory(settings.memory, read_only=True, clock=lambda: 0.0))
            notebook = Notebook(memory, lessons_of(settings.lessons))

        def episode(seed: int, chat: ChatModel, images: bool) -> dict[str, Outcome]:
            turns = play(env, VlmPolicy(chat, images=images), seed, notebook)
            return {arm: _outcome(turn, notebook) for arm, turn in turns.items()}

        if settings.player == "teacher":
            return {seed: episode(seed, settings.teacher.chat(), settings.teacher.images) for seed in seeds}
        model = _model(msgspec.json.encode(settings.recipe))
        if settings.player != "base":
            folder = Path(settings.students, settings.player)
            _require(folder / "kto")
            record = TrainingRecord(settings.player, Pool(settings.pool).hash, model.format, settings.recipe)
            record.require_match(folder)
            stack.enter_context(model.with_adapter(folder / "kto"))
        return play_in_batches(
            seeds, lambda seed, chat: episode(seed, chat, model.takes_images), model.answer
        )


def _require(path: Path) -> None:
    if not path.exists():
        raise DistillError(f"There is no {path} yet. Start with: groundmem distill run FILE")


@lru_cache(maxsize=1)
def _model(recipe: bytes) -> "Model":
    from groundmem.distill.model import Model

    return Model(msgspec.json.decode(recipe, type=Recipe))


def _outcome(turn: Turn, notebook: Notebook | None) -> Outcome:
    first = turn.rounds[0]
    measures = {
        "distance": turn.distance,
        "rounds": len(turn.rounds),
        "parsed": sum(one.action is not None for one in turn.rounds) / len(turn.rounds),
        "clamped": sum(one.clamped for one in turn.rounds) / len(turn.rounds),
    }
    if first.action is not None:
        measures["probe"] = first.action[0] - first.sighting[0]
    if notebook is not None:
        near = notebook.memory.recall(turn.experience.key, state=turn.experience.state, where=turn.tags)
        measures["coverage"] = max((candidate.similarity for candidate in near.candidates), default=0.0)
    return Outcome(turn.success, turn.start.tolist(), measures, note=first.reply)


class _UnansweredError(Exception):
    def __init__(self, message: Sequence[Part]) -> None:
        self.message = message


class _Transcript:
    def __init__(self, replies: Iterable[str]) -> None:
        self._replies = iter(replies)

    def ask(self, parts: Sequence[Part], /) -> str:
        if (reply := next(self._replies, None)) is None:
            raise _UnansweredError(parts)
        return reply


def play_in_batches(
    seeds: Iterable[int],
    play: Callable[[int, ChatModel], T],
    answer: Callable[[list[Sequence[Part]]], list[str]],
) -> dict[int, T]:
    """What `play` returns for each seed, when `answer` gives the model's replies to a batch of prompts.

    An episode costs milliseconds, and a reply seconds. So each episode is replayed from its start with the
    replies that it has had so far, until it asks for one more. `play` must depend on nothing else.
    """
    replies: dict[int, list[str]] = {seed: [] for seed in seeds}
    finished: dict[int, T] = {}
    while True:
        asked = {}
        for seed in sorted(replies.keys() - finished.keys()):
            try:
                finished[seed] = play(seed, _Transcript(replies[seed]))
            except _UnansweredError as question:
                asked[seed] = question.message
        if not asked:
            return finished
        for seed, reply in zip(asked, answer(list(asked.values())), strict=True):
            replies[seed].append(reply)
