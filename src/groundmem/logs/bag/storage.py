"""What the two storage formats of a bag have in common."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol


class Topic(NamedTuple):
    name: str
    type: str
    definition: str
    """In .msg form. Empty if the bag does not carry it."""
    encoding: str


class Message(NamedTuple):
    topic: Topic
    nanoseconds: int
    data: bytes
    address: tuple[int, int]
    """Where `fetch` finds the data again."""


class Storage(Protocol):
    cut: bool
    """`messages` ended early, because the file does."""

    def messages(self) -> Iterator[Message]: ...

    def fetch(self, address: tuple[int, int]) -> bytes: ...
