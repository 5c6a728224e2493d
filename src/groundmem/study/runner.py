"""Run the trials that a study still lacks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

from groundmem.study.design import Study
from groundmem.study.job import Job
from groundmem.study.journal import Journal
from groundmem.study.pools import Cluster, Pool, Processes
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
    """Every trial's result, in the study's order, however and wherever they ran.

    With the path of a `journal`, a run that was killed resumes. `watch` sees each result as it comes,
    those of earlier runs first. Workers are new processes, so a script needs its `__main__` guard.
    """
    job = Job(study.trial, study.folder, study.timeout)
    pool = Cluster(job, ray) if ray else Processes(job, workers)
    return run_on(pool, study, journal if isinstance(journal, Journal) else Journal(journal), watch)


def run_on(pool: Pool, study: Study, journal: Journal, watch: Watcher | None = None) -> list[Result]:
    watch = watch or (lambda result: None)
    with closing(pool):
        journal.open()
        for batch in _batches(study, journal):
            for result in finished(batch, journal):
                watch(result)
            for trial, outcome in pool.run([trial for trial in batch if not journal.find(trial)]):
                watch(journal.add(trial, outcome))
    return finished(study.trials(), journal)


def finished(trials: Iterable[Trial], journal: Journal) -> list[Result]:
    return [result for trial in trials if (result := journal.find(trial))]


def _batches(study: Study, journal: Journal) -> Iterator[list[Trial]]:
    """All trials at once; or, if the study may stop early, seed by seed, so that workers cannot overshoot."""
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
