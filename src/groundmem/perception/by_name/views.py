"""What one camera shows of a goal: cues for each thing that may be the object or the target.

No thing is chosen by a rule. Each pair gets a probability that the goal is met, and the pairs are averaged by
how well the names fit them.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from groundmem.frame import Mark
from groundmem.models.detector import Floats
from groundmem.perception.by_name import boxes, change, relations
from groundmem.perception.by_name.motion import POINTS, Motion
from groundmem.perception.by_name.naming import Appearance, Candidates, Things
from groundmem.perception.by_name.photo import Photo
from groundmem.perception.by_name.phrase import Phrase
from groundmem.perception.by_name.riding import rider
from groundmem.perception.by_name.weights import Cues, sigmoid

GoalKind = Literal["grasp", "place", "change"]

PUT_BACK = "fixed return"
"""The model of the views that `put_back` gives."""
_NAMES_IN_EXAMPLES = 0.4
"""What a name's fit counts in an example, against what happened to the thing."""
_TWIN = 0.5
"""By how much a name's `fit` may differ between two things of one kind."""
_ONE_SURFACE = 0.8
"""The likeness from which a box shows only more of what is around it."""
_SLIGHT = 0.02
"""The mean square change of a place's patches that a shadow makes."""


class Goal(NamedTuple):
    """What a subgoal should do to the scene: lift a thing, bring it to a place, or change it otherwise."""

    kind: GoalKind
    object: Phrase
    relation: str | None = None
    targets: tuple[Phrase, ...] = ()
    text: str = ""
    """The words of a change."""

    @property
    def target(self) -> Phrase | None:
        """The first, unless it is the table, which has no box."""
        return next((target for target in self.targets if not target.is_surface), None)

    @property
    def names(self) -> list[Phrase]:
        """Of the things that are looked for."""
        return [self.object, *(target for target in self.targets if not target.is_surface)]

    @property
    def names_a_side(self) -> bool:
        """Whether its meaning depends on where the camera stands, as with "left of" and "the far plate"."""
        sides = (side for name in (self.object, *self.targets) for side in (name.part, name.which) if side)
        return self.relation in relations.SIDES or any(map(any, sides))


class View(NamedTuple):
    """One camera's measurements. Each of the `cues` broadcasts to (objects, targets)."""

    model: str
    """Which of the weights' models reads them, such as "fixed place"."""
    objects: Candidates
    targets: Candidates | None
    cues: Cues
    last: Photo
    ends: Floats
    """Each object's box in that photo, or NaN where it does not show."""

    @property
    def logit(self) -> float:
        """That the goal is met."""
        met = self._shares * self._met
        return float(np.log(met.sum() + 1e-9) - np.log((self._shares - met).sum() + 1e-9))

    @property
    def of_anything(self) -> float:
        """The logit that it is met for the likeliest thing, whatever its name."""
        return float(np.max(self.last.models.weights.logit(self.model, self.cues)))

    def share_above(self, probability: float) -> float:
        """The chance that the names mean a pair which meets the goal with more than this probability."""
        return float((self._shares * (self._met > probability)).sum())

    @property
    def explanations(self) -> Floats:
        """For an example, which is known to meet the goal: a logit for each pair that it was that one.

        What happened counts for more than the names, which are what the example is to teach.
        """
        logits = self.last.models.weights.logit(self.model, self.cues)
        return np.asarray(logits + _NAMES_IN_EXAMPLES * np.log(self._shares + 1e-12))

    def began_there(self, relation: str | None) -> bool:
        """Whether the object likely rested on its target from the start, as when a placement is repeated."""
        if self.targets is None or relation not in relations.RESTING:
            return False
        thing, fit = (
            self.objects.boxes[self.objects.shares("object").argmax()],
            self.targets.cues.get("fit", 0),
        )
        # Of several plates, the name fits the one that is covered a little less.
        meant = (fit > np.max(fit) - _TWIN) & (boxes.overlap(self.targets.boxes, thing) < 0.9)
        return any(
            relations.inside(boxes.centre(thing), box, 0.03) > 0.5 for box in self.targets.boxes[meant]
        )

    def pair(self, met: bool) -> tuple[int, int]:
        """The object and the target that best explain a goal that is met, or one that is not."""
        shares = self._shares * (self._met if met else 1 - self._met)
        row, column = np.unravel_index(shares.argmax(), shares.shape)
        return int(row), int(column)

    def cues_of(self, pair: tuple[int, int]) -> dict[str, float]:
        """Those of one object and one target."""
        return {
            name: float(np.broadcast_to(cue, self._shares.shape)[pair]) for name, cue in self.cues.items()
        }

    def marks(self, pair: tuple[int, int], name: str, target: str | None) -> list[Mark]:
        """Where the object was and is, and its target."""
        marks = [self.objects.photo.mark(name, self.objects.boxes[pair[0]])]
        if self.last is not self.objects.photo and np.isfinite(end := self.ends[pair[0]]).all():
            marks.append(self.last.mark(name, end))
        if self.targets and target:
            marks.append(self.last.mark(target, self.targets.boxes[pair[1]]))
        return marks

    @property
    def _shares(self) -> Floats:
        shares = np.outer(self.objects.shares("object"), self.targets.shares("target") if self.targets else 1)
        if self.targets:  # A thing is not its own target.
            shares *= (1.01 - boxes.overlap(self.objects.boxes[:, None], self.targets.boxes[None])) ** 2
        return np.asarray(shares / shares.sum())

    @property
    def _met(self) -> Floats:
        return sigmoid(self.last.models.weights.logit(self.model, self.cues))


