"""From remembered corrections to the one for here: Gaussian-process regression that knows when not to."""

from typing import NamedTuple

import numpy as np

from groundmem.frame import Vector
from groundmem.robot.settings import Correctable

EVIDENCE = 1.5
"""The gain in log likelihood by which a pattern must beat pure noise before anything is corrected."""
ECHO = 8.0
"""A first try that worked repeats the correction that it was given, so it is this many times as noisy."""

_SIGNAL_TO_NOISE = (0.0, 0.25, 1.0, 4.0, 16.0, 64.0)
_PRIOR_READINGS = 4


class Sample(NamedTuple):
    """The pose that a policy proposed, and the one that worked."""

    proposed: list[float]
    worked: list[float]
    retried: bool


def estimate(aim: Vector, samples: list[Sample], space: Correctable) -> Vector:
    """The shift that the samples call for at `aim`. It fades with distance, and is zero if they disagree."""
    if not samples:
        return np.zeros_like(aim)
    proposed, worked, retried = map(np.array, zip(*samples, strict=True))
    shifts = worked - proposed
    apart = np.linalg.norm(np.vstack([proposed, aim])[:, None] - proposed, axis=2)
    *rows, here = np.exp(-0.5 * np.square(apart / space.reach))
    alike = np.array(rows)
    fits = [_likelihood(ratio * alike + np.eye(len(shifts)), shifts, space) for ratio in _SIGNAL_TO_NOISE]
    if max(fits) - fits[0] < EVIDENCE:
        return np.zeros_like(aim)
    ratio = _SIGNAL_TO_NOISE[int(np.argmax(fits))]
    noise = np.diag(np.where(retried, 1.0, ECHO))
    return np.asarray(ratio * here @ np.linalg.solve(ratio * alike + noise, shifts))


def _likelihood(covariance: Vector, shifts: Vector, space: Correctable) -> float:
    """At the best scale of the noise. What worked may lie anywhere within the tolerance, and that is both
    the scale's floor and its prior."""
    least, readings = (space.tolerance / 2) ** 2, shifts.size + _PRIOR_READINGS
    misfit = float(np.sum(shifts * np.linalg.solve(covariance, shifts))) + _PRIOR_READINGS * least
    variance = max(misfit / readings, least)
    volume = shifts.shape[1] * np.linalg.slogdet(covariance)[1] + readings * np.log(variance)
    return float(-(misfit / variance + volume) / 2)
