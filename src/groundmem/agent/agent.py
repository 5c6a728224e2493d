"""A frozen policy, wrapped so that it keeps count: whether to ask it or to hold, and in which episode."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from concurrent.futures import Future
from dataclasses import replace
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from groundmem.agent import checkpoint
from groundmem.agent.episode import Hook, LiveEpisode
from groundmem.agent.examples import Examples
from groundmem.agent.hold import Hold
from groundmem.agent.learning import check_learning, hooks_for
from groundmem.agent.monitor import Monitor
from groundmem.agent.starting import Demonstration, Starter
from groundmem.agent.steering import SteeringHook
from groundmem.corrections.settings import Corrections
from groundmem.episode import Event
from groundmem.errors import Error, PlanError, ProfileError
from groundmem.frame import Observation
from groundmem.lessons.preamble import Preamble
from groundmem.lessons.settings import Lessons
from groundmem.memory import Decision, Memory
from groundmem.models.chat import Chat
from groundmem.models.detector import Detector
from groundmem.plans import Plan
from groundmem.plans.planner import Planner, as_planner
from groundmem.plans.planning import Planning
from groundmem.plans.prompts import Conditioning
from groundmem.progress.spelling_out import shown_steps
from groundmem.reference import bare
from groundmem.robot import Robot, load_robot
from groundmem.robot.target import TargetLike
from groundmem.scene_object import SceneObject
from groundmem.steering import Steering
from groundmem.verifiers.registry import Verify, choose, default_detector

_PATIENCE = 1.5
"""Seconds that ending an episode waits for its last verdict and its write. Both then go on unwatched."""
_NOTHING_TO_END = Future[None]()
_NOTHING_TO_END.set_result(None)

P = ParamSpec("P")
T = TypeVar("T")


class Policy(Protocol):
    """Whatever answers an observation with actions."""

    def infer(self, observation: Any, /) -> Any:
        """The actions for an observation, in any form."""


def _locked(method: Callable[Concatenate["Agent", P], T]) -> Callable[Concatenate["Agent", P], T]:
    """An operator's console calls the agent from another thread than the control loop's."""

    @wraps(method)
    def locked(agent: "Agent", /, *arguments: P.args, **options: P.kwargs) -> T:
        with agent.lock:
            return method(agent, *arguments, **options)

    return locked


class Agent:
    """Wraps a policy, and is one.

    Args:
        policy: has `infer(observation)`, or is a function. None only watches.
        robot: a preset's name, a profile's path, or a `Robot`.
        memory: a store's path or URL, or an open `Memory`. By itself it only records the episodes: the
            policy changes only with `lessons`, `corrections` or `steering`. A read-only one is not added to.
        verify: "evidence", a baseline ("attempts", "proprioception"), or your own verifiers by kind.
        tags: stored with each episode, and required of those that are recalled.
        shadow: judge and record, but change neither observations nor replies.
        lessons: how episodes are keyed and recapped, and whether the policy is shown those recalled.
        corrections: shift the policy's actions by what worked before. Off unless given.
        steering: ask for several chunks, and run the one that experience favours. Off unless given.
        planner: plans what the grammar refuses. An OpenAI-compatible server's URL, a `Chat`, or a `Planner`.
        strict: raise for an instruction that has no plan. By default it becomes one step, which the policy is
            told unchanged.
        detector: finds things by name, in place of the one that the profile names. That one is loaded now.
        objects: follow the objects, for `where`. If False, that is done only where a plan or prompt needs it.
        examples: a log of episodes that succeeded, such as the policy's demonstrations. They teach the judge,
            as do the memory's episodes that a person or the environment has labelled.
        wait: `infer` waits for a pending verdict or plan instead of holding the arm. A simulator stands still
            meanwhile, so it loses none of its steps to a slow judge.

    Attributes:
        paused: set it to hold the arm until it is cleared, even across a `reset`. No time-out runs meanwhile.
        taken_over: a person has the arm.
        stride: the steps from one `infer` to the next, by which frames without a time are dated, unless the
            policy's chunks show that fewer are run.
        lock: is held while the agent changes, and never while the policy infers.
        monitor: shows the cameras to another thread, and runs its jobs between two steps.
    """

    def __init__(
        self,
        policy: Policy | Callable[[Any], Any] | None,
        robot: Robot | str | PathLike[str],
        memory: Memory | str | PathLike[str] | None = None,
        *,
        verify: Verify = "evidence",
        tags: Mapping[str, Any] | None = None,
        shadow: bool = False,
        lessons: Lessons | None = None,
        corrections: Corrections | None = None,
        steering: Steering | None = None,
        planner: Planner | Chat | str | None = None,
        strict: bool = False,
        detector: Detector | None = None,
        objects: bool = True,
        examples: str | PathLike[str] | Examples | None = None,
        wait: bool = False,
    ) -> None:
        self.policy, self.robot, self._shadow, self._waits = policy, load_robot(robot), shadow, wait
        self.paused, self.taken_over, self.stride = False, False, self.robot.stride
        self.lock = threading.RLock()
        self.monitor = Monitor(self.lock)
        if policy is not None and not callable(getattr(policy, "infer", policy)):
            raise Error(
                f"A policy has infer(obs) or is a function, and a {type(policy).__name__} is neither."
            )
        if policy is not None and not shadow and self.robot.action is None:
            raise ProfileError(f"The {self.robot.name} profile needs an [action] section, to hold the arm.")
        check_learning(self.robot, memory, lessons, corrections, steering)
        choose(verify)
        planner = as_planner(planner)
        self.detector = detector or default_detector(self.robot, verify)
        self._conditioning = Conditioning(self.robot.prompt)
        self._owns_memory, self._has_lessons = isinstance(memory, str | PathLike), lessons is not None
        self.memory = Memory(memory) if isinstance(memory, str | PathLike) else memory
        self._hooks = list[Hook]()
        if self.memory is not None:
            self._hooks = hooks_for(self.memory, self.robot, dict(tags or {}), lessons, corrections, steering)
        self._steering = next((hook for hook in self._hooks if isinstance(hook, SteeringHook)), None)
        follows = objects or self._conditioning.is_grounded
        self._starter = Starter(
            self.robot,
            examples if isinstance(examples, Examples) else Examples(self.robot, examples, self.memory),
            verify,
            self.detector,
            self._conditioning,
            planner,
            follows,
            strict,
        )
        self._begin(None)

    @property
    def shadow(self) -> bool:
        """Whether it only watches, and changes neither prompts nor actions."""
        return self._shadow

    @shadow.setter
    def shadow(self, shadow: bool) -> None:
        self._shadow = shadow
        if self._episode is not None:
            self._episode.shadow = shadow

    @property
    def plan(self) -> Plan | None:
        """The plan of the episode in hand, or None before the first."""
        return self._episode.progress.plan if self._episode else None

    @property
    def pointer(self) -> int:
        """How many subgoals are done."""
        return self._episode.progress.pointer.index if self._episode else 0

    @property
    def subgoal(self) -> str | None:
        """The subgoal in hand. None without a plan, or once it is done."""
        subgoal = self._episode and self._episode.progress.subgoal
        return subgoal.text if subgoal else None

    @property
    def done(self) -> bool:
        """Whether the pointer has passed the last subgoal, or a person has ended the episode."""
        episode = self._episode
        return episode is not None and (episode.progress.subgoal is None or episode.labelled)

    @property
    def finished(self) -> bool:
        """Whether the episode in hand has ended, by `finish`, `end` or `label`."""
        return self._episode is not None and self._episode.finished

    @property
    def success(self) -> bool | None:
        """The outcome as it is stored: a person's label, the environment's word, or else the verdicts'."""
        return self._episode.success if self._episode else None

    @property
    def episode_id(self) -> str | None:
        """Of the episode in hand. Its memory will have this id."""
        return self._episode.experience.id if self._episode else None

    @property
    def stuck(self) -> bool:
        """Too many rejections, or a placement that cannot be judged. It goes on watching."""
        return self._episode is not None and self._episode.progress.pointer.stuck

    @property
    def verifying(self) -> bool:
        """A verdict is pending. It is taken in by the next `observe`, `infer` or `wait` after it has come."""
        return self._episode is not None and self._episode.progress.verifying

    @property
    def planning(self) -> bool:
        """The planner has given no plan yet. One that comes is taken in by `observe`, `infer` or `wait`."""
        return self._planning is not None and not self._planning.passed_over

    @property
    def left_to_a_person(self) -> list[str]:
        """The plan's subgoals that no verifier can judge, and that wait for `confirm`."""
        return list(self._episode.progress.left_to_a_person) if self._episode else []

    @property
    def holding(self) -> bool:
        """Whether `infer` now holds the arm instead of asking the policy."""
        reasons = self.paused, self.done, self.stuck, self.verifying, self.planning
        return any(reasons) and not self._shadow

    @property
    def events(self) -> list[Event]:
        """This episode's verdicts so far, oldest first."""
        return list(self._episode.progress.events) if self._episode else []

    @property
    def faults(self) -> list[str]:
        """What could not be verified, recalled or stored in this episode."""
        return list(self._episode.trace.faults) if self._episode else []

    @property
    def recalled(self) -> Decision | None:
        """What memory offered at the start of this episode."""
        return self._episode.recalled if self._episode else None

    @property
    def nbytes(self) -> int:
        """About how much memory this episode's images take."""
        return self._episode.nbytes if self._episode else 0

    @property
    def preamble(self) -> Preamble:
        """The lessons that were recalled at the start of this episode, for you to give to the policy.

        With `lessons` given, reading this counts as showing them, so the episode's outcome scores them.
        """
        if self._episode is None:
            return Preamble()
        experience = self._episode.experience
        experience.shown |= self._has_lessons and not self._episode.finished
        return experience.preamble

    @_locked
    def reset(
        self,
        instruction: str | Plan | None = None,
        targets: Mapping[str, TargetLike] | None = None,
        *,
        times: int = 1,
    ) -> None:
        """Start an episode. With no instruction, the one in the next observation is used.

        `times` repeats an instruction that has no count of its own. An episode that was not finished
        is stored as interrupted.
        """
        starter = replace(self._starter, planning=None, targets=targets, times=times)
        starter = starter if instruction is None else starter.asked(instruction)
        episode = self._planned(starter)
        self._end_and_wait(None, interrupted=True)
        self._starter = starter
        self._begin(episode)
        if callable(reset := getattr(self.policy, "reset", None)):
            reset()

    @_locked
    def watch(self, demonstration: Demonstration) -> Plan | None:
        """Learn the objects, and what was done to them, from a log or a list of observations.

        It counts as no progress. It is for the episode that takes the next step, whose object memory starts
        from it, so call it just before or after `reset`. Returns the plan that does what was shown, or None
        if the hand did nothing.
        """
        if (objects := self._starter.watch(demonstration)) is None:
            return None
        if self._episode is not None and not self._episode.finished:
            self._episode.progress.follow(objects)
        steps = shown_steps(objects)
        return Plan("do what was shown", tuple(steps)) if steps else None

    def where(self, name: str) -> SceneObject | None:
        """Where a thing is believed to be, such as "green cube" or "the container hiding the green cube".

        A name without a colour takes the detector, and this waits for it. None if the thing is not known.
        """
        if not isinstance(name, str):
            raise Error(f"A name is text, not a {type(name).__name__}.")
        if self._starter.watched is not None and (self._episode is None or self._episode.finished):
            return self._starter.watched.locate(bare(name))
        return self._episode.where(bare(name), self.detector) if self._episode else None

    def observe(self, observation: Observation, time: float | None = None) -> list[Event]:
        """Take in a step between calls to the policy, and return the verdicts that fell."""
        return self._take(observation, time, inferring=False)

    def infer(self, observation: Observation, time: float | None = None) -> Any:
        """Observe, and return the policy's reply given the current subgoal, or else the hold action."""
        if self.policy is None:
            raise Error("This agent only watches. Give it a policy to call infer.")
        self._take(observation, time, inferring=True)
        if self._waits and (self.verifying or self.planning):
            self.wait()
        if self.holding:
            return self.hold(observation)
        pointer, told = self.pointer, self.condition(observation)
        if self._steering and self._episode:
            replies = self._steering.draw(self._episode, self.policy, told)
        else:
            replies = [getattr(self.policy, "infer", self.policy)(told)]  # type: ignore[operator]
        with self.lock:
            # An operator may have stepped in while the policy was at work.
            if self.holding or (self.pointer != pointer and not self._shadow):
                self._hold.shape_like(replies[0])
                return self.hold(observation)
            self.acted(reply := self.correct(self.choose(observation, replies)))
        return reply

    @property
    def samples(self) -> int:
        """If you call the policy yourself: how many of its replies to give `choose` at this step."""
        return self._steering.wanted(self._episode) if self._steering and self._episode else 1

    @_locked
    def choose(self, observation: Observation, replies: Sequence[Any]) -> Any:
        """If you call the policy yourself: of its replies to the last step, the one that steering picks."""
        steering, episode = self._steering, self._episode
        return replies[steering.choose(episode, observation, replies) if steering and episode else 0]

    @_locked
    def correct(self, reply: Any) -> Any:
        """If you call the policy yourself: its reply, with any correction laid over the actions."""
        for hook in () if self._planning else self._hooks:
            reply = hook.correct(self._current(), reply)
        return reply

    @_locked
    def acted(self, reply: Any) -> None:
        """If you call the policy yourself: its reply to the last step, or the one action that was run."""
        self.taken_over &= self.paused
        self._hold.note(reply, 0 if self._planning else self._current().clock.index)

    @_locked
    def condition(self, observation: Observation) -> Observation:
        """The observation as the policy should get it. The caller's own is not changed."""
        if self._planning and self._planning.passed_over and not self.shadow:
            return self._conditioning.apply(observation, str(self._planning.instruction))
        if self.shadow or self._episode is None or self.done:
            return observation
        return self._episode.condition(observation, self._conditioning)

    @_locked
    def hold(self, observation: Observation) -> Any:
        """A reply that keeps the arm and the gripper as they are."""
        step = self.robot.steps(observation)[-1]
        index = self._episode.clock.index if self._episode else 0
        frame = self.robot.read(step).frame(0, 0.0, {}, index)
        if self.paused or self.taken_over:
            self._hold.give_way(frame, self.taken_over)
        return self._hold.reply(step, frame)

    def wait(self) -> list[Event]:
        """Block until no verdict is pending, and return those that fell. A simulator can stand still so.

        It also waits for a planner that has been asked.
        """
        if self._planning is not None:
            self._planning.wait()
            self._take_in_plan()
            return []
        episode = self._current()
        if not episode.finished:
            return episode.note(episode.progress.wait(self._waits, self.lock))
        episode.judged.result()
        return []

    @_locked
    def confirm(self, achieved: bool = True) -> None:
        """A person's word on the subgoal in hand: move on, or try it again. Either ends being stuck."""
        episode = self._running()
        episode.note(episode.progress.confirm(achieved))

    @_locked
    def take_back(self) -> None:
        """A person's word that the last subgoal which counts as done is not, so it is tried again."""
        self._running().take_back()

    @_locked
    def take_over(self) -> None:
        """A person has the arm until the next `infer`, or while it is `paused`. Keep calling `observe`."""
        self.taken_over = True
        if self._episode and not self._episode.finished:
            self._episode.take_over()
        self._hold.unlatch()

    @_locked
    def label(self, success: bool | None) -> None:
        """End the episode with a person's outcome, and hold the arm until `reset`. It waits for nothing.

        The label is stored over the measured outcome, which is kept. A later one replaces it.
        """
        episode = self._current()
        self.end()
        episode.relabel(None if success is None else bool(success))

    def finish(self, success: bool | None = None) -> str | None:
        """End the episode, store it, and score its recall. Returns the id of its memory, if it has one.

        The verdicts label it, unless the environment's `success` is given. Repeating this changes nothing.
        It returns within 2 s. An episode with an id is on disk: in the store or, while that takes no writes,
        in its outbox. If that takes longer, it goes on in the background, and a later call returns the id.
        """
        self._end_and_wait(success, interrupted=False)
        return self._episode.experience.id if self._episode and self._episode.stored else None

    @_locked
    def end(
        self, success: bool | None = None, *, interrupted: bool = False, left: bool = False
    ) -> Future[None]:
        """Like `finish`, but it waits for nothing. The future is done once the store has been offered it.

        An `interrupted` episode that falls short of its plan is stored as unknown, unless it was stuck. So
        is one whose client has `left` without sending its last steps, unless it has plainly failed.
        """
        if (episode := self._episode) is None:
            return _NOTHING_TO_END
        if not episode.finished:
            episode.reported = None if success is None else bool(success)
            episode.ending = "interrupted" if interrupted else "left" if left else "whole"
            episode.finish(self._hold.next_opening(episode.clock.index))
        return episode.settled

    @_locked
    def save(self, path: str | PathLike[str]) -> None:
        """Write the episode so far to a file, evidence included. A pending verdict is asked for anew."""
        checkpoint.save(self._current(), Path(path))

    @_locked
    def resume(self, path: str | PathLike[str]) -> None:
        """Carry on from `save`, in this process or another. Any other episode is stored first."""
        episode = checkpoint.load(Path(path), self.robot, self._starter.progress)
        if self._episode is not None and self._episode.experience.id != episode.experience.id:
            self._end_and_wait(None, interrupted=True)
        episode.hooks, episode.shadow = self._hooks, self.shadow
        for hook in self._hooks:
            hook.resume(episode)
        self._starter.planning = None
        self._begin(episode)

    def close(self, wait: float = 60.0) -> None:
        """End any episode, and wait up to `wait` seconds each for its verdict, the store and the recaps."""
        futures.wait([self.end(interrupted=True)], max(wait, _PATIENCE))
        for hook in self._hooks:
            hook.close(wait)
        if self.memory is not None and self._owns_memory:
            self.memory.close()

    def __enter__(self) -> "Agent":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _planning(self) -> Planning | None:
        return self._starter.planning

    def _planned(self, starter: Starter) -> LiveEpisode | None:
        """The episode, once there is a plan. A refusal raises, unless the policy can run on without one."""
        progress = starter.poll((self._shadow or self.robot.prompt.mode == "repeat") and not starter.strict)
        if progress is None:
            return None
        self._conditioning.prompts(progress.plan)  # A plan that the policy cannot be told raises now.
        return LiveEpisode(progress, hooks=self._hooks, shadow=self._shadow)

    @_locked
    def _take_in_plan(self) -> None:
        if episode := self._planned(self._starter):
            self._begin(episode)

    def _begin(self, episode: LiveEpisode | None) -> None:
        self._episode, self._hold = episode, Hold(self.robot)
        self.monitor.progress = episode.progress if episode else None

    def _current(self) -> LiveEpisode:
        if self._episode is None:
            raise PlanError("There is no episode yet. Call reset(instruction) first.")
        return self._episode

    def _running(self) -> LiveEpisode:
        if self.finished:
            raise PlanError("This episode is finished. Call reset() to start the next.")
        return self._current()

    @_locked
    def _take(self, observation: Observation, time: float | None, inferring: bool) -> list[Event]:
        self.monitor.run_jobs()
        if inferring and self.taken_over and not self.paused:  # They may have moved it since the last call.
            self.taken_over = False
            self._hold.unlatch()
        begun = self._episode is not None and self._episode.started
        if not (begun or self._starter.watched) and (shown := self.robot.demonstration(observation)):
            self.watch(shown)
        if self._episode is None and self._planning is None:
            starter = self._starter.asked(self._starter.instruction_in(observation))
            self._begin(self._planned(starter))
            self._starter = starter
        if self._planning is not None:
            self._starter.show(observation)
            self._take_in_plan()
        if self._episode is None or self._episode.labelled:
            return []
        events = self._running().take(observation, time, inferring, self.stride, self.paused, self._hold)
        self._starter.watched = None
        return events

    def _end_and_wait(self, success: bool | None, interrupted: bool) -> None:
        futures.wait([self.end(success, interrupted=interrupted)], _PATIENCE)
