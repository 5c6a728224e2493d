"""Did this object come to rest at the target?

Seeing it settles the matter. An object that cannot be seen earns a lesser belief from where it was let
go, which the rules weigh: permissively for a container, where a needless retry adds one too many for
good, and strictly for a surface, where a retry costs little.
"""

from dataclasses import replace
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from groundmem.frame import Frame, Vector, filmed
from groundmem.perception.blobs import SLIGHT, difference
from groundmem.perception.camera_health import repeats
from groundmem.perception.changes import ObjectChange
from groundmem.scene_object import SceneObject
from groundmem.verifiers.base import Attempt, Verdict

_SET_DOWN, _LET_FALL, _TUMBLED = 0.6, 0.3, 0.1
"""Belief in an unseen object that was let go at the target, above it, or above its rim."""
_RIM, _AROUND = 1.6, (1.3, 2.5)
"""In radii: how far out an object may still tumble in, and where it lies if it did not."""
_CENTRED, _BOUNCE = 0.5, 1.7
"""In radii: what is let go squarely over a container lands no further off. Beyond lies another object."""
_ROLL = 0.1
"""Metres that an object which is set down stays within."""
_MIDDLE, _EMPTY = 0.8, 0.95
"""The radii at which a rim begins, and the share of all within it that shows bare on an empty surface."""
_CLEAR = 0.8
"""The share of the ring around a container that must show the background, for nothing to lie there."""
_SPOT = 0.3
"""In radii: the ground around a possible landing that must show bare."""
_CLEARING = 4
"""Times to settle that the arm is given to clear the view, before a placement passes with a doubt."""
_GRAVITY = 9.81


class _Belief(NamedTuple):
    value: float | None
    """That the object rests at the target. None while there is nothing to go by."""
    reason: str
    doubt: str = ""
    """Where else it may lie. The pointer can move on, but the target stays unchecked."""


class _Placement:
    """An attempt at a target, and what the hand alone says of it.

    Attributes:
        landings: where the object may have come down. The likeliest is first.
        aim, worst: how many radii from the target's centre the likeliest of those is, and the furthest.
        irreversible: an object that is nowhere to be seen has gone in. One that was set down can be retaken.
    """

    def __init__(self, attempt: Attempt, target: SceneObject) -> None:
        self.attempt, self.target, self.name = attempt, target, attempt.subgoal.target
        self.landings = _landings(attempt, target)
        radii = [target.radii(landing) for landing in self.landings]
        self.aim, self.worst = radii[0] if radii else None, max(radii, default=0.0)
        self.set_down, stated = _set_down(attempt, target), attempt.subgoal.recoverable
        self.irreversible = not (self.set_down if stated is None else stated)
        self.waited_long = attempt.elapsed >= 2 * attempt.robot.rules.settle


class PlaceVerifier:
    """Judges a placement at a target that was pointed out, with no model."""

    def judge(self, attempt: Attempt) -> Verdict:
        subgoal, rules = attempt.subgoal, attempt.robot.rules
        if not attempt.scene.is_pointed_out(subgoal.target):
            if attempt.dropped:
                return Verdict("failed", "dropped in transit", attempt.after[-1:])
            return Verdict("unknown", f"no target is given for {subgoal.target!r}")
        # It is found before it is needed, so that no one step bears the whole cost.
        target = attempt.scene.locate(subgoal.target, tracked=False)
        if not attempt.settled:
            return Verdict("unknown", "the object has not had time to settle")
        if target is None:
            return Verdict("unknown", f"the {subgoal.target} is not in sight")
        put = _Placement(attempt, target)
        if attempt.cut_off and not put.waited_long:
            belief, reason, doubt = _before_it_lands(put)
        elif target.pixel is None or _cannot_miss(put):
            belief, reason, doubt = _by_release(put)
        else:
            belief, reason, doubt = _by_sight(put)
        reason = f"dropped in transit; {reason}" if attempt.dropped else reason
        evidence = (attempt.before[-1], attempt.after[-1])
        threshold = rules.irreversible_threshold if put.irreversible else rules.recoverable_threshold
        if doubt and not (attempt.final or attempt.elapsed >= _CLEARING * rules.settle):
            return Verdict("unknown", reason + doubt, evidence)
        if belief is not None and belief >= threshold and belief > 0:
            return Verdict("achieved", reason + doubt, evidence, unchecked=("target",) if doubt else ())
        # A target that is hidden just now may have moved to where the object is.
        ruled_out = belief == 0 and (target.sight == "seen" or put.waited_long)
        if ruled_out or (belief is not None and attempt.final):
            return Verdict("failed", reason, evidence)
        return Verdict("unknown", reason, evidence)


