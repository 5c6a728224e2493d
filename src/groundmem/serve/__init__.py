"""A proxy that puts an `Agent` between a robot's client and its policy server.

Each client has a thread, an upstream connection and episodes of its own. Only the store is shared.
"""

from groundmem.serve.proxy import Proxy
from groundmem.serve.settings import Settings

__all__ = ["Proxy", "Settings"]