Known = Mapping[str, Appearance]
"""By a name's words."""


def from_fixed(
    goal: Goal, photos: Sequence[Photo], known: Known, given: Floats | None = None, is_example: bool = False
) -> View | None:
    """From the photos of a camera that stands still. `given` is the box of a target that was pointed out.

    A placement in which nothing seems to have moved may have put a thing back where it was.
    """
    things, last = Things(photos[0], goal.names), photos[-1]
    if not len(things.boxes):
        return None
    if goal.kind == "change":
        new = change.novelty(things.photo, last)
        hint = things.hint(2 * boxes.mean_within(new.max(axis=0), things.boxes))
        objects = things.named(goal.object, known.get(goal.object.words), hint)
        cues = change.cues(things.photo, last, new, objects.boxes, goal.object.words, goal.text)
        return View("fixed change", objects, None, cues, last, objects.boxes)
    motion = Motion(things, photos, late=1 if goal.kind == "grasp" else min(3, len(photos) - 1))
    objects = things.named(goal.object, known.get(goal.object.words), motion.departure)
    tracks = [motion.track(box) for box in objects.boxes]
    targets = None
    if goal.kind == "place" and given is not None:
        targets = Candidates(things.photo, given[None], {})
    elif goal.kind == "place" and goal.target:
        targets = things.named(goal.target, known.get(goal.target.words), motion.arrival)
    if goal.kind == "place":
        others = [box for name in goal.names[2:] if (box := things.best(name)) is not None]
        places = [motion.last_box(box) for box in targets.boxes] if targets and given is None else [given]
        pairs = [[track.cues(*_place(goal, track.box, box, others)) for box in places] for track in tracks]
    else:
        pairs = [[track.cues()] for track in tracks]
    cues = {name: np.array([[pair[name] for pair in row] for row in pairs]) for name in pairs[0][0]}
    view = View(f"fixed {goal.kind}", objects, targets, cues, last, np.array([track.end for track in tracks]))
    unexplained = is_example and goal.kind == "place" and view.explanations.max() < 0
    began_there = view.logit < 0 and view.began_there(goal.relation)
    back = put_back(goal, photos, known) if unexplained or began_there else None
    return back if back and (back.explanations.max() if unexplained else back.logit) > 0 else view


