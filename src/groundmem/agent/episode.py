"""One episode of an agent. `reset` replaces it whole, so nothing of the last one can linger."""

import logging
from dataclasses import dataclass, field, replace

import numpy as np

from groundmem.agent.clock import Clock
from groundmem.agent.trace import Trace
from groundmem.corrections import Corrector
from groundmem.frame import Frame, Observation
from groundmem.lessons.notebook import Experience
from groundmem.progress import Event, Progress
from groundmem.progress.preflight import blind_spots

log = logging.getLogger("groundmem")


@dataclass
class LiveEpisode:
    progress: Progress
    clock: Clock = field(default_factory=Clock)
    trace: Trace = field(default_factory=Trace)
    experience: Experience = field(default_factory=Experience)
    corrector: Corrector = field(default_factory=Corrector)
    finished: bool = False
    _last_call_inferred: bool | None = None

    def __post_init__(self) -> None:
        self._sizes = {camera: first.rgb.shape[:2] for camera, first in self.progress.scene.first.items()}

    @property
    def started(self) -> bool:
        return bool(self.trace.samples)

    def frames(self, observation: Observation, time: float | None, inferring: bool) -> list[Frame]:
        """The observation's steps that are new, or that bring a camera which they lacked before."""
        robot, clock, last = self.progress.robot, self.clock, self.progress.history.latest
        steps = robot.steps(observation)
        frames = [self._comparable(robot.frame(step)) for step in steps]
        alternating = self._last_call_inferred not in (None, inferring)
        self._last_call_inferred = inferring
        if time is not None:
            times = clock.given(time, len(frames), robot)
        elif last is not None and alternating and _same_signals(last, frames[-1]):
            times = []
            self._last_call_inferred = None  # A step comes twice at most, however still the arm stands.
        else:
            times = clock.guessed(len(frames), inferring and steps[0] is observation, robot)
        if not times:
            richer = last is not None and frames[-1].pictures.keys() - last.pictures.keys()
            return (
                [replace(last, pictures={**last.pictures, **frames[-1].pictures})] if last and richer else []
            )
        clock.inferred = inferring
        dated = []
        for frame, when in zip(frames, times, strict=True):
            clock.tick(when, robot)
            dated.append(replace(frame, time=when, index=clock.index))
        return dated

    def update(self, frame: Frame) -> list[Event]:
        """Take the next frame, and return the verdicts that fell on it."""
        if not self.started:
            for blind_spot in blind_spots(self.progress, frame):
                self.fault(blind_spot)
        self.trace.sample(frame)
        return self._logged(self.progress.update(frame))

    def finish(self) -> list[Event]:
        self.finished = True
        return self._logged(self.progress.finish())

    def fault(self, message: str) -> None:
        if self.trace.fault(message):
            log.warning(message)

    def _comparable(self, frame: Frame) -> Frame:
        """The frame without the images that differ in size from their camera's first."""
        pictures = dict(frame.pictures)
        for camera, picture in frame.pictures.items():
            if (size := picture.size) and size != (first := self._sizes.setdefault(camera, size)):
                self.fault(f"The {camera} image changed from {first} to {size}, so it counts as missing.")
                del pictures[camera]
        return frame if len(pictures) == len(frame.pictures) else replace(frame, pictures=pictures)

    def _logged(self, events: list[Event]) -> list[Event]:
        for event in events:
            log.info("frame %d: %s %s, %s", event.frame, event.kind, event.verdict, event.reason)
            if event.stuck:
                self.fault(f"Stuck at {self.progress.plan[event.subgoal].text!r}: {event.reason}.")
        return events


def _same_signals(first: Frame, second: Frame) -> bool:
    return (
        first.opening == second.opening
        and np.array_equal(first.position, second.position)  # type: ignore[arg-type]
        and np.array_equal(first.joints, second.joints)  # type: ignore[arg-type]
    )
