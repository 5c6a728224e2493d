"""Moved."""

from groundmem.verifiers.grasp import RememberedGraspVerifier

__all__ = ["RememberedGraspVerifier"]
