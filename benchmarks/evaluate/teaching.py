"""The judge's accuracy against the number of labels, on episodes that have none.

    python -m benchmarks.evaluate.teaching > benchmarks/results/evaluate-teaching.txt

Each of the real rollouts is judged with the first labels of one random order, its own left out. Only labels
from its own robot can teach it. The weights are fitted without that robot. The models' answers are cached.
"""

import logging
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.by_name.cases import episodes_in, folders, profile, scorer
from benchmarks.by_name.cues import examples_of
from benchmarks.by_name.recordings import DATA, track

LABELS = 0, 10, 30, 100


@cache
def truth(path):
    return scorer()["truth_of"](path)


@cache
def example(path):
    [shown] = examples_of([path], profile(path.parent))()
    return replace(shown, success=truth(path)["success"])


@cache
def judged(path, labelled):
    """The answer and its probability."""
    progress = track(path, truth(path)["instruction"], lambda: list(map(example, labelled)))
    return progress.success, progress.probability


def main():
    paths = [path for folder in folders(DATA[0]) for path in episodes_in(folder)]
    paths = [path for path in paths if truth(path)["success"] is not None]
    order, rows = np.random.default_rng(0).permutation(paths).tolist(), {count: [] for count in LABELS}
    for path in paths:
        others, success = [other for other in order if other != path], truth(path)["success"]
        for count in LABELS:
            labelled = tuple(other for other in others[:count] if other.parent == path.parent)
            said, probability = judged(path, labelled)
            taught = any(truth(one)["instruction"] == truth(path)["instruction"] for one in labelled)
            outcomes = said is success, said is (not success), said is None
            rows[count].append((taught, *outcomes, (probability - success) ** 2 / len(paths)))
    print("labels  episodes whose task has one  right  wrong  unknown  Brier score")
    for count, found in rows.items():
        print("{:6}{:29.0f}{:7.0f}{:7.0f}{:9.0f}{:13.3f}".format(count, *np.sum(found, axis=0)))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main()
