"""The store that a robot adds to and recalls from."""

import os
import time as clocks
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from numpy.typing import ArrayLike

from groundmem.episode import CLIP, Answer
from groundmem.errors import DuplicateError, StoreError
from groundmem.memory import checks, copying, filters, gates, recall, upkeep
from groundmem.memory.database import DAMAGE, UNNAMED, Filter, Header, UnreachableError, count_rows, damaged
from groundmem.memory.filters import Moment, Where
from groundmem.memory.gates import Gate, Query
from groundmem.memory.recall import Ranking, Scoring, Search
from groundmem.memory.records import (
    Candidate,
    Decision,
    Entry,
    Environment,
    Fact,
    Outcome,
    Sighting,
    Source,
    StoredAttempt,
    Tag,
)
from groundmem.memory.search import history
from groundmem.memory.search.searcher import MAX_FOUND, Finder, Searcher, key_of, sentence_encoder
from groundmem.memory.storage import connect
from groundmem.memory.storage.write_queue import WriteQueue
from groundmem.memory.tables import adding, attempts, cards, entries, trials
from groundmem.memory.tables.adding import make_batch
from groundmem.models.encoder import Encoder

MAX_SHORTLIST = 10_000
MAX_QUERY = 1000
"""Characters of a search's text."""


class Memory:
    """Memories in a SQLite file or on a PostgreSQL server. Threads and processes may share a store.

    Args:
        location: A path, a `postgresql://` URL, or ":memory:" for a store that is gone once closed.
        encoder: A label for what makes the keys. The store keeps the first and refuses any other.
        clock: Gives the time, in seconds, of whatever is added or recalled without one.
        seed: Seeds the sampling that shapes the index. Ids are never seeded: they must not repeat.
        read_only: Nothing is written, and feedback teaches nothing. A frozen buffer is always so.
        keep_cards: How many decision cards to keep, or None for all. What they taught is kept regardless.
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        encoder: str | None = None,
        *,
        scoring: Scoring | None = None,
        clock: Callable[[], float] = clocks.time,
        seed: int | None = None,
        read_only: bool = False,
        keep_cards: int | None = 100_000,
    ) -> None:
        self.scoring = scoring or Scoring()
        self._clock = clock
        self._encoder = None if encoder is None else checks.name("The encoder's label", encoder)
        keep_cards = None if keep_cards is None else checks.count("keep_cards", keep_cards, 1)
        with ExitStack() as stack:
            self.backend = connect(location, read_only=read_only, seed=checks.count("seed", seed or 0, 0))
            stack.callback(self.backend.close)
            header = self.backend.header
            header.admit(self._encoder)
            self.frozen = header.frozen
            """The content hash of a frozen buffer; None for a living store."""
            self.read_only = read_only or bool(header.frozen)
            if not self.read_only and self._encoder and not header.encoder:
                self.backend.submit("pin", self._encoder, None)
            self._encoder = self._encoder or header.encoder or UNNAMED
            if not read_only:
                self.backend.reindex()
            self._searcher = Searcher(self.backend, writable=not self.read_only)
            stack.callback(self._searcher.close)
            self.writes = WriteQueue(self.backend, keep_cards, writable=not self.read_only)
            """For writes that should not keep a robot waiting."""
            stack.callback(self.writes.close)
            self._close = weakref.finalize(self, _close_in, os.getpid(), stack.pop_all())

    def close(self) -> None:
        """Finish the writes that wait, and let go of the store. Closing twice does no harm."""
        self._close()

    def __enter__(self) -> "Memory":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Memory({self.backend.name!r})"

    @property
    def encoder(self) -> str | None:
        """The label of what made the keys."""
        with self.backend.reading() as session:
            return Header.read(session).encoder

    def __len__(self) -> int:
        return self.count()

    def __bool__(self) -> bool:
        """An empty store is still a store: `if memory:` must not skip it."""
        return True

    def __contains__(self, id: object) -> bool:
        with self.backend.reading() as session:
            return isinstance(id, str) and bool(count_rows(session, "memories WHERE id = ?", _id(id)))

    def __iter__(self) -> Iterator[Entry]:
        """Every memory, in the order added."""
        return chain.from_iterable(upkeep.pages(self.backend))

    def add(
        self,
        key: ArrayLike | None = None,
        *,
        state: ArrayLike | None = None,
        lesson: str = "",
        position: ArrayLike | None = None,
        success: bool | None = True,
        source: Source = "environment",
        tags: Mapping[str, Any] | None = None,
        utility: float = 0.5,
        risk: float = 0.0,
        time: float | None = None,
        id: str | None = None,
        data: Mapping[str, Any] | None = None,
        trace: Mapping[str, Any] | None = None,
        images: Mapping[str, bytes] | None = None,
        exist_ok: bool = True,
    ) -> str:
        """Store a memory durably and return its id.

        If the id exists already, nothing changes, and without `exist_ok` that raises `DuplicateError`.

        `recall` finds it by its key or state, and `search` by its lesson or position too.
        `data` is small and comes back with each candidate; `trace` and `images` are read only on request.
        """
        row = state, lesson, position, success, source, tags, utility, risk, time, id, data, trace, images
        return self._add([[value] for value in (key, *row)], exist_ok)[0]

    def add_many(
        self,
        keys: Collection[Any] | None = None,
        *,
        state: Collection[Any] | None = None,
        lesson: Collection[str] | None = None,
        position: Collection[Any] | None = None,
        success: Collection[bool | None] | None = None,
        source: Collection[Source] | None = None,
        tags: Collection[Mapping[str, Any] | None] | None = None,
        utility: Collection[float] | None = None,
        risk: Collection[float] | None = None,
        time: Collection[float | None] | None = None,
        id: Collection[str | None] | None = None,
        data: Collection[Mapping[str, Any] | None] | None = None,
        trace: Collection[Mapping[str, Any] | None] | None = None,
        images: Collection[Mapping[str, bytes] | None] | None = None,
        exist_ok: bool = True,
    ) -> list[str]:
        """Store all the new ones of these, or none. The fields are those of `add`, with one value a row."""
        columns = state, lesson, position, success, source, tags, utility, risk, time, id, data, trace, images
        return self._add([keys, *columns], exist_ok)

    def _add(self, columns: Sequence[Collection[Any] | None], exist_ok: bool) -> list[str]:
        """`columns` come in the order of `adding.FIELDS`."""
        batch = make_batch(dict(zip(adding.FIELDS, columns, strict=True)), self._clock())
        added = self._submit("add", self._encoder, batch)
        with suppress(StoreError):  # The write stands, and the next recall reports what is wrong.
            self.backend.reindex()
        if not exist_ok and added is not None and (known := set(batch["id"]) - set(added)):
            raise DuplicateError(f"The store has a memory {min(known)!r} already.")
        return list(batch["id"])

    def recall(
        self,
        key: ArrayLike | None = None,
        *,
        state: ArrayLike | None = None,
        where: Where = None,
        k: int = 3,
        shortlist: int = 20,
        goal: str | None = None,
        now: float | None = None,
        episode: str | None = None,
        min_successes: int = 0,
        include_unknown: bool = False,
        value: Callable[[Candidate], bool] | None = None,
        scoring: Scoring | None = None,
    ) -> Decision:
        """Find the nearest memories that pass the gates, rerank them, and choose at most `k`.

        Args:
            where: By tag, a value, a set of values, `Between(low, high)`, or None for "has no such tag".
            goal: Utility and risk are learned for each goal apart.
            episode: The id that this episode will be added under, so that `relabel` finds the decision.
            min_successes: This many of the `k` places go only to memories of successes.
            value: The last gate. It is asked about the best candidates in turn, until `k` have passed.
        """
        scoring = scoring or self.scoring
        key, state, tags = checks.key(key), checks.state(state), gates.parse(where)
        query = Query.of(key, state, scoring.key_weight, scoring.state_scale)
        k = checks.count("k", k, 1, MAX_SHORTLIST)
        size = max(k, checks.count("shortlist", shortlist, 1, MAX_SHORTLIST))
        min_successes = checks.count("min_successes", min_successes, 0, k)
        now = checks.number("now", self._clock() if now is None else now)
        goal = None if goal is None else checks.text("The goal", goal)
        episode = None if episode is None else checks.name("The episode", episode)
        try:
            with self.backend.searching() as (session, index):
                if key is not None:
                    Header.read(session).admit(self._encoder, len(key))
                search, gate = Search(session, index, query), Gate(tags, unknowns=include_unknown)
                found = search.ranking(gate, size, min_successes, goal or "", scoring, now)
        except UnreachableError as error:
            found = Ranking((), 0, str(error), str(error))
        except DAMAGE as error:
            raise damaged("what feedback has taught", error) from error
        chosen, reason, refused = recall.choose(found, scoring.min_support, k, min_successes, value)
        # The card is written later, and by then the caller may have reused these arrays.
        state, key = (None if vector is None else vector.copy() for vector in (state, key))
        asked = checks.new_id(), now, found.candidates, chosen, reason, goal, episode, gates.describe(tags)
        decision = Decision(*asked, state, key, None, None, scoring.weights, refused, found.fault)
        self.writes.cards.append(decision)
        return decision

    def feedback(
        self,
        decision: str,
        success: bool | None,
        *,
        plan_changed: bool | None = None,
        used: Iterable[str] | None = None,
        shown: Iterable[str] | None = None,
    ) -> None:
        """Say how the attempt after a recall ended. The first known outcome stands; repeats do nothing.

        Args:
            plan_changed: Whether the recall made the robot act otherwise. A failure then adds to risk.
            used: The ids of the candidates that were acted on. By default the first chosen takes the
                outcome in full, and the other chosen ones a tenth of it.
            shown: The ids of the chosen ones that reached the policy, if not all did. The rest take none.
        """
        arguments = (
            checks.name("The decision's id", decision),
            checks.flag("success", success),
            checks.flag("plan_changed", plan_changed),
            None if used is None else [checks.name("An id in `used`", id) for id in used],
            None if shown is None else [checks.name("An id in `shown`", id) for id in shown],
        )
        if not self.read_only:
            self.writes.flush_cards()
            self._submit("feedback", *arguments)

    def search(
        self,
        text: str | None = None,
        *,
        near: ArrayLike | None = None,
        radius: float | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        where: Where = None,
        outcome: Outcome | None = None,
        has_trace: bool | None = None,
        image: Any = None,
        encoder: Encoder | None = None,
        meaning: bool | None = None,
        include_hidden: bool = False,
        limit: int = 20,
        offset: int = 0,
    ) -> list[Entry]:
        """The memories that meet every condition given, best first. It leaves no card.

        Args:
            text: Matched with each memory's lesson and `task` tag, by words and then by meaning.
            near: A position in metres. Equal matches come nearest first; without it, newest first.
            radius: Metres from `near`. By default any distance will do.
            since, until: Unix seconds or datetimes, both included.
            where: Gates on tags, as in `recall`.
            image: Pixels, a picture file's path or bytes, or a key. The most alike come first.
            encoder: What made the store's keys, unless that was DINOv2.
            meaning: Whether to match by meaning too. By default, if the `text` extra is installed.
            include_hidden: Also find retired memories and the agent's internal ones, as `entries` lists them.
        """
        text = "" if text is None else checks.text("The search's text", text, MAX_QUERY).strip()
        offset = checks.count("offset", offset, 0, MAX_FOUND)
        count = offset + checks.count("limit", limit, 0, MAX_FOUND)
        key = None if image is None else key_of(image, self.encoder, encoder)
        with self._searcher.reading() as session:
            passing = filters.tagged(session, where, outcome, has_trace, hidden=include_hidden)
            finder = Finder(session, passing & filters.during(since, until), max(count, 1), near, radius)
            if key is not None:
                Header.read(session).admit(encoder.name if encoder else self._encoder, len(key))
            found = self._searcher.find(finder, text, meaning, key, where)
            page = list(found)[offset:count]
            rows = zip(page, entries.at(session, page), strict=True)
            return [replace(entry, match=found[seq]) if text else entry for seq, entry in rows]

    def attempts(
        self,
        *,
        kind: str | None = None,
        object: str | None = None,
        target: str | None = None,
        verdict: Answer | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        where: Where = None,
        episode: str | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[StoredAttempt]:
        """The attempts of stored episodes that meet every condition given, newest first.

        `object` and `target` match by words, so "bowl" finds "grey bowl". `where` gates the episode's tags.
        """
        passing = attempts.matching(kind, object, target) & filters.during(since, until, "attempts.time")
        if episode is not None:
            passing &= Filter("memory = ?", (checks.text("The episode", episode),))
        if verdict is not None:
            passing &= Filter("verdict = ?", (checks.choice("The verdict", verdict, Answer),))
        with self._searcher.reading() as session:
            passing &= filters.tagged(session, where, hidden=episode is not None)
            return attempts.select(session, passing, *checks.page(limit, offset))

    def outcomes(self, ids: Sequence[str]) -> dict[str, tuple[bool | None, list[Answer]]]:
        """By id, how a memory and each of its attempts ended, after any label. Retired ones are left out."""
        with self.backend.reading() as session:
            return attempts.outcomes(session, [_id(id) for id in ids]) if ids else {}

    def where(
        self, name: str, *, where: Where = None, since: Moment | None = None, until: Moment | None = None
    ) -> Sighting | None:
        """Where a thing was last seen or put, or None. The newest sighting supersedes all others.

        A sighting is an attempt that handled the thing, or a memory with a position that names it.
        """
        with self._searcher.reading() as session:
            passing = filters.tagged(session, where, hidden=False)
            return history.last_sighting(session, name, passing, (since, until), self._clock())

    def facts(
        self,
        *,
        kind: str | None = None,
        object: str | None = None,
        target: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        where: Where = None,
        min_count: int = 3,
    ) -> list[Fact]:
        """How often each kind of attempt and each task fails, the surest failures first.

        The conditions are those of `attempts`. The kind "episode" stands for whole tasks. A fact needs
        `min_count` known outcomes.
        """
        min_count = checks.count("min_count", min_count, 1)
        tries = attempts.matching(kind, object, target) & filters.during(since, until, "attempts.time")
        with self._searcher.reading() as session:
            passing = filters.tagged(session, where, hidden=False)
            found = history.attempt_facts(session, passing & tries)
            if kind in (None, "episode") and object is None and target is None:
                found += history.episode_facts(session, passing & filters.during(since, until))
        found = [one for one in found if one.count - one.unknown >= min_count]
        return sorted(found, key=lambda one: -one.interval[0])

    def tasks(self, preset: str) -> list[tuple[str, str]]:
        """Each `task` and `embodiment` of the episodes of this preset, and of profiles that extend it."""
        with self.backend.searching() as (session, _):  # Like a recall, it waits little for a server.
            return adding.tasks_of_family(session, checks.text("The preset", preset))

    def get(self, id: str) -> Entry:
        """The memory with this id, even a retired one. An unknown id raises `StoreError`."""
        with self.backend.reading() as session:
            return entries.get(session, _id(id))

    def trace(self, id: str) -> dict[str, Any] | None:
        """The trace that a memory was added with, or None if it has none."""
        with self.backend.reading() as session:
            return entries.trace(session, _id(id))

    def images(self, id: str, *, clip: bool = False) -> list[str]:
        """The names of a memory's images, sorted. With `clip`, an episode's video is among them."""
        with self.backend.reading() as session:
            names = entries.attached(session, _id(id), "images", "name")
        return sorted(name for name in names if clip or name != CLIP)

    def image(self, id: str, name: str) -> bytes:
        """The bytes of one of a memory's `images`."""
        with self.backend.reading() as session:
            return entries.image(session, _id(id), checks.text("The image's name", name))

    def entries(
        self,
        *,
        where: Where = None,
        outcome: Outcome | None = None,
        has_trace: bool | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[Entry]:
        """A page of memories, newest first, retired ones too."""
        with self.backend.reading() as session:
            passing = filters.tagged(session, where, outcome, has_trace)
            newest = Finder(session, passing, sum(checks.page(limit, offset))).by_order()
            return entries.at(session, newest[offset:])

    def count(
        self, *, where: Where = None, outcome: Outcome | None = None, has_trace: bool | None = None
    ) -> int:
        """How many memories `entries` would list in all."""
        with self.backend.reading() as session:
            passing = filters.tagged(session, where, outcome, has_trace)
            return count_rows(session, f"memories WHERE {passing.sql}", *passing.parameters)

    def tags(self) -> dict[str, dict[Tag, int]]:
        """How many memories have each value of each tag, the commonest first."""
        with self.backend.reading() as session:
            return entries.tag_counts(session)

    def environments(self) -> dict[str, Environment]:
        """What feedback has shown, by `environment` tag; "" stands for the memories without one."""
        with self.backend.reading() as session:
            return trials.environments(session)

    def add_card(self, decision: Decision) -> None:
        """Keep the card of a decision that was made just now, without `recall`. It waits for no write."""
        self.writes.cards.append(replace(decision, time=self._now()))

    def card(self, id: str) -> Decision:
        """The decision with this id, with its outcome if that is known."""
        self.writes.flush_cards()
        for waiting in self.writes.cards.copy():
            if waiting.id == id:
                return cards.from_row(*cards.to_row(waiting))
        with self.backend.reading() as session:
            for card in cards.select(session, "WHERE id = ?", _id(id)):
                return card
        raise cards.missing(id)

    def cards(
        self,
        *,
        episode: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[Decision]:
        """A page of the stored decision cards, newest first."""
        passing = filters.during(since, until)
        if episode is not None:
            passing &= Filter("cards.episode = ?", (_id(episode),))
        self.writes.flush_cards()
        with self.backend.reading() as session:
            clauses = f"WHERE {passing.sql} ORDER BY seq DESC LIMIT ? OFFSET ?"
            return cards.select(session, clauses, *passing.parameters, *checks.page(limit, offset))

    def rewrite(self, id: str, lesson: str) -> None:
        """Replace a memory's lesson."""
        self._submit("rewrite", checks.name("The id", id), checks.text("The lesson", lesson))

    def revise(
        self, entry: Entry, trace: Mapping[str, Any] | None = None, images: Mapping[str, bytes] | None = None
    ) -> None:
        """Replace a memory's `data` with this entry's.

        With a trace it was judged anew: its outcome, lesson, trace and images are replaced too, unless
        it or one of its attempts has a label.
        """
        given = {name: [getattr(entry, name)] for name in ("id", "success", "lesson", "data", "state")}
        self._submit("revise", make_batch(given | {"trace": [trace], "images": [images]}, entry.time))

    def relabel(self, id: str, success: bool | None) -> None:
        """Give an episode a person's label. It overrides the measured outcome, which is kept."""
        self.writes.flush_cards()
        self._submit("relabel", checks.name("The id", id), checks.flag("success", success), self._now())

    def unlabel(self, id: str) -> None:
        """Take back a person's label, if there is one. The measured outcome stands again."""
        self.writes.flush_cards()
        self._submit("unlabel", checks.name("The id", id))

    def correct_verdict(self, episode: str, number: int, verdict: Answer) -> None:
        """Give one of `attempts` a person's label. Facts and sightings change; the episode does not."""
        arguments = checks.name("The episode", episode), checks.count("number", number, 0, 2**31 - 1)
        self._submit(
            "correct_verdict", *arguments, checks.choice("The verdict", verdict, Answer), self._now()
        )

    def encode_texts(self) -> int:
        """Prepare every new text for the search by meaning, and return how many there were."""
        self.require_writable()
        return self._searcher.meanings.encode_all(sentence_encoder())

    def retire(self, id: str, superseded_by: str | None = None) -> None:
        """Keep a memory on record, but never recall it again."""
        successor = None if superseded_by is None else checks.name("superseded_by", superseded_by)
        if successor == id:
            raise StoreError(f"Memory {id!r} cannot supersede itself.")
        self._submit("retire", checks.name("The id", id), successor)

    def reembed(self, encoder: str, encode: Callable[[list[Entry]], Sequence[ArrayLike | None]]) -> None:
        """Replace every key, and the encoder's label, in one step. If anything fails, nothing changes.

        `encode` is given the memories a few at a time and returns a key for each, or None for one that is
        to be found by its state alone. The store stays in use meanwhile. Other keys need another label.
        """
        self.require_writable()
        upkeep.reembed(self.backend, checks.name("The encoder's label", encoder), encode)
        self._encoder = encoder

    def merge(self, other: "Memory") -> int:
        """Add the memories, cards and outcomes of `other` that this store lacks; return how many memories."""
        self.require_writable()
        other.writes.flush_cards()
        added = copying.merge(other.backend, self.backend)
        self._encoder = self._encoder or other._encoder
        return added

    def content_hash(self) -> str:
        """SHA-256 of the memories and what they have learned. Ids, order and cards are no part of it."""
        return copying.content_hash(self.backend)

    def freeze(self, path: str | os.PathLike[str]) -> str:
        """Write a copy that can only be read, for evaluation, and return its content hash."""
        return str(copying.to_file(self.backend, path, freeze=True))

    def _now(self) -> float:
        return checks.number("The clock's time", self._clock())

    def _submit(self, write: str, *arguments: Any) -> Any:
        self.require_writable()
        return self.backend.submit(write, *arguments)

    def require_writable(self) -> None:
        """Raise `StoreError` if the store is frozen, or was opened read-only."""
        if self.read_only:
            why = "is a frozen buffer" if self.frozen else "was opened read-only"
            raise StoreError(f"{self.backend.name} {why}, so it cannot be changed.")


def _close_in(pid: int, parts: ExitStack) -> None:
    """A forked child would close its parent's connections, and delete a scratch store."""
    if os.getpid() == pid:
        parts.close()


def _id(id: object) -> str:
    return checks.text("The id", id)
