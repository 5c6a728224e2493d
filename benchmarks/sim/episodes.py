"""Record labelled kitchen episodes, good and bad, under varied looks. A stopped run goes on where it was.

python -m benchmarks.sim.episodes OUT --cells 12 --episodes 10

A cell has one look and one instruction. The layout and the other items change with each episode. A script
plays out a story, such as a near miss, and every label in `truth.json` is read from the simulator's state.
Of every four cells, two have no gripper reading, so that only cameras show an empty grasp, and one of those
has only the camera on its wrist.
"""

import argparse
import csv
import json
from fractions import Fraction
from itertools import product
from math import dist
from pathlib import Path

import numpy as np

from benchmarks.sim.looks import Look, VariedKitchen
from groundmem.logs.video import write_video
from groundmem.sim.base import HOME, RATE
from groundmem.sim.kitchen import CAMERAS, release_height
from groundmem.sim.kitchen.objects import ITEMS, OBJECTS, PLACES
from groundmem.sim.kitchen.world import KitchenTask, Move
from groundmem.sim.motion import Hand

FPS = 10
EVERY = RATE // FPS
CLEAR = 0.025  # Metres. An item that rests nearer than this to the target's edge could be judged either way.


class Player:
    """Moves the arm, and keeps each step's signals and snapshot, and each attempt's true result."""

    def __init__(self, move, look, random):
        while (task := KitchenTask.draw(1, random)).moves != (move,):
            pass
        self.world, self.random = VariedKitchen(task, look), random
        self.item, self.place = move
        self.other_item = str(random.choice([n for n in self.world.items if n != self.item]))
        self.other_place = str(random.choice([n for n in task.poses if n in PLACES and n != self.place]))
        self.signals, self.snapshots, self.attempts = [], [], []
        self.hand = Hand(np.array(HOME), np.zeros(5))
        self.wait(0.2)

    @property
    def frame(self):
        return (len(self.signals) - 1) // EVERY

    def spot(self, name):
        return self.world.grip(name)[:2] if name in ITEMS else self.world.task.poses[name][:2]

    def offset(self, least, most):
        heading = self.random.uniform(0, 2 * np.pi)
        return self.random.uniform(least, most) * np.array([np.cos(heading), np.sin(heading)])

    def step(self, command):
        self.hand = Hand(command, command - self.hand.command)
        self.world.step(command)
        arm = self.world.arm
        measured = np.append(arm.position, arm.width) + self.random.normal(0, 0.0003, 4)
        self.signals.append([*measured, command[4]])
        self.snapshots.append(self.world.snapshot())

    def wait(self, seconds):
        for _ in range(round(seconds * RATE)):
            self.step(self.hand.command)

    def follow(self, route):
        commands = self.hand.follow(route, 20 * RATE)
        for command in commands[: 1 + np.any(commands != commands[-1], axis=1).sum()]:
            self.step(command)

    def note(self, kind, start, achieved, fault):
        attempt = {"kind": kind, "start": start, "end": self.frame, "achieved": achieved, "fault": fault}
        self.attempts.append(attempt)

    def grasp(self, item, miss=False):
        *position, yaw = self.world.grip(item)
        if miss:
            along = self.random.choice([-1, 1]) * (ITEMS[item].half_size[0] + self.random.uniform(0.02, 0.04))
            beside, above = (
                (along * np.cos(yaw), along * np.sin(yaw), 0),
                (0, 0, self.random.uniform(0.05, 0.07)),
            )
            position = np.add(position, beside if self.random.random() < 0.5 else above)
        self.follow(self.hand.hover())
        *reach, close, lift = self.hand.grasp(np.array(position), yaw)
        self.follow(reach)
        start = self.frame
        self.follow([close])
        self.wait(self.random.uniform(0.1, 0.3))
        self.follow([lift])
        self.wait(0.2)
        fault = "miss" if miss else None if item == self.item else "wrong_object"
        self.note("grasp", start, self.world.carried == self.item, fault)

    def release(self, spot, fault=None, cut=False):
        """Let go over a spot. With `cut`, the recording ends as the fingers open, and the physics goes on."""
        *reach, opening, rise = self.hand.release(np.append(spot, release_height(self.world.held)))
        self.follow(reach)
        start = self.frame
        self.follow([opening])
        opened = len(self.signals) + 1
        self.follow([rise])
        self.wait(0.4)
        if cut:
            del self.signals[opened:], self.snapshots[opened:]
        self.note("place", start, not self.world.remaining, fault)

    def put(self, place, fault=None, cut=False):
        self.release(self.spot(place) + self.offset(0, 0.02), fault, cut)

    def drop(self):
        """Carry the item toward the target, and let it slip out of the shut fingers on the way."""
        here = self.hand.command
        way = (self.spot(self.place) - here[:2]) * self.random.uniform(0.1, 0.5)
        self.follow([here + np.append(way, (0, 0, 0))])
        start = self.frame
        self.world.arm.set_slippery(True)
        self.wait(0.8)
        self.world.arm.set_slippery(False)
        self.note("place", start, not self.world.remaining, "drop")

    def hover(self, spot, heights):
        """Drift about over a spot, with the fingers as they are."""
        yaw, grip = self.hand.command[3:]
        self.follow([np.array([*spot, heights[1], yaw, grip])])
        for _ in range(self.random.integers(4, 9)):
            self.follow([np.array([*spot + self.offset(0, 0.035), self.random.uniform(*heights), yaw, grip])])
            self.wait(self.random.uniform(0, 0.4))

    def leave(self):
        """End where the hand is, or somewhere else, so that its last pose says nothing of the outcome."""
        if self.random.random() < 0.6:
            away = self.random.uniform((-0.28, -0.2, 0.16), (0.05, 0.2, 0.26))
            self.follow([np.append(away, self.hand.command[3:])])
        self.wait(self.random.uniform(0.1, 0.5))


