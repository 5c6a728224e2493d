"""Verifiers, which say from the frames of an attempt whether it achieved its subgoal."""

from groundmem.verifiers.base import Attempt, Verdict, Verifier
from groundmem.verifiers.learned.verifier import LearnedVerifier
from groundmem.verifiers.registry import backed_by
from groundmem.verifiers.vlm import VlmVerifier

__all__ = ["Attempt", "LearnedVerifier", "Verdict", "Verifier", "VlmVerifier", "backed_by"]
