"""A policy that runs behind a websocket."""

from typing import Any

from websockets.exceptions import ConnectionClosed, InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from groundmem.errors import Error
from groundmem.frame import Observation
from groundmem.models import wire


class ServerError(Error):
    """A policy server cannot be reached, or has failed."""


def describe(url: str) -> str:
    """The address without its password or query, which may be secret. It must be a websocket's."""
    try:
        uri = parse_uri(url)
    except (InvalidURI, ValueError) as cause:
        raise ServerError("A policy server's address has the form ws://HOST:PORT or wss://HOST.") from cause
    return f"{'wss' if uri.secure else 'ws'}://{uri.host}:{uri.port}{uri.path}"


class RemotePolicy:
    """A server that speaks openpi's protocol, as a policy. After a failure, the next call connects anew.

    `timeout` is the seconds to wait for a reply, or None for as long as it takes.
    """

    def __init__(self, url: str, *, api_key: str | None = None, timeout: float | None = 600) -> None:
        self._url, self._api_key, self._timeout = url, api_key, timeout
        self._name = describe(url)
        self._socket: ClientConnection | None = None
        self.metadata: dict[str, Any] = {}
        """What the server says of itself."""
        self._connect()

    def infer(self, observation: Observation) -> dict[str, Any]:
        """The server's reply. The first call connects."""
        return self._exchange(self._socket or self._connect(), wire.pack(observation), self._timeout)

    def close(self) -> None:
        """Hang up. The next call connects again."""
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def __enter__(self) -> "RemotePolicy":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> ClientConnection:
        patience = min(self._timeout or 60, 60)
        try:
            self._socket = socket = connect(
                self._url,
                additional_headers={"Authorization": f"Api-Key {self._api_key}"} if self._api_key else None,
                compression=None,
                max_size=None,
                proxy=None,
                ping_interval=None,  # openpi's server cannot answer one while it infers.
                open_timeout=patience,
                close_timeout=1,
            ).__enter__()
        except (OSError, EOFError, WebSocketException) as cause:
            raise ServerError(f"Cannot reach the policy server at {self._name}: {cause}.") from cause
        self.metadata = self._exchange(socket, None, patience)
        return socket

    def _exchange(
        self, socket: ClientConnection, data: bytes | None, timeout: float | None
    ) -> dict[str, Any]:
        try:
            if data is not None:
                socket.send(data)
            reply = socket.recv(timeout)
        except ConnectionClosed:
            failure = "closed the connection."
        except TimeoutError:
            failure = f"said nothing for {timeout:g} s."
        else:
            if not isinstance(reply, str):
                return wire.unpack(reply)
            last_line = reply.strip().rpartition("\n")[2]
            failure = f"failed: {last_line}"
        self.close()  # Or a late reply would be taken for the next one.
        raise ServerError(f"The policy server at {self._name} {failure}")
