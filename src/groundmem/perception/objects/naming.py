"""Which of the objects a name means."""

import re
from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from groundmem.frame import Vector
from groundmem.perception.colours import HUES
from groundmem.perception.objects.timeline import Timeline, TimelineEntry
from groundmem.perception.objects.tracked import TrackedObject
from groundmem.reference import Reference, parse_reference

_SAID_FOR = {"gray": "grey", "silver": "grey", "brown": "orange", "violet": "purple", "cyan": "blue"}
_PLAIN = 0.7
"""The share of an object that has its main shade, unless it is patterned."""
_GREYS = ("white", "grey", "black")


class Referent(NamedTuple):
    """An object, or else a spot."""

    thing: TrackedObject | None
    entry: TimelineEntry | None = None
    """What in the timeline singled it out."""

    @property
    def pixel(self) -> Vector | None:
        """Where it is in the image, if that is known."""
        return self.thing.centre if self.thing else self.entry.pixel if self.entry else None


class Naming(NamedTuple):
    """Answers names from the objects and the timeline as they are now."""

    objects: Sequence[TrackedObject]
    timeline: Timeline
    recognise: Callable[[str], TrackedObject | None]
    """Finds the object of a name that has no colour in it."""
    until: float = inf
    """What the hand did from this time on is left out."""
    it: TrackedObject | None = None
    """What "it" is. None is anything."""

    def find(self, name: str) -> Referent | None:
        """The one that is meant."""
        if (reference := parse_reference(name)) is None:
            return next(map(Referent, self._called(name)), None)
        found = self.fitting(reference)
        index = reference.nth - (reference.nth > 0)
        return found[index] if -len(found) <= index < len(found) else None

    def fitting(self, reference: Reference) -> list[Referent]:
        """All that fit a reference, in the order in which they came to."""
        if reference.hides:
            covers = [thing.cover for thing in self._called(reference.hides) if thing.cover]
            return [Referent(cover) for cover in covers if _has_colour(cover, reference.name)][:1]
        assert reference.deed is not None
        entries = [e for e in self.timeline.of(reference.deed) if e.deed == "marked" or e.time < self.until]
        entries = [e for e in entries if _has_colour(e.thing, reference.of)]
        if reference.of == "it" and self.it is not None:
            entries = [e for e in entries if e.thing is self.it]
        for deed, side in ((reference.before, -1), (reference.after, 1)):
            if deed is not None:
                moments = self.timeline.of(deed)
                entries = [e for e in entries if moments and side * (e.time - moments[0].time) > 0]
        if reference.is_spot:
            return [Referent(None, entry) for entry in entries if entry.pixel is not None]
        found = [Referent(e.onto if e.deed == "put on" else e.thing, e) for e in entries]
        found = [one for one in found if one.thing and _has_colour(one.thing, reference.name)]
        if reference.deed == "marked":  # A mark that the arm has hidden for a while is still one mark.
            found = list({one.thing: one for one in found}.values())
        return found

    def _called(self, name: str) -> list[TrackedObject]:
        """The objects of a plain name, the likeliest first."""
        if own := [thing for thing in self.objects if thing.name == name]:
            return own
        if colour_in(name) is None:
            return list(filter(None, [self.recognise(name)]))
        covers = {thing.cover for thing in self.objects}
        put = {entry.thing for entry in self.timeline.by_deed.get("put on", ())}
        fitting = [thing for thing in self.objects if _has_colour(thing, name)]
        handled = max((thing.outline.area for thing in fitting if thing in put), default=0)

        def doubts(thing: TrackedObject) -> tuple[bool, ...]:
            outline = thing.outline
            return (
                not thing.carried,
                thing.sight == "gone",
                outline.colour != colour_in(name),
                outline.shades.max() < _PLAIN,
                thing in covers,
                outline.area < handled / 3,
                thing in put,  # Of several alike, the next to be handled is meant.
                thing.sight == "hidden" and not thing.cover,
            )

        return sorted(fitting, key=doubts)


def colour_in(name: str | None) -> str | None:
    """The first colour that a name gives for the thing itself. "The lid of the red pot" gives none."""
    own = re.split(r" (?:of|on|in|from|with|the|an?) ", (name or "").lower().removeprefix("the "))[0]
    words = (_SAID_FOR.get(word, word) for word in re.findall(r"[a-z]+", own))
    return next((word for word in words if word in (*HUES, *_GREYS)), None)


def _has_colour(thing: TrackedObject | None, name: str | None) -> bool:
    """True if the name gives none. Grey passes for white and for black, since exposure varies."""
    if (colour := colour_in(name)) is None:
        return True
    both = {colour, thing.outline.colour if thing else None}
    return len(both) == 1 or ("grey" in both and both <= {*_GREYS})
