"""Who gets in: where the proxy listens, the API key, and the health checks."""

import hmac
import ipaddress
import socket
from http import HTTPStatus

from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection
from websockets.uri import parse_uri

from groundmem.errors import Error

_HEALTH = {"/healthz": "OK\n", "/health": '{"status": "ok"}\n'}
"""openpi's and vla-eval's."""


def listen(host: str, port: int, upstream: str, *, public: bool) -> socket.socket:
    """A listening socket. Only with `public` may other machines reach it."""
    uri = parse_uri(upstream)
    if uri.port == port and uri.host in (host, "localhost", "127.0.0.1", "0.0.0.0"):
        raise Error(f"Port {port} is the policy server's own. Give the proxy another with --port.")
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not public and not ipaddress.ip_address(address[0]).is_loopback:
            raise Error(
                f"On {host}, anyone who reaches this machine could use the policy and write to the memory. "
                "Give --api-key, or --no-auth to accept that."
            )
        return socket.create_server(address, family=family, backlog=256)
    except (OSError, UnicodeError, OverflowError) as cause:
        raise Error(f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port.") from cause


def presented_key(request: Request) -> str | None:
    values = request.headers.get_all("Authorization")
    return values[0].removeprefix("Api-Key ") if values and values[0].startswith("Api-Key ") else None


def answer(client: ServerConnection, request: Request, api_key: str | None, full: bool) -> Response | None:
    """The HTTP response, or None to open the websocket."""
    if health := _HEALTH.get(request.path.partition("?")[0]):
        return client.respond(HTTPStatus.OK, health)
    if api_key is not None:
        given = (presented_key(request) or "").encode(errors="surrogateescape")
        if not hmac.compare_digest(given, api_key.encode()):
            return client.respond(HTTPStatus.UNAUTHORIZED, "Send the header Authorization: Api-Key KEY.\n")
    elif _from_another_site(request):
        return client.respond(HTTPStatus.FORBIDDEN, "Web pages may not use this proxy.\n")
    return client.respond(HTTPStatus.SERVICE_UNAVAILABLE, "Too many clients.\n") if full else None


def _from_another_site(request: Request) -> bool:
    """Any page that a browser shows may open a websocket to loopback."""
    hosts = request.headers.get_all("Host")
    return any(origin.partition("://")[2] not in hosts for origin in request.headers.get_all("Origin"))
