"""What the two stages minimise. Each yields a batch's loss a round at a time, so that one fits in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from groundmem.distill.model import Message, Model, Tensor, torch

REFERENCE = "reference"


class Row(NamedTuple):
    message: Message
    target: str
    desirable: bool


@dataclass(frozen=True)
class Imitation:
    """SFT: the mean negative log probability of the targets' tokens."""

    model: Model

    def __call__(self, batch: Sequence[Row]) -> Iterator[Tensor]:
        tokens = sum(len(self.model.tokens(row.target)) for row in batch)
        for row in batch:
            yield -self.model.log_probability(row.message, row.target) / tokens


@dataclass(frozen=True)
class Preference:
    """KTO (Ethayarajh et al., arXiv:2402.01306).

    A round's gain is its log probability less the reference's. With the drift z, a desirable round costs
    1 - sigmoid(beta (gain - z)), and another 1 - sigmoid(beta (z - gain)). z is the mean gain of targets
    set under the wrong prompts, at least 0, and carries no gradient.
    """

    model: Model
    adapter: Any
    """It holds the reference as a second, frozen adapter."""
    beta: float
    undesirable_weight: float

    def __call__(self, batch: Sequence[Row]) -> Iterator[Tensor]:
        crossed = [row._replace(target=batch[index - 1].target) for index, row in enumerate(batch)]
        self.adapter.set_adapter(REFERENCE)
        reference, crossed_reference = self._measure(batch), self._measure(crossed)
        self.adapter.set_adapter("default")
        drift = (self._measure(crossed) - crossed_reference).mean().clamp(min=0)
        for row, before in zip(batch, reference, strict=True):
            margin = self.beta * (self.model.log_probability(row.message, row.target) - before - drift)
            cost = (-margin).sigmoid() if row.desirable else self.undesirable_weight * margin.sigmoid()
            yield cost / len(batch)

    def _measure(self, rows: Sequence[Row]) -> Tensor:
        with torch.no_grad():
            return torch.stack([self.model.log_probability(row.message, row.target) for row in rows])
