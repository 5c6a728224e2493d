"""Whether a thing's light is on."""

import numpy as np

from groundmem.frame import Frame
from groundmem.perception.blobs import distances
from groundmem.perception.colours import coloured
from groundmem.perception.scene import Scene


def glow(scene: Scene, name: str | None, frame: Frame) -> float | None:
    """The share of a target that shows its `lights_up` colour, or None if that cannot be seen."""
    target, region = scene.target(name), scene.region(name)
    if target is None or target.lights_up is None or scene.camera not in frame.pictures:
        return None
    if region is None or region.pixel is None or region.reach is None:
        return None
    image = scene.image(frame)
    inside = distances(image, region.pixel, region.reach) <= 1
    return float(np.mean(coloured(image, target.lights_up)[inside])) if inside.any() else None
