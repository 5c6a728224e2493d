"""Run the trials that a study still lacks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

from groundmem.study.design import Study
from groundmem.study.executors import Executor, ProcessExecutor, RayExecutor
from groundmem.study.job import Job
from groundmem.study.journal import Journal
from groundmem.study.trial import Result, Trial, pair

Watcher = Callable[[Result], object]


def run(
    study: Study,
    *,
    workers: int = 1,
    ray: str | None = None,
    journal: Journal | str | Path | None = None,
    watch: Watcher | None = None,
) -> list[Result]:
    """Run a study, and return every trial's result in the study's order.

    Workers are new processes, so a script that calls this needs its `__main__` guard.

    Args:
        workers: How many local processes run trials.
        ray: The address of a Ray cluster to use instead.
        journal: A file of finished trials. With one, a run that was killed resumes.
        watch: Called with each result as it comes, those of earlier runs first.
    """
    job = Job(study.trial, study.folder, study.timeout)
    executor = RayExecutor(job, ray) if ray else ProcessExecutor(job, workers)
    return run_on(executor, study, journal if isinstance(journal, Journal) else Journal(journal), watch)


def run_on(executor: Executor, study: Study, journal: Journal, watch: Watcher | None = None) -> list[Result]:
    """As `run`, on a given executor, which is closed afterwards."""
    watch = watch or (lambda result: None)
    with closing(executor):
        journal.open()
        for batch in _batches(study, journal):
            for result in finished(batch, journal):
                watch(result)
            for trial, outcome in executor.run([trial for trial in batch if not journal.find(trial)]):
                watch(journal.add(trial, outcome))
    return finished(study.trials(), journal)


def finished(trials: Iterable[Trial], journal: Journal) -> list[Result]:
    """The results of those trials that have one."""
    return [result for trial in trials if (result := journal.find(trial))]


def _batches(study: Study, journal: Journal) -> Iterator[list[Trial]]:
    """All trials at once. A study that may stop early goes seed by seed, so no extra trial is run."""
    claims = study.hypotheses.values()
    if not claims or not all(claim.sequential for claim in claims):
        yield study.trials()
        return
    from groundmem.study.stats.sequential import sequential_p  # SciPy is slow to import, and optional.

    results: list[Result] = []
    for _, trials in groupby(study.trials(), key=lambda trial: trial.seed):
        yield (batch := list(trials))
        results += finished(batch, journal)
        decided = []
        for claim in claims:
            pairs = [(a, b) for a, b in pair(results, *claim.arms) if a.task in (claim.tasks or study.tasks)]
            decided.append((sequential_p(a.success - b.success for a, b in pairs) < claim.alpha).any())
        if all(decided):
            return
