"""One camera's image of one frame, with the things that a detector finds in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from groundmem.frame import Image, Mark, crop, evenly
from groundmem.models.detector import Detector, Floats
from groundmem.perception.blobs import Mask
from groundmem.perception.by_name import boxes
from groundmem.perception.by_name.edges import Edges
from groundmem.perception.by_name.palette import agreement, belongs, lab_of, palette, shrunk
from groundmem.perception.by_name.phrase import EVERYDAY, Phrase
from groundmem.perception.colours import colour_strength

_ROBOT = ("robot arm", "robot gripper")
_ROBOTIC = -0.7
"""The fit of one of those names from which a thing may be a part of the robot."""
_ANYTHING = "toy"
"""It fits any small thing, so it tells that there is one, and not which."""
_THINGS, _SAME_THING = 40, 0.65
"""How many boxes of an image are kept, and the overlap from which two are one."""
FOUND = -3.5
"""The score from which a thing may be what a name says."""
_OWN = 0.65
"""The chance from which a pixel of a box is taken for the thing's, and not the background's."""
_SAMPLED = 500
"""The most pixels from which a thing's colour is named."""
_FIT = 0.5
"""The weight of how well a name fits a thing, beside how well the thing fits the name."""
_SYNONYM = 0.5
"""The logit that a thing loses for fitting only another word for the name."""
_COLOURED, _MISCOLOURED = 0.2, 3.0
"""The share of a thing that gives it its colour, and the logit that it loses with none of that colour."""


@dataclass(frozen=True, eq=False)
class Thing:
    """A box in a photo. Scores are logits that can be compared between photos."""

    photo: "Photo"
    box: Floats
    salience: float = 0.0
    """0 for the plainest things of its photo, and below that for a doubtful box."""
    fits: dict[str, float] = field(default_factory=dict)
    """By name, the lead over the best everyday name for this thing. Empty if no detector found it."""
    look: Floats | float = 0.0
    """Its scores under the everyday names, as a unit vector. One thing has much the same in any photo."""

    def likeness(self, other: "Thing") -> float:
        """1 for things that the detector cannot tell apart, and about 0 for two at random."""
        return float(np.dot(self.look, other.look))

    def score(self, name: Phrase) -> float:
        """That this is the thing of that name."""
        return self.salience + self.fit(name)

    def fit(self, name: Phrase) -> float:
        """How well the name suits it: about 0 or more if no other name is better."""
        colour = max(map(self.share_of, name.colours), default=1.0)
        fit = max([self.fits[name.words], *(self.fits[other] - _SYNONYM for other in name.synonyms)])
        return (1 + _FIT) * fit - _MISCOLOURED * max(1 - (colour / _COLOURED) ** 0.5, 0)

    def share_of(self, colour: str) -> float:
        """How much of it has a named colour, from 0 to 1."""
        return colour_strength(self._hsv, colour)

    def is_robot(self, rather_than: Phrase) -> bool:
        """Whether a name for the robot suits it, and better than this one."""
        return max(self.fits[name] for name in _ROBOT) > max(_ROBOTIC, self.fits[rather_than.words])

    @property
    def crop(self) -> Image:
        """Its part of the image, at full size."""
        return crop(self.photo.image, self.box.tolist())

    @cached_property
    def pixels(self) -> Mask:
        """Its box, as a mask of the shrunk image."""
        return boxes.inside(self.box, self.photo.lab.shape)

    @cached_property
    def surroundings(self) -> Mask:
        """A band around its box."""
        return boxes.inside(boxes.grown(self.box, 1.4, 0.01), self.pixels.shape) & ~self.pixels

    @cached_property
    def figure(self) -> Mask:
        """The pixels of the box whose colours are its own, and not those around it."""
        lab = self.photo.lab
        own = belongs(lab[self.pixels], palette(lab[self.pixels]), palette(lab[self.surroundings])) > _OWN
        figure = self.pixels.copy()
        figure[self.pixels] = own if own.mean() > 0.1 else True
        return figure

    @cached_property
    def palette(self) -> Floats:
        """The colours of its `figure`."""
        return palette(self.photo.lab[self.figure])

    @cached_property
    def blending(self) -> float:
        """1 for a box on a bare surface, whose colours go on beyond it. A thing's is far less."""
        return agreement(palette(self.photo.lab[self.pixels]), palette(self.photo.lab[self.surroundings]))

    @cached_property
    def _hsv(self) -> Image:
        """A sample of its own pixels."""
        own = self.photo.hsv[self.figure]
        return own[:: len(own) // _SAMPLED + 1]

    def mark(self, label: str) -> Mark:
        """For showing it to people."""
        left, top, right, bottom = (round(side, 3) for side in self.box.tolist())
        return Mark(label, self.photo.camera, self.photo.index, (left, top, right, bottom))


@dataclass(frozen=True, eq=False)
class Photo:
    """The detector runs only if `things` is read."""

    camera: str
    index: int
    """Of its frame."""
    image: Image
    detector: Detector
    names: Sequence[str]
    """Those that are wanted, in the words that the detector is given."""

    @cached_property
    def lab(self) -> Floats:
        """The shrunk image in CIELAB."""
        return lab_of(shrunk(self.image))

    @cached_property
    def hsv(self) -> Image:
        """The shrunk image in HSV."""
        return np.asarray(cv2.cvtColor(shrunk(self.image), cv2.COLOR_RGB2HSV))

    @cached_property
    def edges(self) -> Edges:
        """Those of the shrunk image."""
        return Edges.of(self.lab)

    @cached_property
    def things(self) -> list[Thing]:
        """The detector's best boxes, without near copies."""
        asked = [*self.names, *_ROBOT]
        found = self.detector.detect(self.image, [*asked, *EVERYDAY, _ANYTHING])
        wanted, everyday = found.scores[:, : len(asked)], found.scores[:, len(self.names) : -1].max(axis=1)
        plainness = np.maximum(everyday, found.scores[:, -1])
        rank = np.maximum(plainness, wanted[:, : len(self.names)].max(axis=1, initial=-np.inf) + 1)
        rows = boxes.distinct(found.boxes, rank, _SAME_THING, _THINGS)
        # All of an image's logits rise and fall together, so they count from those of its plainest things.
        level = np.sort(everyday[rows])[-4:].mean() if rows else 0
        looks = found.scores[rows, len(self.names) :]
        looks = looks - looks.mean(axis=1, keepdims=True)
        looks = looks / np.linalg.norm(looks, axis=1, keepdims=True)
        fits = [dict(zip(asked, (wanted[row] - everyday[row]).tolist(), strict=True)) for row in rows]
        return [
            Thing(self, found.boxes[row], float(everyday[row] - level), fit, look)
            for row, fit, look in zip(rows, fits, looks, strict=True)
        ]


def thinned(photos: Sequence[Photo], at_most: int) -> list[Photo]:
    """Evenly spread over their frames, the first and last among them."""
    return [photos[place] for place in evenly([photo.index for photo in photos], at_most)]
