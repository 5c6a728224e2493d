"""Students on disk: each a folder with the record of what it was trained on, and an adapter a stage."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from groundmem.distill.files import drafting
from groundmem.distill.pool import Pool
from groundmem.distill.recipe import STUDENTS, DistillError, Recipe, Student
from groundmem.distill.schedule import batches
from groundmem.records import Record, check_version, convert, read_settings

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
        if not folder.exists():
            with drafting(folder) as draft:
                (draft / _RECORD).write_bytes(msgspec.json.format(msgspec.json.encode(self)))
        self.confirm(folder)


def train(
    pool: Pool,
    recipe: Recipe,
    out: str | Path,
    students: Iterable[str] = STUDENTS,
    watch: Watcher = lambda step: None,
) -> dict[str, Path]:
    """Each student's final adapter. All are checked before any starts, and a killed run resumes."""
    recipe = convert(msgspec.to_builtins(recipe), Recipe, "The recipe", DistillError)
    wanted = set(students)
    if unknown := wanted - set(STUDENTS):
        raise DistillError(f"There is no student {min(unknown)!r}. Choose from {', '.join(STUDENTS)}.")
    for stage in (recipe.sft, recipe.kto):
        batches(pool.examples, stage, recipe.seed)  # A pool that is too small shows before the model loads.
    from groundmem.distill.model import Model
    from groundmem.distill.stages import Course

    model = Model(recipe)
    courses = [Course(model, pool, name, Path(out, name), watch) for name in STUDENTS if name in wanted]
    for course in courses:
        course.check()
    for course in courses:
        Training(course.student, pool.hash, model.format, recipe).begin(course.folder)
    for course in courses:
        for name, teach in {"sft": course.sft, "kto": course.kto}.items():
            if not (course.folder / name).exists():
                teach()
    return {course.student: course.folder / "kto" for course in courses}
