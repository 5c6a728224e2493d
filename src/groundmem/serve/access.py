"""Who gets in: where the proxy listens, the API key, and the health checks."""

import hmac
import ipaddress
import logging
import socket
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from groundmem.errors import Error
from groundmem.serve.log import note

Headers = Callable[[str], Sequence[str]]
"""Gives all the values of one header of an HTTP request."""

_HEALTH = {"/healthz": "OK\n", "/health": '{"status": "ok"}\n'}
"""openpi's and vla-eval's."""
_RETRY = 0.2
"""Seconds after which a listener that is out of file descriptors tries again."""


class _Listener(socket.socket):
    """Outlives a failed `accept`, which would end the websockets library's server."""

    def accept(self) -> tuple[socket.socket, Any]:
        while True:
            try:
                return super().accept()
            except OSError as error:
                if isinstance(error, TimeoutError) or self.fileno() < 0:
                    raise
                note("error", logging.ERROR, message=f"Cannot take a new client: {error}.")
                time.sleep(_RETRY)


def listen(host: str, port: int, upstream: str, *, public: bool) -> socket.socket:
    """A listening socket. Only with `public` may other machines reach it."""
    server = urlsplit(upstream)
    if server.port == port and server.hostname in (host, "localhost", "127.0.0.1", "0.0.0.0"):
        raise Error(f"Port {port} is the policy server's own. Give the proxy another with --port.")
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not public and not ipaddress.ip_address(address[0]).is_loopback:
            raise Error(
                f"On {host}, anyone who reaches this machine could use the policy and write to the memory. "
                "Give --api-key, or --no-auth to accept that."
            )
        return _Listener(fileno=socket.create_server(address, family=family, backlog=256).detach())
    except (OSError, UnicodeError, OverflowError) as cause:
        raise Error(f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port.") from cause


def is_key(presented: object, api_key: str) -> bool:
    """Whether a client has presented this key."""
    return isinstance(presented, str) and hmac.compare_digest(
        presented.encode(errors="replace"), api_key.encode()
    )


def presented_key(headers: Headers) -> str | None:
    """The key in an HTTP request, if it has one."""
    values = headers("Authorization")
    return values[0].removeprefix("Api-Key ") if values and values[0].startswith("Api-Key ") else None


def key_header(api_key: str | None) -> dict[str, str]:
    """The header that presents a key to a policy server."""
    return {"Authorization": f"Api-Key {api_key}"} if api_key else {}


def early_answer(path: str, headers: Headers, api_key: str | None) -> tuple[HTTPStatus, str] | None:
    """The answer to a health check or to a request that may not come in. None lets it in."""
    if health := _HEALTH.get(path.partition("?")[0]):
        return HTTPStatus.OK, health
    if api_key is not None:
        if not is_key(presented_key(headers), api_key):
            return HTTPStatus.UNAUTHORIZED, "Send the header Authorization: Api-Key KEY.\n"
    # Any page that a browser shows may send requests to loopback.
    elif any(origin.partition("://")[2] not in headers("Host") for origin in headers("Origin")):
        return HTTPStatus.FORBIDDEN, "Web pages may not use this proxy.\n"
    return None
