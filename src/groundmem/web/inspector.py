"""The inspector's pages, and the corrections that a person makes on them."""

import io
import json
import secrets
import time
from datetime import datetime, timezone
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qs, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route, Router

from groundmem.episode import EpisodeRecord
from groundmem.errors import Error, StoreError
from groundmem.memory import Entry, Memory
from groundmem.memory.search import wording
from groundmem.memory.search.wording import OUTCOMES
from groundmem.study.pages import render
from groundmem.tables import write_table
from groundmem.web import cards, timeline
from groundmem.web.episode import recalls, shots, to_rerun
from groundmem.web.queue import Queue
from groundmem.web.results import Results
from groundmem.web.search import Fields, SearchTerms, typed

CARDS_A_PAGE = 10
SEARCHABLE = ("/", "/episodes", "/attempts", "/overview")
_COLUMNS = "id time outcome source lesson tags relabelled retired superseded_by match"


class Inspector:
    """The pages of one store. It takes corrections unless the store is read-only.

    Args:
        name: What the pages call the store.
    """

    def __init__(self, memory: Memory, name: str) -> None:
        self._memory, self._name, self._queue = memory, name, Queue(memory)
        self.app = Router(
            [Route("/{path:path}", self._get), Route("/{path:path}", self._post, methods=["POST"])]
        )
        """It checks nobody's right to the store, so serve it with `LocalServer`."""

    def _get(self, request: Request) -> Response:
        """The page, image or file at an address, or a page that says why there is none."""
        path, fields = request.url.path, parse_qs(request.url.query)
        try:
            return self._route(path, SearchTerms.of(fields), fields)
        except Error as error:
            status = HTTPStatus.BAD_REQUEST if path in SEARCHABLE else HTTPStatus.NOT_FOUND
            return self._error(str(error), status, path, fields)

    async def _post(self, request: Request) -> Response:
        """Correct an outcome or a verdict, and send the browser on."""
        if self._memory.read_only:
            return self._error("To correct anything, start the inspector with --write.", HTTPStatus.FORBIDDEN)
        form = parse_qs((await request.body()).decode(errors="replace"))
        try:
            address = await run_in_threadpool(self._correct, request.url.path, form)
        except Error as error:
            return self._error(str(error), HTTPStatus.BAD_REQUEST)
        return RedirectResponse(address, HTTPStatus.SEE_OTHER)

    def _correct(self, path: str, form: Fields) -> str:
        """Returns the address of what was corrected, or of the next episode to review."""
        id, number = _first(form, "id"), _first(form, "number")
        answer: Any = _first(form, "answer")
        labels = {name: success for success, name in OUTCOMES.items()}
        page = f"/memory?{urlencode({'id': id})}"
        if path == "/review" and answer == "undo":
            self._memory.unlabel(id)
            return _review_address(id, form)
        if path in ("/outcome", "/review") and answer in labels:
            self._memory.relabel(id, labels[answer])
            return page if path == "/outcome" else _review_address("", form)
        if path == "/verdict" and number.isdecimal() and len(number) < 10:
            self._memory.correct_verdict(id, int(number), answer)
            return f"{page}#event-{int(number) + 1}"
        raise StoreError("This is no correction of an outcome or a verdict.")

    def _route(self, path: str, search: SearchTerms, fields: Fields) -> Response:
        id, results = _first(fields, "id"), Results(self._memory, search, time.time())
        if path in ("/", "/episodes") and search.is_for_attempts:
            path = "/attempts"
        has_trace = True if path.startswith("/episodes") else None
        match path:
            case "/" | "/episodes":
                template, values = "list.html", results.list_page(has_trace)
            case "/attempts":
                template, values = "attempts.html", results.attempts_page()
            case "/overview":
                template, values = "overview.html", results.overview_page()
            case "/decisions":
                template, values = "decisions.html", self._decisions(search)
            case "/memory":
                template, values = "memory.html", self._entry(id, search)
            case "/review":
                return self._review(id, fields)
            case "/memories.csv" | "/episodes.csv":
                return _table(results.entries(has_trace))
            case "/image":
                return Response(self._memory.image(id, _first(fields, "name")), media_type="image/jpeg")
            case "/episode.rrd":
                return Response(to_rerun(self._memory, id), media_type="application/octet-stream")
            case _:
                raise StoreError("There is no such page.")
        return HTMLResponse(self._render(template, path, fields, search=search, **values))

    def _review(self, id: str, fields: Fields) -> Response:
        # Each episode has its own address, so that the Back button returns to it.
        if not id and (waiting := self._queue.first_waiting()):
            return RedirectResponse(_review_address(waiting, fields), HTTPStatus.SEE_OTHER)
        values = self._queue.page(id) | {"blind": "blind" in fields, "nonce": secrets.token_hex()}
        page = self._render("review.html", "/review", fields, **values)
        return HTMLResponse(page, headers={"Cache-Control": "no-store"})

    def _decisions(self, search: SearchTerms) -> dict[str, Any]:
        found = self._memory.cards(limit=CARDS_A_PAGE + 1, offset=(search.page - 1) * CARDS_A_PAGE)
        shown = [cards.describe(self._memory, one) for one in found[:CARDS_A_PAGE]]
        return {"cards": shown, "more": len(found) > CARDS_A_PAGE}

    def _entry(self, id: str, search: SearchTerms) -> dict[str, Any]:
        memory = self._memory
        entry, trace = memory.get(id), memory.trace(id)
        # Anyone may store a trace. One that is not an agent's is shown as it is.
        is_episode = trace and {"plan", "events", "signal"} <= trace.keys()
        episode = EpisodeRecord.from_trace(trace, id) if is_episode else None
        attempts = memory.attempts(episode=id, limit=len(episode.events)) if episode else []
        decisions, first = recalls(memory, entry, episode), (search.page - 1) * CARDS_A_PAGE
        return {
            "entry": entry,
            "trace": trace,
            "episode": episode,
            "attempts": {attempt.number: attempt for attempt in attempts},
            "shots": shots(memory, id),
            "timeline": timeline,
            "cards": [cards.describe(memory, one) for one in decisions[first : first + CARDS_A_PAGE]],
            "first_card": first + 1,
            "card_count": len(decisions),
        }

    def _error(
        self, message: str, status: HTTPStatus, path: str = "", fields: Fields | None = None
    ) -> Response:
        return HTMLResponse(self._render("error.html", path, fields or {}, message=message), status)

    def _render(self, template: str, path: str, fields: Fields, **values: Any) -> bytes:
        shared = {
            "store": self._name,
            "writable": not self._memory.read_only,
            "path": path,
            "searched": path if path in SEARCHABLE else "/",
            "typed": typed(fields),
            "everything": SearchTerms(),
            "outcomes": OUTCOMES,
            "date": _date,
            "age": wording.age,
        }
        return render("groundmem.web", template, **shared, **values).encode(errors="replace")


def _first(fields: Fields, name: str) -> str:
    return fields.get(name, [""])[0]


def _review_address(id: str, fields: Fields) -> str:
    return f"/review?{urlencode({'id': id, 'blind': fields.get('blind', [])}, doseq=True)}"


def _table(entries: list[Entry]) -> Response:
    file = io.StringIO(newline="")
    write_table(file, _COLUMNS.split(), map(_row, entries))
    return Response(file.getvalue().encode("utf-8-sig"), media_type="text/csv")


def _row(entry: Entry) -> dict[str, object]:
    return {
        "id": entry.id,
        "time": _date(entry.time),
        "outcome": OUTCOMES[entry.success],
        "source": entry.source,
        "lesson": entry.lesson,
        "tags": json.dumps(entry.tags, ensure_ascii=False),
        "relabelled": None if entry.relabelled_at is None else _date(entry.relabelled_at),
        "retired": entry.retired,
        "superseded_by": entry.superseded_by,
        "match": entry.match,
    }


def _date(seconds: float) -> str:
    try:
        return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%d %H:%M:%S")
    except (OverflowError, OSError, ValueError):  # A store's clock need not be Unix seconds.
        return f"{seconds:g}"
