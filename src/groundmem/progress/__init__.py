"""Keeping count: a plan, and a pointer into it that moves only on physical evidence."""

from groundmem.progress.event import Event
from groundmem.progress.instructions import parse_instruction
from groundmem.progress.learned import LearnedVerifier
from groundmem.progress.loop import Progress
from groundmem.progress.plan import Plan, Subgoal
from groundmem.progress.verifier import Attempt, Verdict, Verifier
from groundmem.progress.verifiers import backed_by
from groundmem.progress.vlm import VlmVerifier

__all__ = [
    "Attempt",
    "Event",
    "LearnedVerifier",
    "Plan",
    "Progress",
    "Subgoal",
    "Verdict",
    "Verifier",
    "VlmVerifier",
    "backed_by",
    "parse_instruction",
]
