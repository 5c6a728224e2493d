"""Moved."""

from groundmem.perception.grips import has_just_paused

__all__ = ["has_just_paused"]
