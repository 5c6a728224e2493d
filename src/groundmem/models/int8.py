"""A transformer's linear layers in 8-bit arithmetic, which is about three times as fast on a CPU."""

import math
import warnings
from typing import Any

from groundmem.errors import require

torch = require("torch", "vision")

_BLOCK = 128
"""How many channels are mixed. It divides the width of every layer."""
_HADAMARD = torch.tensor(
    [[(-1) ** (row & column).bit_count() for column in range(_BLOCK)] for row in range(_BLOCK)],
    dtype=torch.float32,
) / math.sqrt(_BLOCK)


class Int8Linear(torch.nn.Module):  # type: ignore[misc, name-defined]
    """A few tokens and channels are far larger than the rest, and would leave the rest no bits.

    So each token has its own scale, and inputs and weights are rotated alike, which spreads a large channel
    over its neighbours. Without that, rounding would change verdicts, and differently on each processor.
    """

    def __init__(self, linear: Any) -> None:
        super().__init__()
        rotated = torch.nn.Linear(1, 1, bias=False)
        rotated.in_features, rotated.out_features = linear.in_features, linear.out_features
        rotated.weight.data = _rotated(linear.weight.data)
        self.bias, self.product = linear.bias, torch.nn.Sequential(rotated)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It is deprecated in favour of torchao, which needs a compiler.
            torch.ao.quantization.quantize_dynamic(
                self.product,
                {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig},
                inplace=True,
            )

    def forward(self, tokens: Any) -> Any:
        """What the float layer gives, but for rounding."""
        tokens = _rotated(tokens)
        scale = torch.maximum(tokens.amax(-1, keepdim=True), -tokens.amin(-1, keepdim=True)) + 1e-9
        return self.product(tokens.div_(scale)).mul_(scale).add_(self.bias)


def quantize(model: Any) -> None:
    """Replace each of the model's linear layers with an `Int8Linear`."""
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, torch.nn.Linear):
                setattr(parent, name, Int8Linear(layer))


def _rotated(rows: Any) -> Any:
    return torch.mm(rows.reshape(-1, _BLOCK), _HADAMARD).view(rows.shape)
