"""The sections of a robot profile. Lengths are in metres and durations in seconds."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from groundmem.frame import Image, Vector
from groundmem.records import Record
from groundmem.robot.kinematics import Angles
from groundmem.robot.selector import parse

Fraction = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1)]
Choices = tuple[str, ...]
"""Keys or selectors. The first that an observation has is used."""
Mount = Literal["fixed", "head", "hand"]
"""A camera stands still, turns with the robot's head, or rides on its hand."""
Side = Literal["left", "right"]
OTHER_SIDE: dict[Side, Side] = {"left": "right", "right": "left"}
Stillness = Literal["zero", "repeat", "state"]
"""A named action is held at zero, at its last value, or at the reading of the same name."""
_Row3 = tuple[float, float, float]
_Row4 = tuple[float, float, float, float]


class Signals(Record, frozen=True):
    """Where an observation holds each signal."""

    gripper: Choices = ()
    command: Choices = ()
    position: Choices = ()
    joints: Choices = ()
    batch_suffix: str | None = None
    """Keys that end so hold a list, with an entry for each step since the last call."""
    demonstration: str | None = None
    """A flag which says that all but the last of those entries are a demonstration."""
    orientation: Choices = ("roll, pitch, yaw",)
    """The hand's: a quaternion (x, y, z, w), or three `angles`. Without it, `kinematics` gives it."""
    angles: Angles = "euler"
    """Roll, pitch and yaw about the fixed axes, or an axis scaled by its angle. Both are in radians."""

    def __post_init__(self) -> None:
        for selector in (*self.gripper, *self.command, *self.position, *self.joints, *self.orientation):
            parse(selector)


class Gripper(Record, frozen=True):
    """`open` and `shut` are raw readings. Thresholds are on the scale from 0 (shut) to 1 (open)."""

    open: float
    shut: float
    command_open: float | None = None
    """The raw command that opens, if it differs from the reading."""
    command_shut: float | None = None
    close_below: Fraction = 0.7
    open_above: Fraction = 0.85
    empty_below: Fraction = 0.05
    persistence: Annotated[float, Meta(ge=0)] = 0.25
    decisive: bool = False
    """The fingers always shut when empty and never when full, so the width tells which."""
    measured: bool = True
    """False where the only signal is the command, which says nothing of what the fingers hold."""
    stroke: Annotated[float, Meta(gt=0, le=1)] | None = None
    """For fingers that are not always opened fully: moving this far is a release or a closing too."""
    parks_shut: bool = False
    """Episodes may begin with the fingers shut. Otherwise that is a sign of a reversed reading."""

    def __post_init__(self) -> None:
        if self.open == self.shut or not np.isfinite([self.open, self.shut]).all():
            raise ValueError("open and shut must be two different readings")
        if self._command_range[0] == self._command_range[1]:
            raise ValueError("command_open and command_shut must differ")
        if self.decisive and not self.measured:
            raise ValueError("a gripper that is not measured cannot be decisive")
        if not self.empty_below < self.close_below < self.open_above:
            raise ValueError("thresholds must rise: empty_below < close_below < open_above")

    @property
    def _command_range(self) -> tuple[float, float]:
        return (
            self.shut if self.command_shut is None else self.command_shut,
            self.open if self.command_open is None else self.command_open,
        )

    def opening(self, reading: Vector) -> Vector:
        """A reading as the gap between the fingers: 0 shut, 1 fully open."""
        return (reading - self.shut) / (self.open - self.shut)

    def commanded(self, command: Vector) -> Vector:
        """A command on the scale of `opening`."""
        shut, wide = self._command_range
        return (command - shut) / (wide - shut)

    def command(self, opening: float) -> float:
        """The raw command that asks for this opening."""
        shut, wide = self._command_range
        return shut + opening * (wide - shut)


class OtherHand(Record, frozen=True):
    """A robot's second hand. The profile's own `signals` and `gripper` are the first's."""

    signals: Signals
    gripper: Gripper | None = None
    """By default, the same as the first hand's."""
    cameras: Choices = ()
    """The names of those that ride on it."""


