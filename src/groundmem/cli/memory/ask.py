"""`groundmem memory search`, `where`, `attempts` and `facts`, and `groundmem mcp`: ask a store."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from groundmem.cli.memory.upkeep import Store, open_memory
from groundmem.cli.options import Json, Where, parse_where, with_flags
from groundmem.cli.terminal import plain
from groundmem.episode import Answer
from groundmem.errors import StoreError
from groundmem.memory.records import Outcome
from groundmem.memory.search import wording

app = typer.Typer()

Limit = Annotated[int, typer.Option(min=1, help="The most that are listed.")]

_SHOWN = 200
"""Characters of a lesson in a listing."""


@dataclass(frozen=True)
class Bounds:
    """The flags that narrow any question."""

    since: Annotated[str | None, typer.Option(help="A date such as 2025-03-01, or an age such as 7d.")] = None
    until: Annotated[str | None, typer.Option(help="Like --since. A date includes all of that day.")] = None
    where: Where = None

    def conditions(self) -> dict[str, Any]:
        """As the store's methods take them."""
        period = wording.span(self.since, self.until, time.time())
        return {**vars(self), **period, "where": parse_where(self.where)}


@dataclass(frozen=True)
class AttemptBounds(Bounds):
    """Those, and the flags that choose attempts."""

    kind: Annotated[str | None, typer.Option(help="The kind of subgoal, such as grasp or place.")] = None
    object: Annotated[str | None, typer.Option(help="Words of the name of what was handled.")] = None
    target: Annotated[str | None, typer.Option(help="Words of the name of where it was to go.")] = None


@app.command()
@with_flags
def search(
    store: Store,
    flags: Bounds,
    text: Annotated[str | None, typer.Argument(help="Matched by words, and then by meaning.")] = None,
    near: Annotated[str | None, typer.Option(help="x,y,z in metres.")] = None,
    radius: Annotated[float | None, typer.Option(help="Metres from --near.")] = None,
    outcome: Annotated[Outcome | None, typer.Option(help="Only those that ended so.")] = None,
    image: Annotated[Path | None, typer.Option(help="A picture. The most alike come first.")] = None,
    words_only: Annotated[bool, typer.Option("--words-only", help="Do not match by meaning.")] = False,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """Find the memories that meet every condition given, best first."""
    with open_memory(store) as memory:
        found = memory.search(
            text,
            near=None if near is None else _position(near),
            radius=radius,
            **flags.conditions(),
            outcome=outcome,
            image=image,
            meaning=False if words_only else None,
            limit=limit,
        )
    rows = list(map(wording.of_memory, found))
    _list(as_json, rows, [f"{row['id']}  {row['date']}  {row['outcome']}  {_about(row)}" for row in rows])


@app.command()
@with_flags
def where(
    store: Store,
    name: Annotated[str, typer.Argument(help='The thing, such as "red mug".')],
    flags: Bounds,
    out: Annotated[Path | None, typer.Option(help="Write the evidence frame to this new JPEG file.")] = None,
    as_json: Json = False,
) -> None:
    """Say where a thing was last seen or put, how long ago, and which frame shows it."""
    with open_memory(store) as memory:
        seen = memory.where(name, **flags.conditions())
        if seen is None:
            print("null" if as_json else plain(f"No sighting of {name!r} is stored."))
            return
        if out is not None:
            if seen.image is None:
                raise StoreError(f"The last sighting of {name!r} has no frame, so {out} was not written.")
            with out.open("xb") as file:
                file.write(memory.image(seen.memory, seen.image))
    answer = wording.of_sighting(seen)
    evidence = f"memory {seen.memory}" + (f", frame {seen.image}" if seen.image else "")
    print(json.dumps(answer) if as_json else plain(f"{answer['text']}\nEvidence: {evidence}"))


@app.command()
@with_flags
def attempts(
    store: Store,
    flags: AttemptBounds,
    verdict: Annotated[Answer | None, typer.Option(help="Only those judged so.")] = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List the attempts of stored episodes, newest first."""
    with open_memory(store) as memory:
        found = memory.attempts(**flags.conditions(), verdict=verdict, limit=limit)
    rows = list(map(wording.of_attempt, found))
    _list(as_json, rows, ["{episode}  {date}  {verdict}  {subgoal}: {reason}".format(**row) for row in rows])


@app.command()
@with_flags
def facts(
    store: Store,
    flags: AttemptBounds,
    min_count: Annotated[int, typer.Option(min=1, help="The fewest outcomes that make a fact.")] = 3,
    as_json: Json = False,
) -> None:
    """Say how often each kind of attempt and each task has failed, the surest failures first."""
    with open_memory(store) as memory:
        found = memory.facts(**flags.conditions(), min_count=min_count)
    _list(as_json, list(map(asdict, found)), [fact.text for fact in found])


def _position(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError as error:
        raise StoreError(f"--near takes x,y,z in metres, not {text!r}.") from error


def _about(row: dict[str, Any]) -> str:
    task = f"{row['tags']['task']}: " if "task" in row["tags"] else ""
    loose = "" if row["match"] in (None, "words") else f"(by {row['match']}) "
    return f"{loose}{task}{row['lesson']}"[:_SHOWN]


def _list(as_json: bool, rows: Sequence[object], lines: Sequence[str]) -> None:
    """A line each, whatever line breaks a user's text holds."""
    text = "\n".join(line.replace("\n", " ") for line in lines) or "Nothing was found."
    print(json.dumps(rows) if as_json else plain(text))


def mcp(
    store: Store,
    write: Annotated[
        bool, typer.Option("--write", help="Let the model add lessons and set outcomes.")
    ] = False,
) -> None:
    """Offer a store to a language model as MCP tools, over standard input and output."""
    from groundmem.mcp import server

    with open_memory(store, write) as memory:
        server(memory).run()
