"""Keeping each object's identity from one image to the next."""

from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np

from groundmem.frame import Vector
from groundmem.perception.objects.backdrop import LARGEST, Backdrop, Foreground
from groundmem.perception.objects.fitting import BARE, fit, shares, sight
from groundmem.perception.objects.novelty import Newcomer, newcomers, surrounded, unexplained
from groundmem.perception.objects.outline import Outline, window
from groundmem.perception.objects.tracked import TrackedObject

MAX_OBJECTS = 48
"""Beyond this, those that have been unseen for longest are forgotten."""
_SLOW = 0.08
"""A step of fewer of its own sizes is no movement."""
_NEAR = 2.0
"""In an object's own sizes."""
_RESIZED = 2.5
"""The factor by which an object's area may change while it is not seen whole."""
_COVERED = 0.6
"""The share of a hidden object's place that its cover must take up."""


@dataclass
class Tracker:
    objects: list[TrackedObject] = field(default_factory=list)
    count: int = 0
    """How many there have been."""
    time: float = 0.0

    def update(self, seen: Foreground, backdrop: Backdrop, time: float) -> list[TrackedObject]:
        """Take the next image. Returns the objects that have just been marked."""
        elapsed, self.time = max(time - self.time, 1e-3), time
        self._follow(seen, elapsed)
        self._merge_doubles()
        for thing in self._showing:
            self._refresh(thing, seen)
        novel = backdrop.absorb(unexplained(self._showing, seen), seen)
        was_marked = [thing for thing in self.objects if thing.marked]
        for thing in self._showing:
            thing.marked = surrounded(thing, novel, seen)
        self._admit(newcomers(novel, self._showing, seen), seen)
        for thing in self._showing:
            thing.seen_at, thing.time = thing.centre, time
        for thing in self.objects:
            if thing.sight == "hidden" and thing.cover is None and not thing.carried:
                self._find_cover(thing, seen)
        self.carry_along()
        return [thing for thing in self.objects if thing.marked and thing not in was_marked]

    def carry_along(self) -> None:
        """Move what is covered with its cover."""
        for thing in sorted((t for t in self.objects if t.cover), key=lambda t: len(t.covers)):
            thing.centre = thing.covers[0].centre + thing.offset

    def first_at(self, pixel: Vector) -> TrackedObject | None:
        """The earliest object that was found at a pixel."""
        return next((t for t in self.objects if np.hypot(*(t.found_at - pixel)) < t.outline.size), None)

    @property
    def _showing(self) -> list[TrackedObject]:
        return [thing for thing in self.objects if thing.sight == "seen"]

    def _follow(self, seen: Foreground, elapsed: float) -> None:
        free = [thing for thing in self.objects if thing.cover is None and not thing.carried]
        before: dict[TrackedObject, Vector] = {}
        for thing in free:
            own, bare = shares(thing.outline, thing.centre, seen)
            if thing.sight != "gone" and (bare > BARE or thing.velocity.any()):
                before[thing], thing.centre = thing.centre, thing.centre + thing.velocity * elapsed
            else:
                thing.sight = "gone" if thing.sight == "gone" else sight(own, bare)
        expected = {thing: thing.centre for thing in before}
        present = [thing for thing in free if thing.sight != "gone"]
        # A second round lets each take what the others have turned out to leave.
        for thing in [*before] * min(len(before), 2):
            thing.centre = fit(thing.outline, expected[thing], [t for t in present if t is not thing], seen)
        _uncross(expected)
        for thing, start in before.items():
            thing.sight = sight(*shares(thing.outline, thing.centre, seen))
            # Fitting puts it somewhere. What stood still has not leapt behind another, or out from there.
            leapt = not thing.velocity.any() and thing.distance(start) > thing.outline.size / 2
            if leapt and any(
                t is not thing and t.distance(thing.centre) < thing.outline.size / 2 for t in present
            ):
                thing.sight = "gone"
            if thing.sight == "gone":
                thing.centre = start
            moving = thing.distance(start) > max(_SLOW * thing.outline.size, 1)
            thing.velocity = (thing.centre - start) / elapsed * moving

    def _merge_doubles(self) -> None:
        """Two that look the same and rest in one place are one, of which a part was once taken for new."""
        resting = [thing for thing in self._showing if not thing.velocity.any()]
        for older, newer in combinations(resting, 2):
            near = older.distance(newer.centre) < max(older.outline.size, newer.outline.size) / 2
            if near and older.outline.resembles(newer.outline) and {older, newer} <= {*self.objects}:
                older.outline, older.centre = max(
                    ((t.outline, t.centre) for t in (older, newer)), key=lambda o: o[0].area
                )
                self._forget(newer, heir=older)

    def _refresh(self, thing: TrackedObject, seen: Foreground) -> None:
        """Take the outline anew where the object stands by itself, since it turns and comes nearer."""
        outline, (labels, stats) = thing.outline, seen.patches
        label = outline.under(labels, thing.centre)[outline.mask].max()
        left, top, width, height, area = stats[label]
        if not label or seen.on_arm[label] or area > LARGEST * labels.size:
            return
        if not 0.05 < abs(np.log(area / outline.area)) < np.log(_RESIZED):
            return
        pixels = window(labels, np.array([left, top]), (height, width)) == label
        new, centre = Outline.cut(pixels, np.array([left, top]), seen)
        near = (t for t in self.objects if t is not thing and t.sight != "gone" and thing not in t.covers)
        alone = not any(t.distance(centre) < (max(width, height) + t.outline.size) / 2 for t in near)
        if alone and new.shades[outline.own].sum() > outline.shades[outline.own].sum() - 0.1:
            thing.outline, thing.centre = new, centre

    def _admit(self, found: list[Newcomer], seen: Foreground) -> None:
        """Each is the nearest missing object that looks like it, or else a new one."""
        missing = [thing for thing in self.objects if thing.sight != "seen" and not thing.carried]
        alike = [(new, t) for new, t in product(found, missing) if t.outline.resembles(new.outline)]
        glimpses = {new for new, thing in alike if new.outline.area * _RESIZED < thing.outline.area}
        for new, thing in sorted(alike, key=lambda pair: _surprise(*pair)):
            same_size = abs(np.log(new.outline.area / thing.outline.area)) < np.log(_RESIZED)
            # What is only behind the arm is still there.
            may_have_moved = (
                thing.sight == "gone" or thing.cover or _surprise(new, thing) < _NEAR * thing.outline.size
            )
            if same_size and may_have_moved and new in found and thing.sight != "seen":
                found.remove(new)
                thing.centre = fit(thing.outline, new.centre, self._showing, seen)
                thing.sight, thing.cover, thing.velocity = "seen", None, np.zeros(2)
        for new in found:
            if not (new.on_arm or (new in glimpses and _is_near(new, alike))):
                self.count, places = self.count + 1, (new.centre, new.centre, new.centre)
                self.objects.append(TrackedObject(self.count, new.outline, *places, self.time))
        while len(self.objects) > MAX_OBJECTS:
            self._forget(min(self.objects, key=lambda t: (t.sight != "gone", -t.number)))

    def _forget(self, thing: TrackedObject, heir: TrackedObject | None = None) -> None:
        self.objects.remove(thing)
        for other in self.objects:
            other.cover = heir if other.cover is thing else other.cover

    def _find_cover(self, thing: TrackedObject, seen: Foreground) -> None:
        def share(other: TrackedObject) -> float:
            place = np.zeros_like(thing.outline.mask)
            other.outline.paint(place, thing.outline.corner(thing.centre), other.centre, rim=True)
            return float((place & ~thing.outline.under(seen.arm, thing.centre))[thing.outline.mask].mean())

        over = [other for other in self._showing if other.holds(thing.centre)]
        over = [other for other in over if other.outline.area > _COVERED * thing.outline.area]
        if over and share(cover := max(over, key=share)) > _COVERED:
            thing.cover, thing.offset, thing.velocity = cover, thing.centre - cover.centre, np.zeros(2)


def _uncross(expected: dict[TrackedObject, Vector]) -> None:
    """Of two that look the same, each is the one that moved more as it was expected to."""
    for one, other in combinations(expected, 2):
        kept = one.distance(expected[one]) ** 2 + other.distance(expected[other]) ** 2
        swapped = one.distance(expected[other]) ** 2 + other.distance(expected[one]) ** 2
        if swapped < kept and one.outline.resembles(other.outline):
            one.centre, other.centre = other.centre, one.centre


def _surprise(new: Newcomer, thing: TrackedObject) -> float:
    """A cover may have taken the object along, or only passed over it."""
    return min(thing.distance(new.centre), float(np.hypot(*(thing.seen_at - new.centre))))


def _is_near(new: Newcomer, alike: list[tuple[Newcomer, TrackedObject]]) -> bool:
    return any(other is new and _surprise(new, thing) < _NEAR * thing.outline.size for other, thing in alike)
