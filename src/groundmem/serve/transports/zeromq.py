"""ZeroMQ's request and reply. A client is a REQ socket. Clients take turns, as they do at a REP server."""

import socket
import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from groundmem.errors import require
from groundmem.serve.connection import ClientConnection
from groundmem.serve.protocols.base import Dialogue
from groundmem.serve.service import Service
from groundmem.serve.upstream import DIAL, GLANCE, MAX_REPLY_BYTES

if TYPE_CHECKING:
    import zmq
else:
    zmq = require("zmq", "groot")

from zmq.utils.monitor import recv_monitor_message

_REBUILD = 1.0
"""Seconds between the closing of a socket that timed out, and the opening of the one that replaces it."""
_CLOSING = 0.1
"""Seconds that it may take to hear that a socket has closed."""
_MAX_QUEUED = 4
"""Messages of one peer. A REQ socket sends one at a time."""


def serve(listener: socket.socket, service: Service, protocols: Sequence[type[Dialogue]]) -> None:
    """Serve clients until the service is stopping."""
    with zmq.Context() as context, _socket(context, zmq.ROUTER, service.max_bytes) as router:
        host, port = listener.getsockname()[:2]
        with router.get_monitor_socket(zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED) as monitor:
            listener.setblocking(False)
            router.setsockopt(zmq.USE_FD, listener.detach())
            router.bind(f"tcp://{host}:{port}")
            _Server(router, monitor, service, protocols[0]).run()
            router.disable_monitor()


def _socket(context: "zmq.Context[Any]", kind: int, max_bytes: int) -> "zmq.Socket[bytes]":
    opened: zmq.Socket[bytes] = context.socket(kind)
    opened.linger, opened.maxmsgsize, opened.rcvhwm = 0, max_bytes, _MAX_QUEUED
    opened.tcp_keepalive, opened.tcp_keepalive_idle = 1, 60
    return opened


class Channel:
    """A REQ socket to the policy server. ZeroMQ itself would wait in silence for a server that is down."""

    def __init__(self, url: str) -> None:
        self._socket = _socket(zmq.Context.instance(), zmq.REQ, MAX_REPLY_BYTES)
        self._socket.ipv6, self._socket.reconnect_ivl = "[" in url, -1
        lost = zmq.EVENT_CLOSED | zmq.EVENT_DISCONNECTED
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | lost)
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)
        self._poller.register(self._monitor, zmq.POLLIN)
        try:
            self._socket.connect(url.rstrip("/"))
            if (
                not self._monitor.poll(int(DIAL * 1000))
                or recv_monitor_message(self._monitor)["event"] & lost
            ):
                raise ConnectionError("no ZeroMQ server answers there")
        except (zmq.ZMQError, ConnectionError) as cause:
            self.close()
            raise ConnectionError(cause) from cause

    def send(self, message: bytes) -> None:
        """Send one request."""
        try:
            self._socket.send(message, zmq.NOBLOCK, copy=False)
        except zmq.ZMQError as cause:
            raise ConnectionError(cause) from cause

    def receive(self, seconds: float) -> bytes | None:
        """The reply, or None if it does not come in time."""
        ready = dict(self._poller.poll(int(seconds * 1000)))
        if self._socket in ready or (ready and self._socket.poll(0)):
            return self._socket.recv_multipart()[0]
        if ready:
            raise ConnectionError("the connection was closed")
        return None

    def close(self) -> None:
        """Hang up."""
        self._socket.disable_monitor()
        self._monitor.close(0)
        self._socket.close()


class _Client:
    """One REQ socket, and those that replace it.

    Attributes:
        descriptor: of its TCP connection, by which the monitor names it.
        left: when that connection closed.
        gave_up: it closed before its last request was answered.
    """

    def __init__(self, server: "_Server", address: str, descriptor: int) -> None:
        self.address, self.descriptor, self.gave_up = address, descriptor, False
        self.left: float | None = None
        dial = partial(Channel, server.service.settings.upstream)
        self.connection = ClientConnection(
            server.service, address, dial, lambda: self.left is None, server.notice_connections
        )
        self.dialogue = self.connection.speak(server.protocol)


class _Server:
    def __init__(
        self,
        router: "zmq.Socket[bytes]",
        monitor: "zmq.Socket[bytes]",
        service: Service,
        protocol: type[Dialogue],
    ) -> None:
        self._router, self._monitor, self.service, self.protocol = router, monitor, service, protocol
        self._clients: dict[bytes, _Client] = {}
        self._opened: dict[int, float] = {}
        """When each open TCP connection was accepted."""

    def run(self) -> None:
        poller = zmq.Poller()
        poller.register(self._router, zmq.POLLIN)
        poller.register(self._monitor, zmq.POLLIN)
        while not self.service.stopping.is_set():
            ready = dict(poller.poll(int(GLANCE * 1000)))
            self.notice_connections()
            self._dismiss()
            if self._router in ready:
                self._answer(self._router.recv_multipart(copy=False))
        for client in self._clients.values():
            client.connection.close()

    def notice_connections(self) -> None:
        while self._monitor.poll(0):
            event = recv_monitor_message(self._monitor)
            if event["event"] == zmq.EVENT_ACCEPTED:
                self._opened[event["value"]] = time.monotonic()
                continue
            self._opened.pop(event["value"], None)
            for client in self._clients.values():
                if client.descriptor == event["value"] and client.left is None:
                    client.left = time.monotonic()

    def _answer(self, frames: list["zmq.Frame"]) -> None:
        *envelope, request = frames
        identity, address = envelope[0].bytes, str(request.get("Peer-Address"))
        if identity not in self._clients and any(old.address == address for old in self._clients.values()):
            # A socket closes in the background, so its successor's request may be here first.
            self._monitor.poll(int(_CLOSING * 1000))
            self.notice_connections()
            self._dismiss()
        descriptor = int(request.get(zmq.SRCFD))
        if descriptor not in self._opened:  # It has given up while others were served.
            if client := self._clients.get(identity):
                client.gave_up = True
            return
        client = self._client(identity, address, descriptor)
        if client is None:
            reply = next(iter(self._clients.values())).dialogue.refuse("groundmem: Too many clients.")
        else:
            reply = client.connection.answer(request.bytes) or client.dialogue.refuse(
                "groundmem is stopping."
            )
            self.notice_connections()
            client.gave_up = client.left is not None
        self._router.send_multipart([*envelope, reply.encode() if isinstance(reply, str) else reply])

    def _client(self, identity: bytes, address: str, descriptor: int) -> _Client | None:
        """The client of this socket. A REQ socket that timed out is replaced, and the episode goes on."""
        if identity not in self._clients:
            for old_identity, old in self._clients.items():
                rebuilt = old.left is not None and abs(self._opened[descriptor] - old.left) < _REBUILD
                if old.gave_up and rebuilt and old.address == address:
                    self._clients[identity] = self._clients.pop(old_identity)
                    break
            else:
                if self.service.full:
                    return None
                self._clients[identity] = _Client(self, address, descriptor)
        client = self._clients[identity]
        client.descriptor, client.left = descriptor, None
        return client

    def _dismiss(self) -> None:
        now = time.monotonic()
        for identity, client in list(self._clients.items()):
            if client.left is None:
                continue
            replaced = any(abs(opened - client.left) < _REBUILD for opened in self._opened.values())
            patience = max(self.service.settings.rejoin, _REBUILD) if replaced else _REBUILD
            if not client.gave_up or now - client.left > patience:
                self._clients.pop(identity).connection.close()