class Camera(Record, frozen=True, dict=True):
    """Where an observation holds one camera's image, and what is known of that camera."""

    keys: Annotated[Choices, Meta(min_length=1)]
    grip: tuple[Fraction, Fraction, Fraction, Fraction] | None = None
    """On the hand: left, top, right and bottom of where a held object shows, as fractions of the image."""
    size: tuple[Count, Count] | None = None
    """Fixed: the width and height that `intrinsic` is for."""
    intrinsic: tuple[_Row3, _Row3, _Row3] | None = None
    extrinsic: tuple[_Row4, _Row4, _Row4] | None = None
    """World to camera, in OpenCV's convention."""
    mount: Mount | None = None
    """A `Robot` fills it in where it is left out: `hand` for the camera named wrist, else `fixed`."""
    mirrored: Choices = ()
    """The keys under which the image comes with left and right swapped."""
    upside_down: Choices = ()
    """The keys under which it comes with its bottom row first."""

    def __post_init__(self) -> None:
        if len({part is None for part in (self.size, self.intrinsic, self.extrinsic)}) > 1:
            raise ValueError("give size, intrinsic and extrinsic together, or none of them")
        if self.grip and (self.grip[0] >= self.grip[2] or self.grip[1] >= self.grip[3]):
            raise ValueError("grip is [left, top, right, bottom], with left < right and top < bottom")

    @property
    def calibrated(self) -> bool:
        """Whether its pixels can be turned into metres."""
        return self.size is not None

    def flips(self, key: str) -> tuple[int, ...]:
        """The axes along which the image under `key` must be flipped to show the scene as it is."""
        return (0,) * (key in self.upside_down) + (1,) * (key in self.mirrored)

    def project(self, point: ArrayLike, image: Image) -> Vector:
        """The x, y pixel of `image` that shows a point of the world."""
        pixel: Vector = self._matrix(image) @ np.append(point, 1.0)
        return pixel[:2] / float(pixel[2])

    def unproject(self, pixel: ArrayLike, height: float, image: Image) -> Vector:
        """The point of the world, at this height, that an x, y pixel of `image` shows."""
        matrix = self._matrix(image)
        plane = np.column_stack([matrix[:, 0], matrix[:, 1], matrix[:, 2] * height + matrix[:, 3]])
        x, y, w = np.linalg.solve(plane, np.append(pixel, 1.0))
        return np.array([x / w, y / w, height])

    def _matrix(self, image: Image) -> Vector:
        assert self.size is not None
        # A client may resize the image and pad it evenly to another shape.
        (height, width), (across, down) = image.shape[:2], self.size
        scale = min(width / across, height / down)
        left, top = (width - scale * across) / 2, (height - scale * down) / 2
        return np.asarray(np.array([[scale, 0, left], [0, scale, top], [0, 0, 1]]) @ self._projection)

    @cached_property
    def _projection(self) -> Vector:
        return np.asarray(np.array(self.intrinsic) @ np.array(self.extrinsic))


class Prompt(Record, frozen=True):
    """How the policy is told its subgoal."""

    keys: Annotated[Choices, Meta(min_length=1)] = ("prompt",)
    """Where the instruction lies."""
    subgoal_key: str | None = None
    """Where the filled template goes. By default it replaces the instruction."""
    template: str | None = None
    mode: Literal["subgoal", "sentence", "repeat"] | None = None
    """`sentence` gives one whole sentence at a time. `repeat` leaves the prompt alone, and only counts.
    By default it is `sentence`, unless a template, a key or a vocabulary for subgoals is given."""
    vocabulary: str | tuple[str, ...] | None = None
    """The strings that the policy was trained on, or a file with one on each line."""
    budget: Count | None = None
    """How many tokens of the prompt the policy keeps."""
    plans: str | None = None
    """A file of plans for instructions that the grammar does not know, or words otherwise."""
    grounded_key: str | None = None
    """Where the subgoal goes once more, with pixels in it."""
    grounded: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    """For a pattern of a subgoal's text, its template under `grounded_key`."""


