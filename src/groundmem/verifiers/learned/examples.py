"""Labelled events on disk: a folder with a file an episode, and their features once they are computed."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from groundmem.episode import Answer
from groundmem.records import Record, check_version, convert, staged
from groundmem.verifiers.before_after import SIGNALS, Clip
from groundmem.verifiers.learned.head import VerifierError, Weights
from groundmem.verifiers.learned.verifier import DualEncoder, features

VERSION = 1
SUFFIX = ".events"


class Example(Clip, frozen=True):
    """A clip, and whether its attempt was achieved."""

    achieved: bool
    """The label, from a simulator's physical predicates, a demonstration or a person."""
    verdict: Answer
    """What the episode's controller made of it."""
    dropped: bool = False

    def __post_init__(self) -> None:
        if len(self.images) != 4 or len(self.signals) != SIGNALS or not np.isfinite(self.signals).all():
            raise ValueError(f"an event has four images and {SIGNALS} finite signals")

    @classmethod
    def of(cls, cut: Clip, achieved: bool, verdict: Answer, dropped: bool = False) -> "Example":
        """A clip with its labels."""
        return cls(**msgspec.structs.asdict(cut), achieved=achieved, verdict=verdict, dropped=dropped)


class EpisodeExamples(Record, frozen=True):
    """One episode's examples, as one file holds them."""

    scene: str
    """Episodes of one scene are never split between training and measuring."""
    controller: str
    delay: float
    examples: tuple[Example, ...]
    version: int = VERSION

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
            rows.append(_features(episode, encoder, self.folder))
            watch()
        return np.concatenate(rows)


def _features(episode: EpisodeExamples, encoder: DualEncoder, folder: Path | None) -> Weights:
    if folder is None:
        return features(episode.examples, encoder)
    file = folder / "features" / hashlib.sha256(msgspec.msgpack.encode((encoder.name, episode))).hexdigest()
    if not file.exists():
        with staged(file) as draft:
            features(episode.examples, encoder).astype("<f4").tofile(draft)
    return np.fromfile(file, "<f4").reshape(len(episode.examples), -1)
