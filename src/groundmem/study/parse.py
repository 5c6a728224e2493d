"""From the tables of a study file to a `Study`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from groundmem.errors import StudyError
from groundmem.records import Record, check_version, convert
from groundmem.study.design import EPISODE, MAX_TRIALS, Hypothesis, Study

VERSION = 1

_Named = dict[str, dict[str, Any]] | list[str]


class _File(Record, frozen=True):
    arms: _Named
    seeds: Annotated[int, msgspec.Meta(le=MAX_TRIALS)] | list[int]
    first_seed: int = 0
    tasks: _Named = msgspec.field(default_factory=lambda: ["task"])
    settings: dict[str, Any] = msgspec.field(default_factory=dict)
    hypotheses: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)
    trial: str = EPISODE
    alpha: float = Study.alpha
    name: str = ""
    teacher: str | float | None = None
    pin: tuple[str, ...] = ()
    timeout: float | None = None
    version: int = VERSION


def parse_study(tables: Mapping[str, Any], path: Path) -> Study:
    """The study that the tables of the file at `path` describe. Raises StudyError if they are wrong."""
    check_version(tables, VERSION, path, StudyError)
    file = convert(tables, _File, path, StudyError)
    claims = {
        name: convert(claim, Hypothesis, f"{path}, hypothesis {name!r}", StudyError)
        for name, claim in file.hypotheses.items()
    }
    unspent = round(file.alpha - math.fsum(claim.alpha for claim in claims.values()), 12)
    sharing = [name for name, claim in claims.items() if not claim.alpha]
    claims |= {name: msgspec.structs.replace(claims[name], alpha=unspent / len(sharing)) for name in sharing}
    first = file.first_seed
    try:
        return Study(
            arms=_tables(file.arms),
            seeds=range(first, first + file.seeds) if isinstance(file.seeds, int) else file.seeds,
            tasks=_tables(file.tasks),
            settings=file.settings,
            trial=file.trial,
            hypotheses=claims,
            alpha=file.alpha,
            name=file.name or path.stem,
            teacher=file.teacher,
            pin=file.pin,
            timeout=file.timeout,
            folder=path.resolve().parent,
        )
    except StudyError as error:
        raise StudyError(f"{path}: {error}") from error


def _tables(named: _Named) -> dict[str, dict[str, Any]]:
    return named if isinstance(named, dict) else {name: {} for name in named}
