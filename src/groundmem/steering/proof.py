"""Whether steering helps, by a test that may be read after every pair of episodes and keeps its error rate.

Under the null, a pair that only one arm solves is a fair coin. The evidence is the likelihood of those
pairs under a coin drawn from Beta(2, 2), over their likelihood under the fair one. That ratio is a
martingale with mean 1, so by Ville's inequality it ever reaches 1 / alpha with probability at most alpha.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Mode = Literal["testing", "on", "off"]

ALPHA = 0.1
"""Half of it is the chance to take over by luck, and half that of stepping back."""
_RECENT = {"on": 12, "off": 4}
"""A decision stands while it leads in the latest so many pairs that only one arm solved.

Stepping back is given up sooner, since a thin memory may harm where a fuller one helps.
"""
_WORDS = {"testing": "Still being tested", "on": "Has taken over", "off": "Has stepped back"}


class Standing(NamedTuple):
    """What the pairs of episodes since the last shift say of steering."""

    mode: Mode
    pairs: int
    gain: float
    """The success rate when steered, less that of the policy alone."""
    interval: tuple[float, float]
    """Agresti and Min's, at 95%."""

    def __str__(self) -> str:
        points = "{:+.0f} points ({:+.0f} to {:+.0f})".format(*np.multiply([self.gain, *self.interval], 100))
        return f"{_WORDS[self.mode]}: {points} over the policy alone, in {self.pairs} pairs of episodes"


def standing(differences: Sequence[int]) -> Standing:
    """From each pair's steered success less its other one, oldest first."""
    mode: Mode = "testing"
    run: list[int] = []
    for difference in filter(None, differences):
        run.append(difference)
        if mode == "testing":
            if log_evidence(run.count(1), run.count(-1)) >= -math.log(ALPHA):
                mode = "on" if sum(run) > 0 else "off"
        elif sum(run[-_RECENT[mode] :]) * (1 if mode == "on" else -1) <= 0:
            mode, run = "testing", []
    lead, pairs = sum(differences), len(differences)
    middle = lead / (pairs + 2)
    margin = 1.96 * math.sqrt(sum(map(abs, differences)) + 1 - lead * middle) / (pairs + 2)
    return Standing(mode, pairs, lead / max(pairs, 1), (max(middle - margin, -1), min(middle + margin, 1)))


def log_evidence(wins: ArrayLike, losses: ArrayLike) -> NDArray[np.float64]:
    """Against a fair coin, after so many pairs that only the first arm solved, and only the second."""
    won, lost = np.asarray(wins, int), np.asarray(losses, int)
    log_factorial = np.log(np.arange(np.max(won + lost, initial=0) + 4).clip(1)).cumsum()
    mixture = log_factorial[won + 1] + log_factorial[lost + 1] - log_factorial[won + lost + 3] + math.log(6)
    return np.asarray(mixture + (won + lost) * math.log(2))
