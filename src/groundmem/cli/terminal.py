"""Printing text that users wrote, and how far a long command has come."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")

_LINE_EVERY = 10
"""Seconds between lines, where standard error is no terminal."""


def plain(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    return "".join(
        letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text
    )


def tell(text: str, end: str = "\n") -> None:
    """Print on standard error, which `--json` leaves to people."""
    print(plain(text), end=end, file=sys.stderr, flush=True)


def print_lines(lines: Sequence[tuple[str, str]], indent: str = "") -> None:
    """Print labels and their lines as two columns."""
    width = max((len(label) for label, _ in lines), default=0)
    for label, line in lines:
        print(plain(f"{indent}{label:<{width}}  {line}"))


class Meter:
    """Counts `things` up to `total`: a bar in a terminal, and elsewhere a line now and then."""

    def __init__(self, total: int, things: str = "episodes") -> None:
        self._total, self._done, self._last_line = total, 0, time.monotonic()
        self._things = things
        self._live = sys.stderr.isatty()
        self._bar = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(things.capitalize(), total=total)

    def __enter__(self) -> "Meter":
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()

    def advance(self, count: int = 1) -> None:
        """Count so many as done."""
        self._done += count
        self._bar.advance(self._task, count)
        if not self._live and time.monotonic() - self._last_line > _LINE_EVERY:
            self._last_line = time.monotonic()
            print(f"{self._done} of {self._total} {self._things}", file=sys.stderr)

    def each(self, things: Iterable[T]) -> Iterator[T]:
        """The things, each counted once the next is asked for."""
        with self:
            for thing in things:
                yield thing
                self.advance()

    @contextmanager
    def step(self) -> Iterator[None]:
        """Count one, and take the bar away while its result is printed."""
        self.__exit__()
        yield
        self.advance()
        self.__enter__()
