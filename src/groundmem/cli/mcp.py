"""`groundmem mcp`: a store as tools for a language model."""

from typing import Annotated

import typer

from groundmem.cli.memory.upkeep import Store, open_memory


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
