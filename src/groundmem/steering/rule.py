"""Which of a policy's samples to run: the one that a regression on the nearest stored steps rates highest."""

from typing import NamedTuple

import numpy as np

from groundmem.frame import Vector
from groundmem.memory.index.columns import Rows
from groundmem.memory.index.search import closest, squared_distances

NEIGHBOURS = 256
COMPONENTS = 12
"""A key is cut to so many principal components."""
IMAGE_SHARE = 0.5
"""How much the images vary, in a key, against the state."""
RIDGE, KEY_RIDGE = 150.0, 20.0
"""The prior counts as so many steps, for the slopes of the residual and for those of the key."""
CONSENSUS = 0.02
"""By the prior, a sample that strays from the others loses this much. So a thin memory runs the medoid."""


class Step(NamedTuple):
    """One call of the policy, or many with a row each."""

    state: Vector
    view: Vector
    """Each camera's thumbnail."""
    residual: Vector
    """The mean action that was run, less that of all samples. Last, how far it lay from the others."""


class Choice(NamedTuple):
    """Each sample's rating, and the stored steps that it rests on."""

    ratings: Vector
    """The return that it is expected to add."""
    rows: Rows
    """Nearest first."""
    similarities: Vector


def residuals(chunks: Vector) -> Vector:
    """For chunks of (samples, steps, size), each one's `Step.residual`."""
    apart = np.linalg.norm(chunks[:, None] - chunks, axis=(2, 3)).sum(axis=1)
    return np.column_stack([(chunks - chunks.mean(axis=0)).mean(axis=1), apart / (apart.mean() or 1) - 1])


class Table:
    """The stored steps of one subgoal, with each one's return and the weight that its age leaves it."""

    def __init__(self, steps: Step, returns: Vector, weights: Vector) -> None:
        self.returns, self.weights = returns, weights
        # Units are unknown, so each number of the state counts alike, unless it hardly varies.
        spread = steps.state.std(axis=0)
        spread = spread + 0.1 * spread.mean() + 1e-9
        blur = np.sqrt(steps.view.var(axis=0).sum() / (IMAGE_SHARE * len(spread))) + 1e-9
        scale = np.append(spread, np.full(steps.view.shape[1], blur))
        keys = np.hstack([steps.state, steps.view])
        self._centre = keys.mean(axis=0)
        keys = (keys - self._centre) / scale
        axes = np.linalg.eigh(keys.T @ keys)[1][:, -COMPONENTS:]
        self._projection, self._keys = axes / scale[:, None], (keys @ axes).astype(np.float32, order="F")
        self._residuals = steps.residual

    def rate(self, samples: Step) -> Choice:
        """By weighted ridge regression of the return on the residual, with the key as covariates."""
        key = (np.append(samples.state, samples.view) - self._centre) @ self._projection
        squares = squared_distances(self._keys.T, key.astype(np.float32))
        rows = closest(np.arange(len(squares)), squares, NEIGHBOURS)[0]
        rows = rows[squares[rows].argsort(kind="stable")[:NEIGHBOURS]]  # Of those that tie, the newest.
        squares = squares[rows].astype(float)
        similarities = np.exp(-squares / (squares[-1] + 1e-9))
        weights = similarities * self.weights[rows]
        weights /= weights.mean()
        table = np.column_stack([self._residuals[rows], self._keys[rows], self.returns[rows]])
        table -= weights @ table / len(rows)
        size = samples.residual.shape[1]
        scale = np.sqrt(weights @ np.square(table) / len(rows)) + 1e-9
        scale[:size] = np.maximum(scale[:size], samples.residual.std(axis=0))
        known, returns = table[:, :-1] / scale[:-1], table[:, -1]
        prior = np.zeros(known.shape[1])
        prior[size - 1] = -CONSENSUS
        ridge = np.full(len(prior), KEY_RIDGE)
        ridge[:size] = RIDGE
        weighted = known.T * weights
        slopes = np.linalg.solve(weighted @ known + np.diag(ridge), weighted @ returns + ridge * prior)
        return Choice(samples.residual / scale[:size] @ slopes[:size], rows, similarities)
