"""How large a log's parts may be. A small file can claim any size, so each is checked before it is read."""

MAX_ROWS = 5_000_000
"""Of one episode: about three days at 20 Hz."""
MAX_VALUES = 50_000_000
"""Of one signal in one episode, or of what must be read at once to get at it."""
MAX_UNPACKED = 256 << 20
"""Bytes of one compressed chunk or message."""


def check_size(count: int, limit: int, unit: str) -> None:
    """Raise a ValueError, to which `naming` adds the file, if `count` is over `limit`."""
    if count > limit:
        raise ValueError(f"it is over the limit of {limit:,} {unit}")
