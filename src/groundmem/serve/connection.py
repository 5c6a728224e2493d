"""One client, from its first message to its last, over any transport."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent import futures
from traceback import format_exc

from groundmem.errors import Error
from groundmem.serve.dialogue import Dialogue, RefusalError
from groundmem.serve.episode import STORING
from groundmem.serve.log import note
from groundmem.serve.service import Service
from groundmem.serve.session import Session
from groundmem.serve.upstream import AbandonedError, Channel, Message, Upstream


class ClientConnection:
    """A transport makes one for each client, hands it that client's messages, and closes it.

    Args:
        address: the client's host.
        dial: opens a channel to the policy server.
        connected: tells whether the client still waits for its replies. Any thread may call it.
    """

    def __init__(
        self,
        service: Service,
        address: str,
        dial: Callable[[], Channel],
        connected: Callable[[], bool],
    ) -> None:
        self._service, self._number = service, next(service.numbers)
        service.clients.add(self._number)
        self._name_thread()
        note("connect", address=address)
        self.upstream = Upstream(
            service.settings, dial, lambda: connected() and not service.stopping.is_set()
        )
        self._session = Session(service, address, connected)
        self._requests = 0

    def speak(self, protocol: type[Dialogue]) -> Dialogue:
        """Settle the protocol. This comes before the first `answer`."""
        self._dialogue = protocol(self._service, self._session, self.upstream)
        note("protocol", name=protocol.name)
        return self._dialogue

    def answer(self, data: Message, arrival: float) -> Message | None:
        """The reply to a message, or an error in the protocol's form. None if no reply is due or wanted."""
        self._name_thread()
        start, waited, dialogue = time.monotonic(), self.upstream.seconds, self._dialogue
        reply: Message | None
        try:
            reply = dialogue.answer(data, arrival + self._session.deadline)
        except AbandonedError:
            return None
        except Error as error:
            note("error", logging.ERROR, message=str(error))
            reply = error.reply if isinstance(error, RefusalError) else dialogue.refuse(f"groundmem: {error}")
        except Exception as error:  # noqa: BLE001 (a fault of ours: the client must hear of it, not hang)
            note("error", logging.ERROR, message=repr(error), traceback=format_exc(-6))
            reply = dialogue.refuse(f"groundmem failed on this message: {error!r:.300}")
        upstream = self.upstream.seconds - waited
        own_ms, upstream_ms = round((time.monotonic() - start - upstream) * 1e3, 3), round(upstream * 1e3, 3)
        self._requests += 1
        note("request", logging.DEBUG, bytes=len(data), proxy_ms=own_ms, upstream_ms=upstream_ms)
        return reply

    def close(self, reason: str | None = None) -> None:
        """Leave the episode, and hang up on the policy server. `reason` is what the client did wrong."""
        self._name_thread()
        stopping = self._service.stopping.is_set()
        try:
            self._session.close("shutdown" if stopping else "disconnect")
            if stopping:
                futures.wait(self._session.ending, STORING)
        finally:
            self.upstream.close()
            note("disconnect", reason=reason, requests=self._requests)
            self._service.clients.discard(self._number)

    def _name_thread(self) -> None:
        """The log tells by a thread's name which client a line is about."""
        threading.current_thread().name = f"client-{self._number}"
