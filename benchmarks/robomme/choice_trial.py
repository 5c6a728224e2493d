"""One episode of RoboMME under `multi_choice`, with or without memory, as a study's trial."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from math import dist
from typing import NamedTuple

import numpy as np

from benchmarks.robomme.choice_env import ChoiceEnv
from groundmem.errors import StudyError
from groundmem.frame import Frame
from groundmem.plans import Subgoal
from groundmem.records import Record, convert
from groundmem.robot import load_robot
from groundmem.sim.robomme.chooser import Chooser
from groundmem.study import Outcome, Trial

_SAME_THING = 10
"""Pixels from a thing's centre within which a grounded subgoal names it. A cube is about 14 across."""
_MAX_CHOICES = 60
_PIXEL = re.compile(r"<(-?\d+), (-?\d+)>")


class _Settings(Record, frozen=True):
    split: str = "test"
    max_steps: int = 1300
    robot: str = "robomme"
    """A preset, or the path of a profile."""


class Forgetful(Chooser):
    """Has the plan, its last choice and the present image. What only memory could tell, it guesses."""

    def _watch(self, demonstration: list[Frame]) -> None:
        super()._watch([])

    def _observe(self, frames: Sequence[Frame]) -> None:
        self._watch([])
        super()._observe(frames[-1:])

    def _is_done(self, subgoal: Subgoal, frames: Sequence[Frame]) -> bool:
        if subgoal.kind == "arrival":
            return self._random.random() < 0.5
        alike = [
            n
            for n, other in enumerate(self._plan.subgoals)
            if other.kind == subgoal.kind and other.names == subgoal.names
        ]
        self._index = self._random.choice(alike)  # It does not know how often it has done this.
        return super()._is_done(subgoal, frames[-1:])


ARMS = {"memory": Chooser, "none": Forgetful}


def score(trial: Trial) -> Outcome:
    """Play a trial, whose seed is the episode's number in its split, and return RoboMME's judgement.

    Its measures count the simulator's subgoals that hold a pixel, and those that ours agreed with.
    """
    if trial.arm not in ARMS:
        raise StudyError(f"The arms are {', '.join(ARMS)}; not {trial.arm!r}.")
    settings = convert(trial.settings, _Settings, "The study's settings", StudyError)
    chooser = ARMS[trial.arm](load_robot(settings.robot), trial.seed)
    counts = Counter(choices=0, grounded=0, same_thing=0, same_words=0)
    with closing(ChoiceEnv(trial.task, trial.seed, settings.split, settings.max_steps)) as env:
        while env.status == "ongoing" and counts["choices"] < _MAX_CHOICES:
            choice = chooser(env.request)
            counts.update(choices=1, **_agreement(chooser.grounded, truth_of(env)))
            env.step(choice)
        return Outcome(env.status == "success", measures={"steps": env.steps, **counts}, note=env.status)


class Truth(NamedTuple):
    """What the simulator would have the arm do now."""

    subgoal: str
    """With `<>` where a grounded subgoal has a pixel."""
    pixels: list[tuple[float, float]]
    """The row and column of the centre of each thing that it means."""


def truth_of(env: ChoiceEnv) -> Truth:
    camera = env.core.scene.sensors["base_camera"].camera._render_cameras[0]
    projection = camera.get_intrinsic_matrix() @ camera.get_extrinsic_matrix()
    meant = env.core.current_segment
    things = [thing for thing in (meant if isinstance(meant, list | tuple) else [meant]) if thing is not None]
    points = [projection @ np.append(thing.pose.p[0].numpy(), 1) for thing in things]
    return Truth(env.core.current_subgoal_segment or "", [(y / w, x / w) for x, y, w in points])


def _agreement(ours: str, truth: Truth) -> dict[str, int]:
    if "<>" not in truth.subgoal or not truth.pixels:
        return {}
    pixel = _PIXEL.search(ours)
    same_thing = pixel is not None and dist([*map(int, pixel.groups())], truth.pixels[0]) <= _SAME_THING
    return {"grounded": 1, "same_thing": same_thing, "same_words": _PIXEL.sub("<>", ours) == truth.subgoal}
