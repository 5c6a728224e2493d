"""An agent's dealings with memory. When the store fails, the episode notes it and goes on without."""

from collections.abc import Iterable, Mapping
from typing import Any

from groundmem.agent.episode import Episode
from groundmem.errors import StoreError
from groundmem.frame import Frame, Observation
from groundmem.lessons.corrections import Ledger
from groundmem.lessons.notebook import Account, Experience, Notebook
from groundmem.lessons.settings import Corrections, LessonError, Lessons
from groundmem.memory import Decision, Memory
from groundmem.progress import Event, Progress
from groundmem.robot import Robot

_PLAIN = Lessons(min_successes=0, images=0)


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
        if self._key is not None and self._key in (*robot.prompt.keys, robot.prompt.subgoal_key):
            raise LessonError(f"The prompt lies under {self._key!r}. Give the lessons a key of their own.")
        self._memory, self._robot, self._tags = memory, robot, dict(tags or {})
        self._ledger = Ledger(memory, robot, corrections, self._tags) if corrections else None
        self._notebook = Notebook(memory, lessons or _PLAIN)

    def recall(self, episode: Episode, frame: Frame) -> Decision | None:
        """At an episode's first frame."""
        self._begin(episode, frame)
        try:
            return self._notebook.recall(episode.experience, self._tagged(episode))
        except StoreError as error:
            episode.fault(f"Running without recall: {error}")
            return None

    def condition(self, episode: Episode, observation: Observation) -> Observation:
        if self._ledger is not None:
            observation = episode.corrector.ramp.hide(observation, episode.clock.index, self._robot)
        return {**observation, self._key: episode.experience.preamble.parts} if self._key else observation

    def correct(self, episode: Episode, reply: Any, shadow: bool) -> Any:
        if (
            self._ledger is None
            or episode.progress.subgoal is None
            or episode.progress.history.latest is None
        ):
            return reply
        try:
            episode.corrector.consider(reply, episode.progress, None if shadow else self._ledger)
        except StoreError as error:
            episode.fault(f"Running without corrections: {error}")
        return episode.corrector.apply(reply, episode.progress)

    def note(self, episode: Episode, events: list[Event]) -> None:
        episode.trace.keep_evidence(events, episode.progress.history)
        for event in events:
            episode.corrector.note(event, episode.progress)

    def write(self, episode: Episode, success: bool | None, interrupted: bool) -> str | None:
        """Store the episode, labelled by `success` or else by its verdicts. Returns its id, if it has one."""
        try:
            return self._write(episode, success, interrupted)
        except StoreError as error:
            episode.fault(f"The episode was not stored: {error}")
            return None

    def adopt(self, progress: Progress, frames: Iterable[Frame], id: str) -> None:
        """Store a recording as if it had been lived. Nothing is recalled, and the store's errors rise."""
        episode = Episode(progress, experience=Experience(id))
        for frame in frames:
            if not episode.started:
                self._begin(episode, frame)
            self.note(episode, episode.update(frame))
        self.note(episode, episode.finish())
        self._write(episode, None, interrupted=False)

    def wait(self, seconds: float) -> None:
        self._notebook.wait(seconds)

    def _begin(self, episode: Episode, frame: Frame) -> None:
        episode.trace.keep(frame)
        start = frame.joints if frame.position is None else frame.position
        state = [frame.opening or 0.0] if start is None else start.tolist()
        self._notebook.situate(episode.experience, frame, state)

    def _write(self, episode: Episode, success: bool | None, interrupted: bool) -> str | None:
        progress, trace, last = episode.progress, episode.trace, episode.progress.history.latest
        if self._memory.read_only or last is None:
            return None
        trace.keep(last)
        account = Account(
            summary(progress),
            progress.success if success is None and not interrupted else success,
            "verifier" if success is None else "environment",
            trace.document(progress),
            trace.images,
            trace.telling_frames(progress.events),
        )
        self._notebook.write(episode.experience, account, self._tagged(episode))
        if self._ledger is not None:  # Each try has its own verdict, however the episode ended.
            episode.corrector.write(self._ledger, episode.experience.id)
        return episode.experience.id

    def _tagged(self, episode: Episode) -> dict[str, Any]:
        task = episode.progress.plan.task
        return {"kind": "episode", "embodiment": self._robot.name, "task": task, **self._tags}


def summary(progress: Progress) -> str:
    """The episode in a few words, from its verdicts."""
    plan = progress.plan
    failures = [
        f"'{plan[e.subgoal].text}' failed: {e.reason}." for e in progress.events if e.verdict == "failed"
    ]
    return " ".join([f"{progress.pointer.index} of {len(plan)} subgoals done.", *failures[:3]])
