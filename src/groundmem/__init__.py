"""Verified progress and useful recall for robot policies whose weights stay frozen."""

from groundmem.errors import Error
from groundmem.frame import Frame

__all__ = ["Error", "Frame"]
