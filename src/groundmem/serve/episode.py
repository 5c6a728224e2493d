"""One episode of a client: its replies, its lines in the log, and its end."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from groundmem.agent import Agent
from groundmem.agent.hold import Hold
from groundmem.errors import ObservationError, PlanError
from groundmem.frame import Observation
from groundmem.robot import Robot
from groundmem.serve.boundaries import Course
from groundmem.serve.log import note
from groundmem.serve.upstream import LateError

Ask = Callable[[Observation], Any]
"""Gives the policy's reply to an observation, or raises `LateError`."""

STORING = 0.5
"""Seconds for which the next episode, or the next ending, waits until an ended one is stored."""
_MAX_UNREADABLE = 3
"""Observations in a row that an episode gets over, although the profile cannot read them."""


class EpisodeName(NamedTuple):
    """Whose an episode is: the client's host, and its `episode_id` if it sends one."""

    address: str
    id: str | None


class ClientEpisode:
    """One episode of a client.

    Attributes:
        agent: None if there is no plan, so that observations only pass through.
        answered: the policy has replied at least once.
        began: a monotonic time.
        ended: None while it runs.
    """

    def __init__(self, agent: Agent | None, robot: Robot, name: EpisodeName, course: Course) -> None:
        self.agent, self.name, self.course, self._robot = agent, name, course, robot
        self.calls, self.verdicts, self.answered = 0, 0, False
        self.ended: Future[None] | None = None
        self.began, self._hold_without_agent = time.monotonic(), Hold(robot)
        self._readable: Observation | None = None
        """The last observation that the profile could read."""
        self._unreadable = 0

    @property
    def nbytes(self) -> int:
        """About how much memory its images take."""
        return self.agent.nbytes if self.agent else 0

    def answer(self, observation: Observation, ask: Ask, warn: Callable[[str], None]) -> Any:
        """The policy's reply given the current subgoal, or else the hold action."""

        def ask_policy(conditioned: Observation) -> Any:
            reply = ask(conditioned)
            self.answered = True
            return reply

        self.calls += 1
        if self.agent is None:
            return self._pass_through(observation, ask_policy)
        try:
            return self._follow(self.agent, observation, ask_policy, warn)
        except LateError:
            note("late", logging.WARNING)
            return self.agent.hold(self._readable or observation)
        except PlanError as error:
            if not self.agent.planning:
                raise
            if self.agent.paused:
                return self.agent.hold(observation)
            self.agent = None
            warn(f"Passing through. {error}")
            return self._pass_through(observation, ask_policy)
        finally:
            self.log_verdicts()

    def log_verdicts(self) -> None:
        """Log those that have fallen since the last call."""
        events = self.agent.events if self.agent else []
        for event in events[self.verdicts :]:
            fields = ("frame", "start", "kind", "verdict", "pointer", "reason")
            note("verdict", **{name: getattr(event, name) for name in fields})
        self.verdicts = len(events)

    def end(self, cause: str, success: bool | None = None) -> list[Future[None]]:
        """End it without waiting. Returns what is done once it is judged, offered to the store and logged."""
        if (agent := self.agent) is None or self.ended is not None:
            return []
        seconds, ended = round(time.monotonic() - self.began, 3), Future[None]()

        def log() -> None:
            self.log_verdicts()
            progress = {"pointer": agent.pointer, "done": agent.done, "stuck": agent.stuck}
            outcome = {"reported": success, "seconds": seconds, "stored": agent.finish()}
            note("episode_end", cause=cause, **progress, **outcome)
            ended.set_result(None)

        self.ended = ended
        # Other clients never send their last steps, so falling short of the plan proves no failure.
        settled = agent.end(success, interrupted=cause == "shutdown", left=cause != "client")
        once = [log]  # A future keeps its callbacks, and the agent keeps this future.
        settled.add_done_callback(lambda _: once.pop()())
        return [ended]

    def _follow(self, agent: Agent, observation: Observation, ask: Ask, warn: Callable[[str], None]) -> Any:
        def ask_policy(conditioned: Observation) -> Any:
            self._readable = observation
            return ask(conditioned)

        agent.policy = ask_policy
        try:
            if self.ended is None:
                reply = agent.infer(observation)
            else:
                reply = ask(observation) if agent.shadow else agent.hold(observation)
        except ObservationError as error:
            self._unreadable += 1
            if not agent.shadow and (self._readable is None or self._unreadable > _MAX_UNREADABLE):
                raise
            warn(f"An observation was not judged. {error}")
            if self._readable is not None and agent.holding:
                return agent.hold(self._readable)
            agent.acted(reply := ask(agent.condition(observation)))
            return reply
        finally:
            agent.policy = None  # Or a cycle keeps each ended episode's images until a full collection.
        self._readable, self._unreadable = observation, 0
        return reply

    def _pass_through(self, observation: Observation, ask: Ask) -> Any:
        """Without a plan there is only the deadline to keep."""
        robot, hold = self._robot, self._hold_without_agent
        try:
            reply = ask(observation)
        except LateError:
            note("late", logging.WARNING)
            step = robot.steps(observation)[-1]
            return hold.reply(step, robot.read(step).frame(0, 0.0, {}, robot.stride))
        hold.note(reply, 0)
        return reply
