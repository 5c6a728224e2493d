"""What a store answers to the search box."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from groundmem.errors import StoreError
from groundmem.memory import Entry, Memory, StoredAttempt
from groundmem.memory.search.searcher import MAX_FOUND
from groundmem.steering import standings
from groundmem.web.overview import periods
from groundmem.web.search import ATTEMPT_OPTIONS, MEMORY_OPTIONS, SearchTerms

_Find = Callable[["Results", int, int], list[Any]]
"""Gives the rows of any search, with a limit and an offset."""

ROWS_A_PAGE = 50
OVERVIEW_EPISODES = 10_000
"""The overview counts so many of the latest episodes."""


@dataclass(frozen=True)
class Results:
    """One search of one store. Each method raises StoreError for a term that it cannot apply.

    Args:
        now: The Unix seconds from which ages such as `since:7d` count back.
    """

    memory: Memory
    search: SearchTerms
    now: float

    def entries(self, has_trace: bool | None, limit: int = MAX_FOUND, offset: int = 0) -> list[Entry]:
        """The matching memories, retired and internal ones too, so that no search hides a listed row."""
        search, filters = self.search, self._filters(has_trace)
        search.refuse(ATTEMPT_OPTIONS, "Memories")
        if search.is_listing:
            return self.memory.entries(**filters, limit=limit, offset=offset)
        filters |= {**search.span(self.now), **search.place(), "include_hidden": True}
        return self.memory.search(search.subject, image=self._key(), **filters, limit=limit, offset=offset)

    def list_page(self, has_trace: bool | None) -> dict[str, Any]:
        """A page of the matching memories and, if the words name a thing, what is known of that thing."""
        search, memory = self.search, self.memory
        values = self._page("entries", lambda results, *window: results.entries(has_trace, *window))
        # A ranked search has no sharp end.
        values["count"] = memory.count(**self._filters(has_trace)) if search.is_listing else None
        if not self._names_a_thing:
            return values | {"sighting": None, "facts": []}
        sighting = memory.where(search.subject, where=search.gates, **search.span(self.now))
        return values | {"sighting": sighting, "facts": memory.facts(**self._of_attempts())}

    def attempts_page(self) -> dict[str, Any]:
        """A page of the matching attempts, newest first."""
        return self._page("attempts", Results._attempts)

    def overview_page(self) -> dict[str, Any]:
        """The latest episodes' outcomes over time, and the subgoals that failed, the most often first."""
        self.search.refuse((*MEMORY_OPTIONS, *ATTEMPT_OPTIONS), "The overview")
        filters: dict[str, Any] = {**self._filters(has_trace=True), **self.search.span(self.now)}
        filters |= {"meaning": False, "include_hidden": True, "limit": OVERVIEW_EPISODES}
        found = self.memory.search(self.search.subject, **filters)
        episodes = [one for one in found if one.match != "some words"]
        facts = self.memory.facts(**self._of_attempts(), min_count=1)
        failed = [fact for fact in facts if fact.failures and fact.kind != "episode"]
        return {
            "episodes": len(episodes),
            "periods": periods(episodes),
            "facts": sorted(failed, key=lambda fact: -fact.failures),
            "steering": standings(self.memory),
        }

    def _attempts(self, limit: int, offset: int) -> list[StoredAttempt]:
        self.search.refuse(MEMORY_OPTIONS, "Attempts")
        verdict: Any = self.search.options.get("verdict")
        return self.memory.attempts(**self._of_attempts(), verdict=verdict, limit=limit, offset=offset)

    def _page(self, name: str, find: _Find) -> dict[str, Any]:
        """One row too many is asked for, to learn whether another page follows."""
        found = find(self, ROWS_A_PAGE + 1, (self.search.page - 1) * ROWS_A_PAGE)
        why = None if found else self._why_empty(find)
        return {name: found[:ROWS_A_PAGE], "more": len(found) > ROWS_A_PAGE, "why": why}

    def _why_empty(self, find: _Find) -> str:
        """Which terms are to blame for a page without rows."""
        if self.search.page > 1:
            return f"The list ends before page {self.search.page}."
        if not find(replace(self, search=SearchTerms()), 1, 0):
            return "The store has none."
        if barren := [one.text() for one in self.search.apart() if not find(replace(self, search=one), 1, 0)]:
            return f"Nothing matches {', nor '.join(barren)}."
        return "Each term matches something, but nothing matches them all."

    @property
    def _names_a_thing(self) -> bool:
        """Whether the words may be a name. Its answers go on the first page, if they can meet every term."""
        words, narrowed = self.search.subject, self.search.options.keys() & MEMORY_OPTIONS
        return self.search.page == 1 and not narrowed and len(words) < 100 and any(map(str.isalnum, words))

    def _filters(self, has_trace: bool | None) -> dict[str, Any]:
        outcome = self.search.options.get("outcome")
        return {"where": self.search.gates, "outcome": outcome, "has_trace": has_trace}

    def _of_attempts(self) -> dict[str, Any]:
        """The conditions that `Memory.attempts` and `Memory.facts` share. Plain words name the object."""
        options = self.search.options
        thing = f"{options.get('object', '')} {self.search.subject}".strip()
        names = {"kind": options.get("kind"), "object": thing or None, "target": options.get("target")}
        return {**names, "where": self.search.gates, **self.search.span(self.now)}

    def _key(self) -> Any:
        """The key of the memory that `like:` names."""
        if (id := self.search.options.get("like")) is None:
            return None
        if (key := self.memory.get(id).key) is None:
            raise StoreError(f"Memory {id!r} has no key, so nothing can be compared with it.")
        return key
