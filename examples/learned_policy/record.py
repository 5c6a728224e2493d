"""Record demonstrations in the simulator as a LeRobot dataset.

The scripted stand-in plays the person at the controls. It is told the true subgoal, and the dataset is not.
"""

from pathlib import Path
from typing import Any

import numpy as np
import typer
from rich.progress import track

from groundmem.logs import Episode, write_lerobot
from groundmem.sim import StandIn, Tabletop

TASKS = ("PickXtimes", "BinFill")
RATE = 20
FAULTS = {"miss": 0.08, "slip": 0.02, "misplace": 0.02}
"""A few attempts go wrong, so that retries are shown too."""
REACTION = 8
"""The demonstrator takes up a new subgoal every so many steps."""
SHAKE, SHAKY_STEPS, SHAKE_ABOVE = (0.007, 0.007, 0.002), 0.15, 0.06
"""An unsteady hand shows the policy how to get back on course."""

Observation = dict[str, Any]


def demonstrate(seed: int, twist: float) -> Episode:
    """One episode of either task."""
    env = Tabletop(TASKS[seed % 2], count=(1, 5), faults=FAULTS)
    demonstrator, random = StandIn(horizon=1), np.random.default_rng(seed)
    observation, truth = env.reset(seed=seed)
    observations, actions, over = [], [], False
    while not over:
        if len(actions) % REACTION == 0:
            subgoal = truth["subgoal"]
        [action] = demonstrator.infer({**observation, "subgoal": subgoal})["actions"]
        if action[2] > SHAKE_ABOVE and random.random() < SHAKY_STEPS:
            action = random.normal(action, (*SHAKE, twist, 0))
        observations.append(observation)
        actions.append(action)
        observation, _, terminated, truncated, truth = env.step(action)
        over = terminated or truncated
    return episode_of(f"seed {seed}", observations, actions)


def episode_of(name: str, observations: list[Observation], actions: list[Any]) -> Episode:
    """What a real robot could have logged. The simulator's `scene` is left out."""
    signals = {key: np.array([o[key] for o in observations]) for key in ("hand", "gripper_width", "command")}
    signals["observation.state"] = np.hstack([signals["hand"], signals["gripper_width"]])
    signals["action"] = np.array(actions)
    cameras = {key: [o[key] for o in observations] for key in ("front", "wrist")}
    return Episode(name, Path(name), len(actions), signals, cameras, observations[0]["prompt"], RATE)


def record(folder: Path, episodes: int = 200, first_seed: int = 0, twist: float = 0.08) -> None:
    """Write demonstrations of both tasks to a new folder. A shake turns the hand by about `twist` radians."""
    seeds = range(first_seed, first_seed + episodes)
    write_lerobot((demonstrate(seed, twist) for seed in track(seeds, "Recording")), folder)


if __name__ == "__main__":
    typer.run(record)
