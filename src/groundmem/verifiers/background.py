"""Verdicts that are worked out off the control thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from groundmem.verifiers.base import Verdict


class FutureVerdict(Future[Verdict]):
    """Reading a verdict's field from it waits for the verdict, so a caller may treat it as either."""

    def __getattr__(self, name: str) -> Any:
        if name not in Verdict.__dataclass_fields__:
            raise AttributeError(name)
        return getattr(self.result(), name)


def in_background(work: Callable[[], Verdict]) -> FutureVerdict:
    """Start `work` on a thread of its own. Give it arrays: a frame's lazy image may belong to this thread."""
    future = FutureVerdict()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 (whoever reads the future gets it)
            future.set_exception(error)

    # A daemon, so that a server which hangs cannot keep the process from ending.
    threading.Thread(target=run, name="groundmem-verifier", daemon=True).start()
    return future
