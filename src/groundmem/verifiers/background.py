"""Moved."""

from groundmem.workers import in_background

__all__ = ["in_background"]
