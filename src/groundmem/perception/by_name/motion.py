"""What became of the things in a fixed camera's first photo: whether each left its place, and where it went.

There are three sources. Pixels that have changed to a thing's colours are exact, but any thing may have those
colours. Patch features know a thing unless it has turned. The detector misses what is half hidden.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.models.detector import Floats
from groundmem.perception.by_name import boxes, palette, relations
from groundmem.perception.by_name.naming import Things
from groundmem.perception.by_name.photo import Photo
from groundmem.perception.by_name.weights import softmax

_GRID = (56, 40)
POINTS = boxes.centres_of_cells(_GRID[::-1])
"""The x and y at which every map here has a value, as fractions of the image."""
_NEAR_THE_END = 0.8
"""How far through the photos lies the one that is heard beside the last, where the arm may hide a thing."""
_GLIMPSE = 0.2
"""The share of a thing that counts as half a sighting. Only so much may show over the rim of a bowl."""
_TEMPERATURE = 0.03
"""Of the softmax over a patch's matches."""


@dataclass(frozen=True)
class Motion:
    """The photos are oldest first, and `things` are those of the first."""

    things: Things
    photos: Sequence[Photo]
    late: int
    """The last so many photos tell whether a thing is still in its place, as the arm may hide it in one."""

    @cached_property
    def departure(self) -> Floats:
        """For each thing, about 1 if it has left its place, and 0 or less if it stayed or is the arm."""
        figures, late = self.things.figures, self._changed[-self.late :]
        changed = np.array([min(one.pixels(mask).mean() for mask in late) for one in figures])
        return self.things.hint((changed + self._bare_shares) / 2)

    @cached_property
    def arrival(self) -> Floats:
        """For each thing, about 1 if something other than the arm has come to lie in its box."""
        new = _map(self._changed[-1]) * (1 - _map(self.photos[-1].arm))
        amounts = np.array([new @ relations.inside(POINTS, box, 0.03) for box in self.things.boxes])
        return self.things.hint(np.tanh(amounts / 8) * (1 - self._bare_shares))

    def last_box(self, box: Floats) -> Floats:
        """Where one of the things is in the last photo. A target may have been pushed aside."""
        row = self._row(box)
        end = self.track(box).end if self._bare_shares[row] > 0.5 else box
        return end if np.isfinite(end).all() else box

    def track(self, box: Floats) -> "Track":
        """Follow one of the things."""
        row, first = self._row(box), self.photos[0]
        figure, shape = self.things.figures[row], first.arm.shape
        rest = 1.5 * (self._arm_palette + palette.of_bins(first.bins))
        own = (figure.palette / (figure.palette + rest + 1e-4)) ** 2
        size, half = figure.size / first.bins.size * len(POINTS) + 0.5, len(self.photos) // 2
        later = zip(self.photos[half:], self._changed[half:], strict=True)
        colours = np.array([_map(own[photo.bins] * changed) for photo, changed in later]) / size
        (whole, core), (back, forth) = (
            boxes.cells(np.array([box, boxes.grown(box, 0.7)]), shape),
            self._matches,
        )
        mutual = (back @ (whole / whole.max())) * (forth @ (core / core.sum()))
        patches = _map(mutual.reshape(shape) * len(whole) / len(POINTS))
        alike = max(boxes.mean_within(first.likeness(one), box) for one in self._last_two)
        unchanged = 2 * (float(alike) - 0.7)
        return Track(box, colours, patches, self._last_things[0], self._among_last(row), unchanged)

    def _among_last(self, row: int) -> Floats:
        """The probability that a thing is each of `_last_things`."""
        things, (found, figures, new) = self.things, self._last_things
        if not len(found):
            return np.zeros(0, np.float32)
        box = things.boxes[row]
        alike = self.photos[-1].looks(found) @ things.photo.looks(box[None])[0]
        coloured = np.array([palette.agreement(things.figures[row].palette, one.palette) for one in figures])
        resized = np.abs(np.log(boxes.area(found) / boxes.area(box)))
        plausible = np.maximum(new, boxes.overlap(found, box))  # It has either come there, or stayed.
        logits = 20 * (alike - 0.8) + 4 * (coloured - 0.6) - 0.7 * resized + 4 * (plausible - 0.6)
        return softmax(np.append(logits, 0))[:-1]

    @cached_property
    def _last_things(self) -> tuple[Floats, list[palette.Figure], Floats]:
        """The last photo's things that may be the object: their boxes, their pixels, and how new each is."""
        things = Things(self.photos[-1], self.things.names)
        if not len(things.boxes):
            return things.boxes, [], things.boxes[:, 0]
        new = np.array([one.pixels(self._changed[-1]).mean() for one in things.figures])
        blending = np.array([palette.agreement(one.palette, one.around) for one in things.figures])
        rows = things.shortlist(things.names[0], things.hint(new * (1.3 - blending)))
        return things.boxes[rows], [things.figures[row] for row in rows], new[rows]

    def _row(self, box: Floats) -> int:
        return int(np.abs(self.things.boxes - box).sum(axis=1).argmin())

    @property
    def _last_two(self) -> tuple[Photo, Photo]:
        return self.photos[round(_NEAR_THE_END * (len(self.photos) - 1))], self.photos[-1]

    @cached_property
    def _changed(self) -> NDArray[np.bool_]:
        return np.array([palette.differs(photo.lab, self.photos[0].lab) for photo in self.photos])

    @cached_property
    def _bare_shares(self) -> Floats:
        """For each thing, how much of its place shows the surface around it, in the best late photo."""
        late = list(zip(self.photos, self._changed, strict=True))[-self.late :]
        shares = []
        for one in self.things.figures:
            surface = one.around / (one.around + 0.5 * one.palette + 0.3 * self._arm_palette + 1e-4)
            shares.append(
                max((surface[one.pixels(p.bins)] * one.pixels(changed)).mean() for p, changed in late)
            )
        return np.array(shares)

    @cached_property
    def _arm_palette(self) -> Floats:
        photos, size = (self.photos[0], *self._last_two), self.photos[0].bins.shape[::-1]
        return palette.of_bins(
            np.concatenate([photo.bins[cv2.resize(photo.arm, size) > 0.6] for photo in photos])
        )

    @cached_property
    def _matches(self) -> tuple[Floats, Floats]:
        """(the last photo's patches, the first's): where each came from, and where each went."""
        likeness = self.photos[-1].descriptors @ self.photos[0].descriptors.T / np.float32(_TEMPERATURE)
        return softmax(likeness, 1), softmax(likeness, 0)


