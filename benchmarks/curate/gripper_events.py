"""Whether the gripper events of a calibrated profile fall on the labelled attempts, on spoiled signals too.

python -m benchmarks.curate.gripper_events ../shared/data
"""

import json
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from groundmem import curate
from groundmem.logs import read_log
from groundmem.progress.gripper_events import GripperMachine

SLACK = 1.0
"""Seconds by which an event may lie outside its attempt's labelled frames."""


def readings(columns):
    return [key for key in columns if key.startswith(("gripper", "finger")) and "command" not in key]


def spoiled(change):
    """`change(values, span, rng)` on each reading of the gripper."""
    return lambda columns, spans, rng: (
        columns | {key: change(columns[key], spans[key], rng) for key in readings(columns)}
    )


def without(unwanted):
    return lambda columns, *_: {key: x for key, x in columns.items() if key not in unwanted(columns)}


def anonymous(columns, *_):
    """The readings' names no longer say which end is open, and their values are turned over."""
    names = {key: f"gripper_{place}" for place, key in enumerate(readings(columns))}
    return {names.get(key, key): -x if key in names else x for key, x in columns.items()}


SPOILS = {
    "as recorded": lambda columns, *_: columns,
    "inverted, unnamed": anonymous,
    "noise, 2% of the range": spoiled(lambda x, span, rng: x + rng.normal(0, 0.02 * span, len(x))),
    "noise, 5%": spoiled(lambda x, span, rng: x + rng.normal(0, 0.05 * span, len(x))),
    "30% of readings missing": spoiled(lambda x, _, rng: np.where(rng.random(len(x)) < 0.3, np.nan, x)),
    "2% of readings zero": spoiled(lambda x, _, rng: np.where(rng.random(len(x)) < 0.02, 0, x)),
    "no hand position": without(lambda _: "xyz"),
    "no command": without(lambda columns: ["gripper_command"] if readings(columns) else []),
    "command only": without(lambda columns: readings(columns) if "gripper_command" in columns else []),
}


def write(episodes, folder, spoil, rate):
    """The signals alone. At another `rate`, each row repeats the last one recorded."""
    spans = {key: np.ptp(np.concatenate([e.signals[key] for e in episodes])) for key in episodes[0].signals}
    rng = np.random.default_rng(0)
    for episode in episodes:
        rows = np.arange(0, episode.length, episode.rate / (rate or episode.rate)).astype(int)
        columns = spoil({key: x[rows] for key, x in episode.signals.items() if key != "frame"}, spans, rng)
        (path := folder / episode.name).mkdir()
        table = np.column_stack(list(columns.values()))
        np.savetxt(path / "signals.csv", table, "%.9g", ",", header=",".join(columns), comments="")
        (path / "episode.json").write_text(json.dumps({"fps": rate or episode.rate}))


def events(episode, robot):
    """The time of each event, and the kind of attempt that it opens."""
    machine, found = GripperMachine(), []
    for frame in episode.frames(robot):
        found.append((frame.time, machine.update(frame.opening, frame.time, robot.gripper, frame.command)))
    found.append((frame.time, machine.under_way(robot.gripper, frame.command)))
    return [(time, "grasp" if change == "close" else "place") for time, change in found if change]


def count(folder, spoil=SPOILS["as recorded"], rate=None):
    """How many attempts are labelled, how many have their event, and how many closings have no label."""
    episodes, counts = list(read_log(folder)), Counter()
    with TemporaryDirectory() as scratch:
        write(episodes, Path(scratch), spoil, rate)
        robot = curate.calibrate(scratch).robot
        found = {episode.name: events(episode, robot) for episode in read_log(scratch)}
    for episode in episodes:
        left = found[episode.name]
        for attempt in json.loads((folder / episode.name / "truth.json").read_text())["attempts"]:
            start, end = attempt["start"] / episode.rate - SLACK, attempt["end"] / episode.rate + SLACK
            match = next((e for e in left if e[1] == attempt["kind"] and start <= e[0] <= end), None)
            counts.update(attempts=1, found=match is not None)
            left = [event for event in left if event is not match]
        counts["unlabelled"] += sum(kind == "grasp" for _, kind in left)
    return counts


def main(data):
    folders = [*sorted((data / "real").iterdir()), data / "libero"]
    print("Attempts with their event, of those labelled, + closings with no label. real/ is model-labelled.")
    print(f"{'':26}" + "".join(f"{folder.name:>12}" for folder in [*folders, Path("all")]))
    cases = {name: {"spoil": spoil} for name, spoil in SPOILS.items()}
    for name, case in (cases | {f"{rate} Hz": {"rate": rate} for rate in (3, 50)}).items():
        counts = [count(folder, **case) for folder in folders]
        cells = (
            f"{c['found']}/{c['attempts']} +{c['unlabelled']}" for c in [*counts, sum(counts, Counter())]
        )
        print(f"{name:26}" + "".join(f"{cell:>12}" for cell in cells))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
