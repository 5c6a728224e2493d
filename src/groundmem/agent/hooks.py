"""An agent's dealings with memory. When the store fails, the episode notes it and goes on without."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from groundmem.agent.episode import LiveEpisode
from groundmem.corrections import CorrectionStore, Corrector
from groundmem.errors import LessonError, StoreError
from groundmem.frame import Frame, Observation
from groundmem.lessons import Corrections, Lessons
from groundmem.lessons.notebook import Account, Experience, Notebook
from groundmem.memory import Decision, Memory, checks
from groundmem.progress import Event, Progress
from groundmem.robot import Robot

_PLAIN = Lessons(min_successes=0, images=0)
_MAX_UNSTORED = 16


class Learning:
    def __init__(
        self,
        memory: Memory,
        robot: Robot,
        tags: Mapping[str, Any] | None = None,
        lessons: Lessons | None = None,
        corrections: Corrections | None = None,
    ) -> None:
        if not (isinstance(lessons, Lessons | None) and isinstance(corrections, Corrections | None)):
            raise LessonError(
                "Give lessons=Lessons(...) and corrections=Corrections(checkpoint, calibration)."
            )
        self._key = lessons.key if lessons else None
        if self._key in robot.observation_keys:
            raise LessonError(f"The profile uses {self._key!r}. Give the lessons a key of their own.")
        self._memory, self._robot, self._tags = memory, robot, dict(tags or {})
        stored_tags = checks.tags(tags)
        self._unstored: deque[Callable[[], object]] = deque(maxlen=_MAX_UNSTORED)
        self._corrections = CorrectionStore(memory, robot, corrections, stored_tags) if corrections else None
        self._notebook = Notebook(memory, lessons or _PLAIN)

    def recall(self, episode: LiveEpisode, frame: Frame) -> Decision | None:
        """At an episode's first frame."""
        episode.trace.keep(frame)
        episode.corrector.gates = self._corrections.digest if self._corrections else ""
        try:
            self._situate(episode, frame)
        except Exception as error:  # noqa: BLE001 (the encoder may be anyone's, and the arm is moving)
            episode.fault(f"The episode has no key, since the encoder failed: {error}")
        try:
            return self._notebook.recall(episode.experience, self._tagged(episode))
        except StoreError as error:
            episode.fault(f"Running without recall: {error}")
            return None

    def resume(self, episode: LiveEpisode, shadow: bool) -> None:
        """A correction that was recalled under other gates ramps out, and teaches nothing."""
        if self._corrections is not None and shadow:
            episode.corrector = Corrector(self._corrections.digest)
        elif self._corrections is not None and episode.corrector.gates != self._corrections.digest:
            episode.corrector = Corrector(self._corrections.digest, episode.corrector.ramp)

    def condition(self, episode: LiveEpisode, observation: Observation) -> Observation:
        if self._corrections is not None:
            observation = episode.corrector.ramp.hide(observation, episode.clock.index, self._robot)
        return {**observation, self._key: episode.experience.preamble.parts} if self._key else observation

    def correct(self, episode: LiveEpisode, reply: Any, shadow: bool) -> Any:
        if (
            self._corrections is None
            or episode.progress.subgoal is None
            or episode.progress.history.latest is None
        ):
            return reply
        try:
            episode.corrector.consider(reply, episode.progress, None if shadow else self._corrections)
        except StoreError as error:
            episode.fault(f"Running without corrections: {error}")
        return episode.corrector.apply(reply, episode.progress)

    def note(self, episode: LiveEpisode, events: list[Event]) -> None:
        episode.trace.keep_evidence(events, episode.progress.history)
        for event in events:
            episode.corrector.note(event, episode.progress)

    def write(
        self, episode: LiveEpisode, success: bool | None, interrupted: bool, shadow: bool
    ) -> str | None:
        """Store the episode, labelled by `success` or else by its verdicts. Returns its id, if it has one."""
        if self._memory.read_only or episode.progress.history.latest is None:
            return None
        write = partial(self._write, episode, _account(episode, success, interrupted), shadow)
        try:
            write()
        except StoreError as error:
            episode.fault(f"The episode was not stored: {error} It will be offered again.")
            self._unstored.append(write)
            return None
        self._catch_up()
        return episode.experience.id

    def adopt(self, progress: Progress, frames: Iterable[Frame], id: str) -> None:
        """Store a recording as if it had been lived. Nothing is recalled, and the store's errors rise."""
        episode = LiveEpisode(progress, experience=Experience(id))
        for frame in frames:
            if not episode.started:
                episode.trace.keep(frame)
                self._situate(episode, frame)
            self.note(episode, episode.update(frame))
        self.note(episode, episode.finish())
        if episode.started:
            account = _account(episode, None, interrupted=False)
            self._notebook.write(episode.experience, account, self._classed(episode))

    def close(self, seconds: float) -> None:
        self._catch_up()
        self._notebook.wait(seconds)

    def _situate(self, episode: LiveEpisode, frame: Frame) -> None:
        start = frame.joints if frame.position is None else frame.position
        state = [frame.opening or 0.0] if start is None else start.tolist()
        self._notebook.situate(episode.experience, frame, state)

    def _write(self, episode: LiveEpisode, account: Account, shadow: bool) -> None:
        experience, tags = episode.experience, self._classed(episode)
        try:
            self._notebook.write(experience, account, tags)
        except StoreError as error:
            if experience.key is None:
                raise
            self._notebook.write(replace(experience, key=None), account, tags)
            episode.fault(f"The episode is stored without its key: {error}")
        try:
            if self._corrections is not None:  # Each try has its own verdict, however the episode ended.
                episode.corrector.write(self._corrections, experience.id)
            self._notebook.score(experience, account.success, shown=not shadow)
        except StoreError as error:
            episode.fault(f"The episode is stored, but not all that it taught: {error}")

    def _catch_up(self) -> None:
        with suppress(StoreError):
            while self._unstored:
                self._unstored[0]()
                self._unstored.popleft()

    def _classed(self, episode: LiveEpisode) -> dict[str, Any]:
        """Each task ages and shifts by itself, or a hard one would pass for a shift of an easy one."""
        environment = f"{self._robot.name}: {episode.progress.plan.task}"[: checks.MAX_NAME]
        return {"environment": environment, **self._tagged(episode)}

    def _tagged(self, episode: LiveEpisode) -> dict[str, Any]:
        task = episode.progress.plan.task
        return {"kind": "episode", "embodiment": self._robot.name, "task": task, **self._tags}


def _account(episode: LiveEpisode, success: bool | None, interrupted: bool) -> Account:
    progress, trace = episode.progress, episode.trace
    assert progress.history.latest is not None
    trace.keep(progress.history.latest)
    return Account(
        summary(progress),
        progress.success if success is None and not interrupted else success,
        "verifier" if success is None else "environment",
        trace.document(progress),
        trace.images,
        trace.telling_frames(progress.events),
    )


def summary(progress: Progress) -> str:
    """The episode in a few words, from its verdicts."""
    plan = progress.plan
    failures = [
        f"'{plan[e.subgoal].text}' failed: {e.reason}." for e in progress.events if e.verdict == "failed"
    ]
    return " ".join([f"{progress.pointer.index} of {len(plan)} subgoals done.", *failures[:3]])
