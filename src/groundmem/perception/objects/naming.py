"""Which object a name means. A subgoal's reference keeps its meaning while the subgoal is current."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from groundmem.perception.colours import HUES
from groundmem.perception.objects.tracked import Timeline, TimelineEntry, TrackedObject
from groundmem.reference import Reference, parse_reference

_COLOUR_SYNONYMS = {"gray": "grey", "silver": "grey", "brown": "orange", "violet": "purple", "cyan": "blue"}
_UNIFORM = 0.7
"""The share of an object that has its main shade, unless it is patterned."""
_GREYS = ("white", "grey", "black")
Meaning = TrackedObject | TimelineEntry
"""What a name means: an object, or the spot at which a deed was done."""


class NameResolver(NamedTuple):
    """Answers names from the objects and the timeline as they are now."""

    objects: Sequence[TrackedObject]
    timeline: Timeline
    recognise: Callable[[str], TrackedObject | None]
    """Finds the object of a name that has no colour in it."""
    until: float = inf
    """What the hand did from this time on is left out."""
    it: TrackedObject | None = None
    """What "it" is. None is anything."""

    def find(self, name: str) -> Meaning | None:
        """The one that is meant."""
        if (reference := parse_reference(name)) is None:
            return next(iter(self._by_plain_name(name)), None)
        found = self.fitting(reference)
        index = reference.nth - (reference.nth > 0)
        return found[index] if -len(found) <= index < len(found) else None

    def fitting(self, reference: Reference) -> Sequence[Meaning]:
        """All that fit a reference, in the order in which they came to."""
        if reference.hides:
            covers = [thing.cover for thing in self._by_plain_name(reference.hides) if thing.cover]
            return [cover for cover in covers if _has_colour(cover, reference.name)][:1]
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
            return [entry for entry in entries if entry.pixel is not None]
        things = (e.onto if e.deed == "put on" else e.thing for e in entries)
        found = [thing for thing in things if thing and _has_colour(thing, reference.name)]
        # A mark that the arm has hidden for a while is still one mark.
        return list(dict.fromkeys(found)) if reference.deed == "marked" else found

    def _by_plain_name(self, name: str) -> list[TrackedObject]:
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
                outline.shades.max() < _UNIFORM,
                thing in covers,
                outline.area < handled / 3,
                thing in put,  # Of several alike, the next to be handled is meant.
                thing.sight == "hidden" and not thing.cover,
            )

        return sorted(fitting, key=doubts)


def colour_in(name: str | None) -> str | None:
    """The first colour that a name gives for the thing itself. "The lid of the red pot" gives none."""
    own = re.split(r" (?:of|on|in|from|with|the|an?) ", (name or "").lower().removeprefix("the "))[0]
    words = (_COLOUR_SYNONYMS.get(word, word) for word in re.findall(r"[a-z]+", own))
    return next((word for word in words if word in (*HUES, *_GREYS)), None)


class CurrentReferences(NamedTuple):
    """A subgoal's references."""

    names: tuple[str, ...] = ()
    it: str | None = None
    """The name of its object, which is the "it" of "the plate it was put on"."""


@dataclass
class Referents:
    """By name, the object or the spot that each current reference means."""

    meant: dict[str, Meaning] = field(default_factory=dict)
    since: dict[str, float] = field(default_factory=dict)
    """When each became current. What the hand does from then on is no answer to it."""

    def resolve(self, wanted: CurrentReferences, resolver: NameResolver, time: float, grasping: bool) -> None:
        """Find those that have no meaning yet. `grasping` says that the fingers are not open."""
        self.since = {name: self.since.get(name, time) for name in wanted.names}
        self.meant = {name: found for name, found in self.meant.items() if name in wanted.names}
        for name in wanted.names:
            if name in self.meant and (grasping or self._is_settled(name, resolver)):
                continue
            self.meant.pop(name, None)
            it = (
                None
                if wanted.it in (None, name)
                else self.meant.get(str(wanted.it)) or resolver.find(str(wanted.it))
            )
            thing = it if isinstance(it, TrackedObject) else None
            if found := resolver._replace(until=self.since[name], it=thing).find(name):
                self.meant[name] = found

    def _is_settled(self, name: str, resolver: NameResolver) -> bool:
        """A cover that only passes over a thing hides it too, so which one is meant is open until a grasp."""
        reference, picks = parse_reference(name), resolver.timeline.by_deed.get("picked", ())
        taken = (pick.thing is self.meant[name] and pick.time >= self.since[name] for pick in picks)
        return reference is None or not reference.hides or any(taken)


def _has_colour(thing: TrackedObject | None, name: str | None) -> bool:
    """True if the name gives none. Grey passes for white and for black, since exposure varies."""
    if (colour := colour_in(name)) is None:
        return True
    both = {colour, thing.outline.colour if thing else None}
    return len(both) == 1 or ("grey" in both and both <= {*_GREYS})
