"""One episode of an agent. `reset` replaces it whole, so nothing of the last one can linger."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from groundmem.agent.clip import Clip
from groundmem.agent.clock import Clock
from groundmem.agent.hold import Hold
from groundmem.agent.trace import Trace
from groundmem.corrections import Corrector
from groundmem.episode import Event
from groundmem.errors import LogError, ObservationError
from groundmem.frame import Frame, Observation, Picture
from groundmem.lessons.notebook import Experience
from groundmem.memory import Decision
from groundmem.models.detector import Detector
from groundmem.plans import Plan
from groundmem.plans.prompts import Conditioning
from groundmem.progress import Progress
from groundmem.progress.outcome import placed_at
from groundmem.scene_object import SceneObject
from groundmem.steering.steerer import Steerer

log = logging.getLogger("groundmem")

Ending = Literal["whole", "left", "interrupted"]
"""It was seen to its end, or its client left and may not have sent its last steps, or it was cut off."""


class Hook:
    """Listens to episodes. It may change what the policy is told and answers, but never the progress."""

    def begin(self, episode: "LiveEpisode", frame: Frame) -> None:
        """At the first frame."""

    def resume(self, episode: "LiveEpisode") -> None:
        """In place of `begin`, for an episode that was saved."""

    def see(self, episode: "LiveEpisode", frame: Frame) -> None:
        """At every frame."""

    def condition(self, episode: "LiveEpisode", observation: Observation) -> Observation:
        """The observation as the policy should get it."""
        return observation

    def correct(self, episode: "LiveEpisode", reply: Any) -> Any:
        """The policy's reply as the robot should get it."""
        return reply

    def note(self, episode: "LiveEpisode", events: list[Event]) -> None:
        """When verdicts have fallen."""

    def end(self, episode: "LiveEpisode", frame: Frame) -> None:
        """At the last frame. A verdict may still be pending."""

    def learn(self, episode: "LiveEpisode", success: bool | None) -> None:
        """Once the episode is stored."""

    def label(self, episode: "LiveEpisode") -> None:
        """When a person has given the outcome of an episode that has ended."""

    def close(self, wait: float) -> None:
        """When the agent closes. What is under way may be waited for, so many seconds."""


