"""The kitchen under other looks, which change the pictures and nothing in the physics."""

from dataclasses import dataclass

import cv2
import mujoco
import numpy as np

from groundmem.sim.kitchen import objects
from groundmem.sim.kitchen.world import KitchenWorld
from groundmem.sim.rendering import painted

RECOLOURED = ("wood", "tiles", "plate", "bowl", "cloth")  # Items keep the colours by which they are known.


class VariedKitchen(KitchenWorld):
    def __init__(self, task, look):
        super().__init__(task)
        look.apply(self._model)
        self.assets = look


@dataclass(frozen=True)
class Look:
    """The front camera's pose, the light, and the colours of the table, wall, arm, plate, bowl and cloth."""

    seed: int | None = None
    """None is the kitchen as it is modelled."""

    def apply(self, model):
        """Move a model's front camera and light, and colour its arm."""
        if self.seed is None:
            return
        random = np.random.default_rng([self.seed, 0])
        camera, backward = model.camera("counter"), _direction(random, around=65, up=(28, 62))
        camera.pos = random.uniform(-0.02, 0.02, 3) + random.uniform(0.82, 1.1) * backward
        right = np.cross((0, 0, 1), backward) / np.hypot(*backward[:2])
        mujoco.mju_mat2Quat(
            camera.quat, np.column_stack([right, np.cross(backward, right), backward]).ravel()
        )
        tint = 1 + random.uniform(-0.12, 0.12) * np.array([1, 0, -1])
        model.light_dir[0] = -_direction(random, around=120, up=(40, 90))
        model.light_diffuse[0] = random.uniform(0.25, 0.6) * tint
        model.vis.headlight.ambient[:] = random.uniform(0.25, 0.48) * tint
        in_arm = model.body_rootid[model.geom_bodyid] == model.body("arm/base").id
        shell = in_arm & (model.geom_rgba[:, 0] > 0.5)
        model.geom_rgba[shell, :3] = _colour(random) / 255

    def __call__(self):
        """The renderer's assets."""
        pictures = objects.pictures()
        if self.seed is not None:
            random = np.random.default_rng([self.seed, 1])
            for name in RECOLOURED:
                shade = pictures[name].mean(axis=2, keepdims=True)
                pictures[name] = _colour(random) * shade / shade.mean()
        return painted(objects.build({}), pictures)


def _direction(random, around, up):
    """A unit vector, within `around` degrees of x as seen from above, and `up` degrees over the table."""
    azimuth, elevation = np.radians([random.uniform(-around, around), random.uniform(*up)])
    return np.append(np.cos(elevation) * np.array([np.cos(azimuth), np.sin(azimuth)]), np.sin(elevation))


def _colour(random):
    """RGB from 0 to 255, more often pale than vivid."""
    hsv = [random.uniform(0, 360), 0.85 * random.random() ** 1.5, random.uniform(80, 240)]
    return np.asarray(cv2.cvtColor(np.array([[hsv]], np.float32), cv2.COLOR_HSV2RGB)[0, 0], float)
