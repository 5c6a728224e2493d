"""What happened in an episode, kept small enough to store and complete enough to audit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from groundmem.agent import saved_episode
from groundmem.frame import Frame
from groundmem.images import encode_image
from groundmem.progress import Event
from groundmem.progress.view import ProgressView

VERSION = 2
_MAX_SAMPLES, _MAX_IMAGES, _MAX_FAULTS = 2000, 400, 100


@dataclass
class Trace:
    samples: list[tuple[int, float, float | None, float | None]] = field(default_factory=list)
    """Frame, time, opening and the hand's height. They thin out as an episode grows long."""
    spacing: int = 1
    images: dict[str, bytes] = field(default_factory=dict)
    """JPEGs named camera-frame, such as front-61."""
    faults: list[str] = field(default_factory=list)

    def sample(self, frame: Frame) -> None:
        if self.samples and frame.index < self.samples[-1][0] + self.spacing:
            return
        height = None if frame.position is None else float(frame.position[2])
        self.samples.append((frame.index, frame.time, frame.opening, height))
        if len(self.samples) > _MAX_SAMPLES:
            self.samples, self.spacing = self.samples[::2], self.spacing * 2

    def keep(self, frame: Frame) -> None:
        for camera, picture in frame.pictures.items():
            name = f"{camera}-{frame.index}"
            if name not in self.images and len(self.images) < _MAX_IMAGES:
                self.images[name] = encode_image(picture.rgb)

    def telling_frames(self, events: Sequence[Event]) -> list[str]:
        """The first image, that of the first failure or else of the first verdict, and the last."""
        camera = next(iter(self.images), "").rpartition("-")[0]  # A frame lists the scene camera first.
        names = [name for name in self.images if name.rpartition("-")[0] == camera]
        by_frame = {int(name.rpartition("-")[2]): name for name in names}
        ranked = sorted(events, key=lambda event: event.verdict != "failed")
        key = [frame for event in ranked for frame in reversed(event.evidence) if frame in by_frame]
        return [by_frame[frame] for frame in (min(by_frame), *key[:1], max(by_frame))] if names else []

    def fault(self, message: str) -> bool:
        """Whether it is news."""
        new = message not in self.faults and len(self.faults) < _MAX_FAULTS
        if new:
            self.faults.append(message)
        return new

    def document(self, progress: ProgressView) -> dict[str, Any]:
        """The trace as it is stored."""
        events = msgspec.convert(progress.events, list[saved_episode.Event], from_attributes=True)
        columns = zip(*self.samples, strict=True)
        return {
            "version": VERSION,
            "robot": progress.robot.name,
            "instruction": progress.plan.task,
            "plan": progress.plan.texts,
            "events": msgspec.to_builtins(events),
            "signal": dict(zip(("frame", "time", "opening", "height"), map(list, columns), strict=False)),
            "faults": self.faults,
        }
