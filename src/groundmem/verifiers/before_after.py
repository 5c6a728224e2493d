"""An attempt in two instants, which is all that a model is shown. Training and use cut it the same way."""

import re
from collections.abc import Sequence

import numpy as np

from groundmem.frame import Frame
from groundmem.images import encode_image
from groundmem.number_words import ORDINALS
from groundmem.plans.kinds import KINDS, PLACE, Kind
from groundmem.plans.plan import Subgoal
from groundmem.records import Record
from groundmem.robot import Robot
from groundmem.verifiers.base import Attempt, Verdict

DELAY = 1.0
"""Seconds from the last frame that held the object to the one that is judged."""
TRUST = 0.9
"""The highest probability that a model's answer counts for, and 1 less the lowest. It is set, not fitted."""
GOAL = "goal"
"""The kind of a clip that spans an episode."""
SIGNALS = 18
CAMERAS = ("front", "wrist")
"""The names of the scene camera and the hand camera, unless a robot gives its own."""

_ORDINAL = "|".join(ORDINALS)
_REPETITION = re.compile(rf" for the (?:{_ORDINAL}) time\b|(?<=\bthe) (?:{_ORDINAL})(?= )")
_LATE = 2.0
"""Delays after which a frame is too unlike those of training."""


class Clip(Record, frozen=True):
    """The images and signals from before and after an attempt, and the question about it."""

    kind: str
    query: str
    """The subgoal without its repetition, which no image can show."""
    irreversible: bool
    images: tuple[bytes, ...]
    """As JPEG: front and wrist before, then front and wrist after. A single camera's stands for both."""
    signals: tuple[float, ...]

    @property
    def topic(self) -> str:
        """What it is about. A head that saw a few tasks in one cell can say nothing of others."""
        cameras = "one camera" if self.images[0] == self.images[1] else "two cameras"
        return f"the {self.kind} {self.query!r} with {cameras}"


def cameras_of(robot: Robot, frames: Sequence[Frame]) -> list[str]:
    """Of the scene camera and the hand camera, those that these frames have."""
    names = filter(None, (robot.scene_camera, robot.hand_camera))
    return [name for name in names if any(name in frame.pictures for frame in frames)]


def filmed_by_all(robot: Robot, frames: Sequence[Frame]) -> list[Frame]:
    """The frames that have an image from each of those cameras."""
    cameras = set(cameras_of(robot, frames))
    return [frame for frame in frames if cameras and frame.pictures.keys() >= cameras]


def ends(kind: Kind, frames: Sequence[Frame], delay: float, robot: Robot) -> tuple[Frame, Frame] | None:
    """The two instants, of frames that begin with the attempt. A grasp's second also waits for the lift."""
    filmed, cameras = filmed_by_all(robot, frames), cameras_of(robot, frames)
    for frame in filmed[1:]:
        start, waited = filmed[0], frame.time - filmed[0].time + 1e-4
        rise = (
            np.inf
            if frame.position is None or start.position is None
            else (frame.position - start.position)[2]
        )
        due = rise >= robot.rules.lift if kind.opens == "close" else waited <= _LATE * delay
        if waited >= delay and due and all(map(frame.shows, cameras)):
            return (start, frame) if all(map(start.shows, cameras)) else None
    return None


def ends_of(attempt: Attempt, delay: float) -> tuple[Frame, Frame] | Verdict:
    """The frames before and after an attempt that a model is shown, or else an `unknown` that says why."""
    kind, robot = attempt.kind, attempt.robot
    if attempt.goal_check or kind.opens == "start":
        frames = filmed_by_all(robot, (*attempt.overview[: attempt.goal_check], *attempt.after))
        cameras = cameras_of(robot, frames)
        if len(frames) > 1 and all(frames[end].shows(camera) for end in (0, -1) for camera in cameras):
            return frames[0], frames[-1]
        return Verdict("unknown", "no working camera shows the start and the end")
    before = filmed_by_all(robot, attempt.before)
    found = ends(kind, [*(before if kind.opens == "close" else before[-1:]), *attempt.after], delay, robot)
    soon = attempt.elapsed < _LATE * delay
    return found or Verdict("unknown", f"there are no images {delay:g} s apart", ask_again=soon)


def clip(subgoal: Subgoal, before: Frame, after: Frame, cameras: Sequence[str] = CAMERAS) -> Clip:
    """What a model is given of an attempt: both cameras' images before and after, and its signals."""
    first, last = (
        np.append(np.zeros(3) if frame.position is None else frame.position, frame.opening or 0)
        for frame in (before, after)
    )
    change, irreversible = last - first, subgoal.recoverable is False
    travel = np.hypot(*change[:2]), np.linalg.norm(change[:3])
    opens = KINDS.get(subgoal.kind, PLACE).opens
    flags = opens == "close", opens == "release", irreversible
    return Clip(
        subgoal.kind,
        _REPETITION.sub("", subgoal.text),
        irreversible,
        tuple(encode_image(frame.pictures[cameras[end]].rgb) for frame in (before, after) for end in (0, -1)),
        tuple(map(float, (*first, *last, *change, *travel, *flags, after.time - before.time))),
    )


def goal_clip(subgoal: Subgoal, first: Frame, last: Frame, cameras: Sequence[str]) -> Clip:
    """A whole episode's clip. It has no signals, which a video lacks, and no retry follows it."""
    return Clip(GOAL, in_full(subgoal), False, clip(subgoal, first, last, cameras).images, (0.0,) * SIGNALS)


def in_full(subgoal: Subgoal) -> str:
    """The subgoal without its repetition, with its manner, and with its object's name in place of "it"."""
    text, name = _REPETITION.sub("", subgoal.text), subgoal.object
    if subgoal.manner and not set(subgoal.manner.split()) <= set(subgoal.text.split()):
        text = f"{text} ({subgoal.manner})"
    return re.sub(r"\bit\b", lambda _: f"the {name}", text, count=1) if name and name not in text else text
