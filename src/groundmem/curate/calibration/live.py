"""Fitting a calibrated profile to a live client, whose keys need not be those of the recordings."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress, groupby, product
from typing import Any, NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from groundmem.agent.chunks import chunk_of
from groundmem.curate.calibration import Calibration
from groundmem.curate.calibration.actions import action_of
from groundmem.curate.calibration.channels import Channel, can_select, channels_of, selected
from groundmem.errors import ObservationError
from groundmem.frame import Image, Observation, Vector, to_rgb
from groundmem.logs.episode import ON_HAND
from groundmem.robot import Camera, Robot, Signals
from groundmem.robot.selector import parse, select

_MARGIN = 0.25
"""Of the recorded range: how far outside it a live value may lie, and how near the usual start it is near."""
_ALIKE, _CLEARLY, _MOSTLY = 0.7, 0.15, 0.6
"""The correlation of two images of one scene. The lead by which a flipped one fits better, or else the
share of the difference that the flip removes."""
_FLIPS: Sequence[tuple[int, ...]] = (), (0,), (1,), (0, 1)
_PROMPT = re.compile(r"prompt|task|instruction|lang|goal")
_KINDS = [re.compile(words) for words in ("grip|finger|jaw", "joint", r"eef|\bee|tcp|cartesian|hand")]
_MAX_VALUES = 256
"""In an array of signals."""
_COMPARED = 10
"""Episodes."""
_MAX_STRIDE, _RECENT_CALLS = 50, 50


class _Number(NamedTuple):
    """One value of a live observation."""

    selector: str
    value: float


class Recordings:
    """What a live client is compared with: the recordings' values, first images, actions and pace.

    With `stride_given`, the pace is left out.
    """

    def __init__(self, calibration: Calibration, stride_given: bool = False) -> None:
        self.robot, self._episodes, self._stride_given = calibration.robot, calibration.episodes, stride_given
        self._channels = {channel.selector: channel for channel in channels_of(self._episodes)}
        self._looks: dict[str, list[Vector]] = {}
        for episode in self._episodes[:_COMPARED]:
            for camera, footage in episode.views(self.robot).items():
                self._looks.setdefault(camera, []).append(_look(to_rgb(footage[0])))
        instructions = {episode.instruction for episode in self._episodes}
        self.instruction = instructions.pop() if len(instructions) == 1 else None
        """The one that they all share."""

    def fitted(self, robot: Robot, observation: Observation) -> Robot:
        """The profile under this observation's keys, without whatever it has no match for."""
        values = dict(_leaves(observation))
        numbers = [number for key, value in values.items() for number in _numbers(key, value)]
        cameras, prompt, action, other = self._cameras(values), robot.prompt, robot.action, robot.other_hand
        if not robot.instruction(observation):
            texts = [key for key in values if _PROMPT.search(key.lower()) and _is_text(values[key])]
            prompt = replace(prompt, keys=(*texts, *prompt.keys))
        if action and action.latch:
            latch = self._translated(action.latch, numbers)
            action = replace(action, latch=latch) if latch else None
        if other:
            signals, own = self._signals(other.signals, numbers), tuple(cameras.keys() & other.cameras)
            other = replace(other, signals=signals, cameras=own) if signals.gripper else None
        if not (signals := self._signals(robot.signals, numbers)).gripper:
            return replace(
                replace(robot, cameras=cameras or robot.cameras).cameras_only, prompt=prompt, action=None
            )
        return replace(
            robot, signals=signals, cameras=cameras, prompt=prompt, action=action, other_hand=other
        )

    def misfit(self, robot: Robot, observation: Observation, reply: Any) -> str | None:
        """Why the policy's actions are not of the recorded kind, if they are not."""
        recorded, settings = action_of([*self._channels.values()]), robot.action
        if settings is None:
            return "The client's observations do not have the readings that the recordings have."
        if (chunk := chunk_of(reply, robot)) is None or chunk.rows.shape[1] != len(recorded):
            return f"The policy's actions do not have {len(recorded)} values, as the recorded ones do."
        first, arm = chunk.rows[0], np.arange(len(recorded)) != settings.gripper
        widest = max(column.span for column, moves in zip(recorded, arm, strict=True) if moves)
        spans = np.where(arm, widest, recorded[settings.gripper].span)
        if not all(map(_is_within, first, recorded, spans)):
            return "The policy's actions lie outside the range of the recorded ones."
        if settings.absolute:
            near = (np.abs(first[arm] - select(observation, settings.latch)) <= self._reach(arm)).all()
            return None if near else "The policy's actions are not near the arm's pose, as recorded ones are."
        for pose in (select(observation, selectors) for selectors in _poses(robot)):
            if pose is None or pose.size > arm.sum():
                continue
            if np.linalg.norm(first[arm][: pose.size] - pose) < _MARGIN * np.linalg.norm(pose):
                return "The policy's actions look like poses, and the recorded ones are movements."
        return None

    def pace_of(self, robot: Robot) -> "Pace":
        """What tells the stride of a client with this profile."""
        for live, own in zip(_poses(robot), _poses(self.robot), strict=True):
            if live and not self._stride_given:
                poses = (select(one.signals, own, one.length) for one in self._episodes[:_COMPARED])
                return Pace(live, [run for run in poses if run is not None])
        return Pace((), [])

    def _reach(self, arm: NDArray[np.bool_]) -> Vector:
        """How far each of the arm's targets may lie from its reading: twice as far as it was recorded to."""
        readings = selected(self._episodes, _poses(self.robot)[2][0], int(arm.sum()))
        pairs = zip(compress(action_of([*self._channels.values()]), arm), readings, strict=True)
        leads = [np.nanmax(np.abs(np.hstack(asked.runs) - np.hstack(read.runs))) for asked, read in pairs]
        return np.asarray(
            2 * np.maximum(leads, np.median(leads))
        )  # A joint that was never moved has no lead.

    def _signals(self, signals: Signals, numbers: Sequence[_Number]) -> Signals:
        """The command keeps its name. A client rarely sends one, and the policy's last action stands in."""
        position, joints = (self._translated(one, numbers) for one in (signals.position, signals.joints))
        taken = {part.rpartition("* ")[2] for one in position + joints for part in one.split(", ")}
        gripper = self._translated(signals.gripper, [one for one in numbers if one.selector not in taken])
        return replace(signals, gripper=gripper, position=position, joints=joints)

    def _translated(self, selectors: Sequence[str], numbers: Sequence[_Number]) -> tuple[str, ...]:
        """The selectors with a live number in place of each recorded one, or none if any has no match."""
        sums = []
        for terms in parse(selectors[0]) if selectors else ():
            columns = [[(term.scale, one) for one in self._under(term.key)[term.columns]] for term in terms]
            sums += list(zip(*columns, strict=True))
        wanted, order = [channel for terms in sums for _, channel in terms], [*self._channels.values()]
        found: dict[Channel, _Number] = {}
        # Numbers that lie side by side in the recordings do so in an observation too.
        for _, group in groupby(enumerate(wanted), lambda pair: order.index(pair[1]) - pair[0]):
            run = [channel for _, channel in group]
            if (window := _match(run, numbers)) is None:
                return ()
            found |= zip(run, window, strict=True)
        scaled = [
            [f"{scale:g} * " * (scale != 1) + found[one].selector for scale, one in terms] for terms in sums
        ]
        return (", ".join(map(" + ".join, scaled)).replace("+ -1 * ", "- "),) if scaled else ()

    def _under(self, key: str | None) -> list[Channel]:
        return [one for selector, one in self._channels.items() if selector.partition("[")[0] == key]

    def _cameras(self, values: Mapping[str, Any]) -> dict[str, Camera]:
        """Each recorded camera gets the live image that is most like it, by name, mount and looks."""
        pairs = []
        for (key, image), (name, camera) in product(_images(values), self.robot.cameras.items()):
            looks = np.array(self._looks.get(name) or [0 * _look(image)])
            likeness = {flips: float((looks @ _look(np.flip(image, flips))).max()) for flips in _FLIPS}
            lead = min(_CLEARLY, _MOSTLY * (1 - likeness[()]) + 0.01)  # A table may be nearly symmetric.
            flips = max(_FLIPS, key=lambda flips: likeness[flips] - lead * bool(flips))
            flips = flips if likeness[flips] > _ALIKE else ()
            named = _last_name(key) == _last_name(camera.keys[0])
            hints = named + (bool(ON_HAND.search(key)) == (camera.mount == "hand"))
            # Only its looks show which way up a fixed camera's image is, unless it is the recorded key.
            if (
                (alike := likeness[flips] > _ALIKE)
                or key in camera.keys
                or (hints and camera.mount == "hand")
            ):
                turned = {"upside_down": (key,) * (0 in flips), "mirrored": (key,) * (1 in flips)}
                pairs.append(
                    (likeness[flips] + hints / 2, name, replace(camera, keys=(key,), **turned), alike)
                )
        found: dict[str, Camera] = {}
        for _, name, camera, alike in sorted(pairs, key=lambda pair: (not pair[3], -pair[0])):
            # A client that flips one image may flip all, so then none is taken on its name.
            flipping = any(other.mirrored or other.upside_down for other in found.values())
            if (alike or not flipping) and all(camera.keys != other.keys for other in found.values()):
                found.setdefault(name, camera)
        return {name: found[name] for name in self.robot.cameras if name in found}


