"""A small visuomotor policy: two images, the arm's state and a prompt in, and a chunk of actions out.

It has no history, and never sees the simulator's state.
"""

import zlib
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

HORIZON, MODES = 16, 3
SIDES = {"front": 128, "wrist": 64}
ACTION_SCALE = (0.03, 0.03, 0.03, 0.3, 0.5)
"""A large error in x, y, z, yaw and grip."""
_STATE_MIDDLE, _STATE_SCALE = (0, 0, 0.08, 0, 0.04), (0.15, 0.2, 0.04, 0.6, 0.015)
_VOCABULARY, _PROMPT_WORDS, _CHANNELS, _WIDTH = 997, 24, 32, 384
_CELLS = SIDES["front"] // 4


class Inputs(NamedTuple):
    """A batch of what the network sees."""

    front: Tensor
    wrist: Tensor
    state: Tensor
    """The hand's x, y, z and yaw, and the gap between the fingers."""
    words: Tensor


class Prediction(NamedTuple):
    """Several ways to go on, since the mean of two good motions is seldom a good one."""

    chunks: Tensor
    """(batch, MODES, HORIZON, 5)."""
    odds: Tensor
    """Each mode's logit."""
    places: Tensor
    """(batch, cells, 2): the x and y that each cell of the front image stands for."""
    attention: Tensor
    """Each cell's logit for being where the hand goes next."""


class Network(nn.Module):
    """The front image says where to go, and the wrist image how to line up."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.EmbeddingBag(_VOCABULARY, 64, mode="sum", padding_idx=0)
        nn.init.zeros_(self.words.weight)  # A word that was never seen then changes nothing.
        self.front = nn.Sequential(
            *_convolution(3, _CHANNELS, 4, 4), *_convolution(_CHANNELS, _CHANNELS, 3, 1)
        )
        self.wrist = nn.Sequential(
            *_convolution(3, 24, 4, 4),
            *_convolution(24, 48, 3, 2),
            *_convolution(48, 48, 3, 1),
            *_convolution(48, 64, 3, 2),
            nn.Flatten(),
            nn.Linear(64 * 4 * 4, 128),
            nn.LayerNorm(128),
        )
        self.context = _perceptron(64 + 5 + 128 + _CHANNELS, 256, 128)
        self.query = nn.Linear(64 + 128, _CHANNELS)
        self.cell_place, self.cell_offset = _perceptron(2, 64, 2), nn.Linear(_CHANNELS, 2)
        self.head = _perceptron(128 + 128 + 5 + 4, _WIDTH, _WIDTH, _WIDTH, MODES * (HORIZON * 5 + 1))

    def forward(self, inputs: Inputs) -> Prediction:
        state, new = inputs.state, inputs.state.new_tensor
        scaled = (state - new(_STATE_MIDDLE)) / new(_STATE_SCALE)
        words = 8 * self.words(inputs.words)  # They start at zero, and must catch up with the images.
        precision = torch.bfloat16 if self.training else torch.float32
        with torch.autocast(state.device.type, torch.bfloat16, enabled=self.training):
            features, wrist = (
                self.front(_levels(inputs.front, precision)),
                self.wrist(_levels(inputs.wrist, precision)),
            )
            cells, in_view = features.flatten(2).mT, max_pool2d(features, _CELLS).flatten(1)
            context = self.context(torch.cat([words, scaled, wrist, in_view], 1))
            query = self.query(torch.cat([words, context], 1))
            matches, offsets = (cells @ query[..., None])[..., 0], self.cell_offset(cells)

        line = torch.linspace(-1, 1, _CELLS, device=state.device)
        grid = torch.cartesian_prod(line, line)
        places = 0.45 * grid + 0.1 * self.cell_place(grid) + 0.01 * offsets
        ways = places.detach() - state[:, None, :2]
        attention = matches - 2.5 * (ways.norm(dim=2) + 0.04).log()  # Of two alike, the nearer.
        way = ways[torch.arange(len(ways)), attention.argmax(1)]

        out = self.head(torch.cat([context, wrist, scaled, way / 0.15, torch.tanh(way / 0.03)], 1))
        odds, moves = out[:, :MODES], out[:, MODES:].view(-1, MODES, HORIZON, 5)
        here = torch.cat([state[:, :4], torch.full_like(state[:, 4:], 0.5)], 1)
        return Prediction(here[:, None, None] + moves * new(ACTION_SCALE), odds, places, attention)


class Policy:
    """Frozen weights behind `infer`. The prompt is the observation's `subgoal`, or else its `prompt`."""

    def __init__(self, weights: str | Path) -> None:
        self._network = Network().eval()
        self._network.load_state_dict(load_file(weights))

    @torch.inference_mode()
    def infer(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """A chunk under `actions`. Its mode is drawn by the observation alone, so a run can be repeated."""
        state = np.append(observation["hand"], observation["gripper_width"]).astype(np.float32)
        images = (shrunk(observation[camera], camera) for camera in SIDES)
        words = tokens(observation.get("subgoal") or observation["prompt"])
        said = self._network(Inputs(*(torch.tensor(value)[None] for value in (*images, state, words))))
        chance = np.random.default_rng(zlib.crc32(state.tobytes())).gumbel(size=MODES)
        return {"actions": said.chunks[0, np.argmax(said.odds[0].numpy() + chance)].numpy()}


def shrunk(image: Any, camera: str) -> NDArray[Any]:
    """A camera's image, or a function that renders it, at the size that the network takes."""
    return cv2.resize(
        image() if callable(image) else np.asarray(image), (SIDES[camera],) * 2, interpolation=cv2.INTER_AREA
    )


def tokens(prompt: str) -> NDArray[np.int64]:
    """The prompt as a bag of hashed words, padded with zeros."""
    words = prompt.replace(",", "").split()[:_PROMPT_WORDS]
    hashes = [1 + zlib.crc32(word.encode()) % (_VOCABULARY - 1) for word in words]
    return np.pad(hashes, (0, _PROMPT_WORDS - len(words)))


def _levels(images: Tensor, precision: torch.dtype) -> Tensor:
    return images.to(precision).sub_(160).mul_(1 / 64).permute(0, 3, 1, 2)


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> tuple[nn.Module, nn.Module]:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size % 2)
    nn.init.kaiming_normal_(layer.weight)
    return layer, nn.ReLU(inplace=True)


def _perceptron(*sizes: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.SiLU())]
    return nn.Sequential(*layers[:-1])
