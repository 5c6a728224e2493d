"""One client's episodes, whichever protocol brings them. Each has an `Agent` of its own."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent import futures
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from groundmem.agent import Agent
from groundmem.agent.hold import Hold
from groundmem.errors import ObservationError, PlanError
from groundmem.frame import Observation
from groundmem.memory import Memory
from groundmem.models.wire import MAX_STEPS
from groundmem.robot import Robot
from groundmem.serve.boundaries import Boundaries
from groundmem.serve.log import note
from groundmem.serve.settings import Settings
from groundmem.serve.upstream import LateError

Ask = Callable[[Observation], Any]

_STORING = 0.5
"""Seconds that an episode waits for the last one to be stored, so that it can recall it."""


@dataclass
class _ClientEpisode:
    agent: Agent | None
    """None while observations only pass through."""
    began: float = field(default_factory=time.monotonic)
    logged: int = 0

    def log_verdicts(self) -> None:
        events = self.agent.events if self.agent else []
        for event in events[self.logged :]:
            fields = ("frame", "kind", "verdict", "pointer", "reason")
            note("verdict", **{name: getattr(event, name) for name in fields})
        self.logged = len(events)

    def finish(self, cause: str, success: bool | None) -> Future[None] | None:
        """End it without waiting for its last verdict or the store, and log it once both are through."""
        if (agent := self.agent) is None:
            return None
        seconds = round(time.monotonic() - self.began, 3)

        def log(_: object) -> None:
            self.log_verdicts()
            progress = {"pointer": agent.pointer, "done": agent.done, "stuck": agent.stuck}
            note(
                "episode_end",
                cause=cause,
                **progress,
                reported=success,
                seconds=seconds,
                stored=agent.finish(),
            )

        # Other clients never send their last steps, so falling short of the plan proves no failure.
        ended = agent.end(success, interrupted=cause != "client")
        ended.add_done_callback(log)
        return ended


class Session:
    def __init__(
        self, settings: Settings, robot: Robot, memory: Memory | None, warn: Callable[[str], None]
    ) -> None:
        self._settings, self._robot, self._memory, self._warn = settings, robot, memory, warn
        self._boundaries = Boundaries(robot, settings.pause)
        self._episode: _ClientEpisode | None = None
        self._steps: deque[Observation] = deque(maxlen=MAX_STEPS)
        self._storing: Future[None] | None = None
        self._hold = Hold(robot)

    @property
    def agent(self) -> Agent | None:
        return self._episode.agent if self._episode else None

    @property
    def fresh(self) -> bool:
        """Nothing has come since the last boundary."""
        return self._episode is None and not self._steps

    def observe(self, steps: Iterable[Observation]) -> None:
        """Steps before the next inference. They wait for it, since only it may bring the instruction."""
        self._steps.extend(steps)

    def act(self, observation: Observation, ask: Ask) -> Any:
        """The reply for the client. `ask` gives the policy's, or raises `LateError`."""
        episode = self._episode
        if episode and (cause := self._boundaries.crossed(observation, episode.logged > 0)):
            self._steps.clear()  # Nothing says on which side of the boundary they lie.
            self._end(cause, None)
        episode = self._episode = self._episode or self._begin(observation, ask)
        try:
            return self._follow(episode, observation, ask)
        finally:
            self._boundaries.replied(observation)
            episode.log_verdicts()

    def end(self, cause: str, success: bool | None = None) -> None:
        """A boundary that the client has marked itself."""
        self._boundaries.explicit = True
        try:
            self._catch_up()
        except ObservationError as error:
            self._warn(f"The last steps of an episode were not judged. {error}")
        self._end(cause, success)

    def _begin(self, observation: Observation, ask: Ask) -> _ClientEpisode:
        settings, self._hold = self._settings, Hold(self._robot)
        self._boundaries.begin(observation)
        instruction = settings.instruction or self._robot.instruction(observation)
        if not instruction:
            keys = " or ".join(self._robot.prompt.keys)
            self._warn(f"Passing through: no instruction came under {keys}. Give one with --instruction.")
            return _ClientEpisode(None)
        agent = settings.make_agent(ask, self._robot, self._memory)
        try:
            agent.reset(instruction, settings.targets, times=settings.times)
        except PlanError as error:
            self._warn(f"Passing through. {error}")
            return _ClientEpisode(None)
        task = instruction.strip() if isinstance(instruction, str) else instruction.task
        note("episode_start", instruction=task, subgoals=len(agent.plan) if agent.plan else None)
        if self._storing is not None and settings.deadline is None:
            futures.wait([self._storing], _STORING)
        return _ClientEpisode(agent)

    def _follow(self, episode: _ClientEpisode, observation: Observation, ask: Ask) -> Any:
        if (agent := episode.agent) is not None:
            agent.policy = ask
            try:
                self._catch_up()
                return agent.infer(observation)
            except LateError:
                note("late", logging.WARNING)
                return agent.hold(observation)
            except PlanError as error:
                if not agent.planning:
                    raise
                episode.agent = None
                self._warn(f"Passing through. {error}")
            except ObservationError as error:
                if not self._settings.shadow:
                    raise
                self._warn(f"Passing through. {error}")
        return self._pass(observation, ask)

    def _pass(self, observation: Observation, ask: Ask) -> Any:
        """Without a plan there is only the deadline to keep."""
        self._steps.clear()
        try:
            reply = ask(observation)
        except LateError:
            note("late", logging.WARNING)
            step = self._robot.steps(observation)[-1]
            return self._hold.reply(step, self._robot.read(step).frame(0, 0.0, {}, self._robot.stride))
        if self._settings.deadline is not None:
            self._hold.note(reply, 0)
        return reply

    def _catch_up(self) -> None:
        steps = list(self._steps)
        self._steps.clear()
        if (agent := self.agent) is not None:
            for step in steps:
                agent.observe(step)

    def _end(self, cause: str, success: bool | None) -> None:
        episode, self._episode = self._episode, None
        if episode is not None:
            self._storing = episode.finish(cause, success)
