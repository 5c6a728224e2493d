"""The listeners that connect an episode to memory. When the store fails, the episode goes on without."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from groundmem.agent.episode import Hook, LiveEpisode
from groundmem.corrections import CorrectionStore, Corrector
from groundmem.episode import Event
from groundmem.errors import StoreError
from groundmem.frame import Frame, Observation
from groundmem.lessons import Notebook
from groundmem.memory import checks
from groundmem.memory.database import impatient


def episode_tags(episode: LiveEpisode, tags: Mapping[str, Any]) -> dict[str, Any]:
    """What an episode is stored under, and what those that it recalls must match."""
    robot = episode.progress.robot
    task = checks.storable(episode.progress.plan.task, checks.MAX_TAG)
    own = {"kind": "episode", "embodiment": robot.name, "task": task}
    if robot.preset and robot.preset != robot.name and "embodiment" not in tags:
        own["extends"] = robot.preset
    return {**own, **tags}


class RecallHook(Hook):
    """Recalls lessons at the first frame, shows them to the policy, and scores those shown by the outcome."""

    def __init__(self, notebook: Notebook, tags: Mapping[str, Any]) -> None:
        self._notebook, self._tags = notebook, tags

    def begin(self, episode: LiveEpisode, frame: Frame) -> None:
        tags, plan = episode_tags(episode, self._tags), episode.progress.plan
        try:
            with impatient():
                episode.recalled = self._notebook.recall(episode.experience, tags, plan)
        except Exception as error:  # noqa: BLE001 (a damaged store may hold anything, and the arm is moving)
            episode.fault(f"Running without recall: {error}")
        else:
            if episode.recalled.fault:
                episode.fault(f"Recall was incomplete: {episode.recalled.fault}")

    def condition(self, episode: LiveEpisode, observation: Observation) -> Observation:
        if not (key := self._notebook.settings.key):
            return observation
        episode.experience.shown = True
        return {**observation, key: episode.experience.preamble.parts}

    def learn(self, episode: LiveEpisode, success: bool | None) -> None:
        shown = episode.experience.shown and not episode.shadow
        self._notebook.score(episode.experience, success, shown)


class CorrectionHook(Hook):
    """Shifts the policy's actions by what worked before, and learns from each try's own verdict."""

    def __init__(self, store: CorrectionStore) -> None:
        self._store = store

    def begin(self, episode: LiveEpisode, frame: Frame) -> None:
        episode.corrector.gates = self._store.digest

    def resume(self, episode: LiveEpisode) -> None:
        """A correction that was recalled under other gates ramps out, and teaches nothing."""
        if episode.shadow:
            episode.corrector = Corrector(self._store.digest)
        elif episode.corrector.gates != self._store.digest:
            episode.corrector = Corrector(self._store.digest, episode.corrector.ramp)

    def condition(self, episode: LiveEpisode, observation: Observation) -> Observation:
        return episode.corrector.ramp.hide(observation, episode.clock.index, episode.progress.robot)

    def correct(self, episode: LiveEpisode, reply: Any) -> Any:
        if episode.progress.subgoal is None or episode.progress.latest is None or _is_other_hand(episode):
            return reply
        recall = partial(
            self._store.recall,
            episode=episode.experience.id,
            report=lambda fault: episode.fault(f"Recall was incomplete: {fault}"),
        )
        try:
            episode.corrector.consider(reply, episode.progress, None if episode.shadow else recall)
        except StoreError as error:
            episode.fault(f"Running without corrections: {error}")
        return episode.corrector.apply(reply, episode.progress)

    def note(self, episode: LiveEpisode, events: list[Event]) -> None:
        for event in () if _is_other_hand(episode) else events:
            episode.corrector.note(event, episode.progress)

    def learn(self, episode: LiveEpisode, success: bool | None) -> None:
        episode.corrector.write(self._store, episode.experience.id)


def _is_other_hand(episode: LiveEpisode) -> bool:
    """A correction moves the profile's first hand, so it has nothing to say to the second."""
    return episode.progress.working is not episode.progress.robot
