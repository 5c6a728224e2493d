"""A task as a sequence of typed subgoals."""

from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Literal, get_args

from msgspec import json, toml
from msgspec.structs import asdict, replace

from groundmem.errors import PlanError
from groundmem.number_words import ordinal
from groundmem.plans.kinds import GRASP, KINDS, OTHER, PLACE, SHOWN, Kind
from groundmem.records import Record, read_versioned
from groundmem.reference import parse_reference
from groundmem.robot.target import Colour

MAX_TIMES = 100
VERSION = 3


Relation = Literal[
    "in",
    "on",
    "left of",
    "right of",
    "behind",
    "in front of",
    "next to",
    "between",
    "under",
    "above",
    "elsewhere",
]


class Subgoal(Record, frozen=True):
    """One step of a plan, such as `Subgoal("place", "put it in the bowl", target="bowl", relation="in")`."""

    kind: str
    """One of `kinds.KINDS`, such as `grasp`, `place` or `open`, or any that you bring a verifier for."""
    text: str
    """What the policy is told."""
    target: str | None = None
    """The name of where it happens."""
    recoverable: bool | None = None
    """False if a placement cannot be taken back, as into a container. None leaves it to the evidence."""
    colour: Colour | None = None
    """Of what is to be grasped. Something that plainly has another colour is the wrong object."""
    group: str | None = None
    """Neighbours with the same group may come in any order. A grasp and all up to its place go together."""
    count: int = 1
    """Which pass is meant, for a `pass` or an `arrival`."""
    object: str | None = None
    """The name of the thing that is handled, such as "red mug"."""
    relation: Relation | None = None
    """Where the object ends up. Without a target, a direction is taken from where the object stood."""
    second_target: str | None = None
    """The other thing of a `between`, or of a `next to` that names two."""
    hand: Literal["left", "right"] | None = None
    """Which hand must do it, or None for either. For a `handover`, the hand that receives."""
    manner: str | None = None
    """What else the step must meet, such as "upside down" or "without touching the cup"."""

    @property
    def names(self) -> list[str]:
        """Of its object and its targets."""
        return [name for name in (self.object, self.target, self.second_target) if name]

    def reworded(self, change: Callable[[str], str]) -> "Subgoal":
        """A copy with `change` applied to each field that holds text."""
        return replace(self, **{k: change(v) for k, v in asdict(self).items() if isinstance(v, str)})


