"""Wrong verdicts on the RoboMME recordings under each disturbance, with and without the wrist camera.

python -m benchmarks.progress.disturbances ../shared [NAME ...]

The folder holds disturb.py and data/robomme. Each wrong verdict is printed on standard error.
"""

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
CAMERAS = {"both cameras": ("front", "wrist"), "no wrist camera": ("front",)}


def frames(recording, images, cameras):
    readings = ROBOT.read(recording.signals, len(recording))
    for row, time in enumerate(recording.seconds.tolist()):
        pictures = {name: Picture(partial(images[name], row)) for name in cameras if name in images}
        yield readings.frame(row, time, pictures, int(recording.signals["source_frame"][row]))


def grade(event, attempts):
    """`right`, `unknown`, `false achieved` or `false failed`.

    A verdict is about the attempt that was under way when it opened. An `achieved` is also right if a
    later try had succeeded by the time that it fell.
    """
    if event.verdict == "unknown":
        return "unknown"
    alike = [attempt for attempt in attempts if attempt["kind"] == event.kind]
    if event.kind == "visit":  # It opens with its subgoal, long before the try that decides it.
        meant = min(alike, key=lambda attempt: abs(attempt["end"] - event.frame))
    else:
        meant = min(alike, key=lambda attempt: max(attempt["start"] - event.start, event.start - attempt["end"]))
    if event.verdict == "failed":
        return "false failed" if meant["achieved"] else "right"
    since = [attempt for attempt in alike if meant["start"] < attempt["start"] <= event.frame]
    return "right" if any(attempt["achieved"] for attempt in [meant, *since]) else "false achieved"


def main(shared, names):
    tools, counts = runpy.run_path(str(shared / "disturb.py")), defaultdict(Counter)
    for folder in sorted((shared / "data" / "robomme").iterdir()):
        clean, attempts = tools["load"](folder), json.loads((folder / "truth.json").read_text())["attempts"]
        plan, kinds = gm.parse_instruction(clean.about["instruction"]), {a["kind"] for a in attempts}
        for name in names or tools["DISTURBANCES"]:
            recording = tools["disturb"](clean, name)
            images = {camera: cache(image) for camera, image in recording.cameras.items()}
            for view, cameras in CAMERAS.items():
                events = Progress(plan, ROBOT).replay(frames(recording, images, cameras))
                for event in (event for event in events if event.kind in kinds):
                    counts[name, view][outcome := grade(event, attempts)] += 1
                    if outcome.startswith("false"):
                        where = f"{name}, {view}, {folder.name}, frame {event.frame}"
                        print(f"{where}: {event.kind} {outcome}, {event.reason}", file=sys.stderr)
    report(counts)


def report(counts):
    columns = ("right", "unknown", "false achieved", "false failed")
    print(f"Verdicts that were {' / '.join(columns)}.")
    print(f"{'':18}" + "".join(f"{view:>26}" for view in CAMERAS))
    rows = {name: [counts[name, view] for view in CAMERAS] for name, _ in list(counts)}
    rows["all"] = [sum(column, Counter()) for column in zip(*rows.values(), strict=True)]
    for name, row in rows.items():
        print(f"{name:18}" + "".join(f"{' / '.join(str(c[key]) for key in columns):>26}" for c in row))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
