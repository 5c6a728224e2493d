"""The profile itself, which turns a robot's observations into frames."""

from collections.abc import Mapping
from functools import cached_property
from math import isfinite
from typing import Any, NamedTuple, get_args

import numpy as np
from msgspec.structs import force_setattr, replace

from groundmem.errors import ObservationError
from groundmem.frame import Frame, Observation, Picture, Vector
from groundmem.records import Record
from groundmem.robot.kinematics import Kinematics, rotation
from groundmem.robot.selector import describe_keys, describe_misfit, lookup, parse, select
from groundmem.robot.settings import (
    OTHER_SIDE,
    Action,
    Camera,
    Count,
    Gripper,
    Mount,
    OtherHand,
    Positive,
    Prompt,
    Rules,
    Side,
    Signals,
)
from groundmem.robot.target import Target

VERSION = 2
_NO_GRIPPER = Gripper(open=1, shut=0, measured=False)


class Readings(NamedTuple):
    """The signals of one or many steps, a row each. NaN stays NaN; what did not come is None."""

    opening: Vector
    command: Vector | None
    position: Vector | None
    joints: Vector | None
    orientation: Vector | None = None
    other: "Readings | None" = None
    """The second hand's."""

    @property
    def signals(self) -> tuple[Vector | None, ...]:
        """Opening, command, position, joints and orientation."""
        return self.opening, self.command, self.position, self.joints, self.orientation

    def frame(self, row: int, time: float, pictures: Mapping[str, Picture], index: int) -> Frame:
        """One row as a frame. A signal that holds NaN there is None."""
        opening, command, position, joints, orientation = [_finite(one, row) for one in self.signals]
        return Frame(
            time,
            None if opening is None else float(opening),
            None if command is None else float(command),
            position,
            joints,
            pictures,
            index,
            orientation,
            self.other.frame(row, 0.0, {}, 0) if self.other else None,
        )


