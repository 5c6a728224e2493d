"""A profile's own plans, for instructions of a fixed wording."""

import re
from collections.abc import Sequence
from pathlib import Path

from groundmem.errors import PlanError, ProfileError
from groundmem.number_words import NUMBER, value
from groundmem.plans.plan import Plan, Subgoal, repeated
from groundmem.records import Record, read_versioned

VERSION = 2
_SLOT = re.compile(r"\{(\w+)\}")


class _Entry(Record, frozen=True):
    instructions: tuple[str, ...]
    """Its wordings. `{times}` stands for a number, and any other `{name}` for one word."""
    subgoals: tuple[Subgoal, ...]
    """They are done `{times}` times, and may use the same names."""
    then: tuple[Subgoal, ...] = ()


class _File(Record, frozen=True):
    plans: tuple[_Entry, ...]
    version: int = VERSION


class PlanBook:
    """Reads the file that a profile's `prompt.plans` names."""

    def __init__(self, path: str | None) -> None:
        plans = () if path is None else read_versioned(Path(path), _File, VERSION, ProfileError).plans
        self._entries = [(_pattern(words, path), entry) for entry in plans for words in entry.instructions]

    def plan(self, instruction: str) -> Plan | None:
        """That of the first wording which fits the whole instruction."""
        for pattern, entry in self._entries:
            if match := pattern.fullmatch(_plain(instruction)):
                slots = match.groupdict()
                steps = repeated(_filled(entry.subgoals, slots), value(slots.get("times", "1")))
                try:
                    return Plan(instruction.strip(), (*steps, *_filled(entry.then, slots)))
                except PlanError as cause:
                    raise PlanError(f"The profile's plan for {instruction!r} is wrong: {cause}") from cause
        return None


def _plain(words: str) -> str:
    return " ".join(words.lower().split()).rstrip(".")


def _pattern(wording: str, path: str | None) -> re.Pattern[str]:
    parts = _SLOT.split(_plain(wording))
    slots = parts[1::2]
    if len(set(slots)) < len(slots) or not all(slot.isidentifier() for slot in slots):
        raise ProfileError(f"{path}: each {{name}} of {wording!r} must start with a letter, and come once.")
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = (f"(?P<{slot}>{NUMBER if slot == 'times' else '[a-z0-9-]+'})" for slot in slots)
    return re.compile("".join(parts))


def _filled(subgoals: Sequence[Subgoal], slots: dict[str, str]) -> list[Subgoal]:
    def fill(text: str) -> str:
        return _SLOT.sub(lambda slot: slots.get(slot[1], slot[0]), text)

    return [subgoal.reworded(fill) for subgoal in subgoals]
