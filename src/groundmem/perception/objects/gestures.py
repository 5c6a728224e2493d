"""What the hand's path alone shows: where it stopped, and where it pressed."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from groundmem.frame import Vector
from groundmem.perception.objects.timeline import Timeline, TimelineEntry
from groundmem.perception.objects.tracked import TrackedObject

Fingers = Literal["open", "moving", "holding", "shut"]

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
class Gestures:
    """Adds visits and presses to the timeline."""

    timeline: Timeline
    touched: Callable[[Hand], tuple[TrackedObject | None, Vector | None]]
    """Gives the object and the pixel at which the hand is."""
    stops: deque[Vector] = field(default_factory=lambda: deque(maxlen=_WAYPOINTS))
    _path: deque[Vector] = field(default_factory=lambda: deque(maxlen=_PATH))
    """Since the hand last stopped."""
    _last: Hand | None = None
    _top_speed: float = 0.0
    _pressing: TimelineEntry | None = None
    """The hand has come down shut, and may yet move on sideways."""

    def feel(self, hand: Hand) -> None:
        """Take the next step."""
        if hand.position is None:
            return
        last, self._last = self._last, hand
        self._path.append(hand.position)
        if last is not None and hand.time > last.time and len(self._path) > 1:
            speed = float(np.linalg.norm(self._path[-1] - self._path[-2])) / (hand.time - last.time)
            self._top_speed = max(self._top_speed, speed)
            if speed < _STOPPED * self._top_speed:
                self._stop(hand)
        if self._pressing:
            *sideways, rise = hand.position - self._pressing.path[-1]
            if np.hypot(*sideways) > max(rise, _STROKE) or hand.fingers != "shut":
                self._pressing = None
            elif rise > _STROKE:
                self.timeline.add(self._pressing)
                self._pressing = None

    def cut(self) -> None:
        """The recording ends or jumps here, which ends a move too."""
        if self._last is not None and self._path:
            self._stop(self._last)
        self._path.clear()
        self._pressing = None

    def _stop(self, hand: Hand) -> None:
        start, *_, end = path = [self._path[0], *self._path]
        if np.linalg.norm(end - start) < _TRAVEL:
            return
        (thing, pixel), (*sideways, rise) = self.touched(hand), end - start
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