def _cannot_miss(put: _Placement) -> bool:
    """Set down well inside a target as wide as a table."""
    return put.aim is not None and (1 - put.aim) * put.target.radius > _ROLL and put.set_down


def _before_it_lands(put: _Placement) -> _Belief:
    """The episode has ended too soon to watch the object settle, so only a plain case is decided."""
    attempt, too_soon = put.attempt, _Belief(None, "the episode ended before the object had settled")
    if not attempt.let_go:  # It is still in the hand, which was last seen here.
        attempt = replace(attempt, before=(*attempt.before, *attempt.after), after=attempt.after[-1:])
        put = _Placement(attempt, put.target)
    if put.aim is None:
        seen = _by_sight(put) if attempt.let_go and put.target.pixel is not None else too_soon
        return seen if seen.value == 1 else too_soon
    if put.aim < _CENTRED and (put.set_down or put.irreversible):
        return _by_release(put)
    return _by_release(put) if put.aim > _RIM and attempt.let_go else too_soon


def _by_sight(put: _Placement) -> _Belief:
    attempt, scene = put.attempt, put.attempt.scene
    carry, since = filmed(attempt.before, scene.camera, at_most=1), _latest_views(attempt)
    if scene.background is None or not carry or len(since) < (1 if attempt.final else 2):
        return _Belief(None, "the scene camera gave too few usable images")
    now = since[-1]
    if difference(scene.image(carry[-1]), scene.image(now)).max() < SLIGHT:
        return _Belief(None, "the scene camera's image does not change")
    # A camera may freeze while the object falls. That shows only once the arm has moved on.
    same = repeats(scene.image(since[0]), scene.image(now))
    if same and any(scene.camera in frame.pictures and frame.time > now.time for frame in attempt.after):
        return _Belief(None, "no new image has come")
    change = ObjectChange(scene, scene.background, attempt.before, put.target)
    new = change.arrivals(since[0], now, attempt.dropped)
    arrivals = [(_offsets(put, pixel), rests) for pixel, rests in new]
    arrivals = [one for one in arrivals if _is_plausible(one[0][0], put, change.knows_colour)]
    if arrivals:
        (offset, *others), resting = min(arrivals)
        if not resting:
            return _Belief(None, "the object is still moving")
        if offset <= 1:
            furthest = max([offset, *others])
            on_rim = furthest > _MIDDLE and put.irreversible
            doubt = ", or on its rim" if on_rim else ", or in line with it" if furthest > 1 else ""
            return _Belief(1.0, f"the object rests at the {put.name}", doubt)
        if same and not (put.waited_long or attempt.final):
            return _Belief(None, "no new image has come")
        return _Belief(0.0, f"the object rests {put.target.outside(offset)} the {put.name}")
    return _unseen(put, change, now)


def _is_plausible(offset: float, put: _Placement, coloured: bool) -> bool:
    """Whether something new, so many radii off, may be the object. Without colours, any change would pass."""
    if put.aim is None or (put.aim > 1 and coloured):
        return True
    if put.aim > 1:
        return offset > 1
    if put.attempt.dropped or put.aim >= _CENTRED:
        return True
    rolls = put.attempt.subgoal.recoverable is not False and (coloured or not put.set_down)
    return rolls or offset < _BOUNCE + put.worst - put.aim


def _unseen(put: _Placement, change: ObjectChange, now: Frame) -> _Belief:
    """The camera works, and shows the object nowhere."""
    if not put.waited_long and not put.attempt.final:
        return _Belief(None, "the object is not in sight")
    if not put.irreversible and change.bare(now, 0, _MIDDLE) > _EMPTY:
        return _Belief(0.0, f"the {put.name} is in plain sight, and empty")
    if put.aim is None:
        return _by_vanishing(put, change, now)
    # The arm often hides the ground behind a container, which is where a slip on the way there lands.
    outside = [landing for landing in put.landings if put.target.radii(landing) > 1]
    ground = min(f.position[2] for f in put.attempt.before if f.position is not None)
    spots = [put.attempt.scene.pixel(np.append(landing[:2], ground)) for landing in outside]
    in_sight = all(change.bare(now, 0, _SPOT, spot) > _CLEAR for spot in spots)
    if 1 < put.aim < _RIM and put.irreversible:
        return _by_rim(put, change, now, in_sight)
    belief = _by_release(put)
    return belief._replace(doubt="") if in_sight else belief


