"""The learned verifier: a frozen image and text encoder, and a small head on top."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from os import PathLike
from typing import Protocol

import numpy as np

from groundmem.episode import Answer
from groundmem.frame import Frame
from groundmem.images import decode_image
from groundmem.models.encoder import Encoder
from groundmem.models.siglip import Siglip
from groundmem.robot import Rules
from groundmem.verifiers.base import Attempt, Verdict, answer_for
from groundmem.verifiers.before_after import GOAL, TRUST, Clip, cameras_of, clip, ends_of, goal_clip
from groundmem.verifiers.learned.head import Head, Weights
from groundmem.workers import in_background

_TENTATIVE = 0.65
"""In place of `TRUST`. A head that knows only successes takes most near misses for one."""


class DualEncoder(Encoder, Protocol):
    """An encoder of both images and text, such as SigLIP."""

    def encode_text(self, text: str, /) -> Weights:
        """One vector, in the space of the images."""


@dataclass(frozen=True)
class LearnedVerifier:
    """Judges grasps, placements and goal checks like those that it was trained on. `load` makes one."""

    head: Head
    encoder: DualEncoder

    def __post_init__(self) -> None:
        self.head.check(encoder=self.encoder.name)

    @classmethod
    def load(cls, path: str | PathLike[str], delay: float | None = None) -> "LearnedVerifier":
        """With the encoder and the delay that the file names. A `delay` that you expect is checked."""
        head = Head.load(path)
        head.check(delay=delay)
        return cls(head, Siglip(head.encoder))

    def judge(self, attempt: Attempt) -> Verdict | Future[Verdict]:
        frames = ends_of(attempt, self.head.delay)
        if isinstance(frames, Verdict):
            return frames
        cameras = cameras_of(attempt.robot, frames)
        cut = (goal_clip if attempt.goal_check else clip)(attempt.subgoal, *frames, cameras)
        simulated = len(cameras) == 2 and cut.kind != GOAL and attempt.kind.opens != "start"
        if not (cut.topic in self.head.topics if self.head.topics else simulated):
            return Verdict("unknown", f"the learned verifier was not trained on {cut.topic}")
        return in_background(lambda: self._verdict(cut, frames, attempt.robot.rules))

    def _verdict(self, cut: Clip, frames: Sequence[Frame], rules: Rules) -> Verdict:
        (belief,) = self.head.belief(features([cut], self.encoder))
        outcome, reason = answer(belief, cut.irreversible, rules), f"the learned verifier gives {belief:.2f}"
        trust = _TENTATIVE if self.head.tentative else TRUST
        if self.head.tentative and not (cut.irreversible and outcome == "achieved"):
            outcome = "unknown"
        return Verdict(outcome, reason, frames, probability=float(np.clip(belief, 1 - trust, trust)))


def answer(belief: float, irreversible: bool, rules: Rules) -> Answer:
    """What the head says alone. The threshold is set apart for what cannot be undone."""
    if not irreversible and answer_for(belief) == "unknown":
        return "unknown"
    threshold = rules.irreversible_threshold if irreversible else rules.recoverable_threshold
    return "achieved" if belief >= threshold else "failed"


def features(clips: Sequence[Clip], encoder: DualEncoder) -> Weights:
    """A row a clip: both views after, their change, the query, it times the views, and the signals."""
    images = dict.fromkeys(image for cut in clips for image in cut.images)  # Clips may share images.
    rows = dict(zip(images, encoder.encode([*map(decode_image, images)]), strict=True))
    views = np.array([rows[image] for cut in clips for image in cut.images]).reshape(len(clips), 2, 2, -1)
    before, after = views[:, 0], views[:, 1]
    query = np.stack([encoder.encode_text(cut.query) for cut in clips])
    parts = after, after - before, query, query * after.mean(axis=1), np.array([cut.signals for cut in clips])
    return np.hstack([part.reshape(len(clips), -1) for part in parts]).astype(np.float32)
