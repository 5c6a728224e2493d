"""What the hand does to the objects: it picks, puts, pushes, visits and presses them."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from math import dist
from typing import Literal, NamedTuple

import numpy as np

from groundmem.frame import Vector
from groundmem.perception.objects.tracked import Timeline, TimelineEntry, TrackedObject
from groundmem.perception.objects.tracker import ObjectTracker

Fingers = Literal["open", "moving", "holding", "shut"]

_TRAVEL, _STROKE = 0.03, 0.015
"""Metres from one stop of the hand to the next, and that a press goes down and comes up again."""
_STOPPED = 0.22
"""The share of its top speed below which the hand has stopped."""
_PATH, _WAYPOINTS = 400, 8
"""How many of the hand's positions are kept of a move while it lasts, and afterwards."""

_AT_HAND, _AT_TIP = 1.2, 3.0
"""How far what the hand touches may be from its pixel, and from the end of the arm, in its own sizes."""
_MOVED, _ON = 0.7, 0.65
"""In an object's sizes: how far it goes to have moved, and how near its centre another lies on it."""
_SETTLING = 0.5
"""Seconds after which what was let go has come to rest."""
_APPROACH = 2.0
"""Where no arm shows, what moved within so many seconds before the fingers closed is the hand."""


class Hand(NamedTuple):
    """The hand at one step."""

    time: float
    fingers: Fingers
    position: Vector | None
    pixel: Vector | None
    """Known only with a position and the camera's matrices."""


Touched = Callable[[Hand], tuple[TrackedObject | None, Vector | None]]
"""Gives the object and the pixel at which the hand is."""


