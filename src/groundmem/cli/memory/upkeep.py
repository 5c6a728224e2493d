"""`groundmem memory`: look after a store."""

import json
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from groundmem.cli.options import Json, Where, parse_where
from groundmem.cli.terminal import Meter, plain, print_lines
from groundmem.errors import StoreError
from groundmem.lessons import notebook
from groundmem.memory import Memory, Scoring, copying, filters, reports, upkeep
from groundmem.memory.database import Filter
from groundmem.memory.records import Outcome
from groundmem.models.dinov2 import DEFAULT, Dinov2
from groundmem.steering import standings

app = typer.Typer(no_args_is_help=True, help="Ask and look after a store of memories.")

Store = Annotated[str, typer.Argument(help="A store's file, or a postgresql:// URL.")]
Id = Annotated[str, typer.Argument(help="The memory's id.")]
Out = Annotated[Path, typer.Option("--out", help="The file to write. It must not exist yet.")]
Into = Annotated[str, typer.Option("--into", help="The store to add to. It is created if need be.")]


@app.command()
def stats(store: Store, as_json: Json = False) -> None:
    """Count what a store holds, and show what has been learned about each environment and steering."""
    with open_memory(store) as memory:
        found, steering = upkeep.stats(memory.backend), standings(memory)
    if as_json:
        print(json.dumps(found | {"steering": {name: one._asdict() for name, one in steering.items()}}))
        return
    environments = found.pop("environments")
    lines = [(name.replace("_", " "), str(value)) for name, value in found.items() if value is not None]
    for name, known in environments.items():
        ageing = f"half-life {known['half_life'] / 3600:.3g} h" if known["half_life"] else "no ageing seen"
        shift = "" if known["shifted_at"] is None else f", shifted at time {known['shifted_at']:.0f}"
        lines.append((f"environment {name or '(none)'}", f"{known['outcomes']} outcomes, {ageing}{shift}"))
    print_lines([*lines, *((name, str(one)) for name, one in steering.items())])


@app.command()
def check(
    store: Store,
    repair: Annotated[bool, typer.Option("--repair", help="First rebuild the search index.")] = False,
    as_json: Json = False,
) -> None:
    """Read all of a store and report any damage. Exits with 1 if there is some."""
    with open_memory(store, write=repair) as memory:
        if repair:
            upkeep.rebuild_index(memory.backend)
        faults, name = upkeep.check(memory.backend), memory.backend.name
    _report(as_json, "\n".join(faults[:20]) or f"{name} is sound.", ok=not faults, faults=faults)
    if faults:
        raise StoreError(f"{name} did not pass the check.")


@app.command()
def encode(store: Store, as_json: Json = False) -> None:
    """Prepare every new text for the search by meaning, so that no search has to."""
    with open_memory(store, write=True) as memory:
        count = memory.encode_texts()
    _report(as_json, f"Encoded {count} texts.", encoded=count)


@app.command()
def backup(store: Store, out: Out, as_json: Json = False) -> None:
    """Copy a store, as it is at this instant, to a new file. It may be in use meanwhile."""
    with open_memory(store) as memory:
        copying.to_file(memory.backend, out, freeze=False)
    _report(as_json, f"Backed up to {out}.", out=str(out))


@app.command()
def freeze(store: Store, out: Out, as_json: Json = False) -> None:
    """Write a read-only copy for evaluation, and print its content hash."""
    with open_memory(store) as memory:
        digest = memory.freeze(out)
    _report(as_json, f"Frozen in {out} with hash {digest}.", out=str(out), hash=digest)


@app.command()
def export(store: Store, out: Out, as_json: Json = False) -> None:
    """Write the memories as a table (.csv), or with their keys and traces as JSON lines (.jsonl)."""
    with open_memory(store) as memory:
        reports.export(memory, out)
        _report(as_json, f"Wrote {len(memory)} memories to {out}.", out=str(out), memories=len(memory))


@app.command()
def merge(
    sources: Annotated[list[str], typer.Argument(help="Files or postgresql:// URLs. They are only read.")],
    into: Into,
    as_json: Json = False,
) -> None:
    """Add other stores' memories, cards and outcomes to one. Repeating it adds nothing twice."""
    with ExitStack() as stack:
        opened = [stack.enter_context(open_memory(source)).backend for source in sources]
        target = stack.enter_context(Memory(into))
        target.require_writable()
        added = copying.merge_all(opened, target.backend)
    _report(as_json, f"Added {added} memories.", added=added)


@app.command()
def copy(source: Store, into: Into, as_json: Json = False) -> None:
    """Copy a file to a server, or a server to a file. Run it again to bring over what is new."""
    merge([source], into, as_json)


