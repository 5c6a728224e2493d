"""Moving each known object to where the next image shows it."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from groundmem.frame import Vector
from groundmem.perception.objects.backdrop import Foreground
from groundmem.perception.objects.fitting import Occupancy, fit
from groundmem.perception.objects.tracked import TrackedObject

_MOST_MOVING = 8
"""Objects that are looked for in one image. In a cluttered scene, more seem to move."""
_SLOW = 0.08
"""A step of fewer of its own sizes is no movement."""
_CROWDED = 1.6
"""Objects that are fewer of their sizes apart may take each other's pixels."""


def follow(present: Sequence[TrackedObject], seen: Foreground, elapsed: float) -> None:
    """Update the centre, sight and velocity of these objects. What is at rest and not leaving stays put."""
    leaving = []
    for thing in present:
        place = Occupancy.of(thing.outline, thing.centre, seen)
        thing.sight = place.sight
        leaving += [thing] if place.is_being_left or thing.moving else []
    leaving.sort(key=lambda thing: (not thing.whole, -thing.outline.area))
    starts = {thing: thing.centre for thing in leaving[:_MOST_MOVING]}
    for thing in leaving:
        thing.velocity = thing.velocity * (thing in starts)
        thing.centre = thing.centre + thing.velocity * elapsed
    expected = {thing: thing.centre for thing in starts}
    for thing in starts:
        thing.centre = fit(thing.outline, expected[thing], [t for t in present if t is not thing], seen)
    for thing in starts:  # Now each can take what the others have turned out to leave.
        if any(_is_within(_CROWDED, thing, other) for other in starts):
            thing.centre = fit(thing.outline, expected[thing], [t for t in present if t is not thing], seen)
    _uncross(expected)
    for thing, start in starts.items():
        _settle(thing, start, present, seen, elapsed)


def _settle(
    thing: TrackedObject, start: Vector, present: Sequence[TrackedObject], seen: Foreground, elapsed: float
) -> None:
    """Fitting always finds a place. What stood still has not leapt onto another, or out of sight."""
    place, size = Occupancy.of(thing.outline, thing.centre, seen), thing.outline.size
    leapt = not thing.moving and thing.distance(start) > size / 2
    thing.sight = "gone" if leapt and any(_is_within(0.5, thing, t) for t in present) else place.sight
    if thing.sight == "gone" or not (thing.moving or place.coloured):
        thing.centre = start
    moved = thing.distance(start) > max(_SLOW * size, 1)
    thing.velocity = (thing.centre - start) / elapsed if moved else np.zeros(2)


def _uncross(expected: dict[TrackedObject, Vector]) -> None:
    """Of two that look the same, each is the one that moved more as it was expected to."""
    for one, other in combinations(expected, 2):
        kept = one.distance(expected[one]) ** 2 + other.distance(expected[other]) ** 2
        swapped = one.distance(expected[other]) ** 2 + other.distance(expected[one]) ** 2
        if swapped < kept and one.outline.resembles(other.outline):
            one.centre, other.centre = other.centre, one.centre


def _is_within(sizes: float, thing: TrackedObject, other: TrackedObject) -> bool:
    return other is not thing and other.distance(thing.centre) < sizes * thing.outline.size
