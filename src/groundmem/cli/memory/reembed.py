"""`groundmem memory reembed`: change the encoder that a store is keyed by."""

import json
from typing import Annotated

import typer

from groundmem.cli.memory.upkeep import Store
from groundmem.cli.options import Json
from groundmem.cli.terminal import plain
from groundmem.models.dinov2 import DEFAULT


def memory_reembed(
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
    from rich.console import Console
    from rich.progress import Progress

    from groundmem.lessons.keys import reembed
    from groundmem.memory import Memory
    from groundmem.models.dinov2 import Dinov2

    Memory(store, read_only=True).close()  # A mistyped path must not become a new store.
    model, console = Dinov2(encoder), Console(stderr=True)
    with Memory(store) as memory, Progress(console=console, disable=not console.is_terminal) as progress:
        total = len(memory)
        bar = progress.add_task("Encoding", total=total)
        keyed = reembed(memory, model, drop_keys=drop_keys, watch=lambda done: progress.advance(bar, done))
    line = f"{keyed} of {total} memories are now keyed by {model.name}."
    print(json.dumps({"encoder": model.name, "memories": total, "keyed": keyed}) if as_json else plain(line))
