"""RoboMME's challenge interface over HTTP. Its messages are those of the challenge's websocket."""

from groundmem.serve.protocols.openpi import OpenPI
from groundmem.serve.transports import http


class RoboMmeHttp(OpenPI):
    """openpi's dialogue, with a request for each message. An error's text goes out with status 500."""

    name, transport = "robomme-http", http.serve
