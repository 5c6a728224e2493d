"""Recordings in any format, as one stream of episodes."""

from groundmem.logs.episode import Episode, Footage
from groundmem.logs.lerobot import write_lerobot
from groundmem.logs.reading import Log, find_log, map_log, read_log

__all__ = ["Episode", "Footage", "Log", "find_log", "map_log", "read_log", "write_lerobot"]
