"""What the hand does to the objects: it picks, puts, pushes, presses and visits."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from groundmem.frame import Vector
from groundmem.perception.objects.timeline import Entry, Timeline
from groundmem.perception.objects.tracked import TrackedObject
from groundmem.perception.objects.tracker import Tracker

Fingers = Literal["open", "moving", "holding", "shut"]

_WITHIN_REACH = 1.2
"""How far from the hand's pixel the centre of what it touches may be, in that object's sizes."""
_MOVED, _ON = 0.7, 0.65
"""In an object's sizes: how far it goes to have moved, and how near its centre another lies on it."""
_SETTLING = 0.5
"""Seconds after which what was let go has come to rest."""
_TRAVEL, _STROKE = 0.03, 0.015
"""Metres from one stop of the hand to the next, and that a press goes down and comes up again."""
_STOPPED = 0.22
"""The share of its top speed below which the hand has stopped."""
_PATH, _WAYPOINTS = 400, 8
"""How many of the hand's positions are kept of a move while it lasts, and afterwards."""


class Hand(NamedTuple):
    """The hand at one step."""

    time: float
    fingers: Fingers
    position: Vector | None
    pixel: Vector | None
    """Known only with a position and the camera's matrices."""


@dataclass
class Handling:
    """Without the hand's pixel, what it took is told by what then leaves its place."""

    tracker: Tracker
    timeline: Timeline
    project: Callable[[Vector | None], Vector | None]
    """Gives the pixel of a position, if that can be known."""
    path: deque[Hand] = field(default_factory=lambda: deque(maxlen=_PATH))
    """Since the hand last stopped."""
    stops: deque[Vector] = field(default_factory=lambda: deque(maxlen=_WAYPOINTS))
    """Where it has stopped since the fingers closed."""
    top_speed: float = 0.0
    tip: Vector | None = None
    """The end of the arm in the last image."""
    closed: Hand | None = None
    """As the fingers closed."""
    places: dict[TrackedObject, Vector] = field(default_factory=dict)
    """Where the objects were then."""
    picked: Entry | None = None
    held_at: Vector | None = None
    """The hand's position when it last held that."""
    pushed: Entry | None = None
    put: Entry | None = None
    """Until the object has been seen at rest."""
    pressing: Entry | None = None
    """The hand has come down shut, and may yet move on sideways."""

    def feel(self, hand: Hand) -> None:
        """Take the signals of the next step."""
        if hand.fingers == "open" or (hand.fingers == "shut" and self.picked):
            self._let_go(hand)
        elif self.closed is None:
            self.closed = hand
            self.places = {t: t.centre for t in self.tracker.objects if t.sight != "gone" and not t.cover}
        if (
            hand.fingers == "holding"
            and self.picked is None
            and self.closed
            and self.closed.pixel is not None
        ):
            self._pick(self._under(self.closed.pixel), self.closed)
        if hand.fingers == "holding" and self.picked and hand.pixel is not None:
            self.held_at = hand.position
            if self.picked.thing:
                self.picked.thing.centre = hand.pixel
            self.tracker.carry_along()
        self._move(hand)

    def see(self, hand: Hand, tip: Vector | None) -> None:
        """The tracker has taken this step's image."""
        self.tip = tip
        held = self.picked and self.picked.thing
        left = [t for t, place in self.places.items() if t is not held and _has_left(t, place)]
        if self.closed and hand.fingers == "holding" and self.picked is None and left:
            self._pick(min(left, key=lambda t: 0 if tip is None else t.distance(tip)), self.closed)
        elif hand.fingers == "shut" and self.pushed is None:
            touched = self._under(self._pixel(hand))
            if touched in left and touched.sight == "seen":
                self.pushed = self.timeline.add(Entry("pushed", hand.time, touched, touched.centre))
        if self.pushed and self.pushed.thing:
            self.pushed.pixel, self.pushed.onto = self.pushed.thing.centre, self._beneath(self.pushed.thing)
        if (put := self.put) and put.thing and (put.thing.sight == "seen" or put.thing.cover):
            put.pixel, put.onto = put.thing.centre, put.thing.cover or self._beneath(put.thing)
            self.put = None if hand.time > put.time + _SETTLING else put

    def cut(self) -> None:
        """The recording ends or jumps here, so what the hand was doing is over."""
        if self.path:
            self._stop(last := self.path[-1])
            self._let_go(last)
        self.path.clear()
        self.put = self.pressing = None

    def _pick(self, thing: TrackedObject | None, hand: Hand) -> None:
        pixel = self.places.get(thing) if thing and hand.pixel is None else hand.pixel
        self.picked, self.put = self.timeline.add(Entry("picked", hand.time, thing, pixel)), None
        if hand.pixel is not None and hand.position is not None:
            self.picked.height = float(hand.position[2])
            if thing:
                thing.carried, thing.sight, thing.height = True, "hidden", self.picked.height

    def _let_go(self, hand: Hand) -> None:
        if self.picked:
            thing, height = self.picked.thing, self.picked.height
            # Until it is seen, it is taken to have fallen to the height from which it was picked.
            pixel = None if self.held_at is None else self.project(np.append(self.held_at[:2], height))
            if thing:
                thing.centre = pixel = thing.centre if pixel is None else pixel
                thing.carried, thing.velocity = False, np.zeros(2)
            onto = thing and self._beneath(thing)
            self.put = self.timeline.add(
                Entry("put on", hand.time, thing, pixel, onto, [*self.stops], height)
            )
        self.closed = self.picked = self.pushed = self.held_at = None
        self.places = {}
        self.stops.clear()

    def _move(self, hand: Hand) -> None:
        if hand.position is None:
            return
        if self.path and hand.time > self.path[-1].time:
            speed = _apart(hand, self.path[-1]) / (hand.time - self.path[-1].time)
            self.top_speed = max(self.top_speed, speed)
            if speed < _STOPPED * self.top_speed:
                self._stop(hand)
        self.path.append(hand)
        if self.pressing:
            *sideways, rise = hand.position - self.pressing.path[-1]
            if np.hypot(*sideways) > max(rise, _STROKE) or hand.fingers != "shut":
                self.pressing = None
            elif rise > _STROKE:
                self.timeline.add(self.pressing)
                self.pressing = None

    def _stop(self, hand: Hand) -> None:
        if hand.position is None or _apart(hand, self.path[0]) < _TRAVEL:
            return
        path = [step.position for step in (*self.path, hand) if step.position is not None]
        pixel, (*sideways, rise) = self._pixel(hand), path[-1] - path[0]
        thing = self._under(pixel)
        if hand.fingers == "shut" and -rise > np.hypot(*sideways):
            self.pressing = Entry("pressed", hand.time, thing, pixel, path=path[-1:])
        elif abs(rise) < np.hypot(*sideways) and (thing or hand.fingers == "shut"):
            way = [*path[:: len(path) // _WAYPOINTS + 1], path[-1]]
            self.timeline.add(Entry("visited", hand.time, thing, pixel, path=way, height=float(path[-1][2])))
        self.stops.append(hand.position)
        self.path.clear()
        self.top_speed = 0.0

    def _pixel(self, hand: Hand) -> Vector | None:
        return self.tip if hand.pixel is None else hand.pixel

    def _under(self, pixel: Vector | None) -> TrackedObject | None:
        """The object at a pixel. Of a stack, the one on top."""
        if pixel is None:
            return None
        near = [t for t in self.tracker.loose if t.distance(pixel) < _WITHIN_REACH * t.outline.size + 2]
        below = [entry.onto for entry in self.timeline.by_deed.get("put on", ()) if _still_there(entry)]
        return min(near, key=lambda t: (t in below, t.distance(pixel)), default=None)

    def _beneath(self, thing: TrackedObject) -> TrackedObject | None:
        around = [
            t
            for t in self.tracker.loose
            if t is not thing and t.distance(thing.centre) < _ON * t.outline.size
        ]
        return min(around, key=lambda t: t.distance(thing.centre), default=None)


def _has_left(thing: TrackedObject, place: Vector) -> bool:
    return thing.sight == "gone" or (not thing.cover and thing.distance(place) > _MOVED * thing.outline.size)


def _still_there(put: Entry) -> bool:
    return bool(put.thing and put.onto and not put.thing.carried and put.onto.holds(put.thing.centre))


def _apart(one: Hand, other: Hand) -> float:
    return float(np.linalg.norm(one.position - other.position))  # type: ignore[operator]
