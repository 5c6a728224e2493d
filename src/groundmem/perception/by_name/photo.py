"""One camera's image of one frame, and what three frozen models make of it."""

import logging
import os
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.errors import Error
from groundmem.frame import Image, Mark
from groundmem.models import owl
from groundmem.models.detector import Detector, Floats
from groundmem.models.dinov2 import PatchEncoder
from groundmem.models.siglip import Siglip
from groundmem.perception.by_name import boxes, palette
from groundmem.perception.by_name.weights import Weights, committed, sigmoid

NAMER, NAMER_SIDE = "google/siglip2-base-patch16-224", 160
EVERYDAY = Path(__file__).with_name("everyday_things.npy")
"""The namer's vectors for everyday_things.txt. A wanted name competes with those for each thing."""
_SHARPNESS = 112.0
"""The namer's logit for a cosine of 1."""
_WIDTH = 256
"""Pixels across an image when its colours are compared with another's."""
_COLOUR = 0.35
"""The weight of colour in the likeness of two patches."""
_CONTEXT, _LEAST_CROP = 1.25, 0.04
"""A crop is so much wider than its box, and at least this share of the image's width."""


class Models(NamedTuple):
    """The detector finds boxes, the namer says what is in one, and patches find it again in a later image."""

    detector: Detector
    namer: Siglip
    patches: PatchEncoder
    weights: Weights

    @classmethod
    def around(cls, detector: Detector) -> "Models":
        """With the default encoders, which are loaded once in a process."""
        return cls(detector, *_encoders(), committed())

    def text(self, words: str) -> Floats:
        """The namer's vector for a thing of this name."""
        return self.namer.encode_text(f"a photo of a {words}.")

    def fit(self, looks: Floats, words: str, holding: str | None = None) -> Floats:
        """For each look, a logit: about 0 if no everyday name suits it better, and -10 for another thing.

        `holding` names what may lie on the thing. The names that are nearest to that do not compete.
        """
        names = (
            _everyday() if holding is None else _everyday()[np.argsort(_everyday() @ self.text(holding))[:-5]]
        )
        return np.asarray(
            _SHARPNESS * looks @ self.text(words) - np.logaddexp.reduce(_SHARPNESS * looks @ names.T, axis=-1)
        )


@dataclass(frozen=True, eq=False)
class Photo:
    """Each model runs only when its answer is first read."""

    camera: str
    index: int
    """Of its frame."""
    image: Image
    models: Models
    _looks: dict[bytes, Floats] = field(default_factory=dict)

    @cached_property
    def small(self) -> Image:
        """The image at the size at which colours are compared."""
        return palette.shrunk(self.image, _WIDTH)

    @cached_property
    def lab(self) -> Floats:
        """That, in CIELAB."""
        return palette.lab_of(self.small)

    @cached_property
    def bins(self) -> NDArray[np.intp]:
        """Each pixel's place in a palette."""
        return palette.bins(self.lab)

    @cached_property
    def patches(self) -> Floats:
        """(rows, columns, features)."""
        return self.models.patches.encode(self.image)

    @cached_property
    def arm(self) -> Floats:
        """(rows, columns): the probability that a patch shows the robot."""
        *weights, bias = self.models.weights.arm
        return sigmoid(self.patches @ np.array(weights, np.float32) + np.float32(bias))

    @cached_property
    def descriptors(self) -> Floats:
        """A row a patch: its features and its colours, so that a dot product is their weighted likeness."""
        features = self.patches.reshape(self.arm.size, -1)
        colours = np.sqrt(palette.of_cells(self.lab, self.arm.shape))
        return np.hstack([(1 - _COLOUR) ** 0.5 * features, _COLOUR**0.5 * colours])

    def likeness(self, other: "Photo") -> Floats:
        """(rows, columns): each patch's cosine with the one in its place in another photo."""
        return np.asarray((self.patches * other.patches).sum(axis=2))

    def best_likeness(self, other: "Photo") -> Floats:
        """(rows, columns): each patch's cosine with the one most like it, anywhere in another photo."""
        return np.asarray(np.tensordot(self.patches, other.patches, (2, 2)).max(axis=(2, 3)))

    def looks(self, found: Floats) -> Floats:
        """The namer's vector for what shows in each of these boxes."""
        if new := {box.tobytes(): box for box in found if box.tobytes() not in self._looks}:
            vectors = self.models.namer.encode([self._crop(box) for box in new.values()])
            self._looks.update(zip(new, vectors, strict=True))
        return np.array([self._looks[box.tobytes()] for box in found])

    def patches_in(self, found: Floats) -> Floats:
        """For each box, the mean of the patches in its middle, as a unit vector."""
        sums = boxes.cells(boxes.grown(found, 0.7), self.arm.shape) @ self.patches.reshape(self.arm.size, -1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    def likeness_around(self, found: Floats, places: Floats) -> Floats:
        """(found, places): the cosine of each box with the most alike patch in the rest of a place."""
        alike = self.patches_in(found) @ self.patches.reshape(self.arm.size, -1).T
        apart = boxes.cells(boxes.grown(found, 1.3, 0.02), self.arm.shape) < 0.05
        return np.asarray(
            ((alike * apart)[:, None] * (boxes.cells(places, self.arm.shape) > 0.9)).max(axis=2)
        )

    def mark(self, label: str, box: Floats) -> Mark:
        """For showing a box to people."""
        left, top, right, bottom = (round(side, 3) for side in box.clip(0, 1).tolist())
        return Mark(label, self.camera, self.index, (left, top, right, bottom))

    def _crop(self, box: Floats) -> Image:
        size = np.array(self.image.shape[1::-1])
        sides = (box[2:] - box[:2]) * size * _CONTEXT
        sides = np.maximum(sides, max(0.7 * sides.max(), _LEAST_CROP * size[0], 2)).astype(int)
        return np.asarray(cv2.getRectSubPix(self.image, sides.tolist(), (boxes.centre(box) * size).tolist()))


def load_detector(wanted: bool | str) -> Detector | None:
    """The detector for a profile's `detector` setting, or None if it wants none.

    The environment variable GROUNDMEM_DETECTOR replaces the default, and "off" turns it off. If the default
    cannot be had, one warning says why. A model that was asked for by name must load, so that raises.
    """
    if wanted is True:
        wanted = os.environ.get("GROUNDMEM_DETECTOR") or True
    if wanted in (False, "off"):
        return None
    return _default_detector() if wanted is True else _named_detector(wanted)


@cache
def _named_detector(name: str) -> Detector:
    return Models.around(owl.OwlDetector(name)).detector  # No verdict should wait for the encoders to load.


@cache
def _default_detector() -> Detector | None:
    try:
        return _named_detector(owl.DEFAULT)
    except Error as error:
        logging.getLogger("groundmem").warning("Nothing can be found by its name. %s", error)
        return None


@cache
def _encoders() -> tuple[Siglip, PatchEncoder]:
    return Siglip(NAMER, side=NAMER_SIDE), PatchEncoder()


@cache
def _everyday() -> Floats:
    return np.asarray(np.load(EVERYDAY), np.float32)