class Pace:
    """Tells a client's stride: the number of recorded steps in which the arm moves as far as between calls.

    An arm turns and rests, so eight steps take it less than eight times as far as one.
    """

    def __init__(self, pose: Sequence[str], recorded: Sequence[Vector]) -> None:
        self._pose, self._poses = pose, deque[Vector](maxlen=_RECENT_CALLS)
        self._usual = np.array([_usual_travel(recorded, steps) for steps in range(1, _MAX_STRIDE + 1)])

    def stride(self, observation: Observation) -> int | None:
        """Take in a call's observation. None if there is no pose to tell by."""
        if (pose := select(observation, self._pose)) is None or not self._usual[0]:
            return None
        self._poses.append(pose)
        gaps = np.maximum.accumulate(self._usual) - _usual_travel([np.vstack(self._poses)], 1)
        return 1 + int(np.abs(gaps).argmin())


def _usual_travel(runs: Sequence[Vector], steps: int) -> float:
    """The median of an arm's movements in so many steps, without those in which it rests."""
    moves = np.concatenate([[], *(np.linalg.norm(run[steps:] - run[:-steps], axis=1) for run in runs)])
    moves = moves[moves > 0]
    return float(np.median(moves[moves >= np.quantile(moves, 0.9) / 5])) if len(moves) else 0.0


