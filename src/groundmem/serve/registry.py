"""The protocols that the proxy speaks. A new one is a file in `protocols/` and a line here."""

from typing import NamedTuple


class Entry(NamedTuple):
    """One protocol: the schemes of its servers' addresses, and its `Dialogue`, which is imported on use."""

    schemes: tuple[str, ...]
    dialogue: str


PROTOCOLS = {
    "openpi": Entry(("ws", "wss"), "groundmem.serve.protocols.openpi:OpenPI"),
    "vla-eval": Entry(("ws", "wss"), "groundmem.serve.protocols.vla_eval:VlaEval"),
    "groot": Entry(("tcp",), "groundmem.serve.protocols.groot:Groot"),
    "robomme-http": Entry(("http", "https"), "groundmem.serve.protocols.robomme_http:RoboMmeHttp"),
}
