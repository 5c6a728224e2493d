"""Some of a log's episodes, by number."""

import re
import sys
from dataclasses import dataclass

from groundmem.errors import LogError

_PART = re.compile(r"\s*(\d{1,12})\s*(?:([-\N{EN DASH}])\s*(\d{1,12})?\s*)?")


@dataclass(frozen=True)
class Selection:
    """Episode numbers, counted from 0. The default is all of them."""

    spans: tuple[range, ...] = (range(sys.maxsize),)

    @classmethod
    def parse(cls, text: str) -> "Selection":
        """Read a list such as `0-9,15,40-`. A span includes both its ends."""
        spans = []
        for part in text.split(","):
            match = _PART.fullmatch(part)
            if match is None:
                raise LogError(f"Episodes are chosen by numbers from 0, as in 0-9,15,40-, not {text!r}.")
            first, dash, last = match.groups()
            stop = sys.maxsize if dash and last is None else int(last or first) + 1
            if stop <= int(first):
                raise LogError(f"The episodes {part.strip()} run backwards. Put the lower number first.")
            spans.append(range(int(first), stop))
        return cls(tuple(spans))

    def meets(self, numbers: range) -> bool:
        """Whether any of these is chosen."""
        return any(max(span.start, numbers.start) < min(span.stop, numbers.stop) for span in self.spans)

    def __contains__(self, number: int) -> bool:
        return any(number in span for span in self.spans)


EVERY = Selection()
