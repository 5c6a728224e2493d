"""Ten demonstrations in all, by the stand-in without faults, as episode folders."""

import csv
import json
from pathlib import Path

from benchmarks.libero_mem.kitchen import RATE, Kitchen
from benchmarks.libero_mem.stand_in import StandIn, true_subgoal
from groundmem.logs.video import write_video

WORK = Path(__file__).parent / "work"
SEEDS = range(900, 905)
COLUMNS = "x", "y", "z", "rx", "ry", "rz", "gripper_width", *(f"action_{n}" for n in range(7))


def save(folder, instruction, rows, pictures):
    """A row a step. The camera runs at half that rate, so a picture serves two rows."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "signals.csv").open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *([f"{value:.5f}" for value in row] for row in rows)])
    for name, key in {"front": "observation/image", "wrist": "observation/wrist_image"}.items():
        write_video(folder / f"{name}.mp4", (both[key][:, ::-1].copy() for both in pictures), RATE, crf="18")
    (folder / "episode.json").write_text(json.dumps({"instruction": instruction, "fps": RATE}))


def record(task, seed, folder):
    kitchen, rows, pictures, rest = Kitchen(task, seed), [], [], 4
    policy = StandIn(kitchen, seed, faults=0)
    while rest:
        rest -= kitchen.count == kitchen.task.times and not kitchen.carrying
        for action in policy.infer({"prompt": true_subgoal(kitchen)})["actions"]:
            rows.append([*kitchen.observation()["observation/state"][:6], kitchen.width, *action])
            pictures.append(pictures[-1] if kitchen.steps % 2 else kitchen.pictures())
            kitchen.step(action)
    assert kitchen.success, f"{folder.name} is no demonstration"
    save(folder, kitchen.task.instruction, rows, pictures)


def demonstrations():
    """Their folder. Those that it lacks are recorded."""
    for task in ("bowl-3", "bottle-3"):
        for seed in SEEDS:
            if not ((folder := WORK / "demos" / f"{task}-{seed}") / "episode.json").exists():
                record(task, seed, folder)
    return WORK / "demos"
