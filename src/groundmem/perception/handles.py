"""Where a handle has been pulled from and to. The frames of an earlier try are soon thinned away."""

from collections.abc import Sequence
from math import dist

import numpy as np

from groundmem.frame import Frame, Vector
from groundmem.perception.grips import grips, is_level
from groundmem.perception.scene import Scene, Spot

_SAME_HANDLE = 0.06
"""Metres from the end of one pull within which the next takes hold of the same handle."""


def note_pull(scene: Scene, name: str | None, frames: Sequence[Frame]) -> None:
    """Keep both ends of the last grip in these frames, if it held something and moved on the level."""
    for grip in grips(frames, scene.robot)[-1:]:
        if grip.firm and is_level(grip.path):
            trail = scene.trails.setdefault(_key(name), [])
            last = Spot(grip.frames[-1].time, tuple(grip.path[-1].tolist()))
            if not trail or trail[-1].time < grip.frames[0].time:
                trail += [Spot(grip.frames[0].time, tuple(grip.path[0].tolist())), last]
            elif trail[-1].time < last.time:
                trail[-1] = last


def handle_path(scene: Scene, name: str | None) -> Vector:
    """Both ends of the last pull, after those of the earlier pulls that it went on with. A row each."""
    ends = [spot.offset for spot in scene.trails.get(_key(name), ())]
    start = len(ends) - 2
    while start > 0 and dist(ends[start - 1], ends[start]) < _SAME_HANDLE:
        start -= 2
    return np.array(ends[start:]).reshape(-1, 3)


def _key(name: str | None) -> str:
    return f"handle of {name}"