class Plan(Record, frozen=True, dict=True):
    """A task and its subgoals in order. `parse_instruction`, `Plan.repeat` and `Plan.load` make one."""

    task: str
    """The whole instruction."""
    subgoals: tuple[Subgoal, ...]
    planner: str | None = None
    """Which planner wrote it. None for the grammar's plans and for written ones."""

    def __post_init__(self) -> None:
        if not self.subgoals:
            raise PlanError("A plan needs at least one subgoal.")
        for number, subgoal in enumerate(self.subgoals, 1):
            if not isinstance(subgoal, Subgoal) or not subgoal.text.strip():
                raise PlanError(f"Subgoal {number} must be a Subgoal(kind, text) with some text.")
            if subgoal.colour not in (None, *get_args(Colour)) or subgoal.count < 1:
                raise PlanError(f"Subgoal {number} needs a count from 1, and a colour of {get_args(Colour)}.")
            if subgoal.relation not in (None, *get_args(Relation)):
                raise PlanError(f"Subgoal {number} needs a relation of {get_args(Relation)}.")
        holding = False
        for number, subgoal in enumerate(self.subgoals, 1):
            if (hand := self.kind(subgoal).hand) != "keeps":
                if holding == (hand == "fills"):
                    fault = "the hand is still full" if holding else "nothing was grasped"
                    raise PlanError(f"Subgoal {number} is a {subgoal.kind}, but {fault}.")
                holding = not holding

    def __len__(self) -> int:
        return len(self.subgoals)

    def __getitem__(self, index: int) -> Subgoal:
        return self.subgoals[index]

    @property
    def texts(self) -> list[str]:
        """Each subgoal's prompt, in order."""
        return [subgoal.text for subgoal in self.subgoals]

    @property
    def is_whole(self) -> bool:
        """Whether it is its instruction as one step, with nothing read from it."""
        return self.texts == [self.task] and self[0].kind == OTHER.name and not self[0].names

    def kind(self, subgoal: Subgoal) -> Kind:
        """The record of a subgoal's kind."""
        return KINDS.get(subgoal.kind) or self._implied_kinds.get(subgoal.kind) or Kind(subgoal.kind)

    def carrying(self, index: int) -> int | None:
        """The grasp whose object is in the hand during this subgoal, if any."""
        last = next((i for i in reversed(range(index)) if self._hand(i) != "keeps"), None)
        return last if last is not None and self._hand(last) == "fills" else None

    def alternatives(self, index: int) -> list[int]:
        """The later subgoals that may be done in place of this one. Of those alike, only the first."""
        here, start = self[index], index
        others: dict[Subgoal, int] = {}
        while here.group and self._hand(index) != "empties" and (start := self._end(start)) < len(self):
            if self[start].group != here.group or self._hand(start) == "empties":
                break
            others.setdefault(replace(self[start], text=""), start)
        return [start for alike, start in others.items() if alike != replace(here, text="")]

    def brought_forward(self, start: int, index: int) -> "Plan":
        """The plan with what begins at `start` moved up to `index`."""
        steps, end = self.subgoals, self._end(start)
        reordered = *steps[:index], *steps[start:end], *steps[index:start], *steps[end:]
        return Plan(self.task, reordered, self.planner)

    def step_at(self, index: int) -> tuple[Subgoal, ...]:
        """The subgoal at `index`. If it fills the hand, all up to the one that empties it."""
        return self.subgoals[index : self._end(index)]

    def with_steps(self, index: int, steps: Sequence[Subgoal]) -> "Plan":
        """The plan with these in place of `step_at(index)`."""
        return Plan(
            self.task, (*self.subgoals[:index], *steps, *self.subgoals[self._end(index) :]), self.planner
        )

    @cached_property
    def needs_memory(self) -> bool:
        """Whether a subgoal refers to what was seen or shown."""
        return any(s.kind == SHOWN.name or any(map(parse_reference, s.names)) for s in self.subgoals)

    @property
    def body(self) -> tuple[Subgoal, ...]:
        """All but a closing press. The last of several presses is no closing one: it counts."""
        closes = len(self) > 1 and self.kind(self[-1]).terminal and not self.kind(self[-2]).terminal
        return self.subgoals[:-1] if closes else self.subgoals

    def times_over(self, times: int) -> "Plan":
        """All but a closing press, so many times over."""
        body = self.body
        return Plan(self.task, (*repeated(body, times), *self.subgoals[len(body) :]), self.planner)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file that `load` reads: TOML, or JSON if it is named so."""
        usual = asdict(Subgoal("", ""))
        subgoals = [{k: v for k, v in asdict(s).items() if v != usual[k]} for s in self.subgoals]
        file = {"version": VERSION, "task": self.task, "subgoals": subgoals}
        is_json = Path(path).suffix.lower() == ".json"
        try:
            Path(path).write_bytes(json.format(json.encode(file)) if is_json else toml.encode(file))
        except (OSError, UnicodeError) as cause:
            raise PlanError(f"Cannot write {path}: {cause}") from cause

    @cached_property
    def _implied_kinds(self) -> dict[str, Kind]:
        """An unregistered kind acts as a placement if only it can empty the hand, and likewise as a grasp."""
        implied: dict[str, Kind] = {}
        holding, unknown = False, None
        for name in (subgoal.kind for subgoal in self.subgoals):
            kind = KINDS.get(name) or implied.get(name)
            if kind is None:
                unknown = name
            elif kind.hand != "keeps":
                if unknown and holding == (kind.hand == "fills"):
                    implied[unknown] = replace(PLACE if holding else GRASP, name=unknown, needs=())
                holding, unknown = kind.hand == "fills", None
        return implied

    def _hand(self, index: int) -> str:
        return self.kind(self[index]).hand

    def _end(self, start: int) -> int:
        if self._hand(start) != "fills":
            return start + 1
        return next((i + 1 for i in range(start, len(self)) if self._hand(i) == "empties"), len(self))

    @classmethod
    def whole(cls, instruction: str, checkable: bool = True) -> "Plan":
        """One step that is told to the policy unchanged, for an instruction that has no other plan."""
        return cls(
            instruction, (Subgoal(OTHER.name, instruction, manner=None if checkable else instruction),)
        )

    @classmethod
    def repeat(
        cls, task: str, subgoals: Sequence[Subgoal], times: int, then: Sequence[Subgoal] = ()
    ) -> "Plan":
        """`subgoals` so many times over, and `then` once. `{ordinal}` becomes first, second, ..."""
        return cls(task, (*repeated(subgoals, times), *then))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Plan":
        """Read the arguments of `repeat` from a TOML or JSON file."""
        file = read_versioned(Path(path), _PlanFile, VERSION, PlanError)
        try:
            return cls.repeat(file.task, file.subgoals, file.times, file.then)
        except PlanError as cause:
            raise PlanError(f"{path}: {cause}") from cause


class _PlanFile(Record, frozen=True):
    task: str
    subgoals: tuple[Subgoal, ...]
    times: int = 1
    then: tuple[Subgoal, ...] = ()
    version: int = VERSION


def repeated(subgoals: Sequence[Subgoal], times: int) -> list[Subgoal]:
    """The subgoals so many times over, with `{ordinal}` filled in."""
    if not isinstance(times, Integral) or not 1 <= times <= MAX_TIMES:
        raise PlanError(f"A count must be a whole number from 1 to {MAX_TIMES}, not {times}.")
    return [
        replace(subgoal, text=subgoal.text.replace("{ordinal}", ordinal(turn + 1)))
        for turn in range(times)
        for subgoal in subgoals
    ]
