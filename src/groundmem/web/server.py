"""HTTP for the inspector, on loopback only."""

import re
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from groundmem.errors import Error
from groundmem.web.inspector import Inspector, Response

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_MAX_FORM = 65_536
"""Bytes."""


class InspectorServer(ThreadingHTTPServer):
    """Serves an inspector on a port of 127.0.0.1. Port 0 takes any free one."""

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
        """The address to open in a browser."""
        return f"http://127.0.0.1:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: InspectorServer

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        self._send(self._wrong_host() or self.server.inspector.get(path, parse_qs(query)))

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not (re.fullmatch(r"[0-9]{1,9}", length) and int(length) <= _MAX_FORM):
            self._send(_refusal(f"A form has at most {_MAX_FORM:,} bytes.", HTTPStatus.BAD_REQUEST))
            return
        form = parse_qs(self.rfile.read(int(length)).decode(errors="replace"))
        self._send(self._wrong_host() or self._wrong_origin() or self.server.inspector.post(self.path, form))

    def _wrong_host(self) -> Response | None:
        """A web site can point a name of its own at 127.0.0.1, but its requests then carry that name."""
        if _LOOPBACK.fullmatch(self.headers.get("Host", "")):
            return None
        return _refusal(f"Open {self.server.url} instead.", HTTPStatus.FORBIDDEN)

    def _wrong_origin(self) -> Response | None:
        """A browser names the site whose page sent a form."""
        if self.headers.get("Origin") in (None, f"http://{self.headers['Host']}"):
            return None
        return _refusal("Only the inspector's own pages may send a correction.", HTTPStatus.FORBIDDEN)

    def _send(self, response: Response) -> None:
        with suppress(ConnectionError):  # The browser closed the tab or left the page.
            self.send_response(response.status)
            self.send_header("Content-Type", response.content_type)
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cross-Origin-Resource-Policy", "same-origin")
            self.send_header("X-Frame-Options", "DENY")
            if response.location:
                self.send_header("Location", response.location)
            self.end_headers()
            self.wfile.write(response.body)

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, so that the terminal shows only the address."""


def _refusal(message: str, status: HTTPStatus) -> Response:
    return Response(message.encode(), "text/plain", status)
