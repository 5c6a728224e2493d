"""Looking at a live episode from another thread than the control loop's, as an operator's console does."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np

from groundmem.frame import Mark, Picture, newest_marks
from groundmem.progress import Progress
from groundmem.workers import fulfil

T = TypeVar("T")


class Monitor:
    """An agent's window on the episode in hand, which is `progress`. `lock` is that agent's."""

    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self.progress: Progress | None = None
        self._lock, self._jobs = lock, deque[tuple[Future[Any], Callable[[], Any]]]()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Run a job now, or at the next step if images are made on demand.

        Such images may belong to the control thread, as a simulator's do.
        """
        with self._lock:
            self._jobs.append((future := Future[T](), job))
            frame = self.progress.latest_filmed if self.progress else None
            if frame is None or all(picture.size for picture in frame.pictures.values()):
                self.run_jobs()
        return future

    def run_jobs(self) -> None:
        """The agent calls this between two steps."""
        while self._jobs:
            fulfil(*self._jobs.popleft())

    def view(self) -> dict[str, tuple[Picture, list[Mark]]]:
        """A job: by camera, the latest picture and the boxes to draw on it."""
        if self.progress is None or (frame := self.progress.latest_filmed) is None:
            return {}
        marks, views = _marks(self.progress, frame.index), {}
        for camera, picture in frame.pictures.items():
            made = picture if picture.size else Picture(picture.rgb)
            views[camera] = made, [mark for mark in marks if mark.camera == camera]
        return views


def _marks(progress: Progress, now: int) -> list[Mark]:
    """The newest box of each target that was pointed out, each tracked object and each judged thing."""
    scene, marks = progress.scene, [mark for event in progress.events for mark in event.marks]
    # A hand camera has moved on since any verdict.
    marks = [mark for mark in marks if mark.camera not in progress.robot.cameras_on("hand")]
    for name in {subgoal.target for subgoal in progress.plan.subgoals}:
        if name and (found := scene.locate(name, tracked=False)) and found.pixel and found.reach:
            corners = found.pixel + np.outer([-1, 1], found.reach)
            left, top, right, bottom = (corners / scene.first[scene.camera].rgb.shape[1::-1]).flat
            marks.append(Mark(name, scene.camera, now, (left, top, right, bottom)))
    if scene.objects and scene.objects.up_to_date:
        marks += scene.objects.marks(now)
    return newest_marks(marks, now)
