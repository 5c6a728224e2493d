"""Background subtraction for a fixed camera: the scene without its objects, and what stands out from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Image, Vector
from groundmem.perception.blobs import (
    CHANGED,
    IN_HAND,
    LARGEST,
    Components,
    Mask,
    contrast,
    difference,
    from_the_edge,
    grown,
    opened,
    resized,
)
from groundmem.perception.colours import Shades, hsv_of, only_shaded, shades_of

_COARSE, _WINDOW = 64, 25
"""The surface is the median of a window, in an image of so many pixels along its longer side."""
_SPREADS = 5
"""A pixel is not of the surface if it is off by so many times the surface's own median deviation."""
_LEAST, _MOST = (14, 14, 14, 28), (30, 30, 30, 75)
"""The limits of that, in levels of its three tints and its brightness."""
_CLUTTERED = 0.06
"""The share of an image that is not of the surface, from which it is more than some things on a table."""
_LEAST_CHANGE, _NOISES = 14, 3
"""A pixel has changed if it differs by so many levels, and so many times the image's median difference."""
_EXPOSURE = 0.04
"""The change of the whole image's brightness from which it is made up for."""
_OBJECT_CONTRAST = 0.65
"""The share of an object's surroundings that has another colour."""
_MOST_AT_FIRST, _MOST_GHOSTS = 64, 4
"""Patches that are tried in one image."""

_LONGEST = 320
"""Pixels. A larger image is shrunk to this."""
_UNRECOGNISED = 0.6
"""The share of an image that differs from the backdrop if the camera is covered or has been moved."""
_RELEARN = 1.0
"""Seconds after which it is taken to have been moved."""
_BLANK = 4
"""The standard deviation of an image that shows nothing."""


class Surface(NamedTuple):
    """What things stand on: the usual colour around each pixel, its tints, and how far a pixel may differ."""

    image: Image
    tints: Image
    tolerance: Image

    @classmethod
    def coarse(cls, image: Image) -> "Surface":
        """The table's colour and its spread, estimated on a shrunk image."""
        small = _shrunk(image)
        median = _median(small)
        spread = _median(cv2.absdiff(_tints(small), _tints(median))).astype(int)
        return cls(median, _tints(median), np.clip(_SPREADS * spread, _LEAST, _MOST).astype(np.uint8))

    @classmethod
    def of(cls, image: Image) -> "Surface":
        """The `coarse` estimate, at the image's own size."""
        return cls(
            *(np.asarray(cv2.resize(part, image.shape[1::-1]), np.uint8) for part in cls.coarse(image))
        )

    def differs(self, image: Image) -> Mask:
        """Where an image does not show it."""
        within = cv2.subtract(cv2.absdiff(_tints(image), self.tints), self.tolerance)
        return np.asarray(within.view(np.uint32)[..., 0] > 0)

    def at(self, pixels: NDArray[np.intp]) -> "Surface":
        """Those of its flattened pixels, as one row."""
        return Surface(*(_row_of(part, pixels) for part in self))


def is_cluttered(image: Image) -> bool:
    """Whether much of the image is unlike a plain surface."""
    return bool(Surface.coarse(image).differs(_shrunk(image)).mean() > _CLUTTERED)


def _row_of(image: Image, pixels: NDArray[np.intp]) -> Image:
    """These pixels, by their flat index, as an image of one row."""
    return image.reshape(-1, image.shape[2]).take(pixels, axis=0)[None]


@dataclass
class Foreground:
    """What one image shows in front of the backdrop."""

    image: Image
    hsv: Image
    shades: Shades
    arm: Mask
    """Whatever has one shade and reaches the image's edge."""

    @cached_property
    def patches(self) -> Components:
        """Its connected parts."""
        return Components.of(self.shades > 0)

    @cached_property
    def on_arm(self) -> set[int]:
        """The `patches` that touch the arm."""
        return set(np.flatnonzero(np.bincount(self.patches.labels[self.arm])).tolist())


