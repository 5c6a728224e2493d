"""On the robot's side of the proxy: sending it the steps that fall between calls to the policy."""

from collections import deque
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from groundmem.agent import Policy
from groundmem.errors import Error
from groundmem.frame import Observation
from groundmem.models.wire import EPISODE_KEY, MAX_STEPS, PROXY_KEY


class ProxyClient:
    """Wraps an openpi client that is connected to `groundmem serve`, and is one.

    Observed steps travel with the next call to `infer`, so the control loop never waits for them.

    Args:
        images_every: only one observed step in so many keeps its images. Ten a second are enough.
    """

    def __init__(self, client: Policy, images_every: int = 1) -> None:
        if images_every < 1:
            raise Error(f"images_every must be at least 1, not {images_every}.")
        self._client, self._images_every = client, images_every
        self._steps: deque[Observation] = deque(maxlen=MAX_STEPS)
        self._observed, self._running = 0, False
        self._name: Observation = {}
        """The episode's id, if it has one."""
        self._heard({})

    def observe(self, observation: Observation) -> None:
        """Take in a step. One that is also given to `infer` counts once."""
        wanted = _without_images(observation) if self._observed % self._images_every else observation
        self._steps.append(deepcopy(dict(wanted)))  # Camera drivers reuse their buffers.
        self._observed += 1

    def infer(self, observation: Observation) -> dict[str, Any]:
        """The policy's reply through the proxy. The subgoal and the pointer are then attributes here."""
        self._running = True
        self._name = {key: observation[key] for key in observation.keys() & {EPISODE_KEY}}
        reply = dict(self._send(observation))
        self._heard(reply.pop(PROXY_KEY, {}))
        return reply

    def finish(self, success: bool | None = None) -> None:
        """End the episode, with its last steps. The verdicts label it, unless `success` is given."""
        if self._running:
            self._running = False
            self._send(self._name, end=True, success=None if success is None else bool(success))
        self._steps.clear()

    def reset(self) -> None:
        """End the episode in hand, and reset the wrapped client if it can be."""
        self.finish()
        self._heard({})
        if callable(reset := getattr(self._client, "reset", None)):
            reset()

    def get_server_metadata(self) -> Any:
        """What the policy server said of itself."""
        return self._client.get_server_metadata()  # type: ignore[attr-defined]

    def _send(self, observation: Observation, **fields: Any) -> Any:
        steps = list(self._steps)
        self._steps.clear()
        return self._client.infer({**observation, PROXY_KEY: {"version": 1, "steps": steps, **fields}})

    def _heard(self, status: Mapping[str, Any]) -> None:
        self.subgoal: str | None = status.get("subgoal")
        self.pointer: int = status.get("pointer", 0)
        self.done: bool = status.get("done", False)
        self.stuck: bool = status.get("stuck", False)


def _without_images(observation: Observation) -> Observation:
    return {
        key: _without_images(value) if isinstance(value, Mapping) else value
        for key, value in observation.items()
        if not (isinstance(value, np.ndarray) and value.ndim >= 3)
    }
