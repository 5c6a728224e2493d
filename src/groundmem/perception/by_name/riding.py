"""What rides with a camera on the hand: it stands still while the scene sweeps past."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from groundmem.models.detector import Floats
from groundmem.perception.blobs import Mask, grown
from groundmem.perception.by_name import boxes
from groundmem.perception.by_name.palette import differs, lab_of, shrunk
from groundmem.perception.by_name.photo import Photo

_WIDTH = 160
"""Pixels across an image here."""
_EDGE = 1.2
"""The change of colour from one pixel to the next that makes an edge."""
_ASKEW = 0.12
"""By how much the sum of their directions may fall short, for edges that count as parallel."""
_SWEPT = 0.04
"""The share of a view that must be edges which came or went, for the camera to have moved."""
_VIEWS = 3
"""From so many places the camera must have seen a thing stand still."""
_PATCHES = 8
"""How many patches make a thing."""
_SQUEEZE = 0.1
"""By how much the closing of the fingers may change a thing's patches."""
_OUTLINE = 0.15
"""What a still outline adds to a patch's lead. A small thing's patches change with what lies behind it."""


class Rider(NamedTuple):
    """What is likeliest to have ridden."""

    photo: Photo
    box: Floats
    lead: float
    """How much better its patches match the carry's earlier photos than anything that showed from afar."""


class _Sketch:
    """A photo's colours and edges, from the structure tensor of its CIELAB image."""

    def __init__(self, photo: Photo) -> None:
        self.photo, self.lab = photo, lab_of(shrunk(photo.image, _WIDTH))
        across, down = (cv2.Sobel(self.lab, cv2.CV_32F, x, y, scale=1 / 8) for x, y in ((1, 0), (0, 1)))
        tensor = np.stack([(across**2 - down**2).sum(axis=2), (2 * across * down).sum(axis=2)], axis=2)
        gradient = cv2.GaussianBlur(tensor, (3, 3), 0).view(np.complex64)[..., 0]
        self.edges = np.abs(gradient) > _EDGE**2
        self.direction = gradient * self.edges / (np.abs(gradient) + 1e-6)
        """On an edge, a unit number at twice its angle, so that either side may be the brighter."""


def rider(approach: Sequence[Photo], carry: Sequence[Photo]) -> Rider | None:
    """What has ridden with the camera since the fingers closed. None if that has not moved enough to tell."""
    sketches = [*map(_Sketch, carry)]
    # A thing looks different once it nears the place where it is put down, so the first half is tried too.
    sweeps = (_sweep(sketches[:count]) for count in (len(carry) // 2, len(carry)))
    found = (_riding(approach[0], approach[-1], sweep) for sweep in sweeps if len(sweep) == _VIEWS)
    return max(found, key=lambda one: one.lead, default=None)


def _riding(far: Photo, near: Photo, sweep: Sequence[_Sketch]) -> Rider:
    """The hand and a plain table stand still too, but they also showed from `far`.

    Shut fingers did not, but neither did they show in `near`, the last photo before they closed.
    """
    last, *earlier = sweep
    photo = last.photo
    still = 2 * np.min([photo.likeness(one.photo) for one in earlier], axis=0) - 1
    leads = np.minimum(still, photo.best_likeness(near) + _SQUEEZE) - photo.best_likeness(far)
    outline = _lasting(sweep) & ~np.any([differs(last.lab, one.lab) for one in earlier], axis=0)
    shares = cv2.resize(outline.astype(np.float32), leads.shape[::-1], interpolation=cv2.INTER_AREA)
    leads = cv2.blur(leads + _OUTLINE * np.minimum(2 * shares, 1), (2, 2))
    best = np.sort(leads, axis=None)[-_PATCHES:]
    points = boxes.centres_of_cells(leads.shape)[leads.ravel() >= min(best[0], best.mean() / 2)]
    return Rider(photo, np.quantile(points, [0.05, 0.95], axis=0).ravel().astype("f4"), float(best.mean()))


def _sweep(sketches: Sequence[_Sketch]) -> list[_Sketch]:
    """The last photo, and earlier ones that each show the scene elsewhere. Latest first."""
    chosen = list(sketches[-1:])
    for sketch in reversed(sketches[:-1]):
        if len(chosen) < _VIEWS and all(_moved(sketch, later) for later in reversed(chosen)):
            chosen.append(sketch)
    return chosen


def _moved(first: _Sketch, second: _Sketch) -> bool:
    passing = (first.edges | second.edges) & ~grown(_lasting([first, second]), 2)
    return bool((passing & grown(differs(first.lab, second.lab), 1)).mean() > _SWEPT)


def _lasting(sketches: Sequence[_Sketch]) -> Mask:
    """The edges that all have in the same place and direction."""
    return np.asarray(np.abs(np.sum([one.direction for one in sketches], axis=0)) > len(sketches) - _ASKEW)
