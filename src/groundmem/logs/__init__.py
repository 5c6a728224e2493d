"""Recordings in any format, as one stream of episodes."""

from groundmem.logs.episode import Episode, Footage
from groundmem.logs.reading import map_log, read_log

__all__ = ["Episode", "Footage", "map_log", "read_log"]
