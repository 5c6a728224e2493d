"""When the arm has stopped, which is when a step with no other sign of its end is worth a look."""

from collections.abc import Sequence

import numpy as np

from groundmem.frame import Frame

_PAUSE = 1.0
"""Seconds."""
_METRES, _RADIANS = 0.02, 0.05
"""How far a resting hand wanders, or without a hand position a resting joint."""


def has_just_paused(frames: Sequence[Frame]) -> bool:
    """Whether the last frame is the first to show a pause after a movement."""
    return _is_paused(frames) and not _is_paused(frames[:-1])


def _is_paused(frames: Sequence[Frame]) -> bool:
    moved = [index for index, frame in enumerate(frames) if _is_elsewhere(frame, frames[-1])]
    return bool(moved) and frames[-1].time - frames[moved[-1] + 1].time >= _PAUSE


def _is_elsewhere(frame: Frame, now: Frame) -> bool:
    if frame.position is not None and now.position is not None:
        return bool(np.linalg.norm(frame.position - now.position) > _METRES)
    if frame.joints is not None and now.joints is not None:
        return bool(np.abs(frame.joints - now.joints).max() > _RADIANS)
    return False
