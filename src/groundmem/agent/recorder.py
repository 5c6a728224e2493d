"""Turning an episode into a memory: its key, its evidence, its outcome and its trace."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import msgspec

from groundmem.agent.episode import Hook, LiveEpisode
from groundmem.agent.hooks import episode_tags
from groundmem.episode import CLIP, EpisodeRecord, Event
from groundmem.errors import StoreError
from groundmem.frame import Frame
from groundmem.lessons.notebook import FinishedEpisode, Notebook
from groundmem.lessons.settings import Lessons
from groundmem.memory import Memory, checks
from groundmem.memory.database import DatabaseError, UnavailableError

_PLAIN = Lessons(min_successes=0, images=0)


class Recorder(Hook):
    """Keeps what an episode's memory will need while it runs, and stores it afterwards.

    `imported` says that its episodes are recordings, which the caller stores.
    """

    def __init__(
        self, memory: Memory, tags: Mapping[str, Any], lessons: Lessons | None, imported: bool = False
    ) -> None:
        checks.tags(tags)
        self._imported = imported
        self.notebook, self._tags = Notebook(memory, lessons or _PLAIN), tags

    def begin(self, episode: LiveEpisode, frame: Frame) -> None:
        episode.keep_images(frame)
        start = frame.joints if frame.position is None else frame.position
        state = [frame.opening or 0.0] if start is None else start.tolist()
        try:
            self.notebook.encode_start(episode.experience, frame, state)
        except Exception as error:  # noqa: BLE001 (the encoder may be anyone's, and the arm is moving)
            episode.fault(f"The episode has no key, since the encoder failed: {error}")
        try:
            checks.state(state)
        except StoreError as error:  # Some drivers report the largest float until they have a reading.
            episode.experience.state = None
            episode.fault(f"The episode has no start state. {error}")

    def see(self, episode: LiveEpisode, frame: Frame) -> None:
        if not self.notebook.memory.read_only:
            episode.clip.offer(frame, self._imported)

    def note(self, episode: LiveEpisode, events: list[Event]) -> None:
        for event in events:
            episode.trace.locate(event, episode.progress)
        wanted = {index for event in events for index in event.evidence}
        episode.keep_images(*(frame for frame in episode.progress.frames if frame.index in wanted))
        if episode.progress.plan.needs_memory:
            _keep_objects(episode)

    def end(self, episode: LiveEpisode, frame: Frame) -> None:
        episode.clip.keep_latest()
        # With these a label can make it an example.
        episode.keep_images(frame, *episode.progress.state.overview[::2])
        _keep_objects(episode)
        if not self._imported:
            self._later(episode, lambda: self.store(episode))

    def label(self, episode: LiveEpisode) -> None:
        self._later(episode, lambda: self.notebook.memory.relabel(episode.experience.id, episode.label))

    def close(self, wait: float) -> None:
        self.notebook.memory.writes.flush(wait)
        self.notebook.wait(wait)

    def store(self, episode: LiveEpisode, name: str = "") -> bool:
        """Write the episode, with its measured outcome, and then what it taught.

        Returns whether it was new to the store. A repeat writes only what is still missing.
        """
        progress, trace = episode.progress, episode.trace
        record = msgspec.structs.replace(trace.record(progress), demonstration=self._imported, name=name)
        account = FinishedEpisode(
            checks.storable(summary(record)),
            episode.measured,
            "verifier" if episode.reported is None else "environment",
            record.to_trace(),
            trace.images | ({CLIP: clip} if (clip := episode.clip.encode()) else {}),
            trace.telling_frames(record.events),
        )
        new = not episode.stored and self._write(episode, account)
        episode.stored = True
        for hook in episode.hooks:
            try:
                hook.learn(episode, account.success)
            except UnavailableError:
                raise
            except StoreError as error:
                episode.fault(f"The episode is stored, but not all that it taught: {error}")
        return new

    def _later(self, episode: LiveEpisode, write: Callable[[], object]) -> None:
        """Queue a write behind the episode's last verdict or write. Its first try settles the episode."""

        def report(tried: Future[None]) -> None:
            if error := tried.exception():
                what = "is stored, but not all that it taught" if episode.stored else "was not stored"
                episode.fault(f"The episode {what}: {error}")
            elif trouble := writes.trouble:
                episode.fault(f"The episode waits in the store's outbox: {trouble}")
            reported.set_result(None)

        reported, writes = Future[None](), self.notebook.memory.writes
        if episode.started and not self.notebook.memory.read_only:
            after, episode.settled = episode.settled, reported
            writes.submit(write, after).add_done_callback(report)

    def _write(self, episode: LiveEpisode, account: FinishedEpisode) -> bool:
        progress, experience = episode.progress, episode.experience
        # Each task ages and shifts by itself, or a hard one would pass for a shift of an easy one.
        environment = checks.storable(f"{progress.robot.name}: {progress.plan.task}", checks.MAX_NAME)
        tags = {"environment": environment, **episode_tags(episode, self._tags)}
        try:
            return self.notebook.write(experience, account, tags)
        except StoreError as error:
            if experience.key is None or isinstance(error, DatabaseError):
                raise
            episode.fault(f"The episode is stored without its key: {error}")
        return self.notebook.write(replace(experience, key=None), account, tags)


def _keep_objects(episode: LiveEpisode) -> None:
    """Add the latest image and its objects to the trace, unless that means making images for it alone."""
    progress, kept = episode.progress, episode.trace.objects
    objects, frame = progress.scene.objects, progress.latest_filmed
    if objects and frame and (objects.up_to_date or progress.plan.needs_memory):
        episode.keep_images(frame)
        if f"{objects.camera}-{frame.index}" in episode.trace.images:
            kept[:] = [*(mark for mark in kept if mark.frame != frame.index), *objects.marks(frame.index)]


def summary(record: EpisodeRecord) -> str:
    """The episode in a few words, from its verdicts."""
    failures = [f"'{record.subgoal(event)}' failed: {event.reason}." for event in record.failures]
    return " ".join([f"{record.pointer} of {len(record.plan)} subgoals done.", *failures[:3]])
