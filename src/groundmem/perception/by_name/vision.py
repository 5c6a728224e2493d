"""One episode's use of the detector: its photos, each made once, and the thread that works on them."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import TypeVar

from groundmem.frame import Frame
from groundmem.models.detector import Detector
from groundmem.perception.by_name.arm import Arm
from groundmem.perception.by_name.examples import Examples, Pictures
from groundmem.perception.by_name.fixed_view import FixedView
from groundmem.perception.by_name.photo import Photo, thinned
from groundmem.perception.by_name.phrase import Phrase
from groundmem.perception.by_name.riding import Held, held_thing
from groundmem.perception.by_name.view import View
from groundmem.perception.by_name.wrist_view import WristView
from groundmem.perception.camera_health import repeats
from groundmem.robot import Robot

T = TypeVar("T")

UNNAMED = "object"
"""What is looked for when a subgoal names no object."""

WORKER = ThreadPoolExecutor(1, "groundmem-vision")
"""One for the process, since a detector takes one call at a time and uses every core for it."""
_PHOTOS_KEPT = 200


class Vision:
    """Apart from `submit` and `prefetch`, its methods are slow, and belong in the work that is submitted.

    Args:
        names: the words that each of the plan's names is looked for by.
        pictures: what is known of how a named thing looks.
    """

    def __init__(
        self, detector: Detector, robot: Robot, names: Mapping[str, str], pictures: Pictures
    ) -> None:
        self._detector, self._robot = detector, robot
        self.phrases = {name: Phrase.of(words) for name, words in names.items()}
        self.examples = cache(lambda name: Examples(pictures(name)))
        self._photos = OrderedDict[tuple[str, int], Photo]()
        self._last_views: dict[str, list[View]] = {}
        self._arms: dict[str, Arm] = {}
        self._held: dict[str, Held | None] = {}
        """By camera on the hand: what the latest grasp was seen to hold."""

    def submit(self, work: Callable[[], T], frames: Iterable[Frame]) -> Future[T]:
        """Run `work` on these frames off the control thread."""
        for frame in frames:
            for camera, picture in frame.pictures.items():
                if picture.size is None:  # An image that is made on demand may belong to this thread.
                    frame.shows(camera)
        return WORKER.submit(work)

    def prefetch(self, frame: Frame) -> None:
        """Start on a frame that a verdict will need, while the arm is still on its way."""
        cameras = frame.pictures
        self.submit(lambda: [p.things for camera in cameras for p in self.photos(camera, [frame])], [frame])

    def views(
        self, name: str, approach: Sequence[Frame], carry: Sequence[Frame], after: Sequence[Frame]
    ) -> list[View]:
        """One for each camera that saw the approach and the carry, those on the hand first."""
        views: list[View] = []
        for camera in dict.fromkeys([*self._robot.cameras_on("hand"), *self._robot.cameras]):
            before, during = self.photos(camera, approach), self.photos(camera, carry)
            if before and during:
                # A camera that has frozen repeats what it showed during the carry.
                since = [p for p in self.photos(camera, after) if not repeats(p.image, during[-1].image)]
                views.append(self._view(self.phrases[name], before, during, since))
        self._last_views[name] = views
        return views

    def views_until(self, name: str, now: Frame) -> list[FixedView]:
        """The fixed cameras' views of the last placement under this name, with a later frame added."""
        fixed = [
            view for view in self._last_views.get(name, []) if isinstance(view, FixedView) and view.after
        ]
        later = [
            [p for p in self.photos(v.after[-1].camera, [now]) if p.index > v.after[-1].index] for v in fixed
        ]
        return [replace(view, after=[*view.after, *more]) for view, more in zip(fixed, later, strict=True)]

    def phrases_besides(self, name: str) -> list[Phrase]:
        """Those of the plan's other things."""
        own = self.phrases[name].words, UNNAMED
        return [
            phrase for phrase in self.phrases.values() if phrase.words not in own and not phrase.is_surface
        ]

    def photos(self, camera: str, frames: Sequence[Frame]) -> list[Photo]:
        """Those of the frames in which this camera's image is usable."""
        return [self._photo(camera, frame) for frame in frames if frame.shows(camera)]

    def _view(self, name: Phrase, approach: list[Photo], carry: list[Photo], after: list[Photo]) -> View:
        camera = approach[0].camera
        if self._robot.cameras[camera].mount != "hand":
            arm = self._arms.setdefault(camera, Arm(approach, thinned(carry, 8)))
            return FixedView(name, approach, carry, after, arm)
        # The end of a carry shows little, since the scene comes close. So a placement goes by the grasp.
        held = self._held.get(camera) if after else None
        held = self._held[camera] = held or held_thing(approach, thinned(carry, 24))
        return WristView(name, approach, carry, after, held)

    def _photo(self, camera: str, frame: Frame) -> Photo:
        key = camera, frame.index
        if key not in self._photos:
            words = [*dict.fromkeys(w for p in self.phrases.values() for w in (p.words, *p.synonyms))]
            self._photos[key] = Photo(camera, frame.index, frame.pictures[camera].rgb, self._detector, words)
        self._photos.move_to_end(key)
        if len(self._photos) > _PHOTOS_KEPT:
            self._photos.popitem(last=False)
        return self._photos[key]
