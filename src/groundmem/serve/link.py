"""A websocket that is read by the thread that wants the message.

The websockets library does the protocol: handshakes, pings, closing, fragments, limits and faults. Only a
whole binary frame goes round it, straight from the socket into one buffer. Its own connections copy each
message several times more and hand it between threads, which alone misses the proxy's latency target.
"""

import os
import socket
import ssl
import time
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import numpy as np
from websockets.frames import Frame, Opcode, apply_mask  # type: ignore[attr-defined]
from websockets.protocol import Protocol, Side, State

from groundmem.errors import Error

_WHOLE_BINARY, _MASKED = 0x82, 0x80
_LENGTH_BYTES = {126: 2, 127: 8}
_WOULD_BLOCK = TimeoutError, BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError
_READ_AHEAD = 4
"""Messages that are taken in while nobody asks for one."""
_LINGER = 1.0
"""Seconds that the peer has to read our last words."""


class ClosedError(Error):
    """The connection has ended."""


class Link:
    def __init__(self, connection: socket.socket, protocol: Protocol, max_bytes: int) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        # A ping would not do: a peer that infers, or starts a simulator, answers none for minutes.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        if hasattr(socket, "TCP_KEEPIDLE"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
        self._socket, self._protocol, self._max_bytes = connection, protocol, max_bytes
        self._inbox: deque[Any] = deque()
        self._outbox: deque[memoryview] = deque()
        self._fragments: list[Frame] = []
        self._reader = self._read_frames()
        self._gap = next(self._reader)
        self._broken = False

    @property
    def ended(self) -> bool:
        return self._broken or self._protocol.close_expected()

    @property
    def fault(self) -> str | None:
        """What the peer did against the protocol or its limits, if anything."""
        error = self._protocol.handshake_exc or self._protocol.parser_exc
        return None if error is None else str(error)

    def receive(self, seconds: float) -> Any:
        """The handshake's request or response, later a message, or None if nothing came in time."""
        self._transfer(seconds, messages=1)
        if not self._inbox and self.ended:
            raise ClosedError(self.fault or "the connection was closed")
        return self._inbox.popleft() if self._inbox else None

    def keep_alive(self) -> None:
        """Answer pings and notice the end, without waiting."""
        self._transfer(0, _READ_AHEAD)

    def send(self, message: bytes | str) -> None:
        """Never waits: what the socket does not take now goes out during later calls."""
        if self.ended:
            return
        if isinstance(message, str):
            self._protocol.send_text(message.encode())
        else:
            size, mask = len(message), os.urandom(4) if self._protocol.side is Side.CLIENT else b""
            code = size if size < 126 else 126 if size < 1 << 16 else 127
            length = size.to_bytes(_LENGTH_BYTES[code], "big") if code in _LENGTH_BYTES else b""
            head = bytes([_WHOLE_BINARY, code | _MASKED * bool(mask)]) + length + mask
            self._outbox.append(memoryview(head + (apply_mask(message, mask) if mask else message)))
        self._transfer(0, messages=0)

    def close(self, code: int = 1000, reason: str = "") -> None:
        if self._protocol.state is State.OPEN and not self._broken:
            self._protocol.send_close(code, reason.encode()[:123].decode(errors="ignore"))
        give_up = time.monotonic() + _LINGER
        self._transfer(_LINGER, messages=0)
        with self._socket, suppress(OSError):  # Closing on unread data would reset the connection.
            self._socket.shutdown(socket.SHUT_WR)
            self._socket.settimeout(_LINGER)
            while self._socket.recv(1 << 20) and time.monotonic() < give_up:
                pass
        self._broken = True

    def _transfer(self, seconds: float, messages: int) -> None:
        """Write what is due, then read until so many messages wait or the time is up."""
        deadline = time.monotonic() + seconds
        try:
            self._collect()
            while self._outbox or (len(self._inbox) < messages and not self.ended):
                self._socket.settimeout(max(deadline - time.monotonic(), 0))
                (self._write if self._outbox else self._read)()
        except _WOULD_BLOCK:
            pass
        except OSError:
            self._broken = True
            self._outbox.clear()

    def _write(self) -> None:
        self._outbox[0] = self._outbox[0][self._socket.send(self._outbox[0]) :]
        if not self._outbox[0]:
            self._outbox.popleft()

    def _read(self) -> None:
        count = self._socket.recv_into(self._gap)
        self._broken |= not count
        self._gap = self._gap[count:]
        while not self._gap:
            self._gap = next(self._reader)

    def _read_frames(self) -> Generator[memoryview, None, None]:
        """Yields each buffer that must be filled before it can go on."""
        while not self._inbox:
            yield (byte := memoryview(bytearray(1)))  # A frame may follow the handshake's last byte.
            self._feed(byte)
        while True:
            yield (head := memoryview(bytearray(2)))
            masked, code = bool(head[1] & _MASKED), head[1] & ~_MASKED
            width = _LENGTH_BYTES.get(code, 0)
            yield (more := memoryview(bytearray(width + 4 * masked)))
            size = int.from_bytes(more[:width], "big") if width else code
            whole = head[0] == _WHOLE_BINARY and masked == (self._protocol.side is Side.SERVER)
            if whole and size <= self._max_bytes and not self._fragments:
                yield (payload := np.empty(size, np.uint8).data)
                self._inbox.append(apply_mask(payload, bytes(more[width:])) if masked else bytes(payload))
            else:
                self._feed(bytes(head) + more)  # What is too large is refused here, before it is read.
                yield (payload := np.empty(1 if self.ended else size, np.uint8).data)
                self._feed(payload)

    def _feed(self, data: bytes | memoryview) -> None:
        self._protocol.receive_data(bytes(data))
        for event in self._protocol.events_received():
            if not isinstance(event, Frame):
                self._inbox.append(event)
            elif event.opcode in (Opcode.BINARY, Opcode.TEXT, Opcode.CONT):
                self._fragments.append(event)
                if event.fin:
                    message = b"".join(fragment.data for fragment in self._fragments)
                    text = self._fragments[0].opcode is Opcode.TEXT
                    self._inbox.append(message.decode(errors="replace") if text else message)
                    self._fragments.clear()
        self._collect()

    def _collect(self) -> None:
        self._outbox.extend(memoryview(data) for data in self._protocol.data_to_send() if data)
