"""One trial in one process: seeded, timed, and with its crash caught."""

import faulthandler
import os
import pkgutil
import random
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from groundmem.errors import MissingExtraError, PlanError, ProfileError, StudyError
from groundmem.study.trial import CRASHED, Outcome, Trial

_MISCONFIGURED = (StudyError, MissingExtraError, PlanError, ProfileError)


@dataclass(frozen=True)
class Job:
    """What a worker needs, beside a trial, to run it."""

    function: str
    folder: Path
    timeout: float | None = None
    scored: bool = True
    """False if a person judges the trial, so that the function need return nothing."""

    def __call__(self, trial: Trial) -> Outcome:
        """Wrong configuration raises, and so stops the study. Any other exception is a crashed trial."""
        if self.folder.is_dir():  # A cluster's nodes may have the code installed instead.
            os.chdir(self.folder)
        add_to_path(self.folder)
        function = load(self.function)
        seed_globals(trial.seed)
        if self.timeout:  # Unlike a signal, this also ends native code, and it prints where that hung.
            faulthandler.dump_traceback_later(self.timeout, exit=True, file=2)
        try:
            outcome = function(trial)
        except _MISCONFIGURED:
            raise
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the crash is the result, and is recorded
            return Outcome(False, flag=CRASHED, note=_describe(error))
        finally:
            if self.timeout:
                faulthandler.cancel_dump_traceback_later()
        if isinstance(outcome, Outcome):
            return outcome
        if not self.scored:
            return Outcome(False)
        if isinstance(outcome, int | float | np.bool_ | np.number):
            return Outcome(float(outcome))
        raise StudyError(f"{self.function} returned {outcome!r:.60}. Return True, False or an Outcome.")


def add_to_path(folder: Path) -> None:
    """Let import paths name the modules that lie beside a study file."""
    if sys.path[0] != str(folder):
        sys.path.insert(0, str(folder))


def load(import_path: str) -> Any:
    """The callable that `module:name` names."""
    try:
        found = pkgutil.resolve_name(import_path)
    except Exception as error:
        raise StudyError(f"Cannot import {import_path!r}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise StudyError(f"{import_path!r} cannot be called. Write it as module:function.")
    return found


def seed_globals(seed: int) -> None:
    """Seed Python, NumPy and torch, so that a trial does not depend on what its worker ran before."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _describe(error: BaseException) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    message = " ".join(str(error).split())[:300]
    return f"{type(error).__name__}: {message} ({Path(place.filename).name}:{place.lineno})"
