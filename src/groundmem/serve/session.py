"""One client's episodes, whichever protocol brings them. Each has an `Agent` of its own."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent import futures
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from groundmem.agent import Agent
from groundmem.errors import Error, ObservationError, PlanError
from groundmem.frame import Observation
from groundmem.models.wire import MAX_STEPS
from groundmem.robot import Robot
from groundmem.serve.agents import make_agent
from groundmem.serve.boundaries import Boundaries, Course, episode_id
from groundmem.serve.episode import STORING, Ask, ClientEpisode, EpisodeName
from groundmem.serve.fitting import Fit
from groundmem.serve.log import note
from groundmem.serve.service import Service
from groundmem.serve.upstream import GLANCE, AbandonedError, LateError


class Session:
    """Finds the episode that each observation belongs to, and answers it through that episode's agent.

    Args:
        address: the client's host.
        connected: tells whether the client is still there.
    """

    def __init__(self, service: Service, address: str, connected: Callable[[], bool]) -> None:
        self._service, self._address, self._connected = service, address, connected
        self._episode: ClientEpisode | None = None
        self._steps: deque[Observation] = deque(maxlen=MAX_STEPS)
        self._shown: list[Observation] = []
        self._fit: Fit | None = None
        self._was_reset, self._is_new = False, True
        self._last_calls, self._robot_name = 0, ""
        self._keeps_state = self._asked = False
        self.ending: list[Future[None]] = []
        """What is done once the last episode is stored."""
        self.boundaries = Boundaries(service.settings.robot, service.settings.pause, _warn)
        self.use(service.settings.robot)

    @property
    def agent(self) -> Agent | None:
        """The agent of the episode in hand."""
        return self._episode.agent if self._episode else None

    @property
    def fresh(self) -> bool:
        """Nothing has come since the last boundary."""
        return self._episode is None and not self._steps

    @property
    def answered(self) -> bool:
        """The policy has replied in this episode, so a hold can take the form of its reply."""
        return self._episode is not None and self._episode.answered

    @property
    def deadline(self) -> float:
        """Seconds after which the client gets the hold. Infinite while that might be a wrong one."""
        settings = self._service.settings
        unsure = settings.recordings and not (self._fit and self._fit.can_hold)
        return inf if unsure else settings.deadline or inf

    def use(self, robot: Robot) -> None:
        """Follow later episodes with this profile, which a protocol has fitted to its clients."""
        self.robot = self.boundaries.robot = robot

    def observe(self, steps: Iterable[Observation]) -> None:
        """Steps before the next inference. They wait for it, since only it may bring the instruction."""
        self._steps.extend(steps)

    def watch(self, steps: Iterable[Observation]) -> None:
        """A demonstration, for the episode that the next inference begins."""
        self._shown = list(steps)

    def act(self, observation: Observation, ask: Ask) -> Any:
        """The reply for the client: the policy's, or the hold action."""
        settings = self._service.settings
        self._robot_name = self._robot_name or self._service.take_name(self._address)
        if settings.recordings and self._fit is None:
            self._fit = Fit(
                settings.recordings, self.robot, observation, self._service.fits.get(self._address)
            )
            self.use(self._fit.robot)
        if not self._await_models():
            waiting = ClientEpisode(None, self.robot, self._name(observation), self.boundaries.course)
            return waiting.answer(observation, _late, self._service.warn)
        if episode := self._episode:
            led = bool(episode.agent and episode.agent.taken_over and not episode.agent.done)
            if cause := self.boundaries.crossed(observation, episode.verdicts > 0, self._steps, led):
                self._cross(episode, cause, observation)
        episode = self._episode = self._episode or self._open(observation)
        if episode is None:
            return self._hold_for_operator(observation)
        self._catch_up()
        self._asked = False
        try:
            reply = episode.answer(observation, partial(self._ask, ask, observation), self._service.warn)
            if self._fit and episode.agent and episode.answered:
                self._fit.follow(episode.agent, observation, reply, settings.shadow)
                if self._fit.can_hold:
                    self.use(self._fit.robot)
                    self._service.fits[self._address] = self._fit
            return reply
        finally:
            if (agent := episode.agent) is None:  # The console must not offer a hold that nothing keeps.
                self._service.agents.pop(self._robot_name, None)
            self.boundaries.replied(observation, bool(agent and agent.holding), bool(agent and agent.done))

    def end(self, cause: str, success: bool | None = None, message: Observation | None = None) -> None:
        """A boundary that the client has marked. An `episode_id` in its `message` says of which episode."""
        name, episode = self._name(message or {}), self._episode
        self.boundaries.explicit, self._was_reset = True, name.id is None
        self._keeps_state |= cause != "client"  # Any other mark is passed on to the policy.
        if name.id is not None and (episode is None or episode.name.id not in (None, name.id)):
            self._leave("key")
            self._episode = self._service.episodes.claim(name, lambda _: True)
        self._catch_up()
        self._end(cause, success)

    def close(self, cause: str) -> None:
        """The client has gone. An episode that can be recognised waits for it to come back."""
        self._catch_up()
        self._leave(cause)
        self._service.release_name(self._robot_name)

    def _await_models(self) -> bool:
        """False if they are not loaded by the deadline."""
        deadline = time.monotonic() + self.deadline
        while not self._service.ready.wait(max(min(deadline - time.monotonic(), GLANCE), 0)):
            if self._service.stopping.is_set():
                raise AbandonedError
            if time.monotonic() >= deadline:
                return False
        return True

    def _hold_for_operator(self, observation: Observation) -> Any:
        """Between two episodes, the last one's agent holds the arm wherever it is put."""
        self._steps.clear()
        if not (agent := self._service.agents[self._robot_name]).taken_over:
            agent.take_over()
        return agent.hold(observation)

    def _name(self, observation: Observation) -> EpisodeName:
        return EpisodeName(self._address, episode_id(observation))

    def _ask(self, ask: Ask, sent: Observation, told: Observation) -> Any:
        """A policy that is told the whole task gets it in the client's latest words."""
        steering = self._service.settings.agent.get("steering")
        if self._asked and self._keeps_state and steering and not steering.stateless:
            raise Error(
                "the client resets the policy, so it may keep state. If it keeps none, add --stateless."
            )
        self._asked = True
        plan, keys = self.agent and self.agent.plan, self.robot.prompt.keys
        is_own = self.robot.instruction(sent) and not self._service.settings.instruction
        if plan and is_own and self.robot.instruction(told) == plan.task:
            told = {**told, **{key: sent[key] for key in keys if key in sent}}
        return ask(told)

    def _cross(self, episode: ClientEpisode, cause: str, observation: Observation) -> None:
        old_id, new_id = episode.name.id, episode_id(observation)
        steps = list(self._steps)
        self._steps.clear()  # Only its own id says on which side of the boundary a step lies.
        if old_id is not None and new_id not in (None, old_id):
            self.observe(step for step in steps if episode_id(step) == old_id)
            self._catch_up()
            self.observe(step for step in steps if episode_id(step) == new_id)
            return self._leave(cause)
        if cause == "prompt" and episode.calls == self._last_calls == 1:
            self._service.warn(
                "The prompt changes at every call, so nothing is counted. "
                "If environments take turns, give each an episode_id."
            )
        self._last_calls = episode.calls
        return self._end(cause, None)

    def _leave(self, cause: str) -> None:
        episode, self._episode = self._episode, None
        if episode is None:
            return
        course, agent = episode.course, episode.agent
        known = episode.name.id is not None or (agent and agent.pointer and course.goes_on(course.last))
        waits = known and agent and self._service.settings.rejoin > 0
        # A finished plan is stored now, and waits only so that its arm stays held.
        if not waits or (agent and agent.done):
            self.ending = episode.end(cause)
        if waits:
            self._service.episodes.leave(episode, cause)
        else:
            self._service.episodes.forget(episode)

    def _end(self, cause: str, success: bool | None) -> None:
        episode, self._episode = self._episode, None
        if episode is not None:
            self._service.episodes.forget(episode)
            self.ending = episode.end(cause, success)

    def _open(self, observation: Observation) -> ClientEpisode | None:
        """The waiting episode that the observation continues, or a new one. None if an operator holds."""
        anew = self._was_reset = self._was_reset or self.boundaries.flagged(observation)
        name, course = self._name(observation), Course(self.robot, observation)
        episodes, last = self._service.episodes, self._service.agents.get(self._robot_name)

        def has_task(waiting: ClientEpisode) -> bool:
            return waiting.course.has_task(course.instruction)

        def goes_on(waiting: ClientEpisode) -> bool:
            return has_task(waiting) and (name.id is not None or waiting.course.goes_on(course.start))

        episode = None if anew else episodes.claim(name, goes_on)
        if episode is None:
            if last and last.paused:
                return None
            if over := episodes.claim(name, has_task):
                self.ending = over.end("reset" if anew else "disconnect")
            episode = ClientEpisode(self._new_agent(observation), self.robot, name, course)
        elif name.id is None:
            _warn("A client came back to the scene as it was left, so its episode goes on.")
        self._was_reset = False
        self.boundaries.begin(observation, episode.course)
        if episode.agent:
            episodes.enter(episode, self._connected)
            # A hold is the robot's, whichever episode or connection it was given in.
            held = self._service.holds(self._address) if self._is_new else bool(last and last.paused)
            episode.agent.paused |= held and not episode.agent.shadow
            self._service.agents[self._robot_name], self._is_new = episode.agent, False
        return episode

    def _new_agent(self, observation: Observation) -> Agent | None:
        settings, warn = self._service.settings, self._service.warn
        shown, self._shown = self._shown, []
        instruction = settings.instruction or self.robot.instruction(observation)
        instruction = instruction or (self._fit.recordings.instruction if self._fit else None)
        if not instruction:
            keys = " or ".join(self.robot.prompt.keys)
            warn(f"Passing through: no instruction came under {keys}. Give one with --instruction.")
            return None
        if self._fit and not self._fit.can_hold:
            settings = replace(settings, shadow=True, deadline=None)
        agent = make_agent(settings, self.robot, self._service.memory)
        try:
            if demonstration := shown or self.robot.demonstration(observation):
                agent.watch(demonstration)
        except ObservationError as error:
            warn(f"The demonstration was not watched. {error}")
        try:
            agent.reset(instruction, settings.targets, times=settings.times)
        except PlanError as error:
            warn(f"Passing through. {error}")
            return None
        if agent.left_to_a_person and not self._service.is_watched():  # It could only get stuck.
            warn(f"Passing through. Nothing can judge {agent.left_to_a_person[0]!r}, and no console is open.")
            return None
        task = instruction.strip() if isinstance(instruction, str) else instruction.task
        note("episode_start", instruction=task, subgoals=len(agent.plan) if agent.plan else None)
        if self._service.settings.deadline is None:
            futures.wait(self.ending, STORING)  # So that this episode can recall the last.
            self._service.episodes.await_room()
        return agent

    def _catch_up(self) -> None:
        episode = self._episode
        while self._steps:
            step = self._steps.popleft()
            if episode and episode.agent and episode.ended is None:
                try:
                    episode.agent.observe(step)
                except (ObservationError, PlanError) as error:
                    self._service.warn(f"An observation was not judged. {error}")


def _late(_: Observation) -> Any:
    raise LateError("The models are still loading.")


def _warn(message: str) -> None:
    """Unlike the service's, every time: each is a guess about one episode."""
    note("warning", logging.WARNING, message=message)
