"""Can a failed bin drop be told from a good one, when both are let go at the same height?

    python -m benchmarks.robomme.bin_drops collect FOLDER          needs RoboMME
    python -m benchmarks.robomme.bin_drops measure FOLDER          needs the vision extra
    python -m benchmarks.robomme.bin_drops ask FOLDER --vlm URL    needs an OpenAI-compatible server

The learned verifier is fitted on RoboMME's train split. Every verifier is then measured, alone, on the bin
drops of its validation split, with the stand-in policy. Writes results/robomme-bin-drops.json.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from groundmem.models.chat import Chat
from groundmem.models.siglip import Siglip
from groundmem.sim import verifier_examples
from groundmem.study import Trial
from groundmem.verifiers import VlmVerifier
from groundmem.verifiers.before_after import DELAY
from groundmem.verifiers.learned.examples import Events
from groundmem.verifiers.learned.fitting import confusion, fit, learned_verdicts
from groundmem.verifiers.learned.verifier import features

RESULTS = Path(__file__).parents[1] / "results" / "robomme-bin-drops.json"
MIXED = {"faults": 0.25}
MISPLACED, MOSTLY_MISPLACED = ({"faults": {"misplace": share}} for share in (0.45, 0.55))
TRIALS = [
    Trial(task, arm, seed, settings)
    for tasks, arm, seeds, settings in (
        (["BinFill", "PickXtimes"], "verified", range(3, 8), {"split": "train", **MIXED}),
        (["BinFill", "PickXtimes"], "attempts", range(9, 11), {"split": "train", **MIXED}),
        (["BinFill"], "verified", range(13, 23), {"split": "train", **MISPLACED}),
        (["BinFill"], "verified", range(28, 50), {"split": "val", **MOSTLY_MISPLACED}),
    )
    for seed in seeds
    for task in tasks
]


def collect(folder):
    for trial in TRIALS:
        verifier_examples.collect("robomme", trial, DELAY, folder / trial.settings["split"])


def cpu_seconds(work):
    start = time.process_time()
    work()
    return round(time.process_time() - start, 2)


def bin_drops(folder):
    episodes = [
        replace(episode, examples=tuple(example for example in episode.examples if example.kind == "place"))
        for episode in Events.load(folder / "val").episodes
    ]
    return Events(folder / "val", episodes)


def record(figures):
    RESULTS.write_text(json.dumps(json.loads(RESULTS.read_text()) | figures, indent=2) + "\n")
    for name, figure in figures.items():
        print(f"{name}: {figure}")


def ask(folder, url):
    drops, start = bin_drops(folder).examples, time.perf_counter()
    judge = VlmVerifier(Chat(url, max_tokens=30))
    said = [judge.ask(drop)[0] for drop in drops]
    seconds = round((time.perf_counter() - start) / len(drops), 2)
    record({"vlm": confusion(drops, said)["place in a container"], "vlm, seconds a verdict": seconds})


def measure(folder):
    encoder, train, held_out = Siglip(), Events.load(folder / "train"), bin_drops(folder)
    labels = np.array([example.achieved for example in train.examples])
    head = fit(train.features(encoder), labels, encoder.name, train.delay)
    drops, rows = held_out.examples, held_out.features(encoder)
    verdicts = {
        "default": [drop.verdict for drop in drops],
        "proprioception": ["failed" if drop.dropped else "achieved" for drop in drops],
        "learned": learned_verdicts(head, drops, rows),
        "learned, at 0.5": ["achieved" if belief >= 0.5 else "failed" for belief in head.belief(rows)],
    }
    seconds = {"learned": cpu_seconds(lambda: head.belief(features([train.examples[0]], encoder)))}
    heights = {
        name: np.percentile([d.signals[2] for d in drops if d.achieved == good], [0, 50, 100])
        .round(3)
        .tolist()
        for name, good in (("good", True), ("failed", False))
    }
    figures = {
        "trained on": {"events": len(labels), "failures": int((~labels).sum())},
        "release heights, least, median and most": heights,
        "seconds a verdict": seconds,
        **{name: confusion(drops, said)["place in a container"] for name, said in verdicts.items()},
    }
    record(figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["collect", "measure", "ask"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vlm", metavar="URL")
    options = parser.parse_args()
    if options.step == "collect":
        collect(options.folder)
    elif options.step == "measure":
        measure(options.folder)
    else:
        ask(options.folder, options.vlm)
