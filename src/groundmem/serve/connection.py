"""One client, from its first word to its last."""

import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from statistics import median
from traceback import format_exc

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.protocol import State
from websockets.sync.connection import Connection as Socket

from groundmem.errors import Error
from groundmem.models.remote import ServerError
from groundmem.models.wire import MessageError
from groundmem.robot import Robot
from groundmem.serve import vla_eval
from groundmem.serve.journal import note
from groundmem.serve.openpi import OpenPI
from groundmem.serve.protocol import Dialogue, RefusalError
from groundmem.serve.session import Session
from groundmem.serve.settings import Settings
from groundmem.serve.upstream import AbandonedError, Upstream, receive


class Connection:
    def __init__(
        self, client: Socket, settings: Settings, api_key: str | None, stopping: Callable[[], bool]
    ) -> None:
        self._client, self._settings, self._stopping = client, settings, stopping
        self._upstream = Upstream(settings, api_key, self._abandoned)
        self._early: bytes | str | None = None
        """What the client said before the protocol was known."""
        self._timings: deque[tuple[float, float]] = deque(maxlen=10_000)
        self._requests = 0

    def run(self, start_session: Callable[[Robot], Session]) -> None:
        session = None
        try:
            metadata = self._meet()
            dialogue: Dialogue
            if metadata is None:
                session = start_session(vla_eval.stepwise(self._settings.robot))
                dialogue = vla_eval.VlaEval(session, self._upstream)
            else:
                session = start_session(self._settings.robot)
                dialogue = OpenPI(session, self._upstream, self._settings.robot)
                self._client.send(metadata)
            note("protocol", name="vla-eval" if metadata is None else "openpi")
            while not self._abandoned():
                data, self._early = self._early, None
                self._serve(dialogue, receive(self._client, self._abandoned) if data is None else data)
        except ServerError as error:
            self._turn_away(error)
        except (AbandonedError, ConnectionClosed):
            pass
        finally:
            if session is not None:
                session.end("shutdown" if self._stopping() else "disconnect")
            self._client.close(CloseCode.GOING_AWAY)
            self._upstream.close()
            note("disconnect", code=self._client.close_code, requests=self._requests, **self._summary())

    def _abandoned(self) -> bool:
        return self._stopping() or self._client.state is not State.OPEN

    def _meet(self) -> bytes | str | None:
        """openpi's metadata, or None for vla-eval. Only in openpi does the server speak first."""
        protocol = self._settings.protocol
        if protocol == "vla-eval":
            return None
        upstream = self._upstream.connect()
        try:
            while protocol == "auto" and (metadata := _poll(upstream, 0.01)) is None:
                if self._abandoned():
                    raise AbandonedError
                if (early := _poll(self._client, 0)) is not None:
                    self._early = early
                    # An openpi client need not wait for the metadata.
                    return None if _is_envelope(early) else _poll(upstream, 1)
            return metadata if protocol == "auto" else receive(upstream, self._abandoned)
        except ConnectionClosed as cause:
            raise ServerError("The policy server closed the connection before it said anything.") from cause

    def _serve(self, dialogue: Dialogue, data: bytes | str) -> None:
        start, waited, limit = time.monotonic(), self._upstream.seconds, self._settings.deadline
        reply: bytes | str | None
        try:
            reply = dialogue.answer(data, None if limit is None else start + limit)
        except AbandonedError:
            raise
        except Error as error:
            note("error", logging.ERROR, message=str(error))
            reply = error.reply if isinstance(error, RefusalError) else dialogue.refuse(f"groundmem: {error}")
        except Exception as error:  # noqa: BLE001 (a fault of ours: the client must hear of it, not hang)
            note("error", logging.ERROR, message=repr(error), traceback=format_exc(-6))
            reply = dialogue.refuse(f"groundmem failed on this message: {error!r:.300}")
        if reply is not None:
            self._client.send(reply)
        if isinstance(reply, str):
            self._client.close(CloseCode.INTERNAL_ERROR, "The error is in the previous frame.")
        upstream = self._upstream.seconds - waited
        own_ms, upstream_ms = round((time.monotonic() - start - upstream) * 1e3, 3), round(upstream * 1e3, 3)
        self._requests += 1
        self._timings.append((own_ms, upstream_ms))
        note("request", logging.DEBUG, bytes=len(data), proxy_ms=own_ms, upstream_ms=upstream_ms)

    def _turn_away(self, error: ServerError) -> None:
        """An openpi client would try to unpack a text frame here, so it gets the close frame's reason."""
        note("error", logging.ERROR, message=str(error))
        with suppress(ConnectionClosed):
            if self._early is not None or _poll(self._client, 0) is not None:
                self._client.send(vla_eval.refusal(f"groundmem: {error}", 1))
        self._client.close(CloseCode.INTERNAL_ERROR, str(error).encode()[:123].decode(errors="ignore"))

    def _summary(self) -> dict[str, float]:
        columns = zip(("proxy", "upstream"), zip(*self._timings, strict=True), strict=False)
        return {
            f"{name}_{kind}_ms": round(statistic(times), 3)
            for name, times in columns
            for kind, statistic in (("median", median), ("max", max))
        }


def _poll(socket: Socket, seconds: float) -> bytes | str | None:
    with suppress(TimeoutError):
        return socket.recv(seconds)
    return None


def _is_envelope(data: bytes | str) -> bool:
    with suppress(MessageError):
        return bool(vla_eval.open_envelope(data))
    return False
