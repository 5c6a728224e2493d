"""The actions and observations that the arm's environments share."""

import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from groundmem.frame import Image, Vector
from groundmem.sim.arm import Arm
from groundmem.sim.faults import SimulatorError
from groundmem.sim.rendering import Snapshot

Step = tuple[dict[str, Any], float, bool, bool, dict[str, Any]]

_LOW, _HIGH = np.array([-0.34, -0.45, 0.014, -np.pi, 0]), np.array([0.3, 0.45, 0.35, np.pi, 1])


@dataclass(frozen=True)
class Sensors:
    """The cameras and the arm's own readings."""

    cameras: Mapping[str, tuple[str, int]]
    """For each key of the observation, the model's camera and the side of its image in pixels."""
    noise: float
    """As in `Faults`."""
    lazy: bool
    """Whether an image is a function that renders it."""

    def space(self, scene: tuple[int, ...], arms: int = 1) -> spaces.Dict:
        """The space of whole observations, whose `scene` has this shape."""
        shapes = {
            "hand": (4 * arms,),
            "gripper_width": (arms,),
            "command": (5 * arms,),
            "command_change": (5 * arms,),
            "scene": scene,
        }
        return spaces.Dict(
            {
                **{
                    key: spaces.Box(0, 255, (side, side, 3), np.uint8)
                    for key, (_, side) in self.cameras.items()
                },
                **{key: spaces.Box(-10, 10, shape, np.float64) for key, shape in shapes.items()},
                "prompt": spaces.Text(200, charset=string.ascii_lowercase + " ,"),
            }
        )

    def read(self, arm: Arm, snapshot: Snapshot, random: np.random.Generator) -> dict[str, Any]:
        """The images, `hand` and `gripper_width`."""
        x, y, z, width = np.append(arm.position, arm.width) + random.normal(0, 0.0005 * self.noise, 4)
        images: dict[str, Callable[[], Image]] = {
            key: partial(_noisy_image, snapshot, *camera, round(3 * self.noise), random.integers(2**63))
            for key, camera in self.cameras.items()
        }
        return {
            **{key: image if self.lazy else image() for key, image in images.items()},
            "hand": np.array([x, y, z, arm.yaw]),
            "gripper_width": np.array([width]),
        }


def action_space(arms: int = 1) -> spaces.Space[Any]:
    """The hand's x, y, z and yaw, and grip from 0 (shut) to 1 (open), for each arm."""
    return spaces.Box(np.tile(_LOW, arms), np.tile(_HIGH, arms), dtype=np.float64)


def checked(action: ArrayLike) -> Vector:
    """The action, clipped to the space. Anything but five finite numbers raises."""
    command = np.asarray(action)
    if command.shape != _LOW.shape or command.dtype.kind not in "fiu" or not np.isfinite(command).all():
        raise SimulatorError(f"An action is 5 finite numbers (x, y, z, yaw, grip), not {action!r:.80}.")
    within_reach: Vector = np.clip(command, _LOW, _HIGH)
    return within_reach


def _noisy_image(snapshot: Snapshot, camera: str, size: int, levels: int, seed: np.int64) -> Image:
    image = snapshot.render(camera, size, size)
    if not levels:
        return image
    noise = np.random.default_rng(seed).integers(-levels, levels + 1, image.shape, np.int16)
    noisy: Image = (image + noise).clip(0, 255).astype(np.uint8)
    return noisy
