"""Which stored episodes are like an agent's own: the same task in any wording, on a robot of its family."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from groundmem.errors import PlanError
from groundmem.memory import Memory
from groundmem.plans import Subgoal, parse_instruction
from groundmem.plans.kinds import KINDS, OTHER

_STEM = 3
"""Letters that a word keeps in the plural, as "knife" does in "knives"."""


def widened(memory: Memory, tags: Mapping[str, Any]) -> dict[str, Any]:
    """An episode's tags as gates, which pass its task's other wordings and its preset's other profiles.

    The tag `extends` names the preset of a profile that is not itself one.
    """
    gates = {name: value for name, value in tags.items() if name != "extends"}
    task, embodiment = tags.get("task"), tags.get("embodiment")
    if not (isinstance(task, str) and isinstance(embodiment, str)):
        return gates
    stored = memory.tasks(str(tags.get("extends", embodiment)))
    own, pattern = _meaning(task), _name_pattern(task)
    wordings = {wording for wording, _ in stored if pattern.search(wording) and _meaning(wording) == own}
    robots = {robot for _, robot in stored}
    return gates | {"task": sorted({task, *wordings}), "embodiment": sorted({embodiment, *robots})}


def _name_pattern(task: str) -> re.Pattern[str]:
    """Matches any wording that names the task's first object, so that most of a store need not be parsed."""
    meaning = _meaning(task)
    name = meaning if isinstance(meaning, str) else meaning[0].object or meaning[0].target or ""
    return re.compile("|".join(re.escape(word[:_STEM]) for word in name.split()), re.IGNORECASE)


@lru_cache(maxsize=100_000)
def _meaning(wording: str) -> tuple[Subgoal, ...] | str:
    """What two wordings of a task have in common: their subgoals, or else their normalised text.

    A subgoal of a kind that has a verifier is compared by its fields. Any other is compared by its text too.
    """
    try:
        plan = parse_instruction(wording)
    except PlanError:
        return " ".join(wording.casefold().split()).rstrip(".")
    described = {name for name, kind in KINDS.items() if kind.verifier and kind is not OTHER}
    return tuple(replace(one, text="" if one.kind in described else one.text) for one in plan.subgoals)
