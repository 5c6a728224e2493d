"""The learned verifier's weights: a small network, with the encoder and the delay that it was trained for."""

import json
from collections.abc import Mapping
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from groundmem.errors import Error, require
from groundmem.records import Record, check_version, convert

VERSION = 2
HIDDEN = (512, 128)

Weights = NDArray[np.float32]


class VerifierError(Error):
    """A learned verifier, or its events, cannot be used."""


class Head(Record, frozen=True):
    """Turns a clip's features into the belief that its attempt was achieved."""

    weights: dict[str, Any]
    """`0.weight`, `0.bias` and so on, for three linear layers with ReLU between them."""
    encoder: str
    delay: float
    topics: tuple[str, ...] = ()
    """The `topic` of each success in a user's episodes. Empty if a simulator's events alone taught it."""
    tentative: bool = False
    """It saw too few real failures to decide alone."""

    def belief(self, features: Weights) -> NDArray[np.float64]:
        """For each row, the probability that its subgoal was achieved."""
        if features.shape[1] != (width := self.weights["0.weight"].shape[1]):
            raise VerifierError(f"The head takes {width} features, and {features.shape[1]} came.")
        for layer in range(3):
            scores = features @ self.weights[f"{layer}.weight"].T + self.weights[f"{layer}.bias"]
            features = np.maximum(scores, 0)
        return np.asarray((1 + np.tanh((scores[:, 1] - scores[:, 0]).astype(float) / 2)) / 2)

    def check(self, encoder: str | None = None, delay: float | None = None) -> None:
        """Refuse another encoder or delay, since either one silently ruins the verdicts."""
        if encoder not in (None, self.encoder):
            raise VerifierError(f"The head was trained with {self.encoder}, not {encoder}. Train it again.")
        if delay is not None and abs(delay - self.delay) > 1e-6:
            raise VerifierError(f"The head was trained for a delay of {self.delay:g} s, not {delay:g} s.")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the weights as safetensors, with the encoder's name and the delay."""
        label = {"version": str(VERSION), "encoder": self.encoder, "delay": repr(self.delay)}
        label |= {"topics": json.dumps(self.topics), "tentative": json.dumps(self.tentative)}
        Path(path).write_bytes(require("safetensors.numpy", "vision").save(self.weights, label))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Head":
        """Weights that `save` wrote. Any other file raises `VerifierError`."""
        safetensors = require("safetensors", "vision")
        try:
            with safetensors.safe_open(path, "numpy") as file:
                label, weights = dict(file.metadata() or {}), {k: file.get_tensor(k) for k in file.keys()}  # noqa: SIM118
            label |= {"version": int(label["version"]), "delay": float(label["delay"])}
            label |= {key: json.loads(label[key]) for key in label.keys() & {"topics", "tentative"}}
        except (OSError, safetensors.SafetensorError, TypeError, ValueError, KeyError) as cause:
            raise VerifierError(f"{path} is no file of `groundmem verifier train`: {cause}") from cause
        check_version(label, VERSION, path, VerifierError)
        del label["version"]
        head = convert(label | {"weights": weights}, cls, path, VerifierError)
        if not _is_whole(weights) or not 0 < head.delay < np.inf:
            raise VerifierError(f"{path} is damaged: it does not hold the three layers of a head.")
        return head


def _is_whole(weights: Mapping[str, Weights]) -> bool:
    sizes = (*np.shape(weights.get("0.weight", ()))[-1:], *HIDDEN, 2)
    shapes: dict[str, tuple[int, ...]] = {}
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        shapes |= {f"{layer}.weight": (outputs, inputs), f"{layer}.bias": (outputs,)}
    return shapes == {name: w.shape for name, w in weights.items() if np.isfinite(w).all()}
