"""All sixteen tasks of RoboMME under `multi_choice`, on the test split. It needs RoboMME installed.

    python -m benchmarks.robomme.choices [--workers N]    run the episodes that have no row yet
    python -m benchmarks.robomme.choices --table          only write results/robomme_choices.csv
    python -m benchmarks.robomme.choices --validation     results/robomme_grounded.csv, on today's source

The study is choice_study/study.toml. Exits with 1 unless every target is met.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np

from benchmarks.robomme.choice_env import SUITES
from benchmarks.robomme.locked import ROOT, run_locked
from groundmem.study import run, write_results
from groundmem.study.registration import StudyFile
from groundmem.study.runner import finished

STUDY = ROOT / "benchmarks" / "robomme" / "choice_study" / "study.toml"
RESULTS = ROOT / "benchmarks" / "results"
PEOPLE, FLOORS = 0.905, {"Permanence": 0.95, "Reference": 0.95}


def report():
    file = StudyFile(STUDY)
    trials = file.study.trials()
    results = finished(trials, file.journal())
    write_results(RESULTS / "robomme_choices.csv", results)
    print(f"{len(results)} of the study's {len(trials)} episodes have been run.")
    rates = {
        (suite, arm): np.mean([r.success for r in results if r.task in tasks and r.arm == arm])
        for suite, tasks in SUITES.items()
        for arm in file.study.arms
    }
    for (suite, arm), rate in rates.items():
        print(f"{suite:12}{arm:8}{rate:.1%}")
    above_people = np.mean([rates[suite, "memory"] for suite in SUITES]) > PEOPLE
    return (
        len(results) == len(trials)
        and above_people
        and all(rates[s, "memory"] >= f for s, f in FLOORS.items())
    )


def validate(workers):
    """Five episodes of each task."""
    study = StudyFile(STUDY).study
    study = replace(study, arms={"memory": {}}, seeds=range(10, 15), settings={"split": "val"}, hypotheses={})
    # The study's file names the trial as the commit in its lock has it.
    study = replace(study, trial="benchmarks.robomme.choice_trial:score")
    write_results(RESULTS / "robomme_grounded.csv", run(study, workers=workers))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--table", action="store_true")
    parser.add_argument("--validation", action="store_true")
    options = parser.parse_args()
    if options.validation:
        sys.exit(validate(options.workers))
    if not options.table:
        run_locked(STUDY, RESULTS / "robomme_choices.csv", options.workers)
    sys.exit(0 if report() else 1)
