"""Serves any ASGI application to those who have its token."""

import re
import secrets
import socket
from contextlib import suppress
from http import HTTPStatus

import uvicorn
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp

from groundmem.errors import Error

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
}


class LocalServer(uvicorn.Server):
    """Listens on a port of this machine. Port 0 takes any free one. `flag` is for the error."""

    def __init__(self, app: ASGIApp, port: int, host: str = "127.0.0.1", flag: str = "--port") -> None:
        try:
            self._socket = socket.create_server((host, port))
        except (OSError, OverflowError, TypeError) as error:
            raise Error(
                f"Cannot listen on port {port} of {host}: {error}. Choose another with {flag}."
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._token, self._any_name = secrets.token_urlsafe(), not _LOOPBACK.fullmatch(host)
        name = socket.gethostname() if host == "0.0.0.0" else host
        self.url = f"http://{name}:{self._socket.getsockname()[1]}/?token={self._token}"
        """The address to open in a browser."""
        guarded = BaseHTTPMiddleware(app, self._guard)  # It would let a WebSocket pass, so none is served.
        super().__init__(
            uvicorn.Config(guarded, ws="none", lifespan="off", log_config=None, log_level="error")
        )

    def serve_forever(self) -> None:
        """Until Ctrl-C, or until `should_exit` is set."""
        with self._socket, suppress(KeyboardInterrupt):
            self.run([self._socket])

    async def _guard(self, request: Request, respond: RequestResponseEndpoint) -> Response:
        """Pass on only requests that have the token, in their address or in the cookie that this sets."""
        host = request.headers.get("host", "")
        # Browsers share cookies among a host's ports.
        cookie = f"groundmem-{host.rpartition(':')[2]}"
        if refusal := self._refusal(request, host, cookie):
            return PlainTextResponse(refusal, HTTPStatus.FORBIDDEN, _HEADERS)
        response = await respond(request)
        response.headers.update(_HEADERS)
        response.headers.append("Set-Cookie", f"{cookie}={self._token}; Path=/; HttpOnly; SameSite=Lax")
        return response

    def _refusal(self, request: Request, host: str, cookie: str) -> str | None:
        given = request.query_params.get("token") or request.cookies.get(cookie, "")
        has_token = secrets.compare_digest(given.encode(), self._token.encode())
        # A web site can point a name of its own at 127.0.0.1, but its requests then carry that name.
        if not (has_token and (self._any_name or _LOOPBACK.fullmatch(host))):
            return "Open the address that groundmem printed when it started, with its token."
        # The browser adds the cookie to another site's forms too, but names that site.
        if request.headers.get("origin") not in (None, f"http://{host}"):
            return "Only this server's own pages may send it requests."
        return None
