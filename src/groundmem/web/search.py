"""A search by tag and outcome, as the address bar holds it."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import urlencode

from groundmem.errors import StoreError

Query = Mapping[str, list[str]]


@dataclass(frozen=True)
class Search:
    tag: tuple[str, ...] = ()
    """Each is name=value."""
    outcome: str = ""
    page: int = 1

    @classmethod
    def of(cls, query: Query) -> "Search":
        page = query.get("page", ["1"])[0]
        if not (page.isdecimal() and len(page) < 10 and int(page)):
            raise StoreError(f"There is no page {page!r}. Pages count from 1.")
        return cls(tuple(dict.fromkeys(query.get("tag", ()))), query.get("outcome", [""])[0], int(page))

    @property
    def filters(self) -> dict[str, Any]:
        """As `Memory.entries` takes them. Two values of one tag mean either."""
        where: dict[str, list[object]] = {}
        for tag in self.tag:
            name, equals, value = map(str.strip, tag.partition("="))
            if not (name and equals):
                raise StoreError(f"Write a tag as name=value, such as embodiment=panda, not {tag!r}.")
            where.setdefault(name, []).extend(_readings(value))
        return {"where": where, "outcome": self.outcome or None}

    def link(self, **changes: object) -> str:
        fields = asdict(self) | {"page": None} | changes
        return "?" + urlencode({name: value for name, value in fields.items() if value}, doseq=True)

    def toggled(self, tag: str) -> str:
        return self.link(tag=[one for one in self.tag if one != tag] if tag in self.tag else [*self.tag, tag])


def _readings(text: str) -> list[object]:
    """Typed text may stand for a tag that is text, a number, or true or false."""
    try:
        value = json.loads(text.lower()) if len(text) < 30 else None
    except ValueError:
        return [text]
    return [text, value] if isinstance(value, int | float) and math.isfinite(value) else [text]
