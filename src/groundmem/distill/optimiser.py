"""AdamW on an adapter, with checkpoints to resume from. They are safetensors, so no pickle is loaded."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from groundmem.distill.model import Tensor, torch
from groundmem.distill.recipe import DistillError
from groundmem.errors import require

safetensors = require("safetensors", "train")
tensors = require("safetensors.torch", "train")

SAVE_SECONDS = 60.0


class Optimiser:
    """Trains a network's unfrozen weights. The learning rate falls to 0, and gradients are clipped to 1."""

    def __init__(self, network: Any, learning_rate: float, seed: int, checkpoint: Path) -> None:
        self._network, self._rate, self._seed, self._checkpoint = network, learning_rate, seed, checkpoint
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        self._optimiser = torch.optim.AdamW(self._weights, weight_decay=0.0, fused=True)
        self.losses: list[float] = []
        if checkpoint.exists():
            self._restore()

    def run(self, steps: int, loss_of: Callable[[int], Iterator[Tensor]]) -> Iterator[float]:
        """Take the steps that remain, and yield each one's loss. `loss_of(step)` gives it in parts."""
        self._network.train()
        saved = time.monotonic()
        for step in range(len(self.losses), steps):
            torch.manual_seed(self._seed + step)  # A resumed run drops out the same units.
            self._optimiser.param_groups[0]["lr"] = self._rate * (1 - step / steps)
            self.losses.append(self._step(loss_of(step)))
            if time.monotonic() - saved >= SAVE_SECONDS:
                self._save()
                saved = time.monotonic()
            yield self.losses[-1]

    def _step(self, parts: Iterator[Tensor]) -> float:
        loss = 0.0
        for part in parts:
            part.backward()
            loss += part.item()
        if not torch.nn.utils.clip_grad_norm_(self._weights, 1.0).isfinite():
            raise DistillError(f"Training diverged at step {len(self.losses) + 1}. Lower the learning rate.")
        self._optimiser.step()
        self._optimiser.zero_grad()
        return loss

    def _save(self) -> None:
        stored = {"losses": torch.tensor(self.losses, dtype=torch.float64)}
        for index, weight in enumerate(self._weights):
            state = {"weight": weight.detach(), **self._optimiser.state[weight]}
            stored |= {f"{index}.{name}": value for name, value in state.items()}
        draft = self._checkpoint.with_suffix(".draft")
        tensors.save_file(stored, draft)
        draft.replace(self._checkpoint)

    def _restore(self) -> None:
        try:
            stored = tensors.load_file(self._checkpoint)
        except safetensors.SafetensorError as cause:
            raise DistillError(f"{self._checkpoint} is damaged. Delete it to redo its stage.") from cause
        self.losses = stored.pop("losses").tolist()
        states: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in stored.items():
            index, name = key.split(".")
            states[int(index)][name] = value
        for place, weight in enumerate(self._weights):
            weight.data.copy_(states[place].pop("weight"))
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": states})
