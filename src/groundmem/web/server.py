"""HTTP for the inspector: GET only, on loopback only."""

import re
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from groundmem.errors import Error
from groundmem.web.inspector import Inspector, Response

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)


class Server(ThreadingHTTPServer):
    def __init__(self, inspector: Inspector, port: int) -> None:
        self.inspector = inspector
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise Error(
                f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
            ) from error

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        # A web site can point a name of its own at 127.0.0.1, but its requests then carry that name.
        if _LOOPBACK.fullmatch(self.headers.get("Host", "")):
            response = self.server.inspector.respond(path, parse_qs(query))
        else:
            response = Response(
                [f"Open {self.server.url} instead.".encode()], "text/plain", HTTPStatus.FORBIDDEN
            )
        with suppress(ConnectionError):  # The browser has moved on.
            self.send_response(response.status)
            self.send_header("Content-Type", response.kind)
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cross-Origin-Resource-Policy", "same-origin")
            self.send_header("X-Frame-Options", "DENY")
            self.end_headers()
            self.wfile.writelines(response.body)

    def log_message(self, format: str, *args: object) -> None:
        """The terminal shows only the address."""
