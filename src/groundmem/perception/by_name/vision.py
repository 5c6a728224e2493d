"""One episode's use of the models: its photos, each made once, and the thread that works on them."""

import os
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from groundmem.frame import OVERVIEW, Frame, Image, Mark, spread_over
from groundmem.models.detector import Floats
from groundmem.perception.by_name import views
from groundmem.perception.by_name.examples import Example, Teaching
from groundmem.perception.by_name.naming import Appearance, Things
from groundmem.perception.by_name.photo import Models, Photo
from groundmem.perception.by_name.phrase import Phrase
from groundmem.perception.by_name.views import Goal, View
from groundmem.perception.by_name.weights import Cues, Weights, sigmoid
from groundmem.perception.camera_health import repeats
from groundmem.robot import Robot

T = TypeVar("T")

_PHOTOS_KEPT = 48
_CLEAR_LEAD = 1.5
"""The lead in `detected`, of 3 logits, by which the detector names a thing that the namer does not know."""


class Evidence(NamedTuple):
    """All that was measured of one goal."""

    goal: Goal
    views: Sequence[View]
    cues: Cues
    """Those of the fingers."""
    taught: Cues
    """Those of the examples."""

    def probability(self, weights: Weights) -> float:
        """That the goal is met. For a grasp, that something is held and that it is the named thing."""
        if self.goal.kind == "grasp":
            return self.held(weights) * self.right_object(weights)
        return self._with_examples(weights.logit(self.goal.kind, self._cameras | self.cues), weights)

    def held(self, weights: Weights) -> float:
        """The probability that the hand has taken something."""
        anything = [view.of_anything for view in self.views if view.model.startswith("fixed")]
        cues = self._cameras | self.cues | ({"anything": np.mean(anything)} if anything else {})
        return self._with_examples(weights.logit("grasp", cues), weights)

    def right_object(self, weights: Weights) -> float:
        """The probability that what it has taken is the named thing."""
        seen = next((view.objects.cues for view in self.views if view.model.startswith("hand")), {})
        cues = self._cameras | {f"held {name}": float(cue[0]) + (name == "fit") for name, cue in seen.items()}
        return float(sigmoid(weights.logit("right object", cues)))

    @property
    def is_from_hand_alone(self) -> bool:
        """Whether this is a placement that only cameras on the hand have seen."""
        return all(view.model == "hand place" for view in self.views)

    @property
    def _cameras(self) -> dict[str, float]:
        """The mean logit of the cameras of each mount."""
        by_mount: dict[str, list[float]] = {}
        for view in self.views:
            by_mount.setdefault(view.model.split()[0], []).append(view.logit)
        return {mount: float(np.mean(logits)) for mount, logits in by_mount.items()}

    def _with_examples(self, logit: float, weights: Weights) -> float:
        return float(sigmoid(logit + weights.logit("examples", self.taught)))


