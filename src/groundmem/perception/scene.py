"""The scene of one episode: how the scene camera first saw it, and where its targets are now."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from math import hypot
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from groundmem.errors import ObservationError, PlanError
from groundmem.frame import Frame, Image, Mark, Picture, Vector, filmed, to_rgb
from groundmem.images import decode_image
from groundmem.models.detector import Detector
from groundmem.perception.by_name import vision
from groundmem.perception.by_name.examples import Example
from groundmem.perception.by_name.photo import Models
from groundmem.perception.by_name.phrase import Phrase
from groundmem.perception.objects.memory import ObjectMemory
from groundmem.perception.objects.naming import colour_in
from groundmem.perception.template_match import UNCHANGED, Match, find, find_moved, likeness
from groundmem.perception.trails import Spot, joined_pulls, moved_objects, with_last_pull
from groundmem.reference import parse_reference
from groundmem.robot import Robot, Target
from groundmem.robot.target import TargetLike
from groundmem.scene_object import DEFAULT_RADIUS, SceneObject, Sight

_FOUND, _GLIMPSED = 0.6, 0.4
"""The likeness that a picture's match needs. Less will do for a target whose light will confirm it."""
_CLEARLY = 0.2
"""Of likeness."""
_DEFAULT_REACH = 0.05
"""Of a pixel that is given no radius, in image widths."""
_FRESH = 5.0
"""Seconds for which a placed thing is taken to lie where its verdict saw it."""
_TRAIL_SPACING = 0.195
"""Seconds from one look at a moving object to the next."""


