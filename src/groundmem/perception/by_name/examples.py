"""What a name looks like on this robot, from pictures of the thing. Words cannot tell two tins apart."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from groundmem.frame import Image
from groundmem.models.detector import Floats
from groundmem.perception.by_name.palette import agreement, lab_of, palette

Pictures = Callable[[str], Sequence[Sequence[Image]]]
"""Gives the close crops of a named thing, in a group for each source, such as an episode."""

_SIDE, _THUMBNAIL = 24, 12
"""Pixels across a crop for its palette, and for its pattern."""
_RECOLOURED, _REPATTERNED = 20.0, 0.15
"""The logits that a crop loses for having no colour in common, and for each unit of CIELAB a pixel."""


class Look(NamedTuple):
    """A crop's colours, and roughly how they are laid out."""

    palette: Floats
    thumbnail: Floats

    @classmethod
    def of(cls, crop: Image) -> "Look":
        """From an RGB crop of any size."""
        lab = lab_of(np.asarray(cv2.resize(crop, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)))
        bell = np.hanning(_SIDE)  # The corners of a box show the background.
        thumbnail = cv2.resize(lab, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
        return cls(palette(lab, np.outer(bell, bell)), np.asarray(thumbnail))

    def resemblance(self, other: "Look") -> float:
        """A logit on the scale of `Thing.score`: 1 for the same crop."""
        distance = np.linalg.norm(self.thumbnail - other.thumbnail, axis=2).mean()
        return float(1 - _RECOLOURED * (1 - agreement(self.palette, other.palette)) - _REPATTERNED * distance)


class Examples:
    """The known looks of one name. It is false if there are none."""

    def __init__(self, groups: Sequence[Sequence[Image]]) -> None:
        self._groups = [[Look.of(crop) for crop in group] for group in groups if group]

    def __bool__(self) -> bool:
        return bool(self._groups)

    def score(self, crop: Image) -> float:
        """A logit that a crop shows this thing. The median outvotes a source that showed another."""
        look = Look.of(crop)
        return float(np.median([max(map(look.resemblance, group)) for group in self._groups]))
