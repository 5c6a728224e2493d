"""The cases of ../shared/score.py, run in this process so that the detector reads each image only once."""

import hashlib
import json
import runpy
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from groundmem import Error, curate, load_robot, parse_instruction
from groundmem.logs import read_log
from groundmem.models.owl import OwlDetector, Patches
from groundmem.progress import Progress

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
CACHE = Path.home() / ".cache/groundmem/by_name"
ROBOTS = {path.name: path for path in (*sorted(SHARED.glob("data/real/*/")), SHARED / "data/libero")}
ROWS = ("true", "true, relative", "good grasp", "failed", "wrong target", "wrong object", "empty grasp")
ROWS += ("of those, truly taken",)


class CachedOwl(OwlDetector):
    """The default detector, with what it makes of each image kept on disk."""

    def patches(self, image):
        path = CACHE / f"{hashlib.sha256(image.tobytes()).hexdigest()[:24]}.npz"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            np.savez(path, **super().patches(image)._asdict())
        return Patches(**np.load(path))


class Case(NamedTuple):
    """An episode under its own instruction or a false one."""

    robot: str
    folder: Path
    row: str | None
    instruction: str
    attempts: list

    @property
    def episode(self):
        return _episode(self.folder)

    def track(self, detector, change=iter, **options):
        """The finished `Progress`, or None if the instruction is refused. `change` may spoil the frames."""
        robot = profile(self.robot)
        try:
            progress = Progress(parse_instruction(self.instruction), robot, detector=detector, **options)
        except Error:
            return None
        progress.replay(change(self.episode.frames(robot)))
        return progress

    def outcomes(self, progress):
        """(row, whether it was accepted), for the episode and for each of its labelled grasps."""
        if self.row:
            yield self.row, progress is not None and progress.success is True
        if self.row == "wrong object" and self.attempts:  # The others are true episodes under a false name.
            yield "of those, truly taken", progress is not None and progress.success is True
        grasps = [attempt for attempt in self.attempts if attempt["kind"] == "grasp"]
        said = [e.start for e in (progress.events if progress else ()) if (e.kind, e.verdict) == _PASSED]
        starts = np.array([grasp["start"] for grasp in grasps])
        meant = {np.abs(starts - start).argmin() for start in said if grasps}
        for place, grasp in enumerate(grasps):
            if grasp["achieved"] is not None and grasp.get("fault") != "wrong_object":
                yield "good grasp" if grasp["achieved"] else "empty grasp", place in meant


_PASSED = "grasp", "achieved"


def cases(robots=ROBOTS):
    ways = runpy.run_path(SHARED / "score.py")["cases"]
    folders = [
        (robot, path.parent) for robot in robots for path in sorted(ROBOTS[robot].glob("*/truth.json"))
    ]
    return [Case(robot, folder, *way) for robot, folder in folders for way in ways(folder)]


def tally(outcomes):
    """By row, how many were accepted and how many there are."""
    counts = Counter(outcomes)
    totals = {row: counts[row, True] + counts[row, False] for row in ROWS}
    return {row: [counts[row, True], total] for row, total in totals.items() if total}


def save(name, figures):
    (ROOT / "benchmarks/results" / name).write_text(json.dumps(figures, indent=1) + "\n")


@cache
def profile(robot):
    """What `groundmem calibrate` makes of a robot's recordings."""
    path = CACHE / f"{robot}.toml"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        curate.calibrate(ROBOTS[robot]).save(path)
    return load_robot(path)


@cache
def _episode(folder):
    [episode] = read_log(folder)
    return episode