class Scene:
    """What perception knows of an episode: its targets, its objects, and what the detector has found."""

    def __init__(self, robot: Robot, targets: Mapping[str, TargetLike]) -> None:
        self.robot = robot
        self.targets = {_fold(name): _loaded(t) for name, t in {**robot.targets, **targets}.items()}
        self.vision: vision.Vision | None = None
        """Finds what nobody pointed out, once `look_for` has given it a detector."""
        self.objects: ObjectMemory | None = None
        """Where the episode's objects are, if they are followed."""
        self.first: dict[str, Picture] = {}
        """Each camera's first picture."""
        self.trails: dict[str, list[Spot]] = {}
        """By target, where a moving object has been seen, or a handle has been pulled."""
        for name, target in self.targets.items():
            if target.camera not in (None, *robot.cameras):
                cameras = ", ".join(robot.cameras) or "none"
                raise PlanError(f"The {name} is seen by {target.camera!r}, but the cameras are: {cameras}.")
        self.camera = robot.scene_camera or ""
        self._front = robot.cameras.get(self.camera)
        self._background: Image | None = None
        self._matches: dict[str, Match | None] = {}
        self._hidden: set[str] = set()

    def look_for(
        self,
        names: Iterable[str],
        models: Models,
        examples: Callable[[], Sequence[Example]],
        report: Callable[[str], object],
    ) -> None:
        """Find these things by their names. A target of that name may give other words, or a picture."""
        given = {Phrase.of(name): target for name in names if (target := self.target(name))}
        words = {name: Phrase.of(target.text) for name, target in given.items() if target.text}
        pictures = {
            words.get(name, name).words: t.picture for name, t in given.items() if t.picture is not None
        }
        self.vision = vision.Vision(models, self.robot, words, pictures, examples, report)

    def notice(self, frame: Frame) -> None:
        """Keep each camera's first usable image."""
        if len(self.first) < len(self.robot.cameras):
            self.first |= {n: p for n, p in frame.pictures.items() if n not in self.first and p.usable}

    @property
    def background(self) -> Image | None:
        """The first front image, with targets moved to where they now stand."""
        if self._background is None and self.camera in self.first:
            self._background = self.first[self.camera].rgb.copy()
        return self._background

    @cached_property
    def sends_bgr(self) -> bool:
        """Whether the targets' pictures fit the scene better with red and blue swapped."""
        background, fits = self.background, np.zeros(2)
        for target in self.targets.values():
            if target.picture is not None and background is not None:
                views = background, np.ascontiguousarray(background[..., ::-1])
                fits += [max((seen.score for seen in find(target, view)), default=0) for view in views]
        return bool(fits[1] > fits[0] + _CLEARLY)

    def image(self, frame: Frame) -> Image:
        """The scene camera's. One whose size has changed raises `ObservationError`."""
        image, first = frame.pictures[self.camera].rgb, self.first[self.camera].rgb
        if image.shape != first.shape:
            raise ObservationError(f"The {self.camera} image changed from {first.shape} to {image.shape}.")
        return image

    def pixel(self, position: Vector | None) -> Vector | None:
        """Where a position, in metres, shows in the scene camera. None unless that is calibrated."""
        if position is None or self._front is None or not self._front.calibrated or self.background is None:
            return None
        return self._front.project(position, self.background)

    def position(self, pixel: Vector, height: float) -> Vector | None:
        """The point at this height that a pixel shows. None unless the scene camera is calibrated."""
        if self._front is None or not self._front.calibrated or self.background is None:
            return None
        return self._front.unproject(pixel, height, self.background)

    def target(self, name: str | None) -> Target | None:
        """The settings that were given for this name."""
        return self.targets.get(_fold(name or ""))

    def is_pointed_out(self, name: str | None) -> bool:
        """Whether it was given a position, a pixel or a picture, or is a current reference with an answer."""
        target = self.target(name)
        return target.pointed_out if target else self._referenced(name) is not None

    def locate(
        self,
        name: str | None,
        *,
        tracked: bool = True,
        detector: Detector | None = None,
        frame: Frame | None = None,
        placed: Mark | None = None,
    ) -> SceneObject | None:
        """Where a thing is, or None if that is not known.

        A given target comes first. Then come a cover, a recent placement, a colour, and the detector.

        Args:
            tracked: False leaves out what is not pointed out, since a colour alone is too weak to judge by.
                The answer then has a `reach` wherever it has a pixel, but may have only a position.
            detector: is asked and waited for, if the name needs it. Without one, this never waits.
            frame: the latest with pictures, in which the detector looks.
            placed: where a fixed camera saw it put down.
        """
        target = self.target(name)
        given = self._given(str(name), target, frame.time if frame else 0.0) if target else None
        if not tracked:
            return given if target else self._referenced(name)
        if name is None or (given and given.pixel):
            return given
        followed = self.objects.locate(name, wait=detector is not None) if self.objects else None
        if detector is None or frame is None or parse_reference(name):
            return followed
        if followed and followed.covered_by:
            return followed
        # A verdict followed the thing from its start, so for a while it knows better than one image.
        if placed and frame.index - placed.frame < _FRESH * self.robot.rate:
            return self._marked(placed, frame)
        if followed and colour_in(name):
            return followed
        images = {camera: frame.pictures[camera].rgb for camera in self.robot.cameras if frame.shows(camera)}
        mark = vision.find(Models.around(detector), name, images, frame.index).result()
        mark = mark or (None if followed else placed)
        return self._marked(mark, frame) if mark else followed

    def trail(self, name: str | None) -> list[Spot]:
        """Where the moving object nearest a target has been seen."""
        return [spot for spot in self.trails.get(str(name), ()) if spot.offset]

    def handle_path(self, name: str | None) -> Vector:
        """Where a target's handle was last pulled from and to, in metres. A row for each end of a pull."""
        return joined_pulls(self.trails.get(f"handle of {name}", ()))

    def update(
        self,
        name: str | None,
        needs: Collection[str],
        before: Sequence[Frame],
        after: Sequence[Frame],
        landed: bool = False,
    ) -> None:
        """Take in what an attempt's frames show of a target, before a verifier reads it.

        Args:
            needs: those of the subgoal's kind.
            before, after: the frames on each side of the event that began the attempt.
            landed: an object was let go and has had time to settle, so the target may have been moved.
        """
        if "moving object" in needs:
            self._extend_trail(name, (*before, *after))
        if "hand path" in needs:
            key = f"handle of {name}"
            self.trails[key] = with_last_pull(self.trails.get(key, []), after, self.robot)
        if landed and self.is_pointed_out(name):
            carry, since = filmed(before, self.camera, at_most=3), filmed(after, self.camera, at_most=2)
            self._relocate(_fold(name or ""), [*carry, *since[-1:]])

    def _given(self, name: str, target: Target, time: float) -> SceneObject | None:
        """Where a target that was pointed out was last known to be."""
        if target.position is not None:
            position, radius = np.array(target.position), target.radius or DEFAULT_RADIUS
            pixel, edge = self.pixel(position), self.pixel(position + np.array([radius, radius, 0]))
            reach = None if pixel is None or edge is None else _plain(abs(edge - pixel))
            return SceneObject(_plain(pixel), self.camera, target.position, time, reach=reach, radius=radius)
        if not target.pointed_out or self.background is None or target.camera not in (None, self.camera):
            return None
        if target.pixel is not None:
            width = target.radius or _DEFAULT_REACH * self.background.shape[1]
            return self._at_pixel(np.array(target.pixel), np.full(2, width), target.height, time)
        if (match := self._match(_fold(name), target)) is None:
            return None
        found = self._at_pixel(match.centre, match.size / 2, target.height, time)
        sight = "hidden" if _fold(name) in self._hidden else "seen"
        return replace(found, radius=target.radius or found.radius, sight=sight)

    def _referenced(self, name: str | None) -> SceneObject | None:
        """What a reference of the current subgoal means, as a target."""
        found = self.objects.locate(name) if name and self.objects and self.objects.is_current(name) else None
        if found is None or found.sight == "gone" or self.background is None:
            return None
        share = (found.box[2] - found.box[0]) / 2 if found.box else _DEFAULT_REACH
        reach = share * self.background.shape[1]
        height = found.position[2] if found.position else 0.0
        return self._at_pixel(np.array(found.pixel), np.full(2, reach), height, found.time)

    def _at_pixel(self, pixel: Vector, reach: Vector, height: float, time: float) -> SceneObject:
        centre, edge = self.position(pixel, height), self.position(pixel + reach * (1, 0), height)
        radius = DEFAULT_RADIUS if centre is None or edge is None else float(np.linalg.norm(edge - centre))
        return SceneObject(
            _plain(pixel), self.camera, _plain(centre), time, reach=_plain(reach), radius=radius
        )

    def _marked(self, mark: Mark, now: Frame) -> SceneObject:
        """The thing in a box, which is `hidden` unless the box is on the latest frame."""
        pixel = np.reshape(mark.box, (2, 2)).mean(axis=0) * self.first[mark.camera].rgb.shape[1::-1]
        position = self.position(pixel, 0.0) if mark.camera == self.camera else None
        time = now.time - (now.index - mark.frame) / self.robot.rate
        sight: Sight = "seen" if mark.frame == now.index else "hidden"
        return SceneObject(_plain(pixel), mark.camera, _plain(position), time, sight=sight, box=mark.box)

    def _match(self, key: str, target: Target) -> Match | None:
        enough = _GLIMPSED if target.lights_up else _FOUND
        if key not in self._matches and self.background is not None:
            self._matches[key] = next((m for m in find(target, self.background) if m.score > enough), None)
        return self._matches.get(key)

    def _relocate(self, key: str, frames: Sequence[Frame]) -> None:
        """Look for a target's picture again, since things get moved. The background follows it."""
        target, background = self.targets.get(key), self.background
        if (
            not target
            or target.picture is None
            or background is None
            or target.camera not in (None, self.camera)
        ):
            return
        known, seen_last = self._match(key, target), not frames
        for age, frame in enumerate(reversed(frames)):
            image = self.image(frame)
            if known and likeness(background[known.box], image[known.box]) > UNCHANGED:
                seen_last = age == 0
                break
            # The hand often hides it at the end, and has not come yet at the start.
            if age in (0, len(frames) - 1) and (moved := find_moved(target, known, background, image)):
                for place in filter(None, (known, moved)):
                    background[place.box] = image[place.box]
                self._matches[key], seen_last = moved, age == 0
                break
        self._hidden = self._hidden - {key} if seen_last else self._hidden | {key}

    def _extend_trail(self, name: str | None, frames: Iterable[Frame]) -> None:
        """Note where, of all that has moved since the first image, the thing nearest a target is."""
        target = self.locate(name, tracked=False)
        if target is None or target.pixel is None:
            return
        trail = self.trails.setdefault(str(name), [])
        for frame in frames:
            if (not trail or frame.time >= trail[-1].time + _TRAIL_SPACING) and frame.shows(self.camera):
                moved = moved_objects(
                    self.first[self.camera].rgb, self.image(frame), self.pixel(frame.position)
                )
                offsets = [_plain(self._offset(target, pixel)) for pixel in moved]
                trail.append(Spot(frame.time, min(offsets, key=lambda offset: hypot(*offset), default=())))

    def _offset(self, target: SceneObject, pixel: Vector) -> Vector:
        position = self.position(pixel, target.position[2]) if target.position else None
        if position is None or target.position is None:
            return target.offset(pixel)
        return (position - target.position)[:2] / target.radius


def _plain(vector: Vector | None) -> Any:
    """As a tuple of Python's floats."""
    return None if vector is None else tuple(vector.tolist())


def _fold(name: str) -> str:
    return " ".join(name.lower().replace("_", " ").split()).removeprefix("the ")


def _loaded(given: TargetLike) -> Target:
    """The target with its picture in memory, so that a bad file is found before the arm moves."""
    target = Target.of(given)
    picture = target.picture
    if picture is None:
        return target
    try:
        file = Path(picture).read_bytes() if isinstance(picture, str | PathLike) else picture
        rgb = decode_image(file) if isinstance(file, bytes) else to_rgb(file)
    except (OSError, ObservationError) as cause:
        named = picture if isinstance(picture, str | PathLike) else "given"
        raise PlanError(f"Cannot use the target picture {named}: {cause}") from cause
    if min(rgb.shape[:2]) < 8:
        raise PlanError(f"A target picture must be at least 8 pixels each way, not {rgb.shape[1::-1]}.")
    return replace(target, picture=rgb)
