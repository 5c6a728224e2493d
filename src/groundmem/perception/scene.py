"""The scene of one episode: how the scene camera first saw it, and where its targets are now."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from groundmem.errors import ObservationError, PlanError
from groundmem.frame import Frame, Image, Picture, Vector, to_rgb
from groundmem.images import decode_image
from groundmem.models.detector import Detector
from groundmem.perception.by_name.examples import Pictures
from groundmem.perception.by_name.vision import UNNAMED, Vision
from groundmem.perception.objects.memory import ObjectMemory
from groundmem.perception.template_match import ALL_SIZES, SIMILAR_SIZES, Sighting, find, likeness
from groundmem.reference import parse_reference
from groundmem.robot import Robot, Target
from groundmem.robot.target import TargetLike

_FOUND, _GLIMPSED = 0.6, 0.4
"""The likeness that a sighting needs. Less will do for a target whose light will confirm it."""
_UNCHANGED = 0.7
_CLEARLY = 0.2
"""Of likeness."""
_METRES = 0.05
_WIDTHS = 0.05
"""The radius of a target that gives none: in metres, or in image widths for a pixel."""


@dataclass(frozen=True)
class Region:
    """A target, in the front image and in the world, as far as each is known."""

    pixel: Vector | None
    reach: Vector | None
    """Its half width and half height in pixels."""
    position: Vector | None
    radius: float
    confirmed: bool = True
    """False for a picture that was not seen in the latest frame, and so may have moved."""

    def radii(self, point: Vector) -> float:
        """How far beside its centre a point of the world lies."""
        assert self.position is not None
        return float(np.hypot(*(point - self.position)[:2])) / self.radius

    def outside(self, radii: float) -> str:
        """In words, how far beyond its edge something lies that is so many radii from its centre."""
        if self.position is None:
            return "just outside" if radii < 2 else "well outside"
        return f"{max(100 * (radii - 1) * self.radius, 1):.0f} cm outside"


class Spot(NamedTuple):
    """Where something was seen at one time."""

    time: float
    offset: tuple[float, ...]
    """x and y from a target's centre, in its radii, or a handle's position. Empty if nothing was seen."""


class Scene:
    """What perception knows of an episode: its targets, its objects, and what the detector has found."""

    def __init__(self, robot: Robot, targets: Mapping[str, TargetLike]) -> None:
        self.robot = robot
        self.targets = {_fold(name): _loaded(t) for name, t in {**robot.targets, **targets}.items()}
        self.vision: Vision | None = None
        """Finds what nobody pointed out, once `look_for` has given it a detector."""
        self.objects: ObjectMemory | None = None
        """Where the episode's objects are, if they are followed."""
        self.first: dict[str, Picture] = {}
        """Each camera's first picture."""
        self.trails: dict[str, list[Spot]] = {}
        """By target, where a moving object has been seen."""
        for name, target in self.targets.items():
            if target.camera not in (None, *robot.cameras):
                cameras = ", ".join(robot.cameras) or "none"
                raise PlanError(f"The {name} is seen by {target.camera!r}, but the cameras are: {cameras}.")
        self.camera = robot.scene_camera or ""
        self._front = robot.cameras.get(self.camera)
        self._background: Image | None = None
        self._sightings: dict[str, Sighting | None] = {}
        self._hidden: set[str] = set()

    def look_for(self, names: Iterable[str], detector: Detector, examples: Pictures | None = None) -> None:
        """Find these things by their names. A target of that name may give other words, or a picture."""
        targets = {name: self.target(name) or Target(text=name) for name in (*names, UNNAMED)}

        def pictures(name: str) -> Sequence[Sequence[Image]]:
            given = targets[name].picture
            return [[given]] if given is not None else examples(name) if examples else []

        plain = {name: (reference.name if (reference := parse_reference(name)) else name) for name in targets}
        words = {
            name: plain.get(target.text or name, target.text or name) for name, target in targets.items()
        }
        self.vision = Vision(detector, self.robot, words, pictures)

    def notice(self, frame: Frame) -> None:
        """Keep each camera's first usable image, and start the detector on the first frame."""
        if self.vision is not None and frame.pictures and not self.first:
            self.vision.prefetch(frame)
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
                fits += [max((seen.score for seen in _find(target, view)), default=0) for view in views]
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
        """One that was given, or else where the object memory has what a current reference means."""
        if (given := self.targets.get(_fold(name or ""))) is not None or self.objects is None:
            return given
        found = self.objects.where(name) if name and self.objects.is_current(name) else None
        if found is None or found.sight == "gone" or self.background is None:
            return None
        radius = found.box and (found.box[2] - found.box[0]) / 2 * self.background.shape[1]
        return Target(pixel=found.pixel, radius=radius, height=found.position[2] if found.position else 0.0)

    def locate(self, name: str) -> tuple[float, float, str | None] | None:
        """The x, y and colour of a named thing in the scene camera's image, without waiting for a model."""
        if _fold(name) in self.targets and (region := self.region(name)) and region.pixel is not None:
            return float(region.pixel[0]), float(region.pixel[1]), None
        found = self.objects and self.objects.where(name)
        return (*found.pixel, found.colour) if found and found.sight != "gone" else None

    def is_pointed_out(self, name: str | None) -> bool:
        """Whether a position, a pixel or a picture was given for this name."""
        return (target := self.target(name)) is not None and target.pointed_out

    def region(self, name: str | None) -> Region | None:
        """Where a target was last known to be."""
        target = self.target(name)
        if target is None or not target.pointed_out:
            return None
        radius = target.radius or _METRES
        if target.position is not None:
            position = np.array(target.position)
            pixel, edge = self.pixel(position), self.pixel(position + np.array([radius, radius, 0]))
            return Region(
                pixel, None if pixel is None or edge is None else abs(edge - pixel), position, radius
            )
        if self.background is None or target.camera not in (None, self.camera):
            return None
        if target.pixel is not None:
            reach = target.radius or _WIDTHS * self.background.shape[1]
            return self._seen(np.array(target.pixel), np.full(2, reach), target.height, None, True)
        sighting, confirmed = self._sighting(name, target), _fold(name or "") not in self._hidden
        return sighting and self._seen(
            sighting.centre, sighting.size / 2, target.height, target.radius, confirmed
        )

    def trail(self, name: str | None) -> list[Spot]:
        """Where the moving object nearest a target has been seen."""
        return [spot for spot in self.trails.get(str(name), ()) if spot.offset]

    def relocate(self, name: str | None, frames: Sequence[Frame]) -> None:
        """Look for a target's picture again, since things get moved. The background follows it."""
        target, background, key = self.target(name), self.background, _fold(name or "")
        if (
            target is None
            or target.picture is None
            or background is None
            or target.camera not in (None, self.camera)
        ):
            return
        known, seen_last = self._sighting(name, target), not frames
        for age, frame in enumerate(reversed(frames)):
            image = self.image(frame)
            if known and likeness(background[known.box], image[known.box]) > _UNCHANGED:
                seen_last = age == 0
                break
            # The hand often hides it at the end, and has not come yet at the start.
            if age in (0, len(frames) - 1) and (moved := _moved(target, known, background, image)):
                for place in filter(None, (known, moved)):
                    background[place.box] = image[place.box]
                self._sightings[key], seen_last = moved, age == 0
                break
        self._hidden = self._hidden - {key} if seen_last else self._hidden | {key}

    def _seen(
        self, pixel: Vector, reach: Vector, height: float, radius: float | None, confirmed: bool
    ) -> Region:
        centre, edge = self.position(pixel, height), self.position(pixel + reach * (1, 0), height)
        if radius is None and centre is not None and edge is not None:
            radius = float(np.linalg.norm(edge - centre))
        return Region(pixel, reach, centre, radius or _METRES, confirmed)

    def _sighting(self, name: str | None, target: Target) -> Sighting | None:
        key, enough = _fold(name or ""), _GLIMPSED if target.lights_up else _FOUND
        if key not in self._sightings and self.background is not None:
            self._sightings[key] = next((s for s in _find(target, self.background) if s.score > enough), None)
        return self._sightings.get(key)


def _find(target: Target, image: Image, sizes: Sequence[float] = ALL_SIZES) -> list[Sighting]:
    left, top, right, bottom = (np.array(target.within) * np.tile(image.shape[1::-1], 2)).round().astype(int)
    found = find(target.picture, image[top:bottom, left:right], sizes)
    return [seen._replace(left=seen.left + int(left), top=seen.top + int(top)) for seen in found]


def _moved(target: Target, known: Sighting | None, background: Image, image: Image) -> Sighting | None:
    """A sighting where there was none before. A look-alike that stood there all along is not it."""
    scale = known.width / target.picture.shape[1] if known else 1.0
    for seen in _find(target, image, [scale * size for size in (SIMILAR_SIZES if known else ALL_SIZES)]):
        shifted = known is None or np.abs((seen.centre - known.centre) / known.size).max() > 0.15
        if (
            seen.score > _UNCHANGED
            and shifted
            and likeness(background[seen.box], image[seen.box]) < _UNCHANGED
        ):
            return seen
    return None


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
