"""From an instruction to a plan of typed subgoals, and from each subgoal to the policy's prompt."""

from groundmem.plans.grammar.instructions import parse_instruction
from groundmem.plans.kinds import Kind, register_kind
from groundmem.plans.plan import Plan, Subgoal
from groundmem.plans.planner import LlmPlanner, Planner

__all__ = ["Kind", "LlmPlanner", "Plan", "Planner", "Subgoal", "parse_instruction", "register_kind"]
