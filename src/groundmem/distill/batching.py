"""Playing episodes side by side, so that a local model answers a whole batch of prompts at a time.

An episode costs milliseconds, and a reply seconds. So each episode is replayed from its start with the
replies that it has had so far, until it asks for one more.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from groundmem.models.chat import ChatModel, Part

T = TypeVar("T")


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

    `play` must depend on nothing but the seed and the replies.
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
