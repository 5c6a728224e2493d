"""From an instruction to a plan of typed subgoals, and from each subgoal to the policy's prompt."""

from groundmem.plans.grammar.instructions import parse_instruction
from groundmem.plans.kinds import Kind, register_kind
from groundmem.plans.plan import Plan, Subgoal

__all__ = ["Kind", "Plan", "Subgoal", "parse_instruction", "register_kind"]
