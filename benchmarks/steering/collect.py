"""Turn the finished study into results/steering*.csv, and time the samples.

pip install --target MW metaworld==3.1.1   # it pins MuJoCo 3.3.0
export PYTHONPATH=.:MW
groundmem study run benchmarks/steering/study.toml && python -m benchmarks.steering.collect
"""

import csv
import json
import time
import timeit
from pathlib import Path

import numpy as np

from benchmarks.steering.stand_ins import Flow, StandIn

HERE = Path(__file__).parent


def write(name, rows):
    with (HERE.parent / "results" / name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def practice(cell):
    found = json.loads((HERE / "work" / cell / "practice.json").read_text())
    return {"task": cell, "successes": sum(found["curve"]), "mode": found["mode"], "pairs": found["pairs"]}


def sampling():
    """Milliseconds of CPU for one sample, eight in a batch, and eight calls."""
    policy, seen = StandIn(Flow()), {"state": np.zeros(39)}
    ways = {
        "one": lambda: policy.infer(seen),
        "batch": lambda: policy.infer_many(seen, 8),
        "repeated": lambda: [policy.infer(seen) for _ in range(8)],
    }
    return {name: timeit.timeit(way, timer=time.process_time, number=1000) for name, way in ways.items()}


if __name__ == "__main__":
    with (HERE / "study.results.csv").open(encoding="utf-8-sig", newline="") as file:
        trials = list(csv.DictReader(file))
    write("steering.csv", [row for row in trials if "-" not in row["arm"]])
    write("steering-thin.csv", [row for row in trials if "-" in row["arm"]])
    write("steering-practice.csv", [practice(cell) for cell in dict.fromkeys(row["task"] for row in trials)])
    (HERE.parent / "results/steering-samples.json").write_text(json.dumps(sampling(), indent=1) + "\n")
