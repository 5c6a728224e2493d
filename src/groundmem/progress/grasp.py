"""An earlier home of `GraspVerifier`, from which programs may still import it."""

from groundmem.verifiers.grasp import GraspVerifier

__all__ = ["GraspVerifier"]
