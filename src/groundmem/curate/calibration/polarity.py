"""Which end of the gripper's signal is open. Names and manuals are often wrong, so only behaviour counts."""

from collections.abc import Sequence

import numpy as np

from groundmem.curate.calibration.channels import Channel
from groundmem.curate.calibration.strokes import turns
from groundmem.frame import Vector

_HEARD = 0.3
"""A cue runs from -1 (low is open) to 1 (high is open), and says nothing if it is weaker than this."""


def find_polarity(
    reading: Channel, command: Channel | None, heights: Sequence[Vector]
) -> tuple[bool, str, bool]:
    """Whether high is open, why, and whether that is in doubt."""
    cues = {
        "objects stop the fingers short of their command": 3 * _blocked(reading, command),
        "the fingers go all the way to it, and stop at many levels towards the other": 1.5 * _stops(reading),
        "episodes start there": float(np.mean([np.sign(run[0] - 0.5) for run in reading.scaled])),
        "the hand is lower when the fingers leave it": 0.5 * _heights(reading, heights),
    }
    heard = {reason: vote for reason, vote in cues.items() if abs(vote) >= _HEARD}
    total = sum(heard.values())
    high = total >= 0
    reasons = "; ".join(reason for reason, vote in heard.items() if (vote > 0) == high)
    if abs(total) > 1.2:
        return high, f"This end is open: {reasons}.", False
    because = f"because {reasons}" if reasons else "for want of any sign"
    advice = f"If the plot shows otherwise, run again with --open {'low' if high else 'high'}."
    return high, f"This end is taken as open only {because}. {advice}", True


def same_scale(reading: Channel, command: Channel) -> bool:
    return bool(np.allclose(reading.range, command.range, rtol=0, atol=0.35 * reading.span)) and (
        reading.correlation(command) > 0
    )


def _blocked(reading: Channel, command: Channel | None) -> float:
    if command is None or not same_scale(reading, command):
        return 0.0
    gaps = (np.concatenate(reading.runs) - np.concatenate(command.runs)) / reading.span
    lag = (gaps > 0.08).mean() - (gaps < -0.08).mean()  # Lagging behind counts both ways, and cancels.
    return float(np.clip(lag / 0.2, -1, 1))


def _stops(reading: Channel) -> float:
    peaks, troughs = turns(reading.scaled)
    if not len(peaks) or not len(troughs):
        return 0.0
    return float(np.clip((troughs.mean() - (1 - peaks.mean())) / 0.15, -1, 1))


def _heights(reading: Channel, heights: Sequence[Vector]) -> float:
    """Things are picked up from the table, and let go on it or above it."""
    if not heights:
        return 0.0
    z = np.concatenate([height[1:] for height in heights])
    steps = np.concatenate([np.diff(run) for run in reading.runs]) / reading.span
    falling, rising = (z[np.isfinite(z) & (sign * steps > 0.02)] for sign in (-1, 1))
    return (
        float(np.clip((rising.mean() - falling.mean()) / 0.03, -1, 1))
        if len(falling) and len(rising)
        else 0.0
    )
