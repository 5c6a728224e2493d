"""The losses of the two stages. Each yields a batch's loss one round at a time, to save memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from groundmem.distill.model import Message, Model, Tensor, torch

REFERENCE = "reference"


class TrainingRow(NamedTuple):
    """One round, as one student trains on it."""

    message: Message
    target: str
    desirable: bool


@dataclass(frozen=True)
class SftLoss:
    """SFT: the mean negative log probability of the targets' tokens."""

    model: Model

    def __call__(self, batch: Sequence[TrainingRow]) -> Iterator[Tensor]:
        tokens = sum(len(self.model.tokens(row.target)) for row in batch)
        for row in batch:
            yield -self.model.log_probability(row.message, row.target) / tokens


@dataclass(frozen=True)
class KtoLoss:
    """KTO (Ethayarajh et al., arXiv:2402.01306).

    A round's reward r is its log probability minus the reference's. A desirable round costs 1 - sigmoid(beta
    (r - z)), and an undesirable one 1 - sigmoid(beta (z - r)). z estimates the KL divergence from the
    reference: it is the mean reward of targets under other rounds' prompts, at least 0, and has no gradient.
    """

    model: Model
    adapter: Any
    """It holds the reference as a second, frozen adapter."""
    beta: float
    undesirable_weight: float

    def __call__(self, batch: Sequence[TrainingRow]) -> Iterator[Tensor]:
        crossed = [row._replace(target=batch[index - 1].target) for index, row in enumerate(batch)]
        self.adapter.set_adapter(REFERENCE)
        reference, crossed_reference = self._measure(batch), self._measure(crossed)
        self.adapter.set_adapter("default")
        kl = (self._measure(crossed) - crossed_reference).mean().clamp(min=0)
        for row, before in zip(batch, reference, strict=True):
            margin = self.beta * (self.model.log_probability(row.message, row.target) - before - kl)
            cost = (-margin).sigmoid() if row.desirable else self.undesirable_weight * margin.sigmoid()
            yield cost / len(batch)

    def _measure(self, rows: Sequence[TrainingRow]) -> Tensor:
        with torch.no_grad():
            return torch.stack([self.model.log_probability(row.message, row.target) for row in rows])
