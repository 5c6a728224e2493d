"""Training examples from a dataset that `groundmem annotate --out` has labelled."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from network import HORIZON, SIDES, Inputs, shrunk, tokens
from rich.progress import track
from torch import Tensor

from groundmem.logs import Episode, read_log

EVERY = 2
"""Neighbouring frames are nearly alike, so only one in so many is kept."""
EARLY = 8
"""A subgoal may be given so many rows before its label starts."""
FINGERS = 4
"""Rows that the fingers need to take hold or let go."""
JERK = 0.13
"""Radians in one step. A faster turn is the demonstrator's shaking."""


class Examples(NamedTuple):
    """What the network sees, and what the demonstrator then did."""

    inputs: Inputs
    chunks: Tensor
    """NaN from the first jerk on, since nothing foretells one."""
    stops: Tensor
    """The x and y at which the hand next stopped near the table. NaN if it did not."""

    def at(self, rows: Tensor, device: str) -> "Examples":
        """A batch."""
        inputs = Inputs(*(column[rows].to(device) for column in self.inputs))
        return Examples(inputs, self.chunks[rows].to(device), self.stops[rows].to(device))

    def mirrored(self) -> "Examples":
        """With left and right swapped. The arm and both cameras are symmetric, so these are as good."""
        front, wrist, state, words = self.inputs
        signs = state.new_tensor([1, -1, 1, -1, 1])
        inputs = Inputs(front.flip(2), wrist.flip(2), state * signs, words)
        return Examples(inputs, self.chunks * signs, self.stops * signs[:2])


def load(folders: list[Path], subgoals: bool) -> Examples:
    """The rows of all attempts that were achieved, prompted by their subgoal or by the whole instruction."""
    rows = []
    for folder in folders:
        attempts = defaultdict(list)
        for attempt in csv.DictReader((folder / "subgoals.csv").read_text().splitlines()):
            attempts[attempt["episode"]].append(attempt)
        episodes = zip(read_log(folder), attempts.values(), strict=True)
        for episode, own in track(episodes, f"Reading {folder}", len(attempts)):
            rows += _rows(episode, own, subgoals)
    *inputs, chunks, stops = (torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True))
    return Examples(Inputs(*inputs), chunks, stops)


def _rows(episode: Episode, attempts: list[dict[str, str]], subgoals: bool) -> Iterator[tuple[Any, ...]]:
    state, actions = (episode.signals[key].astype(np.float32) for key in ("observation.state", "action"))
    cameras = {camera: episode.footage(f"observation.images.{camera}") for camera in SIDES}
    # A grip that followed the fingers' gap would be copied from it, so the label is where they are heading.
    turning = np.diff(actions[:, 4], prepend=1)
    actions[:, 4] = np.where(np.abs(turning) > 0.1, turning > 0, actions[:, 4] > 0.5)
    grips = np.flatnonzero(np.diff(actions[:, 4], prepend=1))
    jerks = np.abs(np.diff(actions[:, 3], prepend=0)) > JERK
    height = state[:, 2]
    stops = np.flatnonzero((height < 0.085) & (np.abs(np.gradient(height)) < 0.001))
    for attempt in (attempt for attempt in attempts if attempt["verdict"] == "achieved"):
        labelled, stop = int(attempt["start"]), int(attempt["stop"])
        start = max(labelled - EARLY, 0)
        if (
            subgoals
        ):  # Not so early as to teach the last subgoal's grip, or rising from what is to be grasped.
            settled = grips[grips < labelled].max(initial=0) + FINGERS
            start = labelled if attempt["kind"] == "grasp" else min(max(start, settled), labelled)
        words = tokens(attempt["prompt"] if subgoals else episode.instruction or "")
        # A chunk that ran on into the next subgoal would teach the policy not to wait until it is told.
        last = stop - 1 if subgoals else episode.length - 1
        for row in range(start, stop, EVERY):
            images = (shrunk(footage[row], camera) for camera, footage in cameras.items())
            steps = np.minimum(np.arange(row, row + HORIZON), last)
            chunk = np.where(jerks[steps].cumsum()[:, None], np.float32("nan"), actions[steps])
            ahead = stops[(stops >= max(row, labelled if subgoals else 0)) & (stops <= last)]
            place = state[ahead[0], :2] if len(ahead) else np.full(2, np.nan, np.float32)
            yield *images, state[row], words, chunk, place