class Vision:
    """Apart from `submit` and `prefetch`, its methods are slow, and belong in the work that is submitted.

    Args:
        words: other words to look for, in place of a name's own.
        pictures: close crops of things, by their names' words.
        examples: gives those of this robot.
        report: is told of examples that cannot be used.
    """

    def __init__(
        self,
        models: Models,
        robot: Robot,
        words: Mapping[Phrase, Phrase],
        pictures: Mapping[str, Image],
        examples: Callable[[], Sequence[Example]],
        report: Callable[[str], object],
    ) -> None:
        self.models, self._robot, self._pictures = models, robot, pictures
        self._words, self._read_examples, self._report = words, examples, report
        self._photos = OrderedDict[tuple[str, int], Photo]()

    def submit(self, work: Callable[[], T], frames: Iterable[Frame]) -> Future[T]:
        """Run `work` on these frames off the control thread."""
        for frame in frames:
            for camera, picture in frame.pictures.items():
                if picture.size is None:  # An image that is made on demand may belong to this thread.
                    frame.shows(camera)
        return in_worker(work)

    def prefetch(self, goals: Sequence[Goal], frame: Frame) -> None:
        """Start on the first frame and the examples, while the arm is still on its way."""

        def prepare() -> None:
            for camera in frame.pictures.keys() - self._robot.cameras_on("hand"):
                for photo in self._photos_of(camera, [frame]):
                    for goal in map(self._reworded, goals):
                        Things(photo, goal.names).named(
                            goal.object, self._teaching(goal, photo).known.get(goal.object.words)
                        )

        self.submit(prepare, [frame])

    def measure(
        self,
        goal: Goal,
        first: Frame,
        before: Sequence[Frame],
        after: Sequence[Frame],
        given: Mapping[str, Floats],
        cues: Cues,
    ) -> Evidence:
        """What each working camera shows.

        Args:
            first: the episode's first frame.
            before, after: the frames on each side of the gripper's closing or opening.
            given: the box of a target that was pointed out, by camera. No other camera is then asked.
        """
        goal, found, taught = self._reworded(goal), list[View](), []
        # A second fixed camera may have left and right the other way round.
        others = set(self._robot.cameras_on("fixed", "head")) - {self._robot.scene_camera}
        mute = others if goal.names_a_side else ()
        for camera in given or (one for one in self._robot.cameras if one not in mute):
            earlier, later = ([f for f in frames if camera in f.pictures] for frames in (before, after))
            photos = self._photos_of(camera, spread_over([*earlier, *later], OVERVIEW))
            if not later or len(photos) < 2 or photos[-1].index < later[-2:][0].index or _is_frozen(photos):
                continue
            fixed = camera not in self._robot.cameras_on("hand")
            # From the hand, examples show no other target to compare with, so any bowl is like their bowl.
            teaching = self._teaching(goal, photos[0]) if fixed or not found else None
            known = (teaching.known if teaching else {}) | self._shown
            if fixed and teaching and teaching.puts_back and not given:
                view = views.put_back(goal, [*self._photos_of(camera, [first]), *photos[1:]], known)
            elif fixed:
                view = views.from_fixed(goal, photos, known, given.get(camera))
            elif goal.kind != "grasp":
                # With no other camera it is worth more looks, but only at what followed a release.
                more = self._photos_of(camera, spread_over(later, 4)[1:-1] if earlier and not found else [])
                view = views.from_hand_after(goal, [*more, photos[-1]], known)
            else:
                approach, carry = (
                    self._photos_of(camera, spread_over(some, 24)) for some in (earlier, later)
                )
                view = views.from_hand_carrying(goal, approach, carry, known) if approach and carry else None
            found += [view] if view else []
            taught += [teaching.cues(view.last)] if view and teaching and fixed else []
        names = dict.fromkeys(name for one in taught for name in one)
        return Evidence(
            goal, found, cues, {n: np.mean([one[n] for one in taught if n in one]) for n in names}
        )

    @cached_property
    def _examples(self) -> list[Example]:
        return [
            replace(one, goals=one.goals and [*map(self._reworded, one.goals)])
            for one in self._read_examples()
        ]

    def _reworded(self, goal: Goal) -> Goal:
        thing, *targets = (self._words.get(name, name) for name in (goal.object, *goal.targets))
        return goal._replace(object=thing, targets=tuple(targets))

    @cached_property
    def _shown(self) -> dict[str, Appearance]:
        return {
            words: Appearance([*self.models.namer.encode([one])]) for words, one in self._pictures.items()
        }

    def _teaching(self, goal: Goal, first: Photo) -> Teaching:
        teaching = Teaching(self._examples, goal, first, first.camera in self._robot.cameras_on("hand"))
        if teaching.foreign:
            self._report(
                f"The examples show another scene than the {first.camera} camera, so they are not used."
            )
        return teaching

    def _photos_of(self, camera: str, frames: Sequence[Frame]) -> list[Photo]:
        """Those of the frames in which this camera's image is usable."""
        photos = []
        for frame in (frame for frame in frames if frame.shows(camera)):
            photo = self._photos.pop((camera, frame.index), None)
            photos.append(photo or Photo(camera, frame.index, frame.pictures[camera].rgb, self.models))
            self._photos[camera, frame.index] = photos[-1]
        while len(self._photos) > _PHOTOS_KEPT:
            self._photos.popitem(last=False)
        return photos


def find(models: Models, name: str, images: Mapping[str, Image], index: int = 0) -> Future[Mark | None]:
    """The named thing in the first of these cameras' images that shows it."""

    def look() -> Mark | None:
        phrase = Phrase.of(name)
        for camera, image in images.items():
            things = Things(Photo(camera, index, image, models), [phrase])
            if len(things.boxes):
                found = things.named(phrase)
                row, detected = int(found.shares("object").argmax()), found.cues["detected"]
                lead = detected[row] - np.delete(detected, row).max(initial=-np.inf)
                if found.is_recognised(row) or lead > _CLEAR_LEAD:
                    return found.photo.mark(name, found.boxes[row])
        return None

    return in_worker(look)


def in_worker(work: Callable[[], T]) -> Future[T]:
    """Run `work` on the one thread that uses the models, which take every core for one call."""
    return _worker(os.getpid()).submit(work)


@cache
def _worker(_process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork has no threads."""
    return ThreadPoolExecutor(1, "groundmem-vision")


def _is_frozen(photos: Sequence[Photo]) -> bool:
    return all(repeats(photos[0].image, photo.image) for photo in photos[1:])
