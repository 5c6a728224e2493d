"""Episodes whose outcome somebody vouches for, and the cues that compare a new one with them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import cv2
import numpy as np

from groundmem.frame import Image
from groundmem.models.detector import Floats
from groundmem.perception.by_name import boxes, relations, views
from groundmem.perception.by_name.naming import Appearance, Candidates
from groundmem.perception.by_name.photo import Models, Photo
from groundmem.perception.by_name.views import Goal, View

_NEAREST = {"success": 5, "failure": 3, "other task": 3}
"""How many examples of each sort are compared: those whose first image is most like the episode's."""
_SAME_SCENE = 0.72
"""The likeness of their patches from which two first images show one scene from one side."""
_LAST_PHOTOS = 4
"""One of so many is taken to show a hand's camera how an example ended."""
_TELLING = 8
"""How many patches speak for an example's end, and how many against it."""
_NOISE = 0.05
"""The margins that patches reach by chance."""


@dataclass(frozen=True, eq=False)
class Example:
    """A demonstration, or an episode that a person or an environment has labelled."""

    goals: Sequence[Goal] | None
    """None if it has no instruction."""
    success: bool
    film: Callable[[str], Sequence[Image]]
    """Gives a camera's images, oldest first. It is called only for an example that is compared."""
    first: Mapping[str, Floats]
    """A `thumbnail` of each camera's first image."""
    _clips: dict[str, "_Clip"] = field(default_factory=dict)

    def clip(self, camera: str, models: Models, on_hand: bool) -> "_Clip":
        """What the models make of one camera's images."""
        if camera not in self._clips:
            images = self.film(camera)
            places = 0, len(images) // 4, len(images) // 2, -1
            start, *early, end = (Photo(camera, 0, images[place], models) for place in places)
            self._clips[camera] = _Clip(start, early, end, partial(self.film, camera), on_hand)
        return self._clips[camera]


def thumbnail(image: Image) -> Floats:
    """For telling quickly which first images are alike."""
    return np.asarray(cv2.resize(image, (32, 24), interpolation=cv2.INTER_AREA), np.float32)


@dataclass(frozen=True, eq=False)
class _Clip:
    """One camera's photos of an example. Its own earlier photos are the negatives of its last."""

    start: Photo
    early: Sequence[Photo]
    end: Photo
    film: Callable[[], Sequence[Image]]
    on_hand: bool
    _views: dict[Goal, View | None] = field(default_factory=dict)

    def view(self, goal: Goal) -> View | None:
        if goal not in self._views:  # The photos between are not kept, since they would fill the memory.
            between = [Photo(self.start.camera, 0, image, self.start.models) for image in self.film()[1:-1]]
            photos = [self.start, *between, self.end]
            self._views[goal] = (
                views.from_hand_after(goal, photos[-_LAST_PHOTOS:], {})
                if self.on_hand
                else views.from_fixed(goal, photos, {}, is_example=True)
            )
        return self._views[goal]

    def same_end(self, first: Photo, last: Photo) -> float:
        """Whether an episode ends as this example does. That tells little unless it also began so."""
        return 3 * self._lateness(last, self._undone) * max(-self._lateness(first, self._undone), 0)

    @cached_property
    def _undone(self) -> list[Photo]:
        """The photos from before the task was done. An arm may idle for most of a recording."""
        return [self.start, *(photo for photo in self.early if self._lateness(photo, [self.start]) < 0)]

    def _lateness(self, photo: Photo, earlier: Sequence[Photo]) -> float:
        """From -1 to 1: whether a photo is like these earlier ones of the example, or like its end.

        Each patch is matched in both, so what differs between two episodes of a task cancels out.
        """
        patches, off_arm = photo.descriptors, (1 - photo.arm.ravel()) ** 2
        end, *before = ((patches @ one.descriptors.T).max(axis=1) for one in (self.end, *earlier))
        margins = np.sort((end - np.max(before, axis=0)) * off_arm)
        pro, con = margins[-_TELLING:].mean(), -margins[:_TELLING].mean()
        return float((pro - con) / (abs(pro) + abs(con) + _NOISE))


