"""A store as tools for a language model, on the official Model Context Protocol SDK."""

import sys

from groundmem.errors import MissingExtraError, require

if sys.version_info < (3, 11):
    raise MissingExtraError("The MCP SDK needs Python 3.11 or later. Run `groundmem mcp` on one of those.")
require("mcp.server", "mcp")

from groundmem.mcp.tools import server  # noqa: E402

__all__ = ["server"]
