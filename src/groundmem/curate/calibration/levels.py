"""The gripper's settings: which end of its signal is open, its range, its thresholds and its persistence."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import floor, log10

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from groundmem.curate.calibration.channels import Channel, transitions
from groundmem.curate.calibration.findings import Finding
from groundmem.errors import LogError
from groundmem.frame import Vector
from groundmem.robot import Gripper
from groundmem.robot.profile import Readings

_WEAKEST_CUE = 0.3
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

_USUAL = Gripper(open=1, shut=0)
_AT_STOP, _EXACT, _NEAR_END = 0.02, 0.005, 0.07
_FULLY, _STROKE = 0.85, 0.2
"""Of the range: where a full opening ends, and the least that a partial one moves the fingers."""
_FLICKER_ROWS, _FLICKER_SECONDS = 3.5, 0.25
"""A state that is over sooner than both is noise."""


def find_polarity(
    reading: Channel, command: Channel | None, heights: Sequence[Vector], rate: float
) -> tuple[bool, str, bool]:
    """Whether high is open, why, and whether that is in doubt. No one cue is sure, so several are weighed."""
    cues = {
        "objects stop the fingers short of their command": (3, _blocked(reading, command, rate)),
        "the fingers go all the way to it, and stop at many levels towards the other": (1.5, _stops(reading)),
        "the fingers rest longer towards the other, as in a carry": (1.25, _carries(reading)),
        "the signal's name says so": (1, _name(reading)),
        "episodes start there": (0.75, float(np.mean([np.sign(run[0] - 0.5) for run in reading.scaled]))),
        "the hand is lower when the fingers leave it": (0.5, _heights(reading, heights)),
    }
    votes = {reason: weight * cue for reason, (weight, cue) in cues.items() if abs(cue) >= _WEAKEST_CUE}
    total = sum(votes.values())
    high = total >= 0
    reasons = "; ".join(reason for reason, vote in votes.items() if (vote > 0) == high)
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
        short = np.where(np.abs(gap) > least, np.sign(gap) * np.where(at_end, _WEAKEST_CUE, 1), 0)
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


def ends(channel: Channel, high_is_open: bool) -> tuple[float, float]:
    """The open and the shut value, to about a thousandth of the range."""
    low, high = (round(end, 2 - floor(log10(channel.span / 2))) + 0.0 for end in channel.range)
    return (high, low) if high_is_open else (low, high)


def reaches_stop(reading: Channel, high_is_open: bool) -> bool:
    """Whether the tightest reading is where the fingers meet, and not the width of the thinnest object."""
    wide, shut = ends(reading, high_is_open)
    near = _NEAR_END * reading.span
    from_zero = abs(wide) < near and " " not in reading.selector  # A sum of two fingers has no such scale.
    round_end = abs(shut) < near or (
        from_zero and any(-near / 5 < end - shut < near for end in (1, 100, 255))
    )
    parked = any(abs(run[0] - shut) < near for run in reading.smooth)
    # Objects stop the fingers a little differently each time, and a stop does not.
    gaps = abs(reading.levels(not high_is_open) - (not high_is_open))
    exact = (gaps < _EXACT + reading.noise / reading.span).sum()
    repeats = 3 <= exact < len(gaps) and exact == (gaps < _NEAR_END).sum()
    return bool(parked or repeats or round_end)


def command_ends(reading: Channel, command: Channel, high_is_open: bool) -> Iterator[Finding]:
    """The command's open and shut values, if they are not the reading's."""
    if not same_scale(reading, command):
        wide, shut = ends(command, high_is_open == (reading.correlation(command) > 0))
        yield Finding("gripper.command_open", wide, "The command has a scale of its own.")
        yield Finding("gripper.command_shut", shut)


def thresholds(
    reading: Channel, high_is_open: bool, clocks: Sequence[Vector], measured: bool
) -> Iterator[Finding]:
    """The openings at which the gripper counts as closed and as open, and for how long."""
    peaks, troughs = reading.levels(high=True), reading.levels(high=False)
    opened, closed = (peaks, troughs) if high_is_open else (1 - troughs, 1 - peaks)
    if not len(opened) or not len(closed):
        raise LogError(f"{reading.selector} never goes from one level to another. Record a grasp.")
    widest, narrowest = float(np.quantile(closed, 0.95)), float(np.quantile(opened, 0.1))
    gap = narrowest - widest
    if gap > 0.1:
        # Wider objects than these may come, so the thresholds keep to the open side of the gap.
        close_below = round(max(widest + 0.4 * gap, _USUAL.close_below * narrowest), 2)
        open_above = round(max(widest + 0.7 * gap, _USUAL.open_above * narrowest), 2)
        reason = (
            f"From 0 (shut) to 1 (open), closings end by {widest:.2f} and openings reach {narrowest:.2f}."
        )
    else:
        close_below, open_above = _USUAL.close_below, _USUAL.open_above
        reason = "Closings and openings end at like levels. Set this above the widest grasp in the plot."
    yield Finding("gripper.close_below", close_below, reason, doubtful=gap <= 0.1)
    yield Finding("gripper.open_above", open_above)
    if narrowest < _FULLY:
        reason = "The fingers are not always opened fully, so moving this far is a release or a closing too."
        # By the usual opening, since one wide opening may have set the range.
        usual = float(np.median(opened))
        yield Finding("gripper.stroke", round(float(np.clip(usual / 4, _STROKE / 2, _STROKE)), 2), reason)
    if any(abs(run[0] - high_is_open) > 0.5 for run in reading.scaled):
        yield Finding("gripper.parks_shut", True, "Some episodes begin with the fingers shut.")
    yield from _emptiness(closed, close_below, measured, reading.noise / reading.span)
    wide, shut = ends(reading, high_is_open)
    unfiltered = Gripper(
        wide, shut, close_below=close_below, open_above=open_above, empty_below=0, persistence=0
    )
    yield _persistence(reading, clocks, unfiltered)


def _emptiness(closed: Vector, close_below: float, measured: bool, noise: float) -> Iterator[Finding]:
    """The width tells full from empty if the fingers often meet, and otherwise stay well apart."""
    apart = closed[closed > _AT_STOP + noise]
    thinnest = float(np.quantile(apart, 0.1)) if len(apart) else 0.0
    if measured and len(closed) - len(apart) >= 3 and thinnest > 0.15:
        reason = f"{len(closed) - len(apart)} closings end shut, and the others at {thinnest:.2f} or wider."
        yield Finding("gripper.empty_below", round(min(thinnest / 3, 0.15), 2), reason)
        yield Finding(
            "gripper.decisive", True, "So the width tells full from empty. With thinner objects, set false."
        )
    else:
        yield Finding("gripper.empty_below", round(min(_USUAL.empty_below, close_below / 2), 3))
        yield Finding(
            "gripper.decisive", False, "The width is not seen to tell full from empty, so the cameras must."
        )


def _persistence(reading: Channel, clocks: Sequence[Vector], gripper: Gripper) -> Finding:
    step = float(np.median(np.concatenate([np.diff(times) for times in clocks])))
    states = []
    for run, times in zip(reading.runs, clocks, strict=True):
        found = transitions(Readings(gripper.opening(run), None, None, None), times, gripper)
        rows = [transition.row for transition in found if transition.change != "drop"]
        states += np.diff(times[rows]).tolist()
    flickers = [state for state in states if state < min(_FLICKER_ROWS * step, _FLICKER_SECONDS)]
    brief = float(np.quantile([state for state in states if state not in flickers] or [1], 0.1))
    seconds = max(min(_USUAL.persistence, brief / 2), max(flickers, default=0) + step)
    reason = f"Seconds. Brief states last {brief:.2f} s, and {len(flickers)} flickers are passed over."
    return Finding("gripper.persistence", round(seconds, 3), reason)
