"""Students on disk: each a folder with the record of what it was trained on, and an adapter a stage."""

from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from groundmem.distill.files import drafting
from groundmem.distill.pool import Pool
from groundmem.distill.recipe import STUDENTS, DistillError, Recipe, Student
from groundmem.distill.schedule import batches
from groundmem.records import Record, check_version, convert, read_settings

if TYPE_CHECKING:
    from groundmem.distill.stages import Course

VERSION = 1
_RECORD = "student.json"


class Step(NamedTuple):
    student: str
    stage: str
    number: int
    total: int
    loss: float


Watcher = Callable[[Step], object]


class Training(Record, frozen=True):
    """All that decides what a student learns."""

    student: Student
    pool: str
    format: str
    recipe: Recipe
    version: int = VERSION

    def confirm(self, folder: Path) -> None:
        """Refuse a student that was begun in any other way."""
        stored = read_settings(path := folder / _RECORD, DistillError)
        check_version(stored, VERSION, path, DistillError)
        found = convert(stored, Training, path, DistillError)
        if other := [name for name in self.__struct_fields__ if getattr(found, name) != getattr(self, name)]:
            raise DistillError(
                f"{folder} was trained with another {' and '.join(other)}. Use a new folder, or delete it."
            )

    def begin(self, folder: Path) -> None:
        with drafting(folder) as draft:
            (draft / _RECORD).write_bytes(msgspec.json.format(msgspec.json.encode(self)))


def train(
    pool: Pool,
    recipe: Recipe,
    out: str | Path,
    students: Iterable[str] = STUDENTS,
    watch: Watcher = lambda step: None,
) -> dict[str, Path]:
    """Each student's final adapter. All are checked before any starts, and a killed run resumes."""
    with enrolled(pool, recipe, Path(out), set(students), watch) as courses:
        return {course.student: course.teach() for course in courses}


@contextmanager
def enrolled(
    pool: Pool, recipe: Recipe, out: Path, students: Set[str], watch: Watcher
) -> Iterator[list["Course"]]:
    """Load the model and make every check, but write nothing."""
    recipe = convert(msgspec.to_builtins(recipe), Recipe, "The recipe", DistillError)
    if unknown := students - set(STUDENTS):
        raise DistillError(f"There is no student {min(unknown)!r}. Choose from {', '.join(STUDENTS)}.")
    for stage in (recipe.sft, recipe.kto):
        batches(pool.examples, stage, recipe.seed)  # A pool that is too small shows before the model loads.
    from groundmem.distill.model import Model
    from groundmem.distill.stages import Course

    with closing(Model(recipe)) as model:
        courses = [Course(model, pool, name, out / name, watch) for name in STUDENTS if name in students]
        for course in courses:
            course.check()
        yield courses