@dataclass
class Backdrop:
    """The first image, with the surface around its objects painted over them until it has been seen."""

    image: Image
    surface: Surface
    unsure: Mask
    """Where the first image showed something other than the surface, and no later one has."""
    fixtures: Shades
    """Of what reached into the first image from its edge, such as the arm and its base."""

    @classmethod
    def of(cls, first: Image) -> "Backdrop":
        """The scene without its objects, as far as the first image shows it."""
        surface = Surface.of(first)
        unlike = surface.differs(first)
        shades = shades_of(hsv_of(first), opened(unlike))
        reaching = from_the_edge(shades)
        free, painted = Components.of((shades > 0) & ~reaching), first.copy()
        for near, patch in map(free.around, free.largest(_MOST_AT_FIRST)):
            if contrast(first[near], patch) > _OBJECT_CONTRAST:  # The others are corners of some surface.
                whole = grown(patch, 1) & unlike[near]
                painted[near][whole] = surface.image[near][whole]
        labels, boxes = Components.of(reaching)
        fixtures = shades * reaching * (np.array(boxes)[:, 4] < 2 * LARGEST * labels.size).take(labels)
        return cls(painted, surface, grown(shades > 0, 1), fixtures)

    def subtract(self, image: Image) -> Foreground:
        """What stands out in an image. Where it shows the surface for the first time, that is learned."""
        gain = _median_value((self.image[::16, ::16, 1] + 1.0) / (image[::16, ::16, 1] + 1.0))
        if _EXPOSURE < abs(gain - 1) < 1:
            image = np.asarray(cv2.convertScaleAbs(image, alpha=gain), np.uint8)
        levels, hsv = difference(image, self.image), hsv_of(image)
        differs = levels > min(_LEAST_CHANGE + _NOISES * int(_median_value(levels[::16, ::16])), CHANGED)
        if (doubtful := np.flatnonzero(differs & self.unsure)).size:
            shows = ~self.surface.at(doubtful).differs(_row_of(image, doubtful))[0]
            bare = np.unravel_index(doubtful[shows], differs.shape)
            self.image[bare], self._hsv[bare] = image[bare], hsv[bare]
            self.unsure[bare] = differs[bare] = False
        shades = shades_of(hsv, opened(differs & ~only_shaded(hsv, self._hsv)))
        # The arm does not differ from the backdrop where it stood at first, but it is joined through there.
        joined = shades + self.fixtures * (self.unsure & (shades == 0))
        return Foreground(image, hsv, shades, from_the_edge(joined) & (shades > 0))

    def absorb(self, novel: Components, seen: Foreground) -> list[int]:
        """Learn the patches that are only the surface where something used to be, and return them."""
        ghosts = []
        for label in novel.largest(_MOST_GHOSTS):
            near, patch = novel.around(label)
            now = contrast(seen.image[near], patch)
            if now < _OBJECT_CONTRAST and now < contrast(self.image[near], patch):
                whole = patch | (grown(patch, 2) & (seen.shades[near] == 0))
                self.image[near][whole], self._hsv[near][whole] = (
                    seen.image[near][whole],
                    seen.hsv[near][whole],
                )
                ghosts.append(label)
        return ghosts

    @cached_property
    def _hsv(self) -> Image:
        return hsv_of(self.image)


def _shrunk(image: Image) -> Image:
    size = [max(_COARSE * side // max(image.shape[:2]), 1) for side in image.shape[1::-1]]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_NEAREST), np.uint8)


def _median(image: cv2.typing.MatLike) -> Image:
    half = _WINDOW // 2
    mirrored = cv2.copyMakeBorder(image, half, half, half, half, cv2.BORDER_REFLECT)
    return np.ascontiguousarray(cv2.medianBlur(mirrored, _WINDOW)[half:-half, half:-half], np.uint8)


def _tints(image: Image) -> Image:
    """Each channel's share of the light, which shading and grain leave alone, and the brightness."""
    channels = [channel + np.float32(10) for channel in cv2.split(image)]  # Or the dark would be all noise.
    total = sum(channels[1:], channels[0])
    parts = [*(255 * channel / total for channel in channels), total / 3 - 10]
    return np.asarray(cv2.merge([part.astype(np.uint8) for part in parts]), np.uint8)


def _median_value(values: cv2.typing.MatLike) -> float:
    return float(np.partition(values, values.size // 2, axis=None)[values.size // 2])


@dataclass
class FixedCamera:
    """One camera's images, at the size at which they are worked on."""

    first: Image
    size: tuple[int, int]
    """The width and height of the camera's latest image."""
    backdrop: Backdrop
    upset_since: float | None = None
    last: Foreground | None = field(default=None, repr=False)

    @classmethod
    def of(cls, image: Image) -> "FixedCamera | None":
        """None for an image that shows nothing."""
        size, scale = (image.shape[1], len(image)), max(max(image.shape[:2]) / _LONGEST, 1)
        first = resized(image, *(max(round(side / scale), 1) for side in size))
        return cls(first, size, Backdrop.of(first)) if first[::4, ::4].std() > _BLANK else None

    def subtract(self, image: Image, time: float, carrying: Vector | None) -> Foreground | None:
        """None if the camera shows something else altogether. `carrying` is the pixel of a full hand."""
        self.size, image = (image.shape[1], len(image)), resized(image, *self.first.shape[1::-1])
        seen = self.backdrop.subtract(image)
        if np.count_nonzero(seen.shades) > _UNRECOGNISED * seen.shades.size:
            self.upset_since = time if self.upset_since is None else self.upset_since
            if time - self.upset_since > _RELEARN and image.std() > _BLANK:
                self.backdrop = Backdrop.of(image)
            return None
        self.upset_since = None
        if carrying is not None:
            near = np.zeros_like(seen.shades)
            cv2.circle(near, carrying.round().astype(int).tolist(), round(IN_HAND * near.shape[1]), (1,), -1)
            seen.arm |= (near > 0) & (seen.shades > 0)
        return seen

    def scene_changed(self, seen: Foreground | None) -> bool:
        """Whether anything but the arm has changed since the last look."""
        if seen is None or self.last is None:
            return seen is not self.last
        return bool(opened((seen.shades != self.last.shades) & ~grown(seen.arm | self.last.arm, 2)).any())


def tip_of(seen: Foreground) -> Vector | None:
    """The pixel of the arm that is furthest from where it enters the image."""
    rows, columns = np.nonzero(arm := seen.arm[::2, ::2])
    at_edge = (rows == 0) | (columns == 0) | (rows == len(arm) - 1) | (columns == arm.shape[1] - 1)
    if not at_edge.any():
        return None
    furthest = np.hypot(rows - rows[at_edge].mean(), columns - columns[at_edge].mean()).argmax()
    return np.array([2 * columns[furthest], 2 * rows[furthest]], float)
