"""A task as a sequence of typed subgoals."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from groundmem.errors import PlanError
from groundmem.progress.numbers import ordinal
from groundmem.records import Record, check_version, convert, read_settings

MAX_TIMES = 100
VERSION = 1


class Subgoal(Record, frozen=True):
    kind: str
    """`grasp`, `place`, `press`, or any kind that you bring a verifier for."""
    text: str
    """What the policy is told."""
    target: str | None = None
    """The name of where it happens."""
    recoverable: bool = True
    """False for a placement that cannot be taken back, such as one into a container."""


class Plan(Record, frozen=True):
    task: str
    """The whole instruction."""
    subgoals: tuple[Subgoal, ...]

    def __post_init__(self) -> None:
        if not self.subgoals:
            raise PlanError("A plan needs at least one subgoal.")
        holding = False
        for number, subgoal in enumerate(self.subgoals, 1):
            if not isinstance(subgoal, Subgoal) or not subgoal.text.strip():
                raise PlanError(f"Subgoal {number} must be a Subgoal(kind, text) with some text.")
            if subgoal.kind in ("grasp", "place"):
                if holding == (subgoal.kind == "grasp"):
                    fault = "the hand is still full" if holding else "nothing was grasped"
                    raise PlanError(f"Subgoal {number} is a {subgoal.kind}, but {fault}.")
                holding = not holding

    def __len__(self) -> int:
        return len(self.subgoals)

    def __getitem__(self, index: int) -> Subgoal:
        return self.subgoals[index]

    @property
    def texts(self) -> list[str]:
        return [subgoal.text for subgoal in self.subgoals]

    @classmethod
    def repeat(
        cls, task: str, subgoals: Sequence[Subgoal], times: int, then: Sequence[Subgoal] = ()
    ) -> "Plan":
        """`subgoals` so many times over, and `then` once. `{ordinal}` becomes first, second, ..."""
        return cls(task, (*repeated(subgoals, times), *then))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Plan":
        """Read the arguments of `repeat` from a TOML or JSON file."""
        settings = read_settings(Path(path), PlanError)
        check_version(settings, VERSION, path, PlanError)
        file = convert(settings, _PlanFile, path, PlanError)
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
    if not isinstance(times, int) or not 1 <= times <= MAX_TIMES:
        raise PlanError(f"A count must be a whole number from 1 to {MAX_TIMES}, not {times}.")
    return [
        replace(subgoal, text=subgoal.text.replace("{ordinal}", ordinal(turn + 1)))
        for turn in range(times)
        for subgoal in subgoals
    ]
