"""The cases of ../shared/score.py, each folder under weights that were fitted without it.

    python -m benchmarks.by_name.recordings [PART ...]

The parts are words, examples, baseline, absent, count, cues and floats. Each is saved in
results/by-name.json as it ends. The product is run in this process, and the models' answers are cached.
"""

import json
import logging
import re
import sys
from collections import Counter
from fractions import Fraction
from functools import cache
from itertools import cycle, product
from unittest import mock

import numpy as np
import torch

from benchmarks.by_name import fit
from benchmarks.by_name.cases import (
    CACHE,
    ROOT,
    SHARED,
    cached_detector,
    data_of,
    episode_at,
    episodes_in,
    folders,
    profile,
    scorer,
)
from benchmarks.by_name.cues import examples_of, plan_of
from benchmarks.sim.episodes import record
from groundmem.models import pretrained
from groundmem.perception.by_name import photo
from groundmem.perception.by_name.boxes import centre
from groundmem.perception.by_name.relations import RESTING
from groundmem.progress import Progress
from groundmem.verifiers.by_name import goal_of

RESULTS = ROOT / "benchmarks/results/by-name.json"
DATA = [SHARED / "data" / name for name in ("rollouts", "real", "libero")]
ABSENT = ("pear", "sock", "wrench", "onion", "teapot", "stapler", "croissant", "wallet", "toy car")
"""No recording of real/ or libero/ shows one."""
_NO_CUES = {"bias", "fixed", "hand", "anything", "fit"}
"""What cannot be left out: the cameras' own logits, and the fit by which identity is judged."""


@cache
def problem():
    return fit.Problem(fit.training_rows())


@cache
def weights_without(name):
    chosen = torch.tensor([float(row["folder"] != name) for row in problem().rows])
    return fit.as_weights(problem().fit(chosen), photo.committed().arm)


def track(path, instruction, examples=list):
    """The finished `Progress` of one episode."""
    robot, weights = profile(path.parent), weights_without(path.parent.name)
    with mock.patch.object(photo, "committed", lambda: weights):
        progress = Progress(plan_of(instruction), robot, detector=cached_detector(), examples=examples)
    progress.replay(episode_at(path).frames(robot))
    return progress


def results_of(path, examples=list):
    """A row for each of the episode's cases and labelled grasps, as the script would count it."""
    truth = scorer()["truth_of"](path)
    common = {"data": data_of(path.parent), "folder": path.parent.name, "episode": path.name}
    for what, instruction, attempts in scorer()["cases"](path):
        progress = track(path, instruction, examples)
        events = [{"kind": e.kind, "start": e.start, "verdict": e.verdict} for e in progress.events]
        if what:
            row = (
                "false words"
                if instruction != truth["instruction"]
                else "true"
                if truth["success"]
                else "failed"
            )
            answer = {"said": progress.success, "probability": round(progress.probability, 4)}
            yield common | {"row": row, "task": instruction.lower(), **answer}
        for grasp in scorer()["grasp_results"](attempts, events):
            yield common | {"row": grasp.row, "said": grasp.said}


def words(data=DATA):
    return [row for folder in folders(*data) for path in episodes_in(folder) for row in results_of(path)]


def examples(data=DATA):
    folds = [(folder, *fold) for folder in folders(*data) for fold in scorer()["folds"](episodes_in(folder))]
    taught = [(tests, examples_of(shown, profile(folder))) for folder, shown, tests in folds]
    return [row for tests, given in taught for path in tests for row in results_of(path, given)]


def baseline():
    """The detector alone on the rollouts' placements: the object's best box must end in the target's."""
    rows = []
    for path in (path for folder in folders(DATA[0]) for path in episodes_in(folder)):
        truth = scorer()["truth_of"](path)
        goal = goal_of(plan_of(truth["instruction"])[-1])
        if truth["success"] is not None and goal and goal.target and goal.relation in RESTING:
            *_, last = episode_at(path).frames(profile(path.parent))
            found = cached_detector().detect(last.image("front"), [goal.object.words, goal.target.words])
            thing, place = found.boxes[found.scores.argmax(axis=0)]
            said = bool(np.all((place[:2] <= centre(thing)) & (centre(thing) <= place[2:])))
            row = "true" if truth["success"] else "failed"
            rows.append({"episode": path.name, "row": row, "said": said, "probability": float(said)})
    return rows


def absent():
    """How the true placements of real/ and libero/ end under the name of an object that is not there."""
    names, said = cycle(ABSENT), Counter()
    for path, _ in product((path for folder in folders(*DATA[1:]) for path in episodes_in(folder)), range(2)):
        truth = scorer()["truth_of"](path)
        if truth["success"] and truth["type"] in ("place", "relative"):
            taken = re.escape(plan_of(truth["instruction"])[0].object)
            renamed = re.sub(taken, next(names), truth["instruction"], count=1, flags=re.IGNORECASE)
            said[str(track(path, renamed).success)] += 1
    return said


def cues():
    """The loss on left-out folders with every cue, and by how much it rises without each."""
    rows, names = problem().rows, sorted({row["folder"] for row in problem().rows})
    parts = torch.tensor([names.index(row["folder"]) % 5 for row in rows])
    counts = fit.balanced(problem().labels, problem().counts).numpy()

    def loss(without):
        some = fit.Problem(rows, without)
        each = np.array([some.probabilities(some.fit((parts != part).double())) for part in range(5)])
        right = np.abs(1 - some.labels.numpy() - each[parts.numpy(), np.arange(len(rows))])
        return float(np.average(-np.log(right + 1e-9), weights=counts))

    whole, used = loss(()), {cue for model in photo.committed().models.values() for cue in model}
    return {"all": round(whole, 4)} | {cue: round(loss([cue]) - whole, 4) for cue in sorted(used - _NO_CUES)}


def count():
    """Answers by the number of examples: on two real robots, and in a simulated cell."""
    many = CACHE / "many"
    record(many, 1, 90, Fraction(2, 3), seed=1)
    cell = episodes_in(many / "cell-00")
    good = [path for path in cell if scorer()["truth_of"](path)["success"]]
    sets = {"simulated": (good[:50], [path for path in cell if path not in good[:50]])}
    for demos in folders(SHARED / "data/demos"):
        name = demos.name.split("-")[0]
        shown = [p for p in episodes_in(demos) if scorer()["truth_of"](p)["success"]]
        tests = episodes_in(SHARED / "data/real" / name)
        sets[name] = shown, [path for path in tests if not path.name.startswith("flashdrive")]
    figures = {}
    for name, (shown, tests) in sets.items():
        every = examples_of(shown, profile(tests[0].parent))()
        for number in sorted({0, 1, 5, len(shown)}):
            rows = [row for path in tests for row in results_of(path, lambda n=number, e=every: e[:n])]
            figures.setdefault(name, {})[number] = [row for row in rows if "task" in row]
    return figures


def floats():
    """The answers to every second rollout with the models in floats, as on a GPU or an older CPU."""
    assert pretrained.has_bfloat16(), "The other parts ran in floats too."
    paths = [path for folder in folders(DATA[0]) for path in episodes_in(folder)][::2]
    problem()
    with mock.patch.object(pretrained, "has_bfloat16", lambda: False):
        cached_detector.cache_clear()
        rows = [row for path in paths for row in results_of(path)]
    cached_detector.cache_clear()
    return rows


def keep(name, figures):
    known = (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | {name: figures}
    RESULTS.write_text(json.dumps(known).replace("}, {", "},\n{") + "\n")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for part in sys.argv[1:]:
        keep(part, globals()[part]())
