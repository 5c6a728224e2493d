"""The proxy's log: a line an event, as key=value or as JSON. A slow or full output never stalls a robot."""

import json
import logging
import os
import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from typing import Any

log = logging.getLogger("groundmem.serve")

_BACKLOG = 10_000
_LONGEST = 2000


def note(event: str, level: int = logging.INFO, /, **fields: Any) -> None:
    """Log one event with its fields."""
    log.log(level, event, extra={"fields": fields})


@contextmanager
def writing(*, as_json: bool, verbose: bool) -> Iterator[None]:
    """Write JSON to standard output, or key=value to standard error. `verbose` adds every request."""
    handler = _Lines(as_json)
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        handler.close()


class _Lines(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._records: queue.SimpleQueue[logging.LogRecord | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._records.qsize() < _BACKLOG:
            self._records.put(record)

    def close(self) -> None:
        self._records.put(None)
        self._writer.join(1)
        super().close()

    def _write(self) -> None:
        while record := self._records.get():
            fields = _fields(record)
            line = _json(fields) if self._as_json else " ".join(map(_pair, fields, fields.values()))
            with suppress(OSError):  # There is nowhere left to report that the log cannot be written.
                os.write(1 if self._as_json else 2, f"{line}\n".encode(errors="replace"))


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    """Each connection's thread bears its name, so the warnings of its agent say whose they are."""
    fields: dict[str, Any] = {
        "time": datetime.fromtimestamp(record.created, timezone.utc).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
    }
    if record.threadName and record.threadName.startswith("client-"):
        fields["client"] = int(record.threadName.removeprefix("client-"))
    if hasattr(record, "fields"):
        fields |= {"event": record.msg, **record.fields}
    else:
        fields |= {"event": "fault", "message": record.getMessage()}
    if record.exc_info:
        fields["error"] = repr(record.exc_info[1])
    return {key: value[:_LONGEST] if isinstance(value, str) else value for key, value in fields.items()}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _pair(key: str, value: Any) -> str:
    plain = isinstance(value, str) and value.isprintable() and value and not set(value) & set(' "=')
    return f"{key}={value if plain else _json(value)}"
