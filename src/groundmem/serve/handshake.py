"""Who gets in: where the proxy listens, the API key, and the health checks."""

import hmac
import ipaddress
import socket
from http import HTTPStatus

from websockets.http11 import Request
from websockets.server import ServerProtocol
from websockets.uri import parse_uri

from groundmem.errors import Error
from groundmem.serve.link import ClosedError, Link

_HEALTH = {"/healthz": "OK\n", "/health": '{"status": "ok"}\n'}
"""openpi's and vla-eval's."""
_HANDSHAKE = 10.0
"""Seconds that a client has to say what it wants."""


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


def admit(
    connection: socket.socket, api_key: str | None, max_bytes: int, full: bool
) -> tuple[Link, str | None]:
    """The open websocket, and the key that it presented. Any other request is answered, and then raises."""
    protocol = ServerProtocol(max_size=max_bytes)
    link = Link(connection, protocol, max_bytes)
    try:
        request = link.receive(_HANDSHAKE)
        if request is not None:
            answer = _answer(request, api_key, full)
            protocol.send_response(protocol.reject(*answer) if answer else protocol.accept(request))
        if request is None or link.ended:
            raise ClosedError("no websocket was opened")
    except ClosedError:
        link.close()
        raise
    link.keep_alive()
    return link, _key(request)


def _key(request: Request) -> str | None:
    values = request.headers.get_all("Authorization")
    return values[0].removeprefix("Api-Key ") if values and values[0].startswith("Api-Key ") else None


def _answer(request: Request, api_key: str | None, full: bool) -> tuple[HTTPStatus, str] | None:
    if health := _HEALTH.get(request.path.partition("?")[0]):
        return HTTPStatus.OK, health
    if api_key is not None:
        if not hmac.compare_digest((_key(request) or "").encode(errors="replace"), api_key.encode()):
            return HTTPStatus.UNAUTHORIZED, "Send the header Authorization: Api-Key KEY.\n"
    elif _from_another_site(request):
        return HTTPStatus.FORBIDDEN, "Web pages may not use this proxy.\n"
    return (HTTPStatus.SERVICE_UNAVAILABLE, "Too many clients.\n") if full else None


def _from_another_site(request: Request) -> bool:
    """Any page that a browser shows may open a websocket to loopback."""
    hosts = request.headers.get_all("Host")
    return any(origin.partition("://")[2] not in hosts for origin in request.headers.get_all("Origin"))
