"""An attempt in two instants, which is all that a model is shown. Training and use cut it the same way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from groundmem.frame import Frame, Image
from groundmem.number_words import ordinal
from groundmem.plans.kinds import KINDS, PLACE, Kind
from groundmem.plans.plan import MAX_TIMES, Subgoal
from groundmem.robot import Robot
from groundmem.verifiers.base import Attempt

DELAY = 1.0
"""Seconds from the last frame that held the object to the one that is judged."""
SIGNALS = 18
CAMERAS = ("front", "wrist")
"""The names of the scene camera and the hand camera, unless a robot gives its own."""

_ORDINAL = "|".join(ordinal(number) for number in range(1, MAX_TIMES + 1))
_REPETITION = re.compile(rf" for the (?:{_ORDINAL}) time\b|(?<=\bthe) (?:{_ORDINAL})(?= )")
_LATE = 2.0
"""Delays after which a frame is too unlike those of training."""


@dataclass(frozen=True)
class Clip:
    """The images and signals from before and after an attempt, and the question about it."""

    kind: str
    query: str
    """The subgoal without its repetition, which no image can show."""
    irreversible: bool
    images: Sequence[Image]
    """Front and wrist before, then front and wrist after."""
    signals: Sequence[float]


def cameras_of(robot: Robot) -> tuple[str, str]:
    """The names of the scene camera and the hand camera, with "" for one that is missing."""
    return robot.scene_camera or "", robot.hand_camera or ""


def ends(kind: Kind, frames: Sequence[Frame], delay: float, robot: Robot) -> tuple[Frame, Frame] | None:
    """The two instants, of frames that begin with the attempt. A grasp's second also waits for the lift."""
    filmed = [frame for frame in frames if frame.pictures.keys() >= set(cameras_of(robot))]
    for frame in filmed[1:]:
        start, waited = filmed[0], frame.time - filmed[0].time + 1e-4
        rise = (
            np.inf
            if frame.position is None or start.position is None
            else (frame.position - start.position)[2]
        )
        due = rise >= robot.rules.lift if kind.opens == "close" else waited <= _LATE * delay
        if waited >= delay and due and all(map(frame.shows, cameras_of(robot))):
            return (start, frame) if all(map(start.shows, cameras_of(robot))) else None
    return None


def ends_of(attempt: Attempt, delay: float) -> tuple[Frame, Frame] | None:
    """The frames before and after an attempt that a model is shown, or None if there are none yet."""
    kind = _kind(attempt.subgoal)
    before = [frame for frame in attempt.before if frame.pictures.keys() >= set(cameras_of(attempt.robot))]
    return ends(
        kind,
        [*(before if kind.opens == "close" else before[-1:]), *attempt.after],
        delay,
        attempt.robot,
    )


def _kind(subgoal: Subgoal) -> Kind:
    return KINDS.get(subgoal.kind, PLACE)


def clip(subgoal: Subgoal, before: Frame, after: Frame, cameras: Sequence[str] = CAMERAS) -> Clip:
    """What a model is given of an attempt: both cameras' images before and after, and its signals."""
    first, last = (
        np.append(np.zeros(3) if frame.position is None else frame.position, frame.opening or 0)
        for frame in (before, after)
    )
    change, irreversible = last - first, subgoal.recoverable is False
    travel = np.hypot(*change[:2]), np.linalg.norm(change[:3])
    flags = _kind(subgoal).opens == "close", _kind(subgoal).opens == "release", irreversible
    return Clip(
        subgoal.kind,
        _REPETITION.sub("", subgoal.text),
        irreversible,
        [frame.pictures[camera].rgb for frame in (before, after) for camera in cameras],
        [float(n) for n in (*first, *last, *change, *travel, *flags, after.time - before.time)],
    )