@dataclass
class VisitsAndPresses:
    """Adds visits and presses to the timeline, from the hand's path alone."""

    timeline: Timeline
    stops: deque[Vector] = field(default_factory=lambda: deque(maxlen=_WAYPOINTS))
    _path: deque[Vector] = field(default_factory=lambda: deque(maxlen=_PATH))
    """Since the hand last stopped."""
    _last: Hand | None = None
    _top_speed: float = 0.0
    _pressing: TimelineEntry | None = None
    """The hand has come down shut, and may yet move on sideways."""

    def update_hand(self, hand: Hand, touched: Touched) -> None:
        """Take the next step."""
        if hand.position is None:
            return
        last, self._last = self._last, hand
        self._path.append(hand.position)
        if last is not None and hand.time > last.time and len(self._path) > 1:
            speed = float(np.linalg.norm(self._path[-1] - self._path[-2])) / (hand.time - last.time)
            self._top_speed = max(self._top_speed, speed)
            if speed < _STOPPED * self._top_speed:
                self._stop(hand, touched)
        if self._pressing:
            *sideways, rise = hand.position - self._pressing.path[-1]
            if np.hypot(*sideways) > max(rise, _STROKE) or hand.fingers != "shut":
                self._pressing = None
            elif rise > _STROKE:
                self.timeline.add(self._pressing)
                self._pressing = None

    def cut(self, touched: Touched) -> None:
        """The recording ends or jumps here, which ends a move too."""
        if self._last is not None and self._path:
            self._stop(self._last, touched)
        self._path.clear()
        self._pressing = None

    def _stop(self, hand: Hand, touched: Touched) -> None:
        start, *_, end = path = [self._path[0], *self._path]
        if np.linalg.norm(end - start) < _TRAVEL:
            return
        (thing, pixel), (*sideways, rise) = touched(hand), end - start
        if hand.fingers == "shut" and -rise > np.hypot(*sideways):
            self._pressing = TimelineEntry(
                "pressed", hand.time, thing, pixel, path=[end], height=float(end[2])
            )
        elif abs(rise) < np.hypot(*sideways) and (thing or hand.fingers == "shut"):
            way = [*path[:: len(path) // _WAYPOINTS + 1], end]
            self.timeline.add(
                TimelineEntry("visited", hand.time, thing, pixel, path=way, height=float(end[2]))
            )
        self.stops.append(end)
        self._path, self._top_speed = deque([end], maxlen=_PATH), 0.0


@dataclass
class Handling:
    """Adds picks, puts and pushes. Without the hand's pixel, it took whatever then leaves its place."""

    tracker: ObjectTracker
    timeline: Timeline
    closed: Hand | None = None
    """As the fingers closed."""
    places: dict[TrackedObject, Vector] = field(default_factory=dict)
    """Where the objects were then."""
    picked: TimelineEntry | None = None
    _landing: Vector | None = None
    """The pixel under the hand at the height of the pick. What is let go is there, until it is seen."""
    _tip: Vector | None = None
    """The end of the arm in the last image."""
    _closing_tip: Vector | None = None
    _pushed: TimelineEntry | None = None
    _put: TimelineEntry | None = None
    """Until the object has been seen at rest."""

    def __post_init__(self) -> None:
        self._visits = VisitsAndPresses(self.timeline)
        self._hand = Hand(0, "open", None, None)

    @property
    def is_seen_carrying(self) -> bool:
        """Whether what was picked shows at the end of the arm, away from its place."""
        thing = self.picked.thing if self.picked else None
        if thing is None or thing.sight != "seen" or thing not in self.places:
            return False
        return thing.distance(self.places[thing]) > thing.outline.size and _is_near(
            self._tip, thing, thing.centre
        )

    def update_hand(self, hand: Hand, project: Callable[[Vector], Vector | None]) -> None:
        """Take the signals of the next step. `project` gives the pixel of a position."""
        self._hand = hand
        if hand.fingers == "open" or (hand.fingers == "shut" and self.picked):
            self._let_go()
        elif self.closed is None:
            self._close()
        if hand.fingers == "holding" and hand.pixel is not None and hand.position is not None and self.closed:
            self.picked = self.picked or self._pick(self._touched(self.closed)[0], self.closed)
            self._landing = project(np.append(hand.position[:2], self.picked.height))
            if self.picked.thing:
                self.picked.thing.centre = hand.pixel
                self.tracker.carry_along()
        self._visits.update_hand(hand, self._touched)

    def update_image(self, tip: Vector | None) -> None:
        """The tracker has taken this step's image."""
        hand, self._tip = self._hand, tip
        self._closing_tip = tip if self._closing_tip is None else self._closing_tip
        left = {thing: place for thing, place in self.places.items() if _has_left(thing, place)}
        if self.closed and hand.fingers == "holding" and self.picked is None:
            taken = [thing for thing, place in left.items() if _is_near(self._closing_tip, thing, place)]
            if thing := min(taken, key=lambda t: 0 if tip is None else t.distance(tip), default=None):
                self.picked = self._pick(thing, self.closed)
        elif hand.fingers == "shut" and self._pushed is None:
            thing, _ = self._touched(hand)
            if thing in left and thing.sight == "seen":
                self._pushed = self.timeline.add(TimelineEntry("pushed", hand.time, thing, thing.centre))
        for entry in (self._pushed, self._put):
            if entry and (thing := entry.thing) and (thing.sight == "seen" or thing.cover):
                entry.pixel, entry.onto = thing.centre, thing.cover or self._beneath(thing)
                if entry is self._put and hand.time > entry.time + _SETTLING:
                    self._put = None

    def cut(self) -> None:
        """The recording ends or jumps here, so what the hand was doing is over."""
        self._visits.cut(self._touched)
        self._let_go()
        self._put = None

    def _close(self) -> None:
        self.closed, objects = self._hand, self.tracker.objects
        unplaced = self._hand.pixel is None and self._tip is None
        hands = [t for t in objects if unplaced and t.moved > self._hand.time - _APPROACH]
        free = (t for t in objects if t.sight != "gone" and t not in hands and t.cover in (None, *hands))
        self.places = {thing: thing.seen_at if thing.cover else thing.centre for thing in free}

    def _pick(self, thing: TrackedObject | None, hand: Hand) -> TimelineEntry:
        pixel = self.places.get(thing) if thing and hand.pixel is None else hand.pixel
        entry, self._put = self.timeline.add(TimelineEntry("picked", hand.time, thing, pixel)), None
        if hand.pixel is not None and hand.position is not None:
            entry.height = float(hand.position[2])
            if thing:
                thing.carried, thing.sight, thing.height = True, "hidden", entry.height
        return entry

    def _let_go(self) -> None:
        if self.picked:
            thing, height, pixel = self.picked.thing, self.picked.height, self._landing
            if thing:
                thing.centre = pixel = thing.centre if pixel is None else pixel
                thing.carried, thing.velocity = False, np.zeros(2)
            onto, way = thing and self._beneath(thing), [*self._visits.stops]
            self._put = self.timeline.add(
                TimelineEntry("put on", self._hand.time, thing, pixel, onto, way, height)
            )
        self.closed = self.picked = self._pushed = self._landing = self._closing_tip = None
        self.places = {}
        self._visits.stops.clear()

    def _touched(self, hand: Hand) -> tuple[TrackedObject | None, Vector | None]:
        """The object and the pixel at which the hand is. Of a stack, the one on top."""
        if (pixel := self._tip if hand.pixel is None else hand.pixel) is None:
            return None, None
        near = [t for t in self.tracker.loose if t.distance(pixel) < _AT_HAND * t.outline.size + 2]
        below = [entry.onto for entry in self.timeline.by_deed.get("put on", ()) if _still_there(entry)]
        return min(near, key=lambda t: (t in below, t.distance(pixel)), default=None), pixel

    def _beneath(self, thing: TrackedObject) -> TrackedObject | None:
        around = [t for t in self.tracker.loose if t.distance(thing.centre) < _ON * t.outline.size]
        return min(
            (t for t in around if t is not thing), key=lambda t: t.distance(thing.centre), default=None
        )


def _has_left(thing: TrackedObject, place: Vector) -> bool:
    return thing.sight == "gone" or (not thing.cover and thing.distance(place) > _MOVED * thing.outline.size)


def _is_near(tip: Vector | None, thing: TrackedObject, place: Vector) -> bool:
    return tip is None or dist(tip, place) < _AT_TIP * thing.outline.size


def _still_there(put: TimelineEntry) -> bool:
    return bool(put.thing and put.onto and not put.thing.carried and put.onto.holds(put.thing.centre))
