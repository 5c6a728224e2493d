"""The object memory of one episode: steps in, and answers to "where is it?" out."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from math import dist, inf, prod
from typing import NamedTuple

import numpy as np

from groundmem.errors import LogError
from groundmem.frame import Frame, Image, Mark, Picture, Vector
from groundmem.perception.objects.backdrop import FixedCamera, Foreground, is_cluttered, tip_of
from groundmem.perception.objects.handling import Fingers, Hand, Handling
from groundmem.perception.objects.naming import CurrentReferences, NameResolver, Referents
from groundmem.perception.objects.tracked import Timeline, TimelineEntry, TrackedObject
from groundmem.perception.objects.tracker import ObjectTracker
from groundmem.reference import Reference, parse_reference
from groundmem.robot import Robot, Rules
from groundmem.scene_object import SceneObject

MAX_STEPS, MAX_BYTES = 2048, 32 << 20
"""What may wait for a question: steps, and bytes of the images that are at hand."""
_ROUNDING = 1e-4

HIDES = " hides "
"""In the label of a cover's mark, between its name and those of what it hides."""
_CROWD, _SHORT_BACKLOG = 12, 32
"""Objects among which a full backlog is thinned and not worked off, and steps that are soon worked off."""
_JUMP = 1.5
"""Metres a second by which the hand speeds up in one step only where a recording was cut."""

Recogniser = Callable[[str, Image], Future[Mark | None]]
"""Finds a name in an image."""


class PendingStep(NamedTuple):
    """What the object memory needs of one frame."""

    time: float
    fingers: Fingers
    position: Vector | None
    picture: Picture | None
    wanted: CurrentReferences
    """The references of the subgoal that was current."""


class Backlog:
    """The steps that wait to be looked at, and when the last look was."""

    def __init__(self, rules: Rules) -> None:
        self.steps: list[PendingStep] = []
        self._rules, self.looked, self._bytes = rules, -inf, 0

    def add(self, step: PendingStep) -> None:
        """Keep a step until a question needs it."""
        self.steps.append(step)
        self._bytes += _bytes(step)

    @property
    def is_full(self) -> bool:
        """Whether its steps must be worked off now."""
        return len(self.steps) > MAX_STEPS or self._bytes > MAX_BYTES

    def is_due(self, more: bool) -> bool:
        """Whether it is time for a look. `more` says that later steps are already at hand."""
        wait = max(self._rules.look_gap * more, self._rules.look_spacing)
        return self.steps[-1].time - self.looked >= wait - _ROUNDING

    def thin(self) -> None:
        """Make room without a look, by leaving out every second image, or else every second step."""
        if len(self.steps) > MAX_STEPS:
            self.steps = self.steps[::2]
        else:
            for n in [n for n, step in enumerate(self.steps) if step.picture][1:-1:2]:
                self.steps[n] = self.steps[n]._replace(picture=None)
        self._bytes = sum(map(_bytes, self.steps))

    def next_stretch(self) -> list[PendingStep]:
        """Remove the steps up to the end of a `look_gap`, or all if there are fewer."""
        gap = max(self._rules.look_gap, self._rules.look_spacing) - _ROUNDING
        due = (n for n, step in enumerate(self.steps, 1) if step.picture and step.time - self.looked >= gap)
        count = next(due, len(self.steps))
        steps, self.steps = self.steps[:count], self.steps[count:]
        self._bytes -= sum(map(_bytes, steps))
        return steps


def _bytes(step: PendingStep) -> int:
    return 3 * prod(step.picture.size or (0,)) if step.picture else 0


