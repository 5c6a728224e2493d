"""A VLM policy on a reach task, with or without lessons."""

from dataclasses import dataclass
from typing import Any

from groundmem.frame import Picture, Vector
from groundmem.images import encode_image
from groundmem.lessons.notebook import Experience, Notebook
from groundmem.lessons.rounds import PREAMBLE_KEY, Round, VlmPolicy, finished_episode
from groundmem.robot import load_robot
from groundmem.sim.reach.env import Reach


@dataclass(frozen=True)
class Turn:
    """One arm's part of an episode."""

    success: bool
    start: Vector
    """Where the ball truly is. Like `distance`, it is for scoring, and is never stored."""
    distance: float
    """Metres from the hand to the ball at the start."""
    rounds: tuple[Round, ...]
    experience: Experience
    tags: dict[str, str]
    images: tuple[bytes, ...]


def play(env: Reach, policy: VlmPolicy, seed: int, notebook: Notebook | None = None) -> dict[str, Turn]:
    """Play each arm's turn on one seed, and return the turns by arm.

    The notebook gains a memory for each, unless its store is read-only.
    """
    turns = {arm: _turn(env, policy, seed, arm, notebook) for arm in env.arms}
    outcomes = {arm: turn.success for arm, turn in turns.items()}
    if notebook is not None and not notebook.memory.read_only:
        for turn in turns.values():
            task, shown = turn.tags["task"], turn.experience.preamble
            told = finished_episode(task, turn.rounds, turn.images, shown, turn.success, outcomes)
            notebook.write(turn.experience, told, turn.tags)
            notebook.score(turn.experience, told.success)
    return turns


def _turn(env: Reach, policy: VlmPolicy, seed: int, arm: str, notebook: Notebook | None) -> Turn:
    observation, start = env.reset(seed=seed, options={"arm": arm})
    experience, seen = Experience(), [observation]
    tags = {"kind": "episode", "embodiment": "reach", "task": observation["prompt"], "arm": arm}
    if notebook is not None:
        # The hand always starts at home, so the situation lies in where the ball seems to be.
        notebook.encode_start(
            experience, load_robot("reach").frame(observation), observation["sighting"].tolist()
        )
        notebook.recall(experience, tags)
    policy.reset()
    success = out_of_rounds = False
    while not (success or out_of_rounds):
        actions = policy.infer({**seen[-1], PREAMBLE_KEY: experience.preamble.parts})["actions"]
        observation, _, success, out_of_rounds, _ = env.step(actions[0])
        seen.append(observation)
    policy.observe(observation)
    images = tuple(map(_jpeg, seen)) if notebook is not None and not notebook.memory.read_only else ()
    return Turn(success, start["start"], start["distance"], tuple(policy.rounds), experience, tags, images)


def _jpeg(observation: dict[str, Any]) -> bytes:
    return encode_image(Picture(observation["front"]).rgb)
