"""Following a client with no profile but the one that its policy's demonstrations give."""

import logging
from typing import Any

from msgspec.structs import replace

from groundmem.agent import Agent
from groundmem.agent.chunks import chunk_of
from groundmem.curate.calibration.live import Recordings
from groundmem.frame import Observation
from groundmem.models.wire import EPISODE_KEY, PROXY_KEY
from groundmem.robot import Robot
from groundmem.serve.log import note


class Fit:
    """One client's profile. Its episodes run in shadow until a reply of the policy shows that the hold fits.

    Attributes:
        keys: those of the observation that it was fitted to.
        can_hold: None before the first reply.
    """

    def __init__(
        self, recordings: Recordings, robot: Robot, first: Observation, earlier: "Fit | None"
    ) -> None:
        # Keys are matched at an episode's start, which a client that comes back may be far from.
        known = earlier if earlier and earlier.keys <= first.keys() else None
        self.recordings = recordings
        self.robot: Robot = known.robot if known else recordings.fitted(robot, first)
        self.keys: set[str] = {key for key in first if key not in (EPISODE_KEY, PROXY_KEY)}
        self.can_hold: bool | None = True if known else None
        self._pace = recordings.pace_of(self.robot)
        signals = {name: getattr(self.robot.signals, name) for name in ("gripper", "position", "joints")}
        keys = signals | {name: camera.keys for name, camera in self.robot.cameras.items()}
        flipped = [name for name, camera in self.robot.cameras.items() if camera.flips(camera.keys[0])]
        note("matched", **{name: one[0] if one else None for name, one in keys.items()}, flipped=flipped)
        for name in robot.cameras.keys() - self.robot.cameras.keys():
            message = f"No image of the client is like the recorded {name} camera's, so that one is not used."
            note("warning", logging.WARNING, message=message)

    def follow(self, agent: Agent, observation: Observation, reply: Any, shadow: bool) -> None:
        """After each call: leave the shadow if the actions fit, and tell the stride from the arm's pace."""
        if self.can_hold is None and agent.shadow and not shadow:  # Any other reply may be a hold.
            misfit = self.recordings.misfit(self.robot, observation, reply)
            self.can_hold, agent.shadow = misfit is None, misfit is not None
            if misfit:
                note("shadow", logging.WARNING, message=f"{misfit} So the arm is only watched.")
            elif self.robot.action and (chunk := chunk_of(reply, self.robot)):
                # A later episode may need a hold before the policy has answered in it.
                self.robot = replace(self.robot, action=replace(self.robot.action, horizon=len(chunk.rows)))
                note("live", message="The policy's actions are of the recorded kind, so the arm can be held.")
        if not agent.holding:
            agent.stride = self._pace.stride(observation) or agent.stride
