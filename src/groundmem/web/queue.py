"""The review queue: which episode a person labels next, and what its page shows."""

from base64 import b64encode
from functools import cache
from itertools import groupby
from typing import Any

from groundmem.agent.clip import Clip
from groundmem.curate.evaluation import Judgement, in_order, rollouts
from groundmem.episode import CLIP, EpisodeRecord
from groundmem.errors import StoreError
from groundmem.images import decode_image
from groundmem.memory import Entry, Memory
from groundmem.web.episode import shots
from groundmem.web.timeline import seconds

MAX_EPISODES = 2000
"""Without an evaluation, the queue has so many of the latest episodes."""


class Queue:
    """A store's episodes in its evaluation's order, or else the most doubtful first. It keeps no place."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._briefs = memory, cache(self._brief)

    def episodes(self) -> list[Entry]:
        """In the order of labelling, with those that have a label."""
        if ordered := in_order(rollouts(self._memory)):
            entries = {entry.id: entry for entry in self._memory}
            return [entries[id] for id in dict.fromkeys(one.id for one in ordered)]
        latest = self._memory.entries(has_trace=True, limit=MAX_EPISODES)
        doubts = [(brief[0], entry) for entry in latest if (brief := self._briefs(entry.id))]
        doubts.sort(key=lambda pair: (pair[1].source == "environment", pair[0]))
        return [entry for _, entry in doubts]

    def first_waiting(self) -> str | None:
        """The id of the first episode that has no label."""
        return next((entry.id for entry in self.episodes() if entry.source != "person"), None)

    def page(self, id: str) -> dict[str, Any]:
        """What the page of this episode shows, or without an id, the page at the queue's end."""
        episodes = self.episodes()
        waiting = sum(entry.source != "person" for entry in episodes)
        labelled = [entry for entry in episodes if entry.relabelled_at is not None]
        entry = self._memory.get(id) if id else None
        last = max(labelled, key=lambda one: one.relabelled_at or 0, default=None)
        values = {"entry": entry, "last": last, "waiting": waiting, "total": len(episodes), "name": self.name}
        if entry is None:
            return values
        record = EpisodeRecord.from_trace(self._memory.trace(entry.id), entry.id)
        clip = self._clip(entry.id, record)
        video = clip and f"data:video/mp4;base64,{b64encode(clip).decode()}"
        return values | {"episode": record, "seconds": seconds(record), "video": video}

    def name(self, entry: Entry) -> str:
        """The recording's. A live episode has none."""
        judged, brief = Judgement.of(entry), self._briefs(entry.id)
        return judged.names[0] if judged and judged.names else brief[1] if brief else ""

    def _brief(self, id: str) -> tuple[tuple[bool, float], str] | None:
        """How sure the judge is, and the recording's name. None for a trace that is not an agent's."""
        try:
            record = EpisodeRecord.from_trace(self._memory.trace(id), id)
        except StoreError:
            return None
        return (record.success is not None, abs(record.probability - 0.5)), record.name

    def _clip(self, id: str, record: EpisodeRecord) -> bytes | None:
        """An episode that kept no clip gets one from its stored images."""
        if CLIP in self._memory.images(id, clip=True):
            return self._memory.image(id, CLIP)
        clip = Clip()
        for frame, some in groupby(shots(self._memory, id), lambda shot: shot.frame or 0):
            images = {shot.camera: decode_image(self._memory.image(id, shot.name)) for shot in some}
            clip.add(record.signal.time_of(frame), images)
        return clip.encode()