class ObjectMemory:
    """Follows objects by the scene camera's images and the hand's signals alone.

    Times are the episode's, so those of a demonstration lie before 0.
    """

    def __init__(self, robot: Robot) -> None:
        self.robot, self.camera = robot, robot.scene_camera or ""
        self.recogniser: Recogniser | None = None
        self.view: FixedCamera | None = None
        self._handling = Handling(ObjectTracker(), Timeline())
        self.referents, self._wanted = Referents(), CurrentReferences()
        self._backlog = Backlog(robot.rules)
        self._last: PendingStep | None = None
        self._speed = 0.0
        self._cluttered: bool | None = None
        self._recognised: dict[str, Future[Mark | None]] = {}

    def notice(self, frame: Frame, fingers: Fingers, more: bool = False) -> None:
        """Take the next step. `more` says that another is already at hand.

        Its image waits for a question if it is made on demand, or if the scene is cluttered and so slow.
        """
        picture, backlog = frame.pictures.get(self.camera), self._backlog
        picture = None if picture is None or picture.empty else picture
        backlog.add(PendingStep(frame.time, fingers, frame.position, picture, self._wanted))
        at_hand = picture is not None and picture.size is not None
        if picture is not None and at_hand and self._cluttered is None:
            self._cluttered = is_cluttered(picture.rgb)
        needed = self._wanted.names or self._handling.timeline.watching
        if at_hand and (needed or not self._cluttered) and backlog.is_due(more):
            self._take(backlog.next_stretch())
        elif backlog.is_full and not needed and len(self._handling.tracker.loose) > _CROWD:
            backlog.thin()
        elif backlog.is_full:
            self._take(backlog.next_stretch())

    def watch(self, steps: Iterable[tuple[Frame, Fingers]]) -> None:
        """Take a demonstration, before any other step."""
        tracker, timeline = self._handling.tracker, self._handling.timeline
        timeline.watching = True
        for frame, fingers in steps:
            self.notice(frame, fingers, more=True)
        self._catch_up()
        self._handling.cut()
        length = self._last.time + 1 / self.robot.rate if self._last else 0
        tracker.time -= length
        for entry in timeline.entries:
            entry.time -= length
        for thing in tracker.objects:
            thing.time, thing.moved = thing.time - length, thing.moved - length
        timeline.watching, self._last, self._backlog.looked = False, None, -np.inf

    def refer(self, names: Iterable[str], it: str | None = None) -> None:
        """These names are now current, so each reference among them is resolved. `it` names the object."""
        self._wanted = CurrentReferences(tuple(filter(parse_reference, names)), it)

    def is_current(self, name: str) -> bool:
        """Whether this is a reference of the current subgoal."""
        return name in self._wanted.names

    @property
    def handling(self) -> Handling:
        """What the hand is doing, up to the latest frame."""
        self._catch_up()
        return self._handling

    @property
    def objects(self) -> list[TrackedObject]:
        """Every object that is being followed, up to the latest frame."""
        return self.handling.tracker.objects

    @property
    def timeline(self) -> Timeline:
        """What has been done with the objects, up to the latest frame."""
        return self.handling.timeline

    @property
    def up_to_date(self) -> bool:
        """Whether a question can be answered without much work."""
        steps = self._backlog.steps
        return len(steps) <= _SHORT_BACKLOG and all(
            step.picture is None or step.picture.size for step in steps
        )

    def count(self, reference: Reference) -> int:
        """How many fit a reference."""
        self._catch_up()
        return len(self._resolver().fitting(reference))

    def locate(self, name: str, wait: bool = False) -> SceneObject | None:
        """Where the named thing is now, even under a cover. `wait` waits for a detector that it needs."""
        self._catch_up()
        self._resolve(self._wanted, wait)
        meant = self.referents.meant.get(name) if self.is_current(name) else self._resolver(wait).find(name)
        if meant is None or self.view is None:
            return None
        centre = meant.centre if isinstance(meant, TrackedObject) else meant.pixel
        if centre is None:
            return None
        view, camera, position = self.view, self.robot.cameras[self.camera], None
        x, y = (centre * view.size / view.first.shape[1::-1]).tolist()
        if camera.calibrated:
            position = tuple(camera.unproject(centre, meant.height, view.first).tolist())
        if isinstance(meant, TimelineEntry):
            return SceneObject((x, y), self.camera, position, meant.time)
        cover = meant.cover.name if meant.cover else None
        looks = meant.sight, meant.outline.colour, meant.box(view.first), meant.name
        return SceneObject((x, y), self.camera, position, meant.time, cover, *looks)

    def marks(self, frame: int) -> list[Mark]:
        """A box for each object that is thought to be in the scene. A cover's label says what it hides."""
        marks, objects = [], self.objects
        for thing in objects:
            if self.view and thing.sight != "gone" and thing.cover is None:
                hidden = ", ".join(other.name for other in objects if thing in other.covers)
                label = thing.name + HIDES + hidden if hidden else thing.name
                marks.append(Mark(label, self.camera, frame, thing.box(self.view.first)))
        return marks

    def _resolver(self, wait: bool = False) -> NameResolver:
        def recognise(name: str) -> TrackedObject | None:
            if self.recogniser is None or self.view is None:
                return None
            if name not in self._recognised:
                self._recognised[name] = self.recogniser(name, self.view.first)
            answer = self._recognised[name]
            if (mark := answer.result() if wait or answer.done() else None) is None:
                return None
            return self._handling.tracker.first_at(
                np.reshape(mark.box, (2, 2)).mean(axis=0) * self.view.first.shape[1::-1]
            )

        return NameResolver(self._handling.tracker.objects, self._handling.timeline, recognise)

    def _resolve(self, wanted: CurrentReferences, wait: bool = False) -> None:
        now = self._last.time if self._last else 0.0
        self.referents.resolve(wanted, self._resolver(wait), now, self._handling.closed is not None)

    def _catch_up(self) -> None:
        while self._backlog.steps:
            self._take(self._backlog.next_stretch())

    def _take(self, steps: list[PendingStep], seen: Foreground | None = None) -> None:
        """Look at the last image of these steps, and at earlier ones by halves where something has moved.

        `seen` is the foreground of that last image, if it has been made already.
        """
        filmed = [n for n, step in enumerate(steps) if step.picture]
        seen = seen or (self._subtract(steps[filmed[-1]]) if filmed else None)
        since = steps[filmed[-1]].time - self._backlog.looked if len(filmed) > 1 else 0
        if since > 1.5 * self.robot.rules.look_spacing and self.view and self.view.scene_changed(seen):
            half = filmed[(len(filmed) - 1) // 2] + 1
            self._take(steps[:half])
            self._take(steps[half:], seen)
            return
        for n, step in enumerate(steps):
            self._step(step, seen if [n] == filmed[-1:] else None)
        if filmed:
            self._backlog.looked = steps[filmed[-1]].time

    def _subtract(self, step: PendingStep) -> Foreground | None:
        assert step.picture is not None
        try:
            image = step.picture.rgb
        except LogError:
            raise
        except Exception:  # noqa: BLE001 (a camera may be anyone's; the camera checks report it)
            return None
        self.view = self.view or FixedCamera.of(image)
        carrying = self._pixel(step.position) if step.fingers in ("holding", "moving") else None
        return self.view.subtract(image, step.time, carrying) if self.view else None

    def _step(self, step: PendingStep, seen: Foreground | None) -> None:
        last, self._last = self._last, step
        if last and last.position is not None and step.position is not None and step.time > last.time:
            speed = dist(step.position.tolist(), last.position.tolist()) / (step.time - last.time)
            if speed > self._speed + _JUMP:
                self._handling.cut()
            self._speed = speed
        if last is None or step.wanted != last.wanted:
            self._resolve(step.wanted)
        hand = Hand(step.time, step.fingers, step.position, self._pixel(step.position))
        self._handling.update_hand(hand, self._pixel)
        if seen is not None and self.view is not None:
            self.view.last = seen
            for thing in self._handling.tracker.update(seen, self.view.backdrop, step.time):
                self._handling.timeline.add(TimelineEntry("marked", step.time, thing, thing.centre))
            self._handling.update_image(tip_of(seen) if hand.pixel is None else None)
            self._resolve(step.wanted)

    def _pixel(self, position: Vector | None) -> Vector | None:
        camera = self.robot.cameras.get(self.camera)
        if position is None or self.view is None or camera is None or not camera.calibrated:
            return None
        return camera.project(position, self.view.first)
