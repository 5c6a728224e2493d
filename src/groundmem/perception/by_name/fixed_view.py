"""What a camera that does not ride on the hand shows of a carry: what left its place, and what arrived."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from groundmem.perception.by_name import boxes
from groundmem.perception.by_name.arm import Arm, Change
from groundmem.perception.by_name.departure import is_moving, uncovered
from groundmem.perception.by_name.palette import agreement, belongs, palette
from groundmem.perception.by_name.photo import Photo, Thing, thinned
from groundmem.perception.by_name.view import Lineup, View

_LARGEST = 0.25
"""The share of an image that a carried thing may fill."""
_NAMED, _PLAIN = -3.0, -1.8
"""The score from which a thing may be the wanted one, and the salience that any other needs to count."""
_LEFT, _LEFT_PLAINLY = 0.55, 0.8
"""The share of a thing that must have given way to the surface behind it, and that leaves no doubt."""
_FOREIGN = 0.1
"""The chance of being the arm's below which a colour is plainly another thing's."""
_STAYED = 0.4
"""A thing has stayed if less than this share of it has changed."""
_STEADY, _RUNNER_UP = 4.0, 0.7
"""The logits that a thing gains for having lain still, and loses for each that has left more plainly."""
_NAMING = 0.8
"""The weight of the name, among things that have all left their places."""
_ARRIVED, _ARRIVED_PLAINLY = -5.2, -2.5
"""The logits from which a new thing is taken for the carried one, and from which there is no doubt."""


class Departure(NamedTuple):
    """A thing that may have left its place with the hand."""

    thing: Thing
    left: float
    """The share of it that has given way to the surface behind it."""
    moving: bool
    """It shows near its place, and is still on its way."""
    steady: float
    """From 0 to 1, how plainly it lay still during the approach, as an object does and the arm does not."""


class Arrival(NamedTuple):
    """The new thing that is most like one that left, if there is any."""

    thing: Thing | None
    score: float
    """A logit that it is the thing that left."""


_NO_ARRIVAL = Arrival(None, -np.inf)


@dataclass
class FixedView(View):
    """A thing has left if the surface behind it shows, and has arrived if it is new and looks the same."""

    arm: Arm
    from_above = False

    @cached_property
    def carried(self) -> Thing | None:
        return self._departed() if self._departures else self._emerged()

    def _departed(self) -> Thing | None:
        gone = sorted(self._departures, key=self._rank, reverse=True)
        rows = boxes.distinct(np.array([one.thing.box for one in gone]), -np.arange(len(gone)), 0.05, 3)
        rivals = [gone[row] for row in rows]
        if not self.after:
            return next((one.thing for one in rivals if one.moving or not self._lies_still(one.thing)), None)
        # What the arm hides may seem to have left too, but it arrives nowhere.
        arrivals = [max(self._arrival(one.thing, self.after[-1]).score, _ARRIVED) for one in rivals]
        scores = [arrivals[n] + _STEADY * one.steady - _RUNNER_UP * n for n, one in enumerate(rivals)]
        named = np.clip([one.thing.score(self.name) for one in rivals], _NAMED - 1, _NAMED + 2)
        return rivals[np.argmax(scores + _NAMING * named)].thing

    def _emerged(self) -> Thing | None:
        """What comes out of a drawer or from behind something shows only once it is carried."""
        photo = self.carry[-1]
        new = Change(photo, [*self.approach, self.carry[len(self.carry) // 2]])
        foreign = belongs(photo.lab, self.arm.palette, palette(photo.lab[new.mask])) < _FOREIGN
        things = [
            thing
            for thing in (photo.things if new.mask.any() else [])
            if thing.salience > _PLAIN and new.share_of(thing) > _LEFT and not self._is_arm(thing)
            if foreign[thing.figure].mean() > _LEFT
        ]
        return max(things, key=lambda thing: thing.score(self.name), default=None)

    @property
    def carried_plainly(self) -> bool:
        return any(min(one.left, one.steady) > _LEFT_PLAINLY for one in self._departures)

    @cached_property
    def landed(self) -> Thing | None:
        return self._landing.thing if self._landing.score > _ARRIVED else None

    @property
    def certainty(self) -> float:
        """From 0 to 1, that `landed` is the carried thing. If it is not, that may be hidden."""
        return float(np.interp(self._landing.score, (_ARRIVED, _ARRIVED_PLAINLY), (0, 1)))

    @cached_property
    def last_held(self) -> Thing | None:
        """The carried thing just before it was let go, if it shows."""
        arrival = self.carried and self._arrival(self.carried, self.carry[-1])
        return arrival.thing if arrival and arrival.score > _ARRIVED else None

    @cached_property
    def lineups(self) -> list[Lineup]:
        if self.carried is None:
            return []
        found, moved = [], [one.thing.box for one in self._departures]
        for photo in self.references:
            since = Change(photo, self._later[-2:])
            carried = [one.thing for one in self._departures if one.thing.photo is photo]
            alike = [thing for thing in photo.things if boxes.alike(thing.box, self.carried.box)]
            carried += [thing for thing in alike if since.share_of(thing) > _STAYED]
            carried = carried if self._departures else [self.carried]
            stayed = [thing for thing in photo.things if since.share_of(thing) < _STAYED]
            others = [thing for thing in stayed if not any(boxes.alike(thing.box, box) for box in moved)]
            found.append(Lineup(carried, others))
        if landed := self.landed:
            things, since = landed.photo.things, Change(landed.photo, self.approach)
            carried = [t for t in things if boxes.alike(t.box, landed.box) and since.share_of(t) > _STAYED]
            found.append(Lineup(carried, [thing for thing in things if since.share_of(thing) < 0.3]))
        return found

    @cached_property
    def _later(self) -> list[Photo]:
        """The photos in which a carried thing is no longer in its place."""
        carry = thinned(self.carry, 16)
        return [*carry[len(carry) // 2 :], *thinned(self.after, 3)[-2:]]

    @cached_property
    def _landing(self) -> Arrival:
        return self._arrival(self.carried, self.after[-1]) if self.carried and self.after else _NO_ARRIVAL

    @cached_property
    def _departures(self) -> list[Departure]:
        return [one for reference in self.references for one in self._departures_from(reference)]

    def _departures_from(self, reference: Photo) -> Iterator[Departure]:
        changed, gone = Change(reference, self._later[-1:]), Change(reference, self._later[-3:])
        # Where the arm stood, the approach itself uncovers the surface. Under an object it never does.
        since = self.approach[self.approach.index(reference) :]
        fresh = {photo: gone.mask & Change(photo, since).mask for photo in self._later[::-2][:3]}
        best = max((thing.score(self.name) for thing in reference.things), default=0)
        for thing in reference.things:
            if boxes.area(thing.box) > _LARGEST or changed.share_of(thing) < 0.15 or self._is_arm(thing):
                continue
            named = thing.score(self.name) > max(best - 2, _NAMED)
            if not named and (thing.salience < _PLAIN or gone.joins(thing)):
                continue
            if (not named or self.approach[0] is not self.arm.first) and not self.arm.stood_apart(thing):
                continue
            left = max(uncovered(thing, photo, pixels, self.arm.palette) for photo, pixels in fresh.items())
            moving = named and not self.after and is_moving(thing, self._later[0], self._later[-1])
            if moving or left > _LEFT:
                yield Departure(thing, max(left, _LEFT), moving, self._steadiness(thing))

    def _steadiness(self, thing: Thing) -> float:
        """By the first half of the approach, since the hand hides it in the second."""
        others = [photo for photo in self.approach[: len(self.approach) // 2 + 1] if photo is not thing.photo]
        same = [Change(thing.photo, [photo]).share_of(thing) < _STAYED for photo in others]
        return float(np.mean(same)) if same else 1

    def _is_arm(self, thing: Thing) -> bool:
        return thing.is_robot(self.name) or self.arm.resembles(thing)

    def _rank(self, departure: Departure) -> float:
        """Of boxes that have left alike, the plainest, the best named and the whole rather than a part."""
        thing = departure.thing
        size = np.log(boxes.area(thing.box))
        return float(
            departure.left
            + 0.1 * _STEADY * departure.steady
            + 0.12 * thing.salience
            + 0.04 * thing.score(self.name)
            + 0.08 * size
        )

    def _lies_still(self, source: Thing) -> bool:
        """Whether it was only pushed aside: it shows in one new place while the arm goes on."""
        other = self.arm.palette + palette(source.photo.lab[~source.pixels])
        earlier, last = (
            Change(photo, self.references).mask & (belongs(photo.lab, source.palette, other) > 0.8)
            for photo in (self._later[0], self._later[-1])
        )
        return bool((earlier & last).sum() > max(0.2 * source.figure.sum(), 0.6 * (earlier | last).sum()))

    def _arrival(self, source: Thing, photo: Photo) -> Arrival:
        """Of the things that were not there before the grasp, the one most like `source`."""
        change = Change(photo, self.approach)
        fresh = belongs(photo.lab, source.palette, self.arm.palette) * change.mask

        def score(thing: Thing) -> float:
            resized = max(abs(np.log(boxes.area(thing.box) / boxes.area(source.box))) - 0.5, 0)
            recoloured = 1 - agreement(source.palette, thing.palette)
            restyled = max(0.8 - thing.likeness(source), 0)
            renamed = -min(0.3 * (thing.score(self.name) - source.score(self.name)) + 0.2 * thing.salience, 0)
            on_arm = photo in self.after and thing.score(self.name) < _NAMED - 1 and change.joins(thing)
            unlike = 0.5 * resized + 3 * recoloured + 3 * restyled + renamed + 2.5 * on_arm
            return float(2 * np.log(fresh[thing.figure].mean() + 0.01) - unlike)

        things = [t for t in photo.things if boxes.area(t.box) < _LARGEST and change.share_of(t) > 0.1]
        arrivals = [Arrival(thing, score(thing)) for thing in things if not self.arm.resembles(thing)]
        return max(arrivals, key=lambda one: one.score, default=_NO_ARRIVAL)
