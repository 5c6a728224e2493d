"""Labelled events on disk: a folder with a file an episode, and their features once they are computed."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from groundmem.episode import Answer
from groundmem.images import decode_image, encode_image
from groundmem.records import Record, check_version, convert, staged
from groundmem.verifiers.before_after import SIGNALS, Clip
from groundmem.verifiers.learned.head import VerifierError, Weights
from groundmem.verifiers.learned.verifier import DualEncoder, features, topic

VERSION = 1
SUFFIX = ".events"


class Example(Record, frozen=True):
    """A clip, and whether its attempt was achieved."""

    kind: str
    query: str
    irreversible: bool
    images: tuple[bytes, bytes, bytes, bytes]
    signals: tuple[float, ...]
    achieved: bool
    """The label, from a simulator's physical predicates, a demonstration or a person."""
    verdict: Answer
    """What the episode's controller made of it."""
    dropped: bool = False

    def __post_init__(self) -> None:
        if len(self.signals) != SIGNALS or not np.isfinite(self.signals).all():
            raise ValueError(f"an event has {SIGNALS} finite signals")

    @classmethod
    def of(cls, cut: Clip, achieved: bool, verdict: Answer, dropped: bool = False) -> "Example":
        """A clip with its labels, and its images as JPEG."""
        front, wrist, later_front, later_wrist = map(encode_image, cut.images)
        images = front, wrist, later_front, later_wrist
        return cls(
            cut.kind, cut.query, cut.irreversible, images, tuple(cut.signals), achieved, verdict, dropped
        )

    @property
    def clip(self) -> Clip:
        """With its images decoded."""
        return Clip(self.kind, self.query, self.irreversible, [*map(decode_image, self.images)], self.signals)

    @property
    def topic(self) -> str:
        """What it is about."""
        return topic(self.kind, self.query, 1 if self.images[0] == self.images[1] else 2)


class EpisodeExamples(Record, frozen=True):
    """One episode's examples, as one file holds them."""

    scene: str
    """Episodes of one scene are never split between training and measuring."""
    controller: str
    delay: float
    examples: tuple[Example, ...]
    version: int = VERSION

    def features(self, encoder: DualEncoder) -> Weights:
        """A row an example. An image that several of them share is encoded once."""
        decoded = {jpeg: decode_image(jpeg) for example in self.examples for jpeg in example.images}
        clips = [replace(e.clip, images=[decoded[jpeg] for jpeg in e.images]) for e in self.examples]
        return features(clips, encoder)

    def save(self, path: Path) -> None:
        """Write the file whole or not at all."""
        with staged(path) as draft:
            draft.write_bytes(msgspec.msgpack.encode(self))

    @classmethod
    def load(cls, path: Path) -> "EpisodeExamples":
        """A damaged file raises `VerifierError`."""
        try:
            fields = msgspec.msgpack.decode(path.read_bytes(), type=dict)
        except msgspec.DecodeError as cause:
            raise VerifierError(f"{path} is damaged ({cause}). Delete it and collect again.") from cause
        check_version(fields, VERSION, path, VerifierError)
        return convert(fields, cls, path, VerifierError)


@dataclass(frozen=True)
class Events:
    """Labelled episodes."""

    folder: Path | None
    """Where their features are kept."""
    episodes: list[EpisodeExamples]

    @classmethod
    def load(cls, folder: Path) -> "Events":
        """Every episode in a folder. All must have the same delay."""
        episodes = [e for e in map(EpisodeExamples.load, sorted(folder.glob(f"*{SUFFIX}"))) if e.examples]
        if not episodes:
            raise VerifierError(
                f"There are no events in {folder}. Run: groundmem verifier collect --out {folder}"
            )
        if len(delays := sorted({episode.delay for episode in episodes})) > 1:
            raise VerifierError(f"The events in {folder} have different delays, {delays}. Keep them apart.")
        return cls(folder, episodes)

    @property
    def delay(self) -> float:
        """Seconds from an event to the image after it."""
        return self.episodes[0].delay

    @property
    def examples(self) -> list[Example]:
        """Those of all the episodes."""
        return [example for episode in self.episodes for example in episode.examples]

    def features(self, encoder: DualEncoder, watch: Callable[[], object] = lambda: None) -> Weights:
        """A row an example. With a folder, each episode's are computed once."""
        rows = []
        for episode in self.episodes:
            rows.append(_cached(episode, encoder, self.folder) if self.folder else episode.features(encoder))
            watch()
        return np.concatenate(rows)


def _cached(episode: EpisodeExamples, encoder: DualEncoder, folder: Path) -> Weights:
    file = folder / "features" / hashlib.sha256(msgspec.msgpack.encode((encoder.name, episode))).hexdigest()
    if not file.exists():
        with staged(file) as draft:
            episode.features(encoder).astype("<f4").tofile(draft)
    return np.fromfile(file, "<f4").reshape(len(episode.examples), -1)