class Robot(Record, frozen=True, dict=True):
    """Everything that differs from one robot to the next. `load_robot` reads it from TOML."""

    name: str
    rate: Positive
    """Control steps a second."""
    signals: Signals = Signals()
    gripper: Gripper = _NO_GRIPPER
    stride: Count = 1
    """Control steps from one call of the policy to the next."""
    cameras: dict[str, Camera] = {}  # noqa: RUF012 (msgspec copies it)
    """By any name. They are kept in the order fixed, head, hand, and so are a frame's pictures."""
    kinematics: Kinematics | None = None
    action: Action | None = None
    prompt: Prompt = Prompt()
    rules: Rules = Rules()
    targets: dict[str, Target] = {}  # noqa: RUF012
    untested: bool = False
    """The profile has never met a recording of its robot."""
    version: int = VERSION
    preset: str | None = None
    """The preset that it is, or extends. Profiles of one preset recall each other's episodes."""
    detector: bool | str = True
    """What finds things by name: the default model, none, or another OWL model by its name or folder."""
    side: Side = "right"
    """Which hand `signals` and `gripper` describe, if there is an `other_hand`."""
    other_hand: OtherHand | None = None

    def __post_init__(self) -> None:
        if self.has_gripper and self.gripper is _NO_GRIPPER:
            raise ValueError("signals.gripper needs a [gripper] section, with its open and shut readings")
        if not self.has_gripper and (self.gripper != _NO_GRIPPER or self.other_hand or not self.cameras):
            raise ValueError("signals.gripper is missing. Only a profile of cameras alone goes without it")
        cameras = {
            name: replace(camera, mount=camera.mount or ("hand" if name == "wrist" else "fixed"))
            for name, camera in self.cameras.items()
        }
        in_order = sorted(cameras.items(), key=lambda named: get_args(Mount).index(named[1].mount))
        force_setattr(self, "cameras", dict(in_order))

    @property
    def has_gripper(self) -> bool:
        """False for a profile of cameras alone, whose frames have no `opening`."""
        return bool(self.signals.gripper)

    @cached_property
    def cameras_only(self) -> "Robot":
        """The same robot without its signals, as a video shows it."""
        cameras = self.cameras or {"front": Camera(("front",))}
        return replace(self, signals=Signals(), gripper=_NO_GRIPPER, other_hand=None, cameras=cameras)

    @cached_property
    def swapped(self) -> "Robot":
        """The same robot, described from its other hand. A robot with one hand stays as it is."""
        if (other := self.other_hand) is None:
            return self
        own = tuple(name for name in self.cameras_on("hand") if name not in other.cameras)
        return replace(
            self,
            side=OTHER_SIDE[self.side],
            signals=other.signals,
            gripper=other.gripper or self.gripper,
            kinematics=None,  # They place the first arm's base.
            other_hand=OtherHand(self.signals, self.gripper, own),
        )

    def cameras_on(self, *mounts: Mount) -> list[str]:
        """The names of the cameras that have one of these mounts."""
        return [name for name, camera in self.cameras.items() if camera.mount in mounts]

    @property
    def scene_camera(self) -> str | None:
        """The camera that overlooks the work: the first fixed one, or else the first on the head."""
        return next(iter(self.cameras_on("fixed", "head")), None)

    @property
    def hand_camera(self) -> str | None:
        """The camera that shows what is held: the first on the hand with a `grip`, or else without."""
        others = self.other_hand.cameras if self.other_hand else ()
        own = [name for name in self.cameras_on("hand") if name not in others]
        return min(own, key=lambda name: self.cameras[name].grip is None, default=None)

    @property
    def observation_keys(self) -> set[str]:
        """Those that the profile reads or sets."""
        hands, prompt = (self.signals, self.swapped.signals), self.prompt
        selectors = [one for s in hands for one in (*s.gripper, *s.command, *s.position, *s.joints)]
        keys = {term.key for selector in selectors for terms in parse(selector) for term in terms if term.key}
        keys |= {key for camera in self.cameras.values() for key in camera.keys}
        return keys | {*prompt.keys, *filter(None, [prompt.subgoal_key, prompt.grounded_key])}

    def frame(self, observation: Observation, time: float = 0.0, index: int = 0) -> Frame:
        """One step's observation as a frame. Only the gripper's reading must be there."""
        return self.read(observation).frame(0, time, self.pictures(observation), index)

    def read(self, observation: Observation, rows: int = 1) -> Readings:
        """The signals of an observation, or of a recording's columns of `rows` steps each."""
        readings = self._read_hand(observation, rows)
        if self.other_hand and select(observation, self.other_hand.signals.gripper, rows) is not None:
            return readings._replace(other=self.swapped._read_hand(observation, rows))
        return readings

    def _read_hand(self, observation: Observation, rows: int) -> Readings:
        reading = self._signal(observation, "gripper", rows, widths=(1,))
        if reading is None and self.has_gripper:
            raise ObservationError(
                f"The {self.name} profile reads the gripper from {' or '.join(self.signals.gripper)}, "
                f"but these keys came: {describe_keys(observation)}."
                f"{describe_misfit(observation, self.signals.gripper)}"
            )
        command = self._signal(observation, "command", rows, widths=(1,))
        position = self._signal(observation, "position", rows, widths=(3,))
        joints = select(observation, self.signals.joints, rows)
        if position is None and joints is not None and self.kinematics is not None:
            position = self.kinematics.position(np.where(np.isfinite(joints), joints, np.nan))
        return Readings(
            np.full(rows, np.nan) if reading is None else self.gripper.opening(reading[:, 0]),
            None if command is None else self.gripper.commanded(command[:, 0]),
            position,
            joints,
            self._signal(observation, "orientation", rows, widths=(3, 4)),
        )

    def rotation(self, frame: Frame) -> Vector | None:
        """The hand's orientation in a frame, as a 3x3 matrix."""
        if frame.orientation is not None:
            return rotation(frame.orientation, self.signals.angles)
        return (
            self.kinematics.rotation(frame.joints) if self.kinematics and frame.joints is not None else None
        )

    def pictures(self, observation: Observation) -> dict[str, Picture]:
        """By camera, the images that an observation has."""
        pictures: dict[str, Picture] = {}
        for name, camera in self.cameras.items():
            for key in camera.keys:
                if (image := lookup(observation, key)) is not None:
                    pictures[name] = Picture(image, camera.flips(key))
                    break
        return pictures

    def instruction(self, observation: Observation) -> str | None:
        """The instruction that an observation carries, or the first of its wordings."""
        text = _first(observation, self.prompt.keys)
        if isinstance(text, list | tuple | np.ndarray):
            text = next(iter(np.ravel(text).tolist()), None)
        return text.decode(errors="replace") if isinstance(text, bytes) else text and str(text)

    def steps(self, observation: Observation) -> list[Observation]:
        """Split an observation that lists several steps. A demonstration's steps are left out."""
        steps = self._split(observation)
        return steps[-1:] if self._demonstrates(observation) else steps

    def demonstration(self, observation: Observation) -> list[Frame]:
        """The frames of the demonstration that an observation brings, if it does."""
        steps = self._split(observation)[:-1] if self._demonstrates(observation) else []
        return [self.frame(step, index / self.rate, index) for index, step in enumerate(steps)]

    def _demonstrates(self, observation: Observation) -> bool:
        flag = self.signals.demonstration
        return bool(flag and isinstance(observation, Mapping) and observation.get(flag))

    def _split(self, observation: Observation) -> list[Observation]:
        if not isinstance(observation, Mapping):
            raise ObservationError(f"An observation is a mapping, not a {type(observation).__name__}.")
        suffix = self.signals.batch_suffix
        lists = {
            key.removesuffix(suffix): value
            for key, value in observation.items()
            if suffix and isinstance(key, str) and key.endswith(suffix) and _length(value)
        }
        # Lists without the gripper are not steps. If it is nowhere, the error names the keys as they came.
        if not lists or select({name: lists[name][0] for name in lists}, self.signals.gripper) is None:
            return [observation]
        lengths = {name: len(values) for name, values in lists.items()}
        if len(set(lengths.values())) > 1:
            raise ObservationError(f"The lists of an observation differ in length: {lengths}.")
        return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]

    def _signal(
        self, observation: Observation, name: str, rows: int, widths: tuple[int, ...]
    ) -> Vector | None:
        values = select(observation, getattr(self.signals, name), rows)
        if values is not None and values.shape[1] not in widths:
            raise ObservationError(
                f"signals.{name} of the {self.name} profile gives {values.shape[1]} values, "
                f"not {' or '.join(map(str, widths))}."
            )
        return values


def _finite(signal: Vector | None, row: int) -> Vector | None:
    """For a few numbers this is several times quicker than NumPy."""
    values = None if signal is None else signal[row]
    return None if values is None or not isfinite(sum(values.tolist()) if values.ndim else values) else values


def _first(observation: Observation, keys: tuple[str, ...]) -> Any:
    return next((value for key in keys if (value := lookup(observation, key)) is not None), None)


def _length(value: object) -> int:
    return (
        len(value) if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim) else 0
    )