def _latest_views(attempt: Attempt) -> list[Frame]:
    """The last two frames since the release that the scene camera shows."""
    showing = (frame for frame in reversed(attempt.after) if frame.shows(attempt.scene.camera))
    return list(islice(showing, 2))[::-1]


def _by_rim(put: _Placement, change: ObjectChange, now: Frame, in_sight: bool) -> _Belief:
    over = f"let go over the rim of the {put.name}"
    if change.fell_back(now):
        return _Belief(0.0, f"{over}, and back where it was taken from")
    if in_sight and change.bare(now, *_AROUND) > _CLEAR:
        return _Belief(_TUMBLED, f"{over}, and all around it is bare")
    return _Belief(0.0 if put.attempt.final else None, f"{over}, out of sight")


def _by_release(put: _Placement) -> _Belief:
    if put.aim is None:
        return _Belief(None, "neither a hand position nor camera matrices tie the release to the target")
    if put.aim > 1:
        return _Belief(0.0, f"let go {put.target.outside(put.aim)} the {put.name}")
    doubt = ", but it may have fallen on the way" if put.worst > 1 else ""
    if put.set_down:
        return _Belief(_SET_DOWN, f"set down at the {put.name}", doubt)
    return _Belief(_LET_FALL, f"let go over the {put.name}, and not seen outside it", doubt)


def _by_vanishing(put: _Placement, change: ObjectChange, now: Frame) -> _Belief:
    """With no geometry: it was last seen above the target, and all around is now in sight and bare."""
    offsets = [put.target.offset(pixel) for pixel in change.last_seen()]
    if any(abs(x) < 1 and -4 < y < 1 for x, y in offsets) and change.bare(now, *_AROUND) > _CLEAR:
        return _Belief(_LET_FALL, f"the object vanished above the {put.name}")
    return _Belief(None, "the object is not in sight")


def _landings(attempt: Attempt, target: SceneObject) -> list[Vector]:
    """Where the object may have come down, going by the hand alone. The likeliest is first.

    It left the fingers at some time between two frames, and the hand may have come a long way in between.
    """
    held, free = attempt.before[-1], attempt.after[0]
    if target.position is None or held.position is None or free.position is None:
        return []
    blind = [
        f.position for f in takewhile(lambda f: f.opening is None, attempt.after) if f.position is not None
    ]
    if any(np.linalg.norm(hand - held.position) > target.radius / 2 for hand in blind):
        return []  # It was let go somewhere along a stretch with no readings.
    way = np.linspace(held.position, free.position, 5)
    if not attempt.dropped:  # A hand stops to let go.
        return [min(held.position, free.position, key=target.radii), *way]
    start = way.mean(axis=0)  # What slips flies on at the hand's speed, at most.
    fall = np.sqrt(2 * max(start[2] - target.position[2], 0) / _GRAVITY)
    return [start + (free.position - held.position) / (free.time - held.time) * fall, *way]


def _set_down(attempt: Attempt, target: SceneObject) -> bool:
    hand = attempt.before[-1].position
    if hand is None or target.position is None or attempt.dropped:
        return False
    return bool(hand[2] - target.position[2] < target.radius)


def _offsets(put: _Placement, pixel: Vector) -> list[float]:
    """How many radii from the target's centre an object at this pixel may lie. The likeliest is first."""
    attempt, target = put.attempt, put.target
    assert target.reach is not None
    if target.position is None:
        return [float(np.hypot(*target.offset(pixel)))]

    def at(height: float) -> Vector:
        point = attempt.scene.position(pixel, height)
        assert point is not None
        return point

    # One camera gives only a line of sight. The hand tells how high on it the object lies.
    level = target.position[2]
    taken_at = min((f.position[2] for f in attempt.before if f.position is not None), default=level)
    if attempt.subgoal.recoverable is not False:
        hand, held = attempt.before[-1].position, attempt.scene.pixel(attempt.before[-1].position)
        if hand is not None and held is not None and np.hypot(*(pixel - held)) < 0.4 * max(target.reach):
            return [target.radii(at(hand[2]))]  # It has not fallen.
        return [target.radii(at(max(taken_at, level)))]
    low = min(target.radii(at(taken_at)), target.radii(at(level)))
    # An object on the near rim shows in front of the inside, but lies under where it was let go.
    line = np.array([at(height) for height in np.linspace(taken_at, level + target.radius, 8)])
    nearest = [line[np.hypot(*(line - landing).T[:2]).argmin()] for landing in put.landings]
    offsets = [max(low, target.radii(point)) for point in nearest] or [low]
    # What slipped has flown and bounced, so the hand does not rule the rim out.
    return [*offsets, target.radii(line[-1])] if attempt.dropped else offsets
