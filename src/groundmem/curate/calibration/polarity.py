"""Which end of the gripper's signal is open. No one sign is sure, so several are weighed."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from groundmem.curate.calibration.channels import Channel
from groundmem.frame import Vector

_HEARD = 0.3
"""A cue runs from -1 (low is open) to 1 (high is open), and says nothing if it is weaker than this."""
_SURE = 1.2
"""The sum of the weighted cues that leaves no doubt."""
_AT_END, _BLOCKED = 0.05, 0.08
"""Of the range: how near an end is at it, and by how much an object stops the fingers short."""
_STEADY = 0.4
"""Seconds that fingers stay short of their command, when they are blocked and not merely late."""
_NOISE_ONLY = 0.15
"""A signal whose noise is this share of its range does nothing but tremble."""
_OPENNESS, _CLOSEDNESS = re.compile(r"open(ing|ness)|width|apert"), re.compile(r"clos(ed|ure)")


def find_polarity(
    reading: Channel, command: Channel | None, heights: Sequence[Vector], rate: float
) -> tuple[bool, str, bool]:
    """Whether high is open, why, and whether that is in doubt."""
    cues = {
        "objects stop the fingers short of their command": (3, _blocked(reading, command, rate)),
        "the fingers go all the way to it, and stop at many levels towards the other": (1.5, _stops(reading)),
        "the fingers rest longer towards the other, as in a carry": (1.25, _carries(reading)),
        "the signal's name says so": (1, _name(reading)),
        "episodes start there": (0.75, float(np.mean([np.sign(run[0] - 0.5) for run in reading.scaled]))),
        "the hand is lower when the fingers leave it": (0.5, _heights(reading, heights)),
    }
    heard = {reason: weight * cue for reason, (weight, cue) in cues.items() if abs(cue) >= _HEARD}
    total = sum(heard.values())
    high = total >= 0
    reasons = "; ".join(reason for reason, vote in heard.items() if (vote > 0) == high)
    advice = f"If the plot shows otherwise, run again with --open {'low' if high else 'high'}."
    if not holds_a_grasp(reading):
        return high, f"No episode holds a grasp and a release, so both ends are guesses. {advice}", True
    if abs(total) > _SURE:
        return high, f"This end is open: {reasons}.", False
    because = f"because {reasons}" if reasons else "for want of any sign"
    return high, f"This end is taken as open only {because}. {advice}", True


def holds_a_grasp(reading: Channel) -> bool:
    """Whether the fingers ever go one way and come back, by more than their noise."""
    there_and_back = any(turn.between_strokes for episode in reading.turns for turn in episode)
    return there_and_back and reading.noise < _NOISE_ONLY * reading.span


def same_scale(reading: Channel, command: Channel) -> bool:
    """Whether the command has about the reading's range, and its direction."""
    return bool(np.allclose(reading.range, command.range, rtol=0, atol=0.35 * reading.span)) and (
        reading.correlation(command) > 0
    )


def _blocked(reading: Channel, command: Channel | None, rate: float) -> float:
    """On which side of its command the reading stays, while both stand still."""
    if command is None or not same_scale(reading, command):
        return 0.0
    rows, votes = max(3, round(_STEADY * rate)), []
    still = _AT_END * reading.span + 4 * reading.noise
    for read, told in zip(reading.runs, command.runs, strict=True):
        both = np.array([read, told])[:, np.isfinite(read + told)]
        if both.shape[1] < rows:
            continue
        windows = sliding_window_view(both, rows, axis=1)
        level, goal = np.median(windows[:, (np.ptp(windows, axis=2) < still).all(axis=0)], axis=2)
        gap, least = (level - goal) / reading.span, _BLOCKED + 2 * reading.noise / reading.span
        # Fingers at the end of their own range may only have been told to go further than they can.
        at_end = np.abs(level[:, None] - reading.range).min(axis=1) < still
        short = np.where(np.abs(gap) > least, np.sign(gap) * np.where(at_end, _HEARD, 1), 0)
        if short.any():
            votes.append(short.max() + short.min())
    # A few episodes with an object in the hand are enough.
    return float(np.clip(sum(votes) / max(len(votes), len(reading.runs) / 3), -1, 1))


def _stops(reading: Channel) -> float:
    """Where an arm is parked says nothing, so the first and last turns count only if there are no others."""
    shares, at_end = [], _AT_END + reading.noise / reading.span
    for high in (True, False):
        levels = reading.levels(high, between_strokes=True)
        levels = levels if len(levels) else reading.levels(high)
        shares.append(np.mean(np.abs(levels - high) < at_end) if len(levels) else 0.0)
    has_stop = max(shares) > 0.5
    return float(np.clip(2 * (shares[0] - shares[1]), -1, 1)) if has_stop else 0.0


def _carries(reading: Channel) -> float:
    """Between two strokes, fingers rest for longest with something in them."""
    votes = []
    for run, episode in zip(reading.scaled, reading.turns, strict=True):
        middle = (run.min() + run.max()) / 2
        # The rest after a mere twitch is no carry, however long it is.
        rests = [turn for last, turn in pairwise(episode[:-1]) if (last.level > middle) == last.high]
        at_high, at_low = (
            np.mean([turn.rest for turn in rests if turn.high == high] or [0]) for high in (True, False)
        )
        if at_high or at_low:
            votes.append(np.clip(2 * (at_low - at_high) / (at_low + at_high), -1, 1))
    return float(np.mean(votes or [0]))


def _name(reading: Channel) -> float:
    return bool(_OPENNESS.search(reading.name)) - bool(_CLOSEDNESS.search(reading.name))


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
