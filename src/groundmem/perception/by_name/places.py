"""The things in a view that may be a named target."""

from typing import NamedTuple

import numpy as np

from groundmem.perception.by_name import boxes
from groundmem.perception.by_name.fixed_view import FixedView
from groundmem.perception.by_name.photo import Thing
from groundmem.perception.by_name.phrase import Phrase
from groundmem.perception.by_name.view import View

_MISSED = 3.0
"""The logit that a place loses in a photo that does not show it."""
_OUT_OF_VIEW = 1.5
"""The logit that a place loses for having been seen only on the approach, where it may be the same one."""
_WHOLE_SCENE, _EACH_MEMBER = 2.0, 0.4
"""The logits that a box loses for spanning the image, and for each thing within it beyond two."""
_CUT_OFF = 0.25
"""The logit that a box loses for each edge of the image that it touches. Walls and floors do."""
_BARE, _ORIGIN = 1.5, 1.5
"""The logits that a box loses for being a piece of a surface, and for having held the carried thing."""
_BLENDING = (0.85, 0.95)
"""The `Thing.blending` from which a box may be a piece of a surface, and from which it is."""
_SAME = 0.45
"""The overlap from which two boxes are one place. The better is kept, since the other takes in more."""
_NOWHERE = np.array([9, 9, 9.1, 9.1], np.float32)


class Place(NamedTuple):
    """A thing that may be the target, with its `Thing.score` and `Thing.fit` over the photos that show it."""

    thing: Thing
    score: float
    fit: float


def places_named(name: Phrase, view: View, landed: Thing) -> list[Place]:
    """Best first. The carried thing is none of them."""
    found = (_in_all_photos if isinstance(view, FixedView) else _in_last_photo)(name, view, landed)
    found = [place._replace(score=place.score - _sprawl(place.thing, landed)) for place in found]
    return sorted(found, key=lambda place: -place.score)


def _sprawl(thing: Thing, landed: Thing) -> float:
    """The logit that a box loses for being the whole scene, or a group of things, and not one thing."""
    plain = [other.box for other in thing.photo.things if other.salience > -1.5]
    small = [box for box in plain if boxes.area(box) < 0.3 * boxes.area(thing.box)]
    within = [box for box in small if boxes.covered(box, thing.box) > 0.9]
    members = np.array([box for box in within if not boxes.alike(box, landed.box)]).reshape(-1, 4)
    count = len(boxes.distinct(members, boxes.area(members), 0.05, 6))
    spans = (thing.box[2:] - thing.box[:2]).max() > 0.93
    cut = (thing.box[:2] < 0.015).sum() + (thing.box[2:] > 0.985).sum() if thing.fits else 0
    return float(_WHOLE_SCENE * spans + _EACH_MEMBER * max(count - 2, 0) + _CUT_OFF * cut)


def _in_last_photo(name: Phrase, view: View, landed: Thing) -> list[Place]:
    """A camera that moves cannot match its photos, and the target may be out of the last one altogether."""
    things = [thing for thing in landed.photo.things if boxes.overlap(thing.box, landed.box) < 0.5]
    earlier = max((thing.score(name) for photo in view.references for thing in photo.things), default=-np.inf)
    unseen = Place(Thing(landed.photo, _NOWHERE), earlier - _OUT_OF_VIEW, 0.0)
    return [unseen, *(Place(thing, thing.score(name), thing.fit(name)) for thing in things)]


def _in_all_photos(name: Phrase, view: View, landed: Thing) -> list[Place]:
    """A fixed camera sees the same thing in several photos, and its two best scores are averaged."""
    assert view.carried is not None
    photos = [*view.references, landed.photo]
    things = [
        thing
        for photo in photos
        for thing in photo.things
        if boxes.overlap(thing.box, (landed if photo is landed.photo else view.carried).box) < 0.4
    ]
    all_boxes = np.array([thing.box for thing in things])
    scores = np.array([thing.score(name) for thing in things])
    which, found = np.array([photos.index(thing.photo) for thing in things]), []
    for row in boxes.distinct(all_boxes, scores, _SAME, 20):
        same = boxes.overlap(all_boxes[row], all_boxes) > _SAME
        missed = scores[row] - _MISSED
        by_photo = [scores[same & (which == place)].max(initial=missed) for place in range(len(photos))]
        score = float(np.mean(sorted(by_photo)[-2:])) - _unlikeliness(things[row], view.carried, view)
        found.append(Place(things[row], score, things[row].fit(name)))
    return found


def _unlikeliness(thing: Thing, carried: Thing, view: View) -> float:
    """The logit that a box loses for being bare table, or for being where the carried thing came from."""
    lay_there = boxes.shared(thing.box, carried.box) > 0.8 * boxes.area(carried.box)
    bare = np.interp(thing.blending, _BLENDING, (0, 1))
    return float(_BARE * bare + _ORIGIN * (lay_there and carried.photo in view.approach))
