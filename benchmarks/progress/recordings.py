"""Verdicts on recorded episodes against their labels, and what each costs.

Usage: python -m benchmarks.progress.recordings [DATA], where DATA holds robomme/ and droid/.
"""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import groundmem as gm
from groundmem.frame import Picture
from groundmem.logs import read_log
from groundmem.progress import Progress

VISIT, STOP = ("visit", True), ("visit", False)


def replay(episode, robot, every=1, frozen=False):
    """The events, and the seconds that each frame took once its images were decoded."""
    frames = list(episode.frames(robot, every))
    decoded = [{camera: Picture(picture.rgb) for camera, picture in f.pictures.items()} for f in frames]
    progress, seconds = Progress(gm.parse_instruction(episode.instruction), robot), []
    for frame, pictures in zip(frames, decoded, strict=True):
        start = time.perf_counter()
        progress.update(replace(frame, pictures=decoded[0] if frozen else pictures))
        seconds.append(time.perf_counter() - start)
    progress.finish()
    return progress, seconds


def robomme(folder, every):
    robot = gm.load_robot("robomme")
    agreed = total = episodes = exact = 0
    lags, costs = [], []
    for episode in read_log(folder):
        truth = json.loads((folder / episode.name / "truth.json").read_text())
        if truth["task"] not in ("PickXtimes", "BinFill"):
            continue
        progress, seconds = replay(episode, robot, every)
        events = [event for event in progress.events if event.kind in ("grasp", "place")]
        ours = [(event.kind, event.verdict) for event in events]
        theirs = [(a["kind"], "achieved" if a["achieved"] else "failed") for a in truth["attempts"]]
        agreed += sum(mine == true for mine, true in zip(ours, theirs, strict=False))
        total, episodes, exact = total + len(theirs), episodes + 1, exact + (ours == theirs)
        costs += [seconds[event.frame // every] for event in events] + [max(seconds)]
        button = [s["frame"] for s in truth["subgoals"] if s["text"].startswith("press")]
        reached = [event.frame for event in events if event.pointer == len(progress.plan) - 1]
        if ours != theirs or len(button) != len(reached):
            print(f"  {episode.name} differs:", [(e.frame, e.verdict, e.reason) for e in events])
        else:
            lags += [mine - true for mine, true in zip(reached, button, strict=True)]
    print(
        f"RoboMME, every {every}: {agreed} of {total} verdicts agree, {exact} of {episodes} episodes whole; "
        f"the button subgoal comes {min(lags)} to {max(lags)} frames after the simulator's; "
        f"a verdict takes {np.median(costs) * 1e3:.0f} ms at the median and {max(costs) * 1e3:.0f} at most"
    )


def swings(folder, every):
    """A retry that does not move the hand cannot be seen, so a run of failed visits counts as one."""
    robot = gm.load_robot("robomme")
    visits, stops, lags, buttons, exact = [], [], [], [], []
    for path in sorted(folder.glob("SwingXtimes*")):
        truth = json.loads((path / "truth.json").read_text())
        events = [e for e in replay(*read_log(path), robot, every)[0].events if e.kind != "press"]
        ours = [(event.kind, event.verdict == "achieved") for event in events]
        theirs = [(attempt["kind"], attempt["achieved"]) for attempt in truth["attempts"]]
        theirs = [a for a, last in zip(theirs, [None, *theirs], strict=False) if not a == last == STOP]
        exact.append([a for a in ours if a != STOP] == [a for a in theirs if a != STOP])
        visits.append((ours.count(VISIT), theirs.count(VISIT)))
        stops.append((ours.count(STOP), theirs.count(STOP)))
        reached = [event.frame for event in events if event.verdict == "achieved"]
        *moves, button = np.subtract(reached, [s["frame"] for s in truth["subgoals"][1:-1]])
        lags, buttons = lags + moves[1:], [*buttons, button]
    print(
        f"SwingXtimes, every {every}: {sum(exact)} of {len(exact)} episodes whole; "
        "{} of {} visits, and {} of {} stops short; ".format(*np.sum(visits, 0), *np.sum(stops, 0))
        + f"a visit comes {min(lags)} to {max(lags)} frames after the simulator's, "
        f"and the button subgoal {min(buttons)} to {max(buttons)}"
    )


def droid(folder):
    robot = gm.load_robot("droid")
    for episode in read_log(folder):
        runs = {"live": {}, "every 8": {"every": 8}, "frozen": {"frozen": True}}
        verdicts = {
            name: ", ".join(f"{e.kind} {e.verdict}" for e in replay(episode, robot, **how)[0].events)
            for name, how in runs.items()
        }
        print(episode.name, " | ".join(f"{name}: {text}" for name, text in verdicts.items()))


if __name__ == "__main__":
    data = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[3] / "shared" / "data"
    for step in (1, 5):
        robomme(data / "robomme", step)
        swings(data / "robomme", step)
    droid(data / "droid")
