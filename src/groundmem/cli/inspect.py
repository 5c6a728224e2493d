"""`groundmem inspect`: look into a store."""

import json
from pathlib import Path
from typing import Annotated

import typer

from groundmem.cli.memory.upkeep import Store, open_memory
from groundmem.cli.options import Json
from groundmem.errors import Error, without_secrets
from groundmem.memory import Memory


def inspect(
    store: Store,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any free one.")] = 8770,
    episode: Annotated[str | None, typer.Option(metavar="ID", help="Export this episode to Rerun.")] = None,
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="Where its .rrd file goes.")] = None,
    write: Annotated[
        bool, typer.Option("--write", help="Let the pages label episodes and correct verdicts.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Search and browse episodes, verdicts and decision cards."""
    from groundmem.web.episode import to_rerun

    if out and episode is None:
        raise Error("--out is for an episode's Rerun export. Name the episode with --episode ID.")
    with open_memory(store, write) as memory:
        if episode is not None:
            out = out or Path("episode.rrd")
            out.write_bytes(to_rerun(memory, episode))
            print(json.dumps({"recording": str(out)}) if as_json else f"Open it with: rerun {out}")
        else:
            browse(memory, store, port, as_json=as_json)


def browse(memory: Memory, store: str, port: int = 0, page: str = "/", as_json: bool = False) -> None:
    """Print the address of one of the inspector's pages, and serve them until Ctrl-C."""
    from groundmem.web.inspector import Inspector
    from groundmem.web.server import LocalServer

    name = without_secrets(store) if "://" in store else Path(store).name
    server = LocalServer(Inspector(memory, name).app, port)
    url = server.url.replace("/?", f"{page}?")
    print(json.dumps({"url": url}) if as_json else f"Open {url} (Ctrl-C stops)", flush=True)
    server.serve_forever()
