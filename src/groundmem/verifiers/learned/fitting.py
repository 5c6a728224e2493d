"""The published recipe: fit on most scenes, measure on the others, then refit on all."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from groundmem.episode import Answer
from groundmem.errors import require
from groundmem.plans.kinds import KINDS
from groundmem.robot import Rules
from groundmem.verifiers.learned.examples import Events, Example
from groundmem.verifiers.learned.head import HIDDEN, Head, VerifierError, Weights
from groundmem.verifiers.learned.verifier import answer

Confusion = dict[str, dict[str, dict[str, int]]]
"""Counts by the event's kind, then by what happened, then by the verdict."""
_STEPS, _RATE, _DECAY, _DROPOUT = 300, 1e-3, 1e-4, 0.3


def held_out(events: Events, share: float, seed: int) -> NDArray[np.bool_]:
    """For each example, whether its scene is kept for measuring."""
    scenes = sorted({episode.scene for episode in events.episodes})
    if len(scenes) < 2:
        raise VerifierError("A split by episode takes at least two. Collect more.")
    count = np.clip(round(share * len(scenes)), 1, len(scenes) - 1)
    chosen = set(np.random.default_rng(seed).permutation(scenes)[:count])
    return np.array([episode.scene in chosen for episode in events.episodes for _ in episode.examples])


def fit(features: Weights, achieved: NDArray[np.bool_], encoder: str, delay: float, seed: int = 0) -> Head:
    """Full-batch AdamW, with each class weighted by the inverse of its frequency."""
    if achieved.all() or not achieved.any():
        raise VerifierError("The events to train on all have one label. Collect more, or with more faults.")
    torch = require("torch", "vision")
    nn = torch.nn
    # A change between two images is a hundredth the size of a signal, and 300 steps would never find it.
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-4
    inputs, labels = torch.from_numpy((features - mean) / spread), torch.from_numpy(achieved).long()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        layers = [nn.Linear(features.shape[1], HIDDEN[0]), nn.Linear(*HIDDEN), nn.Linear(HIDDEN[1], 2)]
        network = nn.Sequential(layers[0], nn.ReLU(), nn.Dropout(_DROPOUT), layers[1], nn.ReLU(), layers[2])
        optimiser = torch.optim.AdamW(network.parameters(), lr=_RATE, weight_decay=_DECAY)
        loss = nn.CrossEntropyLoss(weight=len(labels) / (2 * labels.bincount()))
        for _ in range(_STEPS):
            optimiser.zero_grad()
            loss(network(inputs), labels).backward()
            optimiser.step()
    weights = {name: value.numpy() for name, value in nn.Sequential(*layers).state_dict().items()}
    # A feature that never varied keeps its random weights, which the scaling would make enormous.
    weights["0.weight"] *= (np.ptp(features, axis=0) > 0) / spread
    weights["0.bias"] -= weights["0.weight"] @ mean
    return Head(weights, encoder, delay)


def _kind_of(example: Example) -> str:
    """The row of the confusion table that an example counts in."""
    if example.kind not in KINDS or KINDS[example.kind].opens != "release":
        return example.kind
    return "place in a container" if example.irreversible else "place on a surface"


def confusion(examples: Sequence[Example], verdicts: Iterable[Answer]) -> Confusion:
    """By kind and truth, how often each verdict fell."""
    counts = Counter(
        (_kind_of(e), e.achieved, verdict) for e, verdict in zip(examples, verdicts, strict=True)
    )
    return {
        kind: {
            truth: {verdict: counts[kind, achieved, verdict] for verdict in ("achieved", "failed", "unknown")}
            for truth, achieved in (("achieved", True), ("failed", False))
        }
        for kind in sorted({kind for kind, _, _ in counts})
    }


def learned_verdicts(head: Head, examples: Sequence[Example], features: Weights) -> list[Answer]:
    """At the default rules' thresholds."""
    beliefs = zip(examples, head.belief(features), strict=True)
    return [answer(belief, example.irreversible, Rules()) for example, belief in beliefs]