def _poses(robot: Robot) -> tuple[Sequence[str], ...]:
    return robot.signals.position, robot.signals.joints, robot.action.latch if robot.action else ()


def _match(run: Sequence[Channel], numbers: Sequence[_Number]) -> Sequence[_Number] | None:
    """The live numbers that these channels are. Names decide, or else one clearly nearest start does."""
    span = max(channel.span for channel in run) or 1.0
    starts = np.array([np.median([one[0] for one in channel.smooth] or [np.nan]) for channel in run])
    ranked = []
    for window in (numbers[at : at + len(run)] for at in range(len(numbers) - len(run) + 1)):
        values = np.array([number.value for number in window])
        if all(_is_within(value, channel, span) for value, channel in zip(values, run, strict=True)):
            ranked.append((-min(map(_agreement, run, window)), np.abs(values - starts).max() / span, window))
    if not ranked:
        return None
    (agreement, distance, window), *rivals = sorted(ranked, key=lambda ranks: ranks[:2])
    clear = all(far > 2 * distance + _MARGIN / 5 for other, far, _ in rivals if other == agreement)
    return window if clear and (agreement or distance < _MARGIN) else None


def _agreement(channel: Channel, number: _Number) -> int:
    """2 for the same name, 1 for a name of the same kind, and else 0."""
    live = number.selector.lower()
    if _last_name(live) == _last_name(channel.selector) or f".{channel.name}".endswith(f".{live}"):
        return 2
    return int(any(kind.search(channel.name) and kind.search(live) for kind in _KINDS))


def _last_name(selector: str) -> str:
    return re.split(r"[./]", selector.lower())[-1]


def _is_within(value: float, channel: Channel, span: float) -> bool:
    return bool(channel.range[0] - _MARGIN * span <= value <= channel.range[1] + _MARGIN * span)


def _leaves(observation: Observation) -> Iterator[tuple[str, Any]]:
    """Each value under the key by which a profile reads it. GR00T's come under two, and count once."""
    for key, value in observation.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{inner}", leaf) for inner, leaf in _leaves(value))
        elif isinstance(key, str) and not {f"state.{key}", f"video.{key}"} & observation.keys():
            yield key, value


def _numbers(key: str, value: Any) -> list[_Number]:
    with suppress(TypeError, ValueError):
        if can_select(key) and not _is_text(value) and np.size(value) <= _MAX_VALUES:
            flat = np.asarray(value, float).ravel().tolist()
            return [_Number(f"{key}[{at}]" if len(flat) > 1 else key, one) for at, one in enumerate(flat)]
    return []


def _images(values: Mapping[str, Any]) -> Iterator[tuple[str, Image]]:
    for key, value in values.items():
        with suppress(ObservationError):
            if isinstance(value, np.ndarray) and value.ndim >= 3 and "depth" not in key.lower():
                yield key, to_rgb(value)


def _is_text(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, str | bytes)


def _look(image: Image) -> Vector:
    """A thumbnail as a unit vector, so that the product of two is their correlation."""
    if image.any():  # openpi's clients pad it with black.
        image = image[image.any(axis=(1, 2))][:, image.any(axis=(0, 2))]
    small = cv2.resize(np.ascontiguousarray(image), (24, 24), interpolation=cv2.INTER_AREA).astype(float)
    centred = (small - small.mean(axis=(0, 1))).ravel()
    return np.asarray(centred / (np.linalg.norm(centred) or 1))
