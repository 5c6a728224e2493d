"""The inspector's pages."""

import io
import json
from collections.abc import Iterable
from datetime import datetime, timezone
from http import HTTPStatus
from typing import Any, NamedTuple

from groundmem.errors import Error, StoreError
from groundmem.memory import Decision, Entry, Memory
from groundmem.study.pages import render
from groundmem.tables import write_table
from groundmem.web import timeline
from groundmem.web.episode import read_episode, shots
from groundmem.web.recording import to_rerun
from groundmem.web.search import Query, Search

PAGE = 50
CARDS = 10
_COLUMNS = ["id", "time", "outcome", "source", "lesson", "tags"]
_OUTCOMES = {True: "success", False: "failure", None: "unknown"}


class Response(NamedTuple):
    body: Iterable[bytes]
    kind: str = "text/html; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


class Inspector:
    def __init__(self, memory: Memory, name: str) -> None:
        self._memory, self._name = memory, name

    def respond(self, path: str, query: Query) -> Response:
        try:
            return self._route(path, Search.of(query), *(query.get(key, [""])[0] for key in ("id", "name")))
        except Error as error:
            return self._page("error.html", message=str(error))._replace(status=HTTPStatus.NOT_FOUND)

    def _route(self, path: str, search: Search, id: str, name: str) -> Response:
        has_trace = True if path.startswith("/episodes") else None
        match path:
            case "/" | "/episodes":
                return self._list(path, search, has_trace)
            case "/memories.csv" | "/episodes.csv":
                return self._table(search, has_trace)
            case "/decisions":
                cards = self._memory.cards(limit=CARDS + 1, offset=(search.page - 1) * CARDS)
                more = len(cards) > CARDS
                return self._page(
                    "decisions.html", path, search=search, more=more, **self._cards(cards[:CARDS])
                )
            case "/memory":
                return self._entry(id)
            case "/image":
                return Response([self._memory.image(id, name)], "image/jpeg")
            case "/episode.rrd":
                return Response([to_rerun(self._memory, id)], "application/octet-stream")
        raise StoreError("There is no such page.")

    def _list(self, path: str, search: Search, has_trace: bool | None) -> Response:
        filters: dict[str, Any] = {**search.filters, "has_trace": has_trace}
        entries = self._memory.entries(**filters, limit=PAGE, offset=(search.page - 1) * PAGE)
        count = self._memory.count(**filters)
        more = count > search.page * PAGE
        return self._page("list.html", path, entries=entries, count=count, search=search, more=more)

    def _table(self, search: Search, has_trace: bool | None) -> Response:
        entries = self._memory.entries(**search.filters, has_trace=has_trace, limit=len(self._memory))
        file = io.StringIO(newline="")
        write_table(file, _COLUMNS, map(_row, entries))
        return Response([file.getvalue().encode("utf-8-sig")], "text/csv; charset=utf-8")

    def _entry(self, id: str) -> Response:
        entry, trace = self._memory.get(id), self._memory.trace(id)
        # Anyone may store a trace. One that is not an agent's is shown as it is.
        episode = read_episode(trace, id) if trace and {"plan", "events", "signal"} <= trace.keys() else None
        pictures, cards = shots(self._memory, id), self._cards(self._memory.cards(episode=id, limit=CARDS))
        return self._page(
            "memory.html",
            entry=entry,
            episode=episode,
            trace=trace,
            drawing=timeline,
            shots=pictures,
            **cards,
        )

    def _cards(self, cards: list[Decision]) -> dict[str, Any]:
        """With what is still in the store of the memories that they show."""
        ids = {one.id for card in cards for one in (*card.candidates[:20], *card.chosen)}
        ids |= {card.episode for card in cards if card.episode}
        return {"cards": cards, "known": {id: self._memory.get(id) for id in ids if id in self._memory}}

    def _page(self, template: str, path: str = "", **values: Any) -> Response:
        shared = {
            "store": self._name,
            "path": path,
            "outcomes": _OUTCOMES,
            "date": _date,
            "everything": Search(),
        }
        return Response([render("groundmem.web", template, **shared, **values).encode(errors="replace")])


def _row(entry: Entry) -> dict[str, object]:
    tags = json.dumps(entry.tags, ensure_ascii=False)
    cells = (entry.id, _date(entry.time), _OUTCOMES[entry.success], entry.source, entry.lesson, tags)
    return dict(zip(_COLUMNS, cells, strict=True))


def _date(time: float) -> str:
    try:
        return datetime.fromtimestamp(time, timezone.utc).strftime("%Y-%m-%d %H:%M:%S")
    except (OverflowError, OSError, ValueError):  # A store's clock need not be Unix seconds.
        return f"{time:g}"
