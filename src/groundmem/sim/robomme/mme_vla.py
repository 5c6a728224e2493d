"""A real MME-VLA server in the stand-in's place."""

from typing import Any

import numpy as np

from groundmem.frame import Observation
from groundmem.models.remote import RemotePolicy

_EXECUTED = 16
"""Of each chunk's 20 actions, as MME-VLA's own client does."""


class MmeVla(RemotePolicy):
    """A policy on an MME-VLA server. Its checkpoint must be one that keeps no frames: symbolic, or plain."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        super().infer({"reset": True})

    def infer(self, observation: Observation) -> dict[str, Any]:
        """Translate a request of the challenge interface, and return the actions to run."""
        joints, fingers = observation["joint_state_list"][-1], observation["gripper_state_list"][-1]
        message = {
            "observation/image": observation["front_rgb_list"][-1],
            "observation/wrist_image": observation["wrist_rgb_list"][-1],
            "observation/state": np.append(joints, fingers[0]).astype(np.float32),
            "prompt": observation["task_goal"][0],
        }
        if subgoal := observation.get("simple_subgoal"):
            message |= {
                "simple_subgoal": subgoal,
                "grounded_subgoal": observation.get("grounded_subgoal", subgoal),
            }
        return {"actions": super().infer(message)["actions"][:_EXECUTED]}