@app.command()
def prune(
    store: Store,
    older_than: Annotated[float | None, typer.Option(min=0, help="In days.")] = None,
    where: Where = None,
    outcome: Annotated[Outcome | None, typer.Option(help="Only those that ended so.")] = None,
    retired: Annotated[bool, typer.Option("--retired", help="Only retired ones.")] = False,
    keep_cards: Annotated[int | None, typer.Option(min=0, help="Erase all but the latest cards.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    as_json: Json = False,
) -> None:
    """Erase for good the memories that meet every condition given."""
    selecting = older_than is not None or where or outcome or retired
    if not selecting and keep_cards is None:
        raise StoreError("Say what to erase: --older-than, --where, --outcome, --retired or --keep-cards.")
    with open_memory(store, write=not dry_run) as memory:
        with memory.backend.reading() as session:
            selected = filters.tagged(session, parse_where(where), outcome) if selecting else Filter("FALSE")
        if older_than is not None:
            selected &= Filter("time < ?", (time.time() - older_than * 86400,))
        if retired:
            selected &= Filter("retired = 1")
        memories, cards = upkeep.prune(memory.backend, selected, keep_cards, dry_run=dry_run)
    line = f"{'Would erase' if dry_run else 'Erased'} {memories} memories and {cards} cards."
    _report(as_json, line, memories=memories, cards=cards, dry_run=dry_run)


@app.command()
def relabel(
    store: Store,
    id: Id,
    outcome: Annotated[Outcome, typer.Argument(help="How it ended.")],
    as_json: Json = False,
) -> None:
    """Say how an episode really ended. What was learned from its decisions is recomputed."""
    with open_memory(store, write=True) as memory:
        memory.relabel(id, None if outcome == "unknown" else outcome == "success")
    _report(as_json, f"{id} is now labelled {outcome}.", id=id, outcome=outcome)


@app.command()
def retire(
    store: Store,
    id: Id,
    superseded_by: Annotated[str | None, typer.Option(help="The id of what replaces it.")] = None,
    as_json: Json = False,
) -> None:
    """Keep a memory on record, but never recall it again."""
    with open_memory(store, write=True) as memory:
        memory.retire(id, superseded_by)
    _report(as_json, f"{id} is retired.", id=id, superseded_by=superseded_by)


@app.command()
def reembed(
    store: Store,
    encoder: Annotated[
        str, typer.Option(help="A DINOv2: its size, its name on the hub, or a folder.")
    ] = DEFAULT,
    drop_keys: Annotated[
        bool, typer.Option("--drop-keys", help="Let memories that have no image lose their keys.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Key each memory anew by its first image. If anything fails or is stopped, nothing changes."""
    with open_memory(store, write=True) as memory, Meter(total := len(memory), "memories") as meter:
        model = Dinov2(encoder)
        keyed = notebook.reembed(memory, model, drop_keys=drop_keys, watch=meter.advance)
    line = f"{keyed} of {total} memories are now keyed by {model.name}."
    _report(as_json, line, encoder=model.name, memories=total, keyed=keyed)


@app.command()
def coverage(
    store: Store,
    by: Annotated[list[str] | None, typer.Option(help="A tag to group by. Repeatable.")] = None,
    min_similarity: Annotated[float, typer.Option(help="How similar a memory must be to count.")] = 0.5,
    min_support: Annotated[int, typer.Option(min=1, help="How many such memories are needed.")] = 1,
    state_scale: Annotated[float, typer.Option(help="In the units of the state.")] = 0.1,
    as_json: Json = False,
) -> None:
    """Show where experience is thin: situations with nothing near, and recalls that abstained."""
    with open_memory(store) as memory:
        memory.scoring = Scoring(
            min_similarity=min_similarity, min_support=min_support, state_scale=state_scale
        )
        found = reports.coverage(memory, by or ["environment"])
    if as_json:
        print(json.dumps(found))
        return
    print(f"Situations with fewer than {min_support} other memories at similarity {min_similarity:g}:")
    print_lines([(_label(group["tags"]), _support(group)) for group in found["groups"]], indent="  ")
    abstained = sum(gap["abstained"] for gap in found["gaps"])
    print(f"Recall abstained in {abstained} of the latest {found['recalls']} decisions.")
    for gap in found["gaps"][:20]:
        situation = _label({"goal": gap["goal"]} | gap["where"])
        print(plain(f"  {situation}: {gap['abstained']} of {gap['recalls']}. {gap['latest_reason']}"))


def _label(tags: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in tags.items() if value is not None) or "(untagged)"


def _support(group: dict[str, Any]) -> str:
    nearest = "" if group["nearest"] is None else f"; the nearest is typically at {group['nearest']:.2f}"
    return f"{group['uncovered']:4.0%} of {group['memories']}{nearest}"


def _report(as_json: bool, line: str, **fields: object) -> None:
    print(json.dumps(fields) if as_json else plain(line))


def open_memory(store: str, write: bool = False) -> Memory:
    """A store that exists already. A mistyped path does not become a new one."""
    memory = Memory(store, read_only=True)
    if write:
        memory.close()
        memory = Memory(store)
        memory.require_writable()
    return memory