@dataclass(frozen=True)
class Track:
    """Where one thing shows later. A map sums to about 1 for a thing in full view."""

    box: Floats
    """Where it stood."""
    colours: Floats
    """A map for each of the later photos."""
    patches: Floats
    """A map of the last photo."""
    last_boxes: Floats
    among_last: Floats
    """The probability that it is the thing in each of those."""
    unchanged: float
    """How alike the place where it stood looks, at first and at the end."""

    def cues(self, there: Floats | None = None, over: Floats | None = None) -> dict[str, float]:
        """For a grasp, or for a place, from maps of where the thing is at that, and about to be."""
        home = relations.inside(POINTS, boxes.grown(self.box, 1.4, 0.01))
        cues = {"unchanged": self.unchanged, "found at home": self._found(home)}
        if there is None or over is None:
            return cues | {"found away": self._found(1 - home)}
        there = there * (1 - 0.8 * home)
        elsewhere = (1 - there) * (1 - home)
        cues["found there"], cues["seen there"] = self._found(there), _best(self._by_both, there)
        cues["seen elsewhere"] = _best(self._by_both, elsewhere)
        # Its way tells where it went only if it does not show in another place.
        unseen = 1 - max(self._found(elsewhere), cues["seen elsewhere"])
        return cues | {"came over": unseen * _best(self._on_the_way, over)}

    @property
    def end(self) -> Floats:
        """Its box in the last photo, or NaN if it does not show there."""
        if self.among_last.max(initial=0) > 0.5:
            return np.asarray(self.last_boxes[self.among_last.argmax()])
        sight = self._by_both + self._sightings(self.patches)
        shift = POINTS[sight.argmax()] - boxes.centre(self.box)
        return np.asarray(self.box + np.tile(shift, 2) + (0 if sight.max() > 0.5 else np.nan), np.float32)

    @cached_property
    def _on_the_way(self) -> Floats:
        return np.asarray(np.max([self._sightings(colours) for colours in self.colours], axis=0))

    @cached_property
    def _by_both(self) -> Floats:
        return self._sightings(np.sqrt(self.colours[-1] * self.patches))

    def _found(self, where: Floats) -> float:
        points = np.linalg.norm(boxes.centre(self.last_boxes)[:, None] - POINTS, axis=2).argmin(axis=1)
        return float(self.among_last @ where[points])

    def _sightings(self, amounts: Floats) -> Floats:
        """From 0 to 1 at each point where the thing may have its centre, and 0 at all others."""
        sides = ((self.box[2:] - self.box[:2]) * _GRID).clip(2, 12)
        smooth = cv2.GaussianBlur(amounts.reshape(_GRID[::-1]), (0, 0), sides[0] / 2.5, sigmaY=sides[1] / 2.5)
        peaks = smooth * (smooth >= cv2.dilate(smooth, np.ones((5, 5)))) * 2 * sides.prod()
        return np.asarray(peaks / (peaks + _GLIMPSE)).ravel()


def _best(sightings: Floats, where: Floats) -> float:
    return float((sightings * where).max())


def _map(values: NDArray[Any]) -> Floats:
    shrinking = cv2.INTER_AREA if values.shape[1] > _GRID[0] else cv2.INTER_LINEAR
    return np.asarray(
        cv2.resize(values.astype(np.float32), _GRID, interpolation=shrinking).ravel(), np.float32
    )
