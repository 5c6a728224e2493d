"""Which things in a photo a name may mean, with the cues for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from groundmem.models.detector import Floats
from groundmem.perception.by_name import boxes, palette, relations
from groundmem.perception.by_name.photo import Photo
from groundmem.perception.by_name.phrase import Phrase
from groundmem.perception.by_name.weights import Cues, sigmoid, softmax
from groundmem.perception.colours import colour_strength

_ANYTHING = ("toy", "food", "container", "tool", "cloth")
"""One of them fits most things, so they tell that there is one, and not which."""
_THINGS, _SAME_THING = 32, 0.55
"""How many boxes of an image are kept, and the overlap from which two are one."""
_BY_NAME, _BY_HINT, _KEPT = 4, 2, 3
"""How many boxes the namer reads, for the detector's sake and for a hint's, and how many of them are kept."""
_ALIKE, _SAME = 0.8, 0.88
"""The cosines of their looks from which two things may be one, and from which they likely are."""
_AS_SHOWN = 1.5
"""The `likeness` that is as good as the best of the everyday names."""
_NO_TRACE = 0.75
"""From this `miscoloured`, under 2% of a thing has its name's colour."""


class Appearance(NamedTuple):
    """What pictures or examples show of a named thing: its looks, and those of the things beside it."""

    own: Sequence[Floats]
    others: Sequence[Floats] = ()
    patches: Sequence[Floats] = ()
    """The mean of its patches in each example, by which the things are chosen whose looks are read."""
    places: Sequence[Floats] = ()
    """Its box in each example's first photo."""

    def likeness(self, looks: Floats) -> Floats:
        """About 1 for the same thing, and below 0 for one that is more like another."""
        rival = np.max([np.full(len(looks), _ALIKE), *(looks @ other for other in self.others)], axis=0)
        own = (
            np.sort([looks @ one for one in self.own], axis=0)[-2:].mean(axis=0)
            if self.own
            else np.minimum(rival, _SAME)
        )
        return np.asarray(10 * (own - rival)).clip(-2, 2)


class Candidates(NamedTuple):
    """The things that a name may mean. Each cue has a number for each."""

    photo: Photo
    boxes: Floats
    cues: Cues

    def shares(self, model: str) -> Floats:
        """The probability that each is the one."""
        return softmax(self.photo.models.weights.logit(model, self.cues) + np.zeros(len(self.boxes)))

    def is_recognised(self, row: int) -> bool:
        """Whether the name is right for this one, by words or by looks, and not that of something absent."""
        cues = {name: cue[row] for name, cue in self.cues.items()}
        by_words = self.photo.models.weights.logit("identity", cues) > 0
        return bool(cues.get("likeness", 0) > 0.5 or (by_words and cues.get("miscoloured", 0) < _NO_TRACE))


