"""Keeping count: a plan, and a pointer into it that moves only on physical evidence."""

from groundmem.progress.event import Event
from groundmem.progress.instructions import parse_instruction
from groundmem.progress.loop import Progress
from groundmem.progress.plan import Plan, Subgoal
from groundmem.progress.verifier import Attempt, Verdict, Verifier

__all__ = ["Attempt", "Event", "Plan", "Progress", "Subgoal", "Verdict", "Verifier", "parse_instruction"]