class Correctable(Record, frozen=True):
    """What a correction may change. Lengths here are in the units of the measured pose."""

    axes: Annotated[tuple[Annotated[int, Meta(ge=0)], ...], Meta(min_length=1)]
    """Places in an action, and the same places in the hand's position or in the joints."""
    unit: Positive
    """The length that an action of 1 stands for. For relative actions, in one step."""
    low: tuple[float, ...]
    """For each axis, the least action that a correction may lead to."""
    high: tuple[float, ...]
    limit: Positive
    """The longest correction, in total."""
    speed: Positive
    """By how much it may change in a second."""
    tolerance: Positive
    """How far off a try may be and still work."""
    reach: Positive
    """Over what distance the policy's error stays alike."""
    readings: Choices = ()
    """The keys under which the policy is told the arm's pose, with the same axes."""
    explore: Annotated[float, Meta(ge=0)] = 0.0
    """How far aside a missed grasp is retried, in a random direction. Set it where misses move objects."""

    def __post_init__(self) -> None:
        if not len(self.low) == len(self.high) == len(self.axes) == len(set(self.axes)):
            raise ValueError("axes must differ, and low and high must each give a value for every axis")
        if not np.less(self.low, self.high).all():
            raise ValueError("low must lie below high on every axis")
        if not np.isfinite(
            [self.unit, self.limit, self.speed, self.tolerance, self.reach, self.explore]
        ).all():
            raise ValueError("every length must be finite")


class Action(Record, frozen=True):
    """What the policy's replies look like, so that the arm can be held still."""

    space: Literal["joint_position", "joint_velocity", "hand_pose", "hand_delta"]
    size: Count
    key: str = "actions"
    horizon: Count = 1
    latch: Choices = ()
    """Selectors for the absolute action that stays where the arm is. Absolute spaces need one."""
    gripper: int = -1
    """The gripper's place in an action."""
    keep: tuple[int, ...] = ()
    """Places that repeat the last command while the arm is held, such as a second gripper's."""
    correction: Correctable | None = None
    named: dict[str, Stillness] = {}  # noqa: RUF012 (msgspec copies it)
    """For replies of several named arrays: how to hold those whose names do not tell."""

    def __post_init__(self) -> None:
        if self.absolute and not self.latch:
            raise ValueError(f"{self.space} actions need `latch`, or the arm cannot be held")
        if not all(-self.size <= place < self.size for place in (self.gripper, *self.keep)):
            raise ValueError(f"gripper = {self.gripper} or `keep` lies outside an action of size {self.size}")
        for selector in self.latch:
            parse(selector)
        grippers = {place % self.size for place in (self.gripper, *self.keep)}
        arm = set(range(min(3, self.size) if self.space.startswith("hand") else self.size)) - grippers
        if self.correction and not arm.issuperset(self.correction.axes):
            raise ValueError(f"correction.axes must be among {sorted(arm)}: never a gripper or a rotation")

    @property
    def absolute(self) -> bool:
        """Whether an action says where to be, and not how to move."""
        return self.space in ("joint_position", "hand_pose")


class Rules(Record, frozen=True):
    """When evidence is enough, and when to stop trying."""

    lift: Positive = 0.03
    """How far the hand rises before a grasp is judged."""
    settle: Positive = 0.4
    """How long after a release an object is first looked for."""
    recheck: Positive = 0.25
    """How long the last placement must go on holding before the terminal action."""
    lead: Positive = 1.5
    """How long before a moving object's arrival the next subgoal begins."""
    patience: Positive = 5.0
    """How long an attempt may stay `unknown`."""
    timeout: Positive = 60.0
    """How long a subgoal may go without any verdict before that counts as a rejection."""
    recoverable_threshold: Fraction = 0.5
    irreversible_threshold: Fraction = 0.05
    max_rejections: Count = 8
    on_stuck: Literal["hold", "advance"] = "hold"
    look_spacing: Positive = 0.04
    """The least time from one look at the objects to the next."""
    look_gap: Positive = 0.04
    """The most, while nothing but the arm moves. Raise it where images are costly to make."""
