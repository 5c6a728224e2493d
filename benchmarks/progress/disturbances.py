"""Wrong verdicts on the RoboMME recordings under each disturbance, with and without the wrist camera.

python -m benchmarks.progress.disturbances ../shared [--only NAME ...] [--journal FILE]

The folder holds disturb.py and data/robomme. Each wrong verdict is printed on standard error.
"""

import argparse
import json
import runpy
import sys
from collections import Counter, defaultdict
from functools import cache, partial
from pathlib import Path

import groundmem as gm
from groundmem.frame import Picture
from groundmem.progress import Progress

ROBOT = gm.load_robot("robomme")
IDLE = 20
"""Frames from any labelled grasp at which a closing is one on nothing, as for pressing the button."""
CAMERAS = {"both cameras": ("front", "wrist"), "no wrist camera": ("front",)}
GRADES = ("right", "unknown", "false achieved", "false failed")


def frames(recording, images, cameras, robot=ROBOT):
    readings = robot.read(recording.signals, len(recording))
    for row, time in enumerate(recording.seconds.tolist()):
        pictures = {name: Picture(partial(images[name], row)) for name in cameras if name in images}
        yield readings.frame(row, time, pictures, int(recording.signals["source_frame"][row]))


def grade_visit(event, earlier, attempts):
    """A visit opens with its subgoal, so it is graded by how many visits have truly been made."""
    made = [attempt for attempt in attempts if attempt["kind"] == "visit" and attempt["achieved"]]
    counted = sum((other.kind, other.verdict) == ("visit", "achieved") for other in earlier)
    if event.verdict == "failed":
        return "false failed" if sum(visit["end"] <= event.frame for visit in made) > counted else "right"
    return "right" if sum(visit["start"] <= event.frame for visit in made) > counted else "false achieved"


def grade(event, earlier, attempts):
    """`right`, `unknown`, `false achieved` or `false failed`.

    A verdict is about the attempt that was under way when it opened. An `achieved` is also right if a
    later try had succeeded by the time that it fell.
    """
    if event.verdict == "unknown":
        return "unknown"
    if event.kind == "visit":
        return grade_visit(event, earlier, attempts)
    alike = [attempt for attempt in attempts if attempt["kind"] == event.kind]
    frame = event.start
    apart = [max(attempt["start"] - frame, frame - attempt["end"]) for attempt in alike]
    meant = alike[apart.index(min(apart))]
    if event.kind == "grasp" and min(apart) > IDLE:
        meant = {"start": frame, "achieved": False}
    if event.verdict == "failed":
        return "false failed" if meant["achieved"] else "right"
    since = [attempt for attempt in alike if meant["start"] < attempt["start"] <= event.frame]
    return "right" if any(attempt["achieved"] for attempt in [meant, *since]) else "false achieved"


def grades(folder, names, tools):
    """For each disturbance and set of cameras: the episode's name, those two, and its verdicts' grades."""
    clean, attempts = tools["load"](folder), json.loads((folder / "truth.json").read_text())["attempts"]
    plan, kinds = gm.parse_instruction(clean.about["instruction"]), {attempt["kind"] for attempt in attempts}
    for name in names:
        recording = tools["disturb"](clean, name)
        images = {camera: cache(image) for camera, image in recording.cameras.items()}
        for view, cameras in CAMERAS.items():
            events = Progress(plan, ROBOT).replay(frames(recording, images, cameras))
            graded = [(e, grade(e, events[:n], attempts)) for n, e in enumerate(events) if e.kind in kinds]
            for event, outcome in graded:
                if outcome.startswith("false"):
                    where = f"{name}, {view}, {folder.name}, frame {event.frame}"
                    print(f"{where}: {event.kind} {outcome}, {event.reason}", file=sys.stderr)
            yield folder.name, name, view, Counter(outcome for _, outcome in graded)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("shared", type=Path)
    parser.add_argument("--only", nargs="+", help="These disturbances, and no others.")
    parser.add_argument("--journal", type=Path, help="A file that lets a stopped run resume.")
    given = parser.parse_args()
    tools = runpy.run_path(str(given.shared / "disturb.py"))
    rows = json.loads(given.journal.read_text()) if given.journal and given.journal.exists() else []
    for folder in sorted((given.shared / "data" / "robomme").iterdir()):
        done = {name for episode, name, *_ in rows if episode == folder.name}
        if names := [name for name in given.only or tools["DISTURBANCES"] if name not in done]:
            rows += grades(folder, names, tools)
        if given.journal:
            given.journal.write_text(json.dumps(rows))
    counts = defaultdict(Counter)
    for _, name, view, outcomes in rows:
        counts[name, view].update(outcomes)
    report(counts)
    if not given.only:
        figures = {view: {} for view in CAMERAS}
        for (name, view), found in counts.items():
            figures[view][name] = {grade: found[grade] for grade in GRADES}
        (Path(__file__).parents[1] / "results/disturbances.json").write_text(json.dumps(figures) + "\n")


def report(counts):
    print(f"Verdicts that were {' / '.join(GRADES)}.")
    print(f"{'':18}" + "".join(f"{view:>26}" for view in CAMERAS))
    rows = {name: [counts[name, view] for view in CAMERAS] for name, _ in list(counts)}
    rows["all"] = [sum(column, Counter()) for column in zip(*rows.values(), strict=True)]
    for name, row in rows.items():
        print(f"{name:18}" + "".join(f"{' / '.join(str(c[key]) for key in GRADES):>26}" for c in row))


if __name__ == "__main__":
    main()
