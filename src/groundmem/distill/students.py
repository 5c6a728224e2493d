"""Students on disk. Each is a folder with a record of its training, and an adapter for each stage."""

from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from groundmem.distill.files import atomic_folder
from groundmem.distill.pool import Pool
from groundmem.distill.recipe import STUDENTS, DistillError, Recipe, Student
from groundmem.distill.schedule import batches
from groundmem.records import Record, check_version, convert, read_settings

if TYPE_CHECKING:
    from groundmem.distill.stages import Trainer

VERSION = 1
_RECORD = "student.json"


class Step(NamedTuple):
    """The progress of training: step `number` of `total` in one stage."""

    student: str
    stage: str
    number: int
    total: int
    loss: float


Watcher = Callable[[Step], object]


class TrainingRecord(Record, frozen=True):
    """The contents of student.json: all that decides what a student learns."""

    student: Student
    pool: str
    format: str
    recipe: Recipe
    version: int = VERSION

    def require_match(self, folder: Path) -> None:
        """Raise DistillError unless the student in `folder` has this same record."""
        stored = read_settings(path := folder / _RECORD, DistillError)
        check_version(stored, VERSION, path, DistillError)
        found = convert(stored, TrainingRecord, path, DistillError)
        if other := [name for name in self.__struct_fields__ if getattr(found, name) != getattr(self, name)]:
            raise DistillError(
                f"{folder} was trained with another {' and '.join(other)}. Use a new folder, or delete it."
            )

    def create(self, folder: Path) -> None:
        """Create the student's folder, with this record in it."""
        with atomic_folder(folder) as draft:
            (draft / _RECORD).write_bytes(msgspec.json.format(msgspec.json.encode(self)))


def train(
    pool: Pool,
    recipe: Recipe,
    out: str | Path,
    students: Iterable[str] = STUDENTS,
    watch: Watcher = lambda step: None,
) -> dict[str, Path]:
    """Train students into the folder `out`, and return the path of each one's final adapter.

    All are checked before any starts, and a killed run resumes. `watch` is called after each step.
    """
    with prepared_trainers(pool, recipe, Path(out), set(students), watch) as trainers:
        return {trainer.student: trainer.train() for trainer in trainers}


@contextmanager
def prepared_trainers(
    pool: Pool, recipe: Recipe, out: Path, students: Set[str], watch: Watcher
) -> Iterator[list["Trainer"]]:
    """Load the model, and yield a trainer for each student once all checks pass. Nothing is written."""
    recipe = convert(msgspec.to_builtins(recipe), Recipe, "The recipe", DistillError)
    if unknown := students - set(STUDENTS):
        raise DistillError(f"There is no student {min(unknown)!r}. Choose from {', '.join(STUDENTS)}.")
    for stage in (recipe.sft, recipe.kto):
        batches(pool.examples, stage, recipe.seed)  # A pool that is too small shows before the model loads.
    from groundmem.distill.model import Model
    from groundmem.distill.stages import Trainer

    with closing(Model(recipe)) as model:
        trainers = [Trainer(model, pool, name, out / name, watch) for name in STUDENTS if name in students]
        for trainer in trainers:
            trainer.check()
        yield trainers
