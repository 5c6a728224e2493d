"""One episode of an agent. `reset` replaces it whole, so nothing of the last one can linger."""

import logging
from dataclasses import dataclass, field, replace

import numpy as np

from groundmem.agent.clock import Clock
from groundmem.agent.experience import Experience
from groundmem.agent.trace import Trace
from groundmem.frame import Frame, Observation
from groundmem.progress import Progress

log = logging.getLogger("groundmem")


@dataclass
class Episode:
    progress: Progress
    clock: Clock = field(default_factory=Clock)
    trace: Trace = field(default_factory=Trace)
    experience: Experience = field(default_factory=Experience)
    finished: bool = False
    _last_call_inferred: bool | None = None

    def frames(self, observation: Observation, time: float | None, inferring: bool) -> list[Frame]:
        """The observation's steps that are new, or that bring a camera which they lacked before."""
        robot, clock, last = self.progress.robot, self.clock, self.progress.history.latest
        steps = robot.steps(observation)
        frames = [robot.frame(step) for step in steps]
        alternating = self._last_call_inferred not in (None, inferring)
        self._last_call_inferred = inferring
        if time is not None:
            times = clock.given(float(time), len(frames), robot)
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

    def fault(self, message: str) -> None:
        if self.trace.fault(message):
            log.warning(message)


def _same_signals(first: Frame, second: Frame) -> bool:
    return (
        first.opening == second.opening
        and np.array_equal(first.position, second.position)  # type: ignore[arg-type]
        and np.array_equal(first.joints, second.joints)  # type: ignore[arg-type]
    )
