"""What a camera on the hand shows of a carry: what rode with it, and where that was left behind."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from groundmem.models.detector import Floats
from groundmem.perception.by_name import boxes
from groundmem.perception.by_name.flow import follow
from groundmem.perception.by_name.palette import agreement
from groundmem.perception.by_name.photo import Photo, Thing
from groundmem.perception.by_name.riding import Held
from groundmem.perception.by_name.view import Lineup, View
from groundmem.perception.colours import HUES, colour_strength

_STILL_HELD = 0.6
"""The share of a held thing's outline that must show, for the thing to be in its place in the hand."""
_SAME = 0.6
"""The agreement of palettes below which a thing may not be the one that was held."""
_NAMED = -2.0
"""The score from which a thing is the named one, whatever the light has done to its colours."""
_AROUND = -4.5
"""The logit from which a detected box is taken for the one around the followed points."""
_COLOURFUL, _TRACE = 0.4, 0.1
"""A thing with this much of one colour is not the held one, if the held one has only a trace of it."""


@dataclass
class WristView(View):
    """The `held` outline is followed from the release on."""

    held: Held | None
    from_above = True

    @cached_property
    def carried(self) -> Thing | None:
        if self.held is None:
            return None
        outline = self.held.outline
        return _around(self.held.photo, follow(outline, [self.held.photo]))

    @cached_property
    def landed(self) -> Thing | None:
        """The smallest plain thing where the held one's outline has gone."""
        if self.held is None or not self.after:
            return None
        outline = self.held.outline
        shown = [photo.edges.mask[outline].mean() > _STILL_HELD for photo in self.carry]
        last = max(np.flatnonzero(shown).tolist(), default=len(shown) - 1)
        points = follow(outline, [*self.carry[last:], *self.after])
        if len(points) < outline.sum() / 3:
            return None
        cloud = _around(self.after[-1], points)

        def score(thing: Thing) -> float:
            reach = boxes.grown(thing.box, 1.2, 0.02)
            within = ((points > reach[:2]) & (points < reach[2:])).all(axis=1).mean()
            oversize = max(np.log(boxes.area(thing.box) / (boxes.area(cloud.box) + 0.003)), 0)
            plainness = thing.salience + max(thing.fit(self.name), -4)
            return float(4 * np.log(within + 0.01) - oversize + 0.3 * plainness)

        best = max(self.after[-1].things, key=score, default=None)
        return best if best and score(best) > _AROUND else cloud

    @property
    def doubtful(self) -> bool:
        """Optical flow loses a thing that leaves the view, and then ends on one of other colours."""
        held, landed = self.carried, self.landed
        if held is None or landed is None:
            return True
        named = bool(landed.fits) and landed.score(self.name) > _NAMED
        return not named and agreement(held.palette, landed.palette) < _SAME

    def rules_out(self, colour: str) -> bool:
        """It sees the held thing close up, so it can if that has plainly another colour."""
        if self.held is None or self.carried is None:
            return False
        own = [hue for hue in HUES if self.carried.share_of(hue) > _COLOURFUL]
        trace = max(
            colour_strength(self.held.photo.hsv[self.held.rim], colour), self.carried.share_of(colour)
        )
        return bool(own) and trace < _TRACE

    @cached_property
    def lineups(self) -> list[Lineup]:
        if self.held is None:
            return []
        near = self.held.photo.hsv[self.held.rim]
        absent = [colour for colour in HUES if colour_strength(near, colour) < _TRACE]
        found = []
        for photo in self.references:
            others = [thing for thing in photo.things if _shows_any(thing, absent)]
            found.append(Lineup([thing for thing in photo.things if thing not in others], others, sure=False))
        if (landed := self.landed) and landed.fits:
            things = landed.photo.things
            others = [thing for thing in things if boxes.covered(thing.box, landed.box) < 0.3]
            found.append(Lineup([thing for thing in things if boxes.alike(thing.box, landed.box)], others))
        return found


def _shows_any(thing: Thing, colours: Sequence[str]) -> bool:
    own = {colour for colour in HUES if thing.share_of(colour) > _COLOURFUL}
    return bool(own) and own <= set(colours)


def _around(photo: Photo, points: Floats) -> Thing:
    """A box around most of these points, which the detector has not found."""
    return Thing(photo, np.quantile(points, [0.05, 0.95], axis=0).ravel().astype(np.float32))
