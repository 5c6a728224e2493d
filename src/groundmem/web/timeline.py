"""An episode's signals as curves over its seconds. The template scales them to its drawing."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from groundmem.episode import EpisodeRecord


class Lane(NamedTuple):
    """One curve as an SVG path, with the values at its lower and upper edges and their labels."""

    name: str
    path: str
    low: float
    high: float
    labels: tuple[str, str]


def seconds(episode: EpisodeRecord) -> float:
    """The length of the time axis."""
    return max([1.0, *episode.signal.time[-1:], *(event.time for event in episode.events)])


def ticks(length: float) -> range:
    """The seconds to label: round numbers, eleven at most."""
    decade = 10 ** max(0, math.floor(math.log10(length / 10)))
    step = next(decade * factor for factor in (1, 2, 5, 10) if length / (decade * factor) <= 10)
    return range(0, int(length) + 1, step)


def lanes(episode: EpisodeRecord) -> list[Lane]:
    """The gripper, the hand's height if it is known, and the pointer, from the top down."""
    signal, steps = episode.signal, len(episode.plan)
    openings = [one and min(max(one, 0), 1) for one in signal.opening]
    found = [Lane("gripper", _path(signal.time, openings), 0, 1, ("shut", "open"))]
    if heights := [height for height in signal.height if height is not None]:
        low, high, path = min(heights), max(heights), _path(signal.time, signal.height)
        found.append(Lane("hand height", path, low, high, (f"{low:.2f} m", f"{high:.2f} m")))
    stairs = "".join(f"H{event.time:g}V{event.pointer}" for event in episode.events)
    return [*found, Lane("pointer", f"M0,0{stairs}H{seconds(episode):g}", 0, steps, ("0", str(steps)))]


def _path(times: Sequence[float], values: Sequence[float | None]) -> str:
    """A missing value leaves a gap."""
    points = zip(times, values, [None, *values], strict=False)
    return "".join(
        f"{'M' if last is None else 'L'}{t:g},{now:g}" for t, now, last in points if now is not None
    )
