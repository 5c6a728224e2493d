"""Experience that is recalled by its value to the decision at hand, and scored by what came of it."""

from groundmem.memory.gates import Between
from groundmem.memory.memory import Memory
from groundmem.memory.records import Candidate, Decision, Entry, Environment
from groundmem.memory.scoring import Scoring

__all__ = ["Between", "Candidate", "Decision", "Entry", "Environment", "Memory", "Scoring"]