def put_back(goal: Goal, photos: Sequence[Photo], known: Known) -> View | None:
    """For a thing that is to end where a fixed camera's first photo shows it, and so hides its target.

    Some photo between shows its place without it. The last is like that one there, or like the first.
    """
    first, *between, last = photos
    things = Things(first, goal.names)
    if not len(things.boxes) or not between:
        return None
    # What the arm hides has not left.
    gaps = np.array([(1 - first.likeness(photo)) * (1 - photo.arm) for photo in between])

    def gaps_in(found: Floats) -> Floats:
        return np.array([boxes.mean_within(gap, found) for gap in gaps])

    objects = things.named(
        goal.object, known.get(goal.object.words), things.hint(gaps_in(things.boxes).max(0))
    )
    margins = []
    for box, emptiest in zip(objects.boxes, gaps_in(objects.boxes).argmax(0), strict=True):
        gap, lead = gaps[emptiest], last.likeness(first) - last.likeness(between[emptiest])
        margins.append(boxes.mean_within(gap * lead, box) / (boxes.mean_within(gap**2, box) + _SLIGHT))
    return View(PUT_BACK, objects, None, {"back": np.array(margins)[:, None]}, last, objects.boxes)


def from_hand_after(goal: Goal, photos: Sequence[Photo], known: Known) -> View | None:
    """A camera on the hand cannot match its photos, so it tells how things lie in the clearest of them.

    Just after a release it is too near to show both things, and soon it is too far.
    """
    found = (view for photo in photos if (view := _from_hand(goal, photo, known)))
    return max(found, key=lambda view: view.logit, default=None)


def _from_hand(goal: Goal, photo: Photo, known: Known) -> View | None:
    things = Things(photo, goal.names)
    if (
        goal.kind != "place"
        or goal.target is None
        or goal.relation in relations.DIRECTIONS
        or not len(things.boxes)
    ):
        return None
    objects = things.named(goal.object, known.get(goal.object.words))
    targets = things.named(goal.target, known.get(goal.target.words), holding=goal.object.words)
    others = [box for name in goal.names[2:] if (box := things.best(name)) is not None]
    there = [
        [
            relations.holds(goal.relation, boxes.centre(one), np.array([box, *others]), 0 * one)
            for box in targets.boxes
        ]
        for one in objects.boxes
    ]
    # The view is narrow, so it says nothing of things that it does not plainly show.
    own, other = (some.cues["fit"] + some.cues.get("likeness", 0) for some in (objects, targets))
    both = np.sqrt(np.outer(sigmoid(2 * (own + 1)), sigmoid(2 * (other + 1))))
    # A corner of the target is no thing on it, and nor is a piece of its pattern.
    both *= sigmoid((_ONE_SURFACE - photo.likeness_around(objects.boxes, targets.boxes)) / 0.03)
    both *= sigmoid(4 * own - photo.models.fit(photo.looks(objects.boxes), goal.target.words))[:, None]
    return View("hand place", objects, targets, {"seen there": both * there}, photo, objects.boxes)


def from_hand_carrying(
    goal: Goal, approach: Sequence[Photo], carry: Sequence[Photo], known: Known
) -> View | None:
    """What rides with a camera on the hand, and whether that is the named thing. None until it has moved."""
    if (found := rider(approach, carry)) is None:
        return None
    photo, box, lead = found
    looks = photo.looks(box[None])
    own = {"fit": photo.models.fit(looks, goal.object.words).clip(-12, 2) / 4}
    if appearance := known.get(goal.object.words):
        own["likeness"] = appearance.likeness(looks)
    cues = {"rides": np.tanh((lead - 0.32) / 0.12)}
    return View("hand grasp", Candidates(photo, box[None], own), None, cues, photo, box[None])


def _place(
    goal: Goal, start: Floats, target: Floats | None, others: Sequence[Floats]
) -> tuple[Floats, Floats]:
    """For each of `POINTS`, whether the object is there at its place, and whether it is about to be."""
    if target is None or goal.target is None:  # It is judged by where the object stood.
        side = relations.DIRECTIONS.get(goal.relation or "") or next((t.part for t in goal.targets), None)
        there = 1 - relations.inside(POINTS, boxes.grown(start, 1.3))
        if side and any(side):
            there = there * relations.toward(side, POINTS - boxes.centre(start), 0.02)
        return there, there
    targets = np.array([relations.part(target, goal.target.part), *others])
    there = relations.holds(goal.relation, POINTS, targets, start)
    return there, relations.holds(
        "over", POINTS, targets, start
    ) if goal.relation in relations.RESTING else there
