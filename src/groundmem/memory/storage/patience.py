"""Marking the calls that a robot waits for, or that the write queue makes: they must not wait for a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_impatient = ContextVar("impatient", default=False)


@contextmanager
def impatient() -> Iterator[None]:
    """Within this, a write that cannot be made soon goes to the outbox, and such a read raises."""
    token = _impatient.set(True)
    try:
        yield
    finally:
        _impatient.reset(token)


def is_impatient() -> bool:
    """Whether the caller is within `impatient`."""
    return _impatient.get()
