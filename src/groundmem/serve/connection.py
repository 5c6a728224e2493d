"""One client, from its first word to its last."""

import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from math import inf
from statistics import median
from traceback import format_exc

from websockets.frames import CloseCode

from groundmem.errors import Error
from groundmem.models.remote import ServerError
from groundmem.robot import Robot
from groundmem.serve.link import ClosedError, Link
from groundmem.serve.log import note
from groundmem.serve.protocols import vla_eval
from groundmem.serve.protocols.base import Dialogue, RefusalError
from groundmem.serve.protocols.openpi import OpenPI
from groundmem.serve.session import Session
from groundmem.serve.settings import Settings
from groundmem.serve.upstream import GLANCE, Upstream


class _AbandonedError(Exception):
    """The client has gone, or the proxy is stopping."""


class ClientConnection:
    def __init__(
        self, client: Link, settings: Settings, api_key: str | None, stopping: Callable[[], bool]
    ) -> None:
        self._client, self._settings, self._stopping = client, settings, stopping
        self._upstream = Upstream(settings, api_key, self._glance)
        self._early: bytes | str | None = None
        """What the client said before the protocol was known."""
        self._timings: deque[tuple[float, float]] = deque(maxlen=10_000)
        self._requests = 0

    def run(self, start_session: Callable[[Robot], Session]) -> None:
        session, robot = None, self._settings.robot
        try:
            dialogue: Dialogue
            if (metadata := self._meet()) is None:
                session = start_session(vla_eval.stepwise(robot))
                dialogue = vla_eval.VlaEval(session, self._upstream)
            else:
                session = start_session(robot)
                dialogue = OpenPI(session, self._upstream, robot)
                self._client.send(metadata)
            note("protocol", name="vla-eval" if metadata is None else "openpi")
            if self._early is not None:
                self._serve(dialogue, self._early)
            while not self._stopping():
                if (data := self._client.receive(GLANCE)) is not None:
                    self._serve(dialogue, data)
                self._upstream.keep_alive()
        except ServerError as error:
            self._turn_away(error)
        except (_AbandonedError, ClosedError):
            pass
        finally:
            if session is not None:
                session.end("shutdown" if self._stopping() else "disconnect")
            self._client.close(CloseCode.GOING_AWAY)
            self._upstream.close()
            note("disconnect", reason=self._client.fault, requests=self._requests, **self._summary())

    def _glance(self) -> None:
        self._client.keep_alive()
        if self._stopping() or self._client.ended:
            raise _AbandonedError

    def _meet(self) -> bytes | str | None:
        """openpi's metadata, or None for vla-eval. Only in openpi does the server speak first."""
        protocol, metadata = self._settings.protocol, None
        if protocol == "vla-eval":
            return None
        upstream = self._upstream.connect()
        try:
            while metadata is None and self._early is None:
                self._glance()
                metadata = upstream.receive(0.01)
                self._early = (
                    self._client.receive(0) if protocol == "auto" and not self._client.ended else None
                )
            if metadata is None and not vla_eval.is_envelope(self._early):
                metadata = upstream.receive(1)  # An openpi client need not wait for it.
        except ClosedError as cause:
            raise ServerError("The policy server closed the connection before it said anything.") from cause
        return metadata

    def _serve(self, dialogue: Dialogue, data: bytes | str) -> None:
        start, waited = time.monotonic(), self._upstream.seconds
        reply: bytes | str | None
        try:
            reply = dialogue.answer(data, start + (self._settings.deadline or inf))
        except _AbandonedError:
            raise
        except Error as error:
            note("error", logging.ERROR, message=str(error))
            reply = error.reply if isinstance(error, RefusalError) else dialogue.refuse(f"groundmem: {error}")
        except Exception as error:  # noqa: BLE001 (a fault of ours: the client must hear of it, not hang)
            note("error", logging.ERROR, message=repr(error), traceback=format_exc(-6))
            reply = dialogue.refuse(f"groundmem failed on this message: {error!r:.300}")
        if reply is not None:
            self._client.send(reply)
        upstream = self._upstream.seconds - waited
        own_ms, upstream_ms = round((time.monotonic() - start - upstream) * 1e3, 3), round(upstream * 1e3, 3)
        self._requests += 1
        self._timings.append((own_ms, upstream_ms))
        note("request", logging.DEBUG, bytes=len(data), proxy_ms=own_ms, upstream_ms=upstream_ms)
        if isinstance(reply, str):
            self._client.close(CloseCode.INTERNAL_ERROR, "The error is in the previous frame.")
            raise _AbandonedError

    def _turn_away(self, error: ServerError) -> None:
        """An openpi client would try to unpack a text frame here, so it gets the close frame's reason."""
        note("error", logging.ERROR, message=str(error))
        with suppress(ClosedError):
            if vla_eval.is_envelope(self._early or self._client.receive(0)):
                self._client.send(vla_eval.refusal(f"groundmem: {error}", 1))
        self._client.close(CloseCode.INTERNAL_ERROR, str(error))

    def _summary(self) -> dict[str, float]:
        columns = zip(("proxy", "upstream"), zip(*self._timings, strict=True), strict=False)
        return {
            f"{name}_{kind}_ms": round(statistic(times), 3)
            for name, times in columns
            for kind, statistic in (("median", median), ("max", max))
        }