@dataclass(frozen=True)
class Things:
    """The detector's best boxes in a photo, without near copies, when it is asked for these names."""

    photo: Photo
    names: Sequence[Phrase]

    @cached_property
    def _detections(self) -> tuple[Floats, Floats]:
        found = self.photo.models.detector.detect(self.photo.image, [*self._words, *_ANYTHING])
        # All of an image's logits rise and fall together, and so do those of a name.
        scores = found.scores - found.scores.max(axis=0, initial=-np.inf)
        rows = boxes.distinct(found.boxes, scores.max(axis=1), _SAME_THING, _THINGS)
        return np.asarray(found.boxes[rows], np.float32), scores[rows]

    @cached_property
    def _words(self) -> list[str]:
        return [phrase.words for name in self.names for phrase in (name, *name.anchors)]

    @property
    def boxes(self) -> Floats:
        """A row a thing."""
        return self._detections[0]

    @cached_property
    def figures(self) -> list[palette.Figure]:
        """Each one's own pixels."""
        return [palette.Figure.of(self.photo.bins, box) for box in self.boxes]

    @cached_property
    def _arm(self) -> Floats:
        """The probability that each is a part of the robot."""
        return boxes.mean_within(self.photo.arm, boxes.grown(self.boxes, 0.7))

    def hint(self, signs: Floats) -> Floats:
        """A sign from 0 to 1 for each thing, lowered for the arm, for a doubtful box and for a huge one."""
        salience = self._detections[1][:, -len(_ANYTHING) :].max(axis=1)
        return np.asarray(signs * (1 - self._arm) + 0.05 * salience - 0.3 * boxes.hugeness(self.boxes))

    def named(
        self,
        name: Phrase,
        known: Appearance | None = None,
        hint: Floats | None = None,
        holding: str | None = None,
    ) -> Candidates:
        """The best few for one of its names. The best by `hint`, such as what has moved, is among them."""
        rows = self.shortlist(name, hint)
        if known and known.patches:
            alike = (self.photo.patches_in(self.boxes) @ np.array(known.patches).T).max(axis=1)
            rows = [*dict.fromkeys([*rows, *boxes.distinct(self.boxes, alike, 0.3, _BY_HINT)])]
        found = self.boxes[rows]
        looks = self.photo.looks(found)
        fit = self.photo.models.fit(looks, name.words, holding)
        own = {"fit": fit.clip(-12, 2) / 4, "detected": self._detected(name)[rows] / 2}
        own["miscoloured"] = self._miscoloured(name)[rows]
        if known is not None:
            own["likeness"] = known.likeness(looks)
        if known and known.own:  # A thing that looks as it was shown fits its name, whatever the words are.
            own["fit"] = np.maximum(own["fit"], own["likeness"] - _AS_SHOWN)
        if name.which or name.relation:
            own["misplaced"] = self._misplaced(name, found, fit)
            if known and known.places:  # The examples show which of several alike is meant.
                apart = np.linalg.norm(
                    boxes.centre(found)[:, None] - boxes.centre(np.array(known.places)), axis=2
                )
                shown = sigmoid((apart.min(axis=1) - 0.1) / 0.02)
                own["misplaced"] = shown if shown.min() < 0.5 else own["misplaced"]
        rank = fit + self._prior(name)[rows] + 4 * own.get("likeness", 0) - 3 * own.get("misplaced", 0)
        kept = [*dict.fromkeys([*np.argsort(-rank)[:_KEPT].tolist(), *([] if hint is None else [0])])]
        return Candidates(self.photo, found[kept], {cue: values[kept] for cue, values in own.items()})

    def shortlist(self, name: Phrase, hint: Floats | None) -> list[int]:
        """The rows that are worth the namer's time: the best by `hint`, and then the detector's best."""
        hinted = [] if hint is None else boxes.distinct(self.boxes, hint, 0.3, _BY_HINT)
        return [*dict.fromkeys([*hinted, *np.argsort(-self._prior(name))[:_BY_NAME].tolist()])]

    def best(self, name: Phrase) -> Floats | None:
        """The box of the named thing, or None if nothing in view looks like it."""
        if not len(self.boxes):
            return None
        found = self.named(name)
        row = int(found.shares("target").argmax())
        return found.boxes[row] if found.is_recognised(row) else None

    def _detected(self, name: Phrase) -> Floats:
        return self._detections[1][:, self._words.index(name.words)]

    def _prior(self, name: Phrase) -> Floats:
        return np.asarray(
            self._detected(name) - 2 * self._miscoloured(name) - 3 * self._arm - boxes.hugeness(self.boxes)
        )

    def _miscoloured(self, name: Phrase) -> Floats:
        """0 for a thing that has one of the name's colours, and 1 for one without a trace of any."""
        if not name.colours:
            return np.zeros(len(self.boxes), np.float32)
        hsv = cv2.cvtColor(self.photo.small, cv2.COLOR_RGB2HSV)
        samples = (one.pixels(hsv)[:: one.size // 300 + 1] for one in self.figures)
        shares = [max(colour_strength(sample, colour) for colour in name.colours) for sample in samples]
        return np.asarray((1 - np.sqrt(np.array(shares) / 0.3)).clip(0))

    def _misplaced(self, name: Phrase, found: Floats, fit: Floats) -> Floats:
        """From 0 to 1: a thing does not stand where its name says, or that cannot be seen."""
        centres = boxes.centre(found)
        if name.relation:
            anchors = [box for anchor in name.anchors if (box := self.best(anchor)) is not None]
            if name.relation == "unknown" or len(anchors) < len(name.anchors):
                return np.ones(len(found), np.float32)
            holding = [
                relations.holds(name.relation, boxes.centre(box), np.array(anchors), box) for box in found
            ]
            return 1 - np.array(holding)
        lead = centres @ np.array(name.which) if any(name.which or ()) else -np.abs(centres[:, 0] - 0.5)
        twin = sigmoid(fit[None] - fit[:, None] + 2) * (boxes.overlap(found[:, None], found[None]) < 0.2)
        return np.asarray((twin * sigmoid((lead[None] - lead[:, None]) / 0.02 - 1)).max(axis=1))
