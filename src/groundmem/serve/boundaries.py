"""Telling where an episode begins, for clients that do not say."""

import time
from collections import deque
from statistics import median

import numpy as np

from groundmem.errors import ObservationError
from groundmem.frame import Frame, Observation
from groundmem.models.wire import EPISODE_KEY
from groundmem.robot import Robot

_METRES, _RADIANS, _OPENING = 0.04, 0.1, 0.25
"""How near the start pose counts as at it."""


class Boundaries:
    """Watches a client for a new id, a new prompt, or a return to the start pose after a pause."""

    def __init__(self, robot: Robot, pause: float) -> None:
        self._robot, self._pause = robot, pause
        self._instruction: str | None = None
        self._id: str | None = None
        self._start: Frame | None = None
        self._previous: Observation = {}
        self._replied = 0.0
        self._gaps: deque[float] = deque(maxlen=9)
        self.explicit = False
        """The client has marked a boundary itself, so the pose is no longer guessed from."""

    def begin(self, observation: Observation) -> None:
        """An episode begins, or goes on, with this observation."""
        self._instruction, self._id = self._robot.instruction(observation), episode_id(observation)
        self._start = self._pose(observation)
        self.explicit |= self._id is not None or self.flagged(observation)

    def replied(self, observation: Observation) -> None:
        """This observation has been answered, so a pause counts from now."""
        self._previous, self._replied = observation, time.monotonic()

    def crossed(self, observation: Observation, attempted: bool) -> str | None:
        """Why this observation begins another episode, if it does. `attempted`: this one has verdicts."""
        gap = time.monotonic() - self._replied
        # A slow simulator is long silent between any two calls, so the usual gap is taken off.
        paused = gap >= self._pause and (not self._pause or gap - median(self._gaps or [0]) >= self._pause)
        self._gaps.append(gap)
        if self.flagged(observation) or episode_id(observation) not in (None, self._id):
            return "key"
        if self._robot.instruction(observation) not in (None, "", self._instruction):
            return "prompt"
        if paused and not self.explicit and self._at_start(observation):
            return "pose" if attempted or not self._at_start(self._previous) else None
        return None

    def flagged(self, observation: Observation) -> bool:
        """Whether the observation calls itself an episode's first."""
        flag = self._robot.signals.demonstration
        return flag in observation and bool(observation[flag])  # type: ignore[index]

    def _at_start(self, observation: Observation) -> bool:
        start, now = self._start, self._pose(observation)
        if start is None or now is None or abs((start.opening or 0) - (now.opening or 0)) > _OPENING:
            return False
        if start.position is not None and now.position is not None:
            return bool(np.linalg.norm(now.position - start.position) < _METRES)
        if start.joints is not None and now.joints is not None and len(start.joints) == len(now.joints):
            return bool(np.abs(now.joints - start.joints).max() < _RADIANS)
        return False

    def _pose(self, observation: Observation) -> Frame | None:
        try:
            return self._robot.read(self._robot.steps(observation)[-1]).frame(0, 0.0, {}, 0)
        except ObservationError:  # The agent reports it, unless this episode only passes through.
            return None


def episode_id(observation: Observation) -> str | None:
    """The id that a client has given the episode of this observation, if any."""
    value = observation.get(EPISODE_KEY)
    return None if value is None else str(value)