class Teaching:
    """The examples that bear on one goal, as one camera saw them."""

    def __init__(self, examples: Sequence[Example], goal: Goal, first: Photo, on_hand: bool) -> None:
        self._clips: dict[str, list[tuple[Goal, _Clip]]] = {sort: [] for sort in _NEAREST}
        self.foreign = False
        """The goal has examples, and all that were compared show another scene or camera."""
        self._ending: list[tuple[_Clip, bool]] = []
        """Those that end with this goal, and whether they succeeded."""
        small, tried = thumbnail(first.image), dict.fromkeys(_NEAREST, 0)
        having = [example for example in examples if first.camera in example.first]
        for example in sorted(having, key=lambda one: np.abs(one.first[first.camera] - small).sum()):
            goals = [goal] if example.goals is None else example.goals[::-1]
            same = next((shown for shown in goals if _serves(shown, goal)), None)
            other = goals[0] if goals and example.success and goal.kind != "grasp" else None
            sort = "other task" if same is None else "success" if example.success else "failure"
            if (shown := same or other) is not None and tried[sort] < _NEAREST[sort]:
                tried[sort] += 1
                clip = example.clip(first.camera, first.models, on_hand)
                if clip.start.best_likeness(first).mean() > _SAME_SCENE:
                    self._clips[sort].append((shown, clip))
                    if same is goals[0] and shown.kind == goal.kind:
                        self._ending.append((clip, example.success))
        self.foreign = tried["success"] > 0 and not self._clips["success"]
        self._goal, self._first, self._on_hand = goal, first, on_hand

    @cached_property
    def known(self) -> dict[str, Appearance]:
        """The looks of what the successes handled, against those of the rest and of other tasks' things."""
        handled = {sort: [*self._handled(sort)] for sort in ("success", "other task")}
        known = {}
        for side, name in enumerate(self._goal.names[:2]):
            own = [(some, row) for place, _, some, row in handled["success"] if place == side]
            others = [look for some, row in own for look in _besides(some, row)]
            others += [
                _look(some, row)
                for _, words, some, row in handled["other task"]
                if not _is_same(words, name.words)
            ]
            if own or others:
                patches = [some.photo.patches_in(some.boxes[row][None])[0] for some, row in own]
                places = [some.boxes[row] for some, row in own if not self._on_hand]
                known[name.words] = Appearance([_look(*one) for one in own], others, patches, places)
        return known

    @property
    def puts_back(self) -> bool:
        """Whether this is a placement that most of the successes make where their object stood at first."""
        ends = [clip.view(shown) for shown, clip in self._clips["success"] if self._goal.kind == "place"]
        return 2 * sum(view.model == views.PUT_BACK for view in ends if view) > len(ends) > 1

    def cues(self, last: Photo) -> dict[str, float]:
        """For a fixed camera's last photo. Empty if no success ends with this goal."""
        successes, failures = (
            sorted(clip.same_end(self._first, last) for clip, success in self._ending if success is side)
            for side in (True, False)
        )
        if not successes:
            return {}
        score = float(np.mean(successes[-2:]))
        return {"same end": score - max([0, *(other - score for other in failures)])}

    def _handled(self, sort: str) -> Iterator[tuple[int, str, Candidates, int]]:
        """For each thing that these examples handled: 0 for an object or 1, its name, and where it is."""
        for shown, clip in self._clips[sort]:
            if view := clip.view(shown):
                pair = divmod(int(view.explanations.argmax()), view.explanations.shape[1])
                sides = zip(shown.names, (view.objects, view.targets), pair, strict=False)
                yield from (
                    (side, name.words, some, row) for side, (name, some, row) in enumerate(sides) if some
                )


def _look(candidates: Candidates, row: int) -> Floats:
    return np.asarray(candidates.photo.looks(candidates.boxes)[row])


def _serves(shown: Goal, goal: Goal) -> bool:
    """Whether an example of one goal shows the other. "Mug" is "red mug", and a placement shows its grasp."""
    names = zip(shown.names, goal.names, strict=False)
    alike = all(
        _is_same(a.words, b.words) and a._replace(words="", colours=()) == b._replace(words="", colours=())
        for a, b in names
    )
    if goal.kind == "grasp":
        return alike and shown.kind != "change"
    same_place = shown.relation == goal.relation or {shown.relation, goal.relation} <= {*relations.RESTING}
    parts = [target.part for target in shown.targets] == [target.part for target in goal.targets]
    return alike and shown.kind == goal.kind and same_place and parts and _is_same(shown.text, goal.text)


def _is_same(first: str, second: str) -> bool:
    one, other = (set(words.lower().rstrip(".").split()) - {"the", "a"} for words in (first, second))
    return one <= other or other <= one


def _besides(candidates: Candidates, row: int) -> Floats:
    apart = boxes.overlap(candidates.boxes, candidates.boxes[row]) < 0.1
    return np.asarray(candidates.photo.looks(candidates.boxes)[apart])
