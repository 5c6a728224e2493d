"""Answering `where`, from whichever of the episode's sources knows best."""

import numpy as np

from groundmem.frame import Frame, Mark, Vector
from groundmem.models.detector import Detector
from groundmem.perception.by_name.locating import find_in, where_carried
from groundmem.perception.objects.naming import colour_in
from groundmem.perception.objects.tracked import Sight
from groundmem.perception.objects.whereabouts import Whereabouts
from groundmem.progress import Progress
from groundmem.reference import parse_reference


def where(progress: Progress, name: str, detector: Detector | None) -> Whereabouts | None:
    """A target that was pointed out wins. Then come a cover, what was carried, a colour, and the detector."""
    scene, now = progress.scene, progress.latest_filmed
    plain = parse_reference(name) is None
    if now and plain and (region := scene.region(name)) and region.pixel is not None:
        return Whereabouts(tuple(region.pixel.tolist()), scene.camera, _listed(region.position), now.time)
    followed = scene.objects.where(name, wait=True) if scene.objects else None
    if now is None or not plain or (followed and followed.covered_by and colour_in(name)):
        return followed
    mark = where_carried(scene.vision, name, now) if scene.vision else None
    if mark is None and detector is not None and not (followed and (colour_in(name) or followed.covered_by)):
        mark = find_in(detector, name, now, list(progress.robot.cameras))
    return _marked(progress, mark, now) if mark else followed


def _marked(progress: Progress, mark: Mark, now: Frame) -> Whereabouts:
    scene = progress.scene
    pixel = np.reshape(mark.box, (2, 2)).mean(axis=0) * scene.first[mark.camera].rgb.shape[1::-1]
    position = _listed(scene.position(pixel, 0.0)) if mark.camera == scene.camera else None
    time = now.time - (now.index - mark.frame) / progress.robot.rate
    sight: Sight = "seen" if mark.frame == now.index else "hidden"
    return Whereabouts(tuple(pixel.tolist()), mark.camera, position, time, sight=sight, box=mark.box)


def _listed(position: Vector | None) -> tuple[float, float, float] | None:
    return None if position is None else tuple(position.tolist())