@dataclass
class LiveEpisode:
    """An episode's progress, with its clock, its trace and what it has recalled."""

    progress: Progress
    clock: Clock = field(default_factory=Clock)
    trace: Trace = field(default_factory=Trace)
    clip: Clip = field(default_factory=Clip)
    experience: Experience = field(default_factory=Experience)
    corrector: Corrector = field(default_factory=Corrector)
    steerer: Steerer | None = None
    hooks: Sequence[Hook] = ()
    shadow: bool = False
    """Nothing that the hooks do reaches the policy or the arm."""
    recalled: Decision | None = None
    finished: bool = False
    reported: bool | None = None
    """The outcome by the environment's word."""
    ending: Ending = "whole"
    judged: Future[None] = field(default_factory=Future)
    """Done once the episode is finished and its last verdict is in."""
    stored: bool = False
    labelled: bool = False
    """A person has ended it, and `label` is the outcome that they gave."""
    label: bool | None = None
    _last_call_inferred: bool | None = None

    def __post_init__(self) -> None:
        self._sizes = {camera: first.rgb.shape[:2] for camera, first in self.progress.scene.first.items()}
        self._prompts: tuple[Plan | None, list[str]] = None, []
        self.settled = self.judged
        """Done once it is judged, and any store has been offered it."""

    @property
    def started(self) -> bool:
        """Whether any observation has come."""
        return bool(self.trace.samples)

    @property
    def measured(self) -> bool | None:
        """What the environment has reported, or else what the verdicts say of an episode that ended so."""
        progress = self.progress
        plain = progress.has_plainly_failed and (self.ending == "left" or progress.pointer.stuck)
        cut_off = self.ending != "whole" and progress.subgoal is not None and not plain
        return progress.success if self.reported is None and not cut_off else self.reported

    @property
    def success(self) -> bool | None:
        """A person's label, or else what was measured."""
        return self.label if self.labelled else self.measured

    @property
    def nbytes(self) -> int:
        """About how much memory its images take."""
        state, frame = self.progress.state, 0
        with suppress(ObservationError):  # A compressed image may be damaged.
            frame = sum(first.rgb.nbytes for first in self.progress.scene.first.values())
        kept = state.frames, state.approach, state.overview, state.stretch
        return frame * sum(map(len, kept)) + self.clip.nbytes

    def take(
        self,
        observation: Observation,
        time: float | None,
        inferring: bool,
        stride: int,
        paused: bool,
        hold: Hold,
    ) -> list[Event]:
        """Take in an observation's new steps, and return the verdicts that fell. `hold` knows the chunks."""
        before, events = self.clock.now, []
        frames = self._frames(observation, time, inferring, hold.overlap.stride(stride))
        if paused and frames and before is not None:
            self.progress.state.postpone(frames[-1].time - before)
        for count, frame in enumerate(frames, 1):
            events += self.update(hold.with_command(frame), more=count < len(frames))
        return events

    def condition(self, observation: Observation, conditioning: Conditioning) -> Observation:
        """The observation with the current subgoal in it, and whatever the hooks add."""
        for hook in self.hooks:
            observation = hook.condition(self, observation)
        plan, index = self.progress.plan, self.progress.pointer.index
        if self._prompts[0] is not plan:  # A plan's order may change.
            self._prompts = plan, conditioning.prompts(plan)
        told = conditioning.apply(observation, self._prompts[1][index])
        return conditioning.ground(told, plan.task, plan[index], self.progress.scene.locate)

    def where(self, name: str, detector: Detector | None) -> SceneObject | None:
        """By the scene and the verdicts so far."""
        progress = self.progress
        placed = placed_at(progress.events, name, progress.robot.cameras_on("hand"))
        return progress.scene.locate(name, detector=detector, frame=progress.latest_filmed, placed=placed)

    def take_back(self) -> None:
        """The last subgoal that counts as done is not, so its try must teach no correction."""
        if self.note(self.progress.take_back()):
            self.corrector.found, self.corrector.scored = [], []

    def relabel(self, success: bool | None) -> None:
        """A person's outcome, once it has ended."""
        self.labelled, self.label = True, success
        for hook in self.hooks:
            hook.label(self)

    def take_over(self) -> None:
        """A person has the arm, so the policy earns no credit for this try."""
        self.corrector.take_over(self.progress)
        if self.steerer:
            self.steerer.assisted.add(len(self.progress.events))

    def update(self, frame: Frame, more: bool = False) -> list[Event]:
        """Take the next frame, and return the verdicts that fell. `more` says that another is at hand."""
        if not self.started:
            for hook in self.hooks:
                hook.begin(self, frame)
            for blind_spot in self.progress.blind_spots(frame):
                self.fault(blind_spot)
        self.trace.sample(frame)
        for hook in self.hooks:
            hook.see(self, frame)
        return self.note(self.progress.update(frame, more=more))

    def finish(self, command: float | None = None) -> None:
        """No more frames will come, after this last gripper command. A pending verdict is awaited aside."""
        self.finished = True
        self.note(self.progress.finish(wait=False, command=command))
        for hook in self.hooks if self.progress.latest else ():
            hook.end(self, self.progress.latest)  # type: ignore[arg-type]
        if not self.progress.verifying:
            return self.judged.set_result(None)
        for frame in (*self.progress.frames, *self.progress.state.backlog):
            with suppress(Exception):  # Images that are made on demand may belong to this thread.
                [frame.image(camera) for camera in frame.pictures]
        return threading.Thread(target=self._await_verdicts, daemon=True).start()

    def note(self, events: list[Event]) -> list[Event]:
        """Log verdicts and faults, and tell the hooks."""
        for message in list(self.progress.faults):  # A verifier's thread may add to them.
            self.fault(message)
        for event in events:
            log.info("frame %d: %s %s, %s", event.frame, event.kind, event.verdict, event.reason)
            if event.stuck:
                self.fault(f"Stuck at {self.progress.plan[event.subgoal].text!r}: {event.reason}.")
        for hook in self.hooks if events else ():
            hook.note(self, events)
        return events

    def keep_images(self, *frames: Frame) -> None:
        """Add these frames' images to the trace."""
        for frame in frames:
            try:
                self.trace.keep(frame)
            except LogError:
                raise
            except Exception as error:  # noqa: BLE001 (an image that is made on demand may fail in any way)
                self.fault(f"A camera failed, so its image is not kept: {type(error).__name__}: {error}")

    def fault(self, message: str) -> None:
        """Record what went wrong, and log it the first time."""
        if self.trace.fault(message):
            log.warning(message)

    def _frames(
        self, observation: Observation, time: float | None, inferring: bool, stride: int
    ) -> list[Frame]:
        """The observation's steps that are new, or that bring a camera which they lacked before."""
        robot, clock, last = self.progress.robot, self.clock, self.progress.latest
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
            times = clock.guessed(len(frames), stride if inferring and steps[0] is observation else 1, robot)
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

    def _comparable(self, frame: Frame) -> Frame:
        """The frame without the images that a camera has spoiled."""
        pictures = dict(frame.pictures)
        for camera, picture in frame.pictures.items():
            if flaw := self._flaw(camera, picture):
                self.fault(f"The {camera} image {flaw}, so it counts as missing.")
                del pictures[camera]
        return frame if len(pictures) == len(frame.pictures) else replace(frame, pictures=pictures)

    def _flaw(self, camera: str, picture: Picture) -> str | None:
        if picture.empty:
            return "is empty"
        try:
            size = picture.size
        except ObservationError:
            if camera not in self._sizes:  # It has never given an image, so the profile is likely wrong.
                raise
            return "is no image"
        first = size and self._sizes.setdefault(camera, size)
        return None if size == first else f"changed from {first} to {size}"

    def _await_verdicts(self) -> None:
        try:
            self.note(self.progress.wait())
        finally:
            self.judged.set_result(None)


def _same_signals(first: Frame, second: Frame) -> bool:
    return (
        first.opening == second.opening
        and np.array_equal(first.position, second.position)  # type: ignore[arg-type]
        and np.array_equal(first.joints, second.joints)  # type: ignore[arg-type]
        and (first.other is None or second.other is None or _same_signals(first.other, second.other))
    )
