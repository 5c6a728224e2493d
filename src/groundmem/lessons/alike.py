"""Which stored episodes are like an agent's own: the same task in any wording, on a robot of its family."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from groundmem.errors import PlanError
from groundmem.memory import Memory
from groundmem.plans import Subgoal, parse_instruction
from groundmem.plans.kinds import KINDS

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
    own, clues = _reading(task), _clues(task)
    wordings = {wording for wording, _ in stored if clues.search(wording) and _reading(wording) == own}
    robots = {robot for _, robot in stored}
    return gates | {"task": sorted({task, *wordings}), "embodiment": sorted({embodiment, *robots})}


def _clues(task: str) -> re.Pattern[str]:
    """Another wording must name the first thing handled. That spares parsing most of a large store."""
    reading = _reading(task)
    name = reading if isinstance(reading, str) else reading[0].object or reading[0].target or ""
    return re.compile("|".join(re.escape(word[:_STEM]) for word in name.split()), re.IGNORECASE)


@lru_cache(maxsize=100_000)
def _reading(wording: str) -> tuple[Subgoal, ...] | str:
    """A subgoal of a kind that can be verified is described by its fields. Any other needs its text too."""
    try:
        plan = parse_instruction(wording)
    except PlanError:
        return " ".join(wording.casefold().split()).rstrip(".")
    described = {name for name, kind in KINDS.items() if kind.verifier}
    return tuple(replace(one, text="" if one.kind in described else one.text) for one in plan.subgoals)