def clean(p):
    p.grasp(p.item)
    p.put(p.place)
    p.leave()


def cut_at_release(p):
    p.grasp(p.item)
    p.put(p.place, cut=True)


def after_miss(p):
    p.grasp(p.item, miss=True)
    clean(p)


def after_drop(p):
    p.grasp(p.item)
    p.drop()
    clean(p)


def misses(p):
    for _ in range(p.random.integers(1, 4)):
        p.grasp(p.item, miss=True)
    p.leave()


def hovering(p):
    p.hover(p.spot(p.item), (0.11, 0.17))


def wrong_object(p):
    p.grasp(p.other_item)
    p.put(p.place, "wrong_object")
    p.leave()


def wrong_place(p):
    p.grasp(p.item)
    p.put(p.other_place, "wrong_place")
    p.leave()


def near_miss(p):
    def room(spot):
        others = set(p.world.task.poses) - {p.item, p.place}
        return min(0.27 - np.abs(spot).max(), *(dist(spot, p.spot(n)) - OBJECTS[n].radius for n in others))

    edge = PLACES[p.place].radius
    p.grasp(p.item)
    p.release(
        max((p.spot(p.place) + p.offset(edge + 0.035, edge + 0.06) for _ in range(8)), key=room), "near_miss"
    )
    p.leave()


def dropped(p):
    p.grasp(p.item)
    p.drop()
    if p.random.random() < 0.5:  # A policy that did not notice goes through with the placement.
        p.put(p.place, "drop")
    p.leave()


def never_released(p):
    p.grasp(p.item)
    p.hover(p.spot(p.place), (0.13, 0.19))


SUCCESSES = (clean, cut_at_release, after_miss, clean, after_drop)
FAILURES = (misses, wrong_object, near_miss, hovering, wrong_place, dropped, never_released)


def went_as_told(p, story):
    """Whether each attempt did what the script meant, and the outcome is plain to see."""
    world, beyond_edge = p.world, dist(p.spot(p.item), p.spot(p.place)) - PLACES[p.place].radius
    if any(attempt["achieved"] != (attempt["fault"] is None) for attempt in p.attempts):
        return False
    if story in SUCCESSES:
        return not world.remaining and beyond_edge < -CLEAR and world.place_of(p.other_item) != p.place
    if story is never_released:
        return world.held == p.item
    if story is wrong_object and world.place_of(p.other_item) != p.place:
        return False
    return beyond_edge > CLEAR and (story is not wrong_place or world.place_of(p.item) == p.other_place)


def play(story, move, look, seed):
    """Play a story on one layout after another, until the physics lets it happen."""
    for layout in range(200):
        player = Player(move, look, np.random.default_rng([*seed, layout]))
        story(player)
        if went_as_told(player, story):
            return player
    raise RuntimeError(f"{story.__name__} never went as told for {move.put!r}.")


def write(folder, player, story, cell=0):
    folder.mkdir(parents=True, exist_ok=True)
    about = {"instruction": player.world.task.instruction, "fps": FPS}
    (folder / "episode.json").write_text(json.dumps(about))
    with (folder / "signals.csv").open("w", newline="") as file:
        rows = [[n, *np.round(row, 5)] for n, row in enumerate(player.signals[::EVERY])]
        table = [["frame", "x", "y", "z", "gripper_width", "gripper_command"], *rows]
        csv.writer(file).writerows(row if cell % 4 < 2 else [*row[:4], row[5]] for row in table)
    for name in CAMERAS if cell % 4 < 3 else ["wrist"]:
        camera, side = CAMERAS[name]
        write_video(
            folder / f"{name}.mp4", (s.render(camera, side, side) for s in player.snapshots[::EVERY]), FPS
        )
    success = not player.world.remaining
    false = {
        "wrong object": Move(player.other_item, player.place),
        "wrong target": Move(player.item, player.other_place),
    }
    truth = about | {
        "type": "place",
        "story": story.__name__,
        "success": success,
        "attempts": player.attempts,
        "false_instructions": [{"kind": k, "instruction": move.put} for k, move in false.items() if success],
    }
    # Written last and in one step, since it marks the episode as finished.
    (folder / "truth.part").write_text(json.dumps(truth, indent=1))
    (folder / "truth.part").rename(folder / "truth.json")


def record(out, cells, episodes, successes=Fraction(1, 2), seed=0):
    """Write each episode that `out` lacks. An episode is the same however many others are asked for."""
    moves = [Move(*pair) for pair in product(ITEMS, PLACES)]
    order = np.random.default_rng(seed).permutation(len(moves))
    for cell, episode in product(range(cells), range(episodes)):
        folder = out / f"cell-{cell:02}" / f"{episode:03}"
        if (folder / "truth.json").exists():
            continue
        good = int(episode * successes)
        stories, nth = (
            (SUCCESSES, good) if int((episode + 1) * successes) > good else (FAILURES, episode - good)
        )
        story = stories[(4 * cell + nth) % len(stories)]
        look, move = Look(1000 * seed + cell), moves[order[cell % len(moves)]]
        write(folder, play(story, move, look, (seed, cell, episode)), story, cell)
        print(folder, story.__name__, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cells", type=int, default=12)
    parser.add_argument("--episodes", type=int, default=10, help="in each cell")
    parser.add_argument("--successes", type=Fraction, default="1/2", help="their share, such as 2/3")
    parser.add_argument("--seed", type=int, default=0, help="another gives other looks and layouts")
    record(**vars(parser.parse_args()))
