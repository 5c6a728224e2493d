"""A scripted stand-in for a frozen policy that cannot read. It trusts its camera, and remembers nothing."""

import zlib
from math import tau
from typing import Any

import numpy as np

from groundmem.frame import Observation

_DOUBT = 0.08
"""Metres along each axis by which it expects its camera to be wrong, which is about right."""
_HEADINGS = np.linspace(0, tau, 72, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_HEADINGS), np.sin(_HEADINGS), np.zeros_like(_HEADINGS)])


class ReachStandIn:
    """Goes to where the camera puts the ball.

    After a miss, the ball lies on a circle around the hand, of the reported radius. It draws a point of that
    circle, favouring those near the camera's position.
    """

    def infer(self, observation: Observation) -> dict[str, Any]:
        """One action, under `actions`."""
        goal, (distance,) = np.asarray(observation["sighting"]), observation["distance"]
        if np.isfinite(distance):
            spots = np.append(observation["hand"][:2], goal[2]) + distance * _CIRCLE
            surprise = np.square(spots - goal).sum(axis=1) / (2 * _DOUBT**2)
            # The reading's noise seeds the draw, so that the reply depends on the observation alone.
            random = np.random.default_rng(zlib.crc32(np.float32(distance).tobytes()))
            goal = spots[np.argmax(random.gumbel(size=len(spots)) - surprise)]
        return {"actions": np.append(goal, 1.0)[None]}
