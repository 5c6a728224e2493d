"""A flow-matching stand-in that sees images: a new head on the frozen encoders of network.py.

`python flow.py` records its demonstrations and trains it, in a few minutes.
"""

import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from network import ACTION_SCALE, HORIZON, Policy
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

import groundmem as gm
from groundmem.sim import StandIn, Tabletop

WEIGHTS = Path(__file__).parent / "weights"
FEATURES, WIDTH, FLOW_STEPS = 265, 384, 5
RATE, STRIDE = 20, 8
DEMONSTRATIONS, SCATTER = 240, 0.01
"""Each demonstrator misjudges the cubes in a way of their own, by about so many metres."""


class Flow(nn.Module):
    """Frozen weights behind `infer`, which gives another chunk at each call."""

    def __init__(self, weights: Path | None) -> None:
        super().__init__()
        self._encoders, self._seen = Policy(WEIGHTS / "subgoals.safetensors"), torch.zeros(0)
        self._encoders._network.head.register_forward_pre_hook(self._keep)
        sizes = FEATURES + HORIZON * 5 + 1, WIDTH, WIDTH, WIDTH
        hidden = [layer for size in sizes[:-1] for layer in (nn.Linear(size, WIDTH), nn.SiLU())]
        self.layers = nn.Sequential(*hidden, nn.Linear(WIDTH, HORIZON * 5))
        self.register_buffer("mean", torch.zeros(FEATURES))
        self.register_buffer("spread", torch.ones(FEATURES))
        if weights:
            self.load_state_dict(load_file(weights))
        self._last, self._repeats, self._encoded = 0, 0, ""

    def features(self, observation: Mapping[str, Any]) -> Tensor:
        """What the encoders make of the images, the arm and the prompt. Repeated calls share it."""
        arrays = (observation[key] for key in ("front", "wrist", "hand", "gripper_width"))
        key = str(
            [observation.get("subgoal"), *(one if callable(one) else zlib.crc32(one) for one in arrays)]
        )
        if key != self._encoded:
            self._encoders.infer(observation)
            self._encoded = key
        return self._seen[0]

    def towards(self, features: Tensor, moves: Tensor, time: Tensor) -> Tensor:
        """The clean moves that these noisy ones flow to."""
        return self.layers(torch.cat([(features - self.mean) / self.spread, moves, 4 * time - 2], 1))

    @torch.inference_mode()
    def infer(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """Its noise is seeded by the hand's pose and by the calls at that pose, so a run can be repeated."""
        pose = zlib.crc32(np.asarray(observation["hand"]).tobytes())
        self._last, self._repeats = pose, self._repeats + 1 if pose == self._last else 0
        noise = np.random.default_rng([pose, self._repeats]).normal(size=(1, HORIZON * 5))
        features, moves = self.features(observation)[None], torch.tensor(noise, dtype=torch.float32)
        for step in range(FLOW_STEPS):
            goal = self.towards(features, moves, torch.full((1, 1), step / FLOW_STEPS))
            moves = torch.lerp(moves, goal, 1 / (FLOW_STEPS - step))
        return {"actions": _here(observation) + moves.view(HORIZON, 5).numpy() * _SCALE}

    def _keep(self, _: nn.Module, inputs: tuple[Tensor]) -> None:
        self._seen = inputs[0]


_SCALE = np.array(ACTION_SCALE)


def _here(observation: Mapping[str, Any]) -> Any:
    return np.append(observation["hand"], 0.5)


def demonstrate(flow: Flow, seed: int) -> Iterator[tuple[Tensor, Any]]:
    """Features and moves, of a scripted demonstrator who is told the verified subgoal."""
    env, random = Tabletop("PickXtimes", count=1, lazy_images=True), np.random.default_rng(seed)
    demonstrator, agent, aside = StandIn(HORIZON), gm.Agent(None, "tabletop", objects=False), np.zeros(2)
    observation, _ = env.reset(seed=seed)
    agent.reset(observation["prompt"])
    for step in range(5 * RATE):
        agent.observe(observation, step / RATE)
        if agent.stuck or agent.pointer >= 2:
            return
        if step % (3 * RATE) == 0:
            aside = random.normal(0, SCATTER, 2)
        if step % 2 == 0:
            believed = agent.condition(observation) | {"scene": observation["scene"].copy()}
            believed["scene"][2:, 1:3] += aside  # The first two rows are the goal and the button.
            actions = demonstrator.infer(believed)["actions"]
            yield flow.features(believed), (actions - _here(observation)) / _SCALE
        observation, *_ = env.step(actions[step % 2])


def train(steps: int = 10_000) -> None:
    """Write weights/flow.safetensors."""
    torch.manual_seed(0)
    flow = Flow(None)
    seen, shown = zip(
        *(pair for seed in range(DEMONSTRATIONS) for pair in demonstrate(flow, seed)), strict=True
    )
    features, moves = torch.stack(seen), torch.tensor(np.array(shown), dtype=torch.float32).flatten(1)
    flow.mean, flow.spread = features.mean(0), features.std(0) + 0.1
    optimiser = torch.optim.AdamW(flow.parameters(), 2e-3, weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, steps, pct_start=0.05)
    for _ in range(steps):
        rows, time = torch.randint(len(moves), (128,)), torch.rand(128, 1)
        noisy = torch.lerp(torch.randn(128, HORIZON * 5), moves[rows], time)
        optimiser.zero_grad()
        ((flow.towards(features[rows], noisy, time) - moves[rows]) / (1.2 - time)).square().mean().backward()
        optimiser.step()
        schedule.step()
    save_file({name: value.half() for name, value in flow.state_dict().items()}, WEIGHTS / "flow.safetensors")


if __name__ == "__main__":
    train()
