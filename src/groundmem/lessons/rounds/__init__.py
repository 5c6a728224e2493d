"""A VLM as the policy: it names a position each round, and is told how far off that was."""

from groundmem.lessons.rounds.format import FORMAT, Reply, check, message, read_reply, write_reply
from groundmem.lessons.rounds.grid import Grid
from groundmem.lessons.rounds.policy import Round, VlmPolicy

__all__ = ["FORMAT", "Grid", "Reply", "Round", "VlmPolicy", "check", "message", "read_reply", "write_reply"]
