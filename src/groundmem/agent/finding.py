"""Answering `where`, from whichever of the episode's sources knows best."""

from groundmem.frame import Frame, Mark
from groundmem.models.detector import Detector
from groundmem.perception.by_name.locating import find_in, where_carried
from groundmem.perception.objects.naming import colour_in
from groundmem.perception.objects.whereabouts import Whereabouts
from groundmem.progress import Progress
from groundmem.reference import parse_reference


def where(progress: Progress, name: str, detector: Detector | None) -> Whereabouts | None:
    """A target that was pointed out wins. Then come what was carried, the objects, and the detector."""
    scene, now = progress.scene, progress.latest_filmed
    name = " ".join(name.lower().split()).removeprefix("the ")
    if now is None or parse_reference(name):
        return scene.objects and scene.objects.where(name, wait=True)
    if (region := scene.region(name)) is not None and region.pixel is not None:
        position = None if region.position is None else tuple(region.position.tolist())
        return Whereabouts(tuple(region.pixel.tolist()), scene.camera, position, now.time)
    followed = scene.objects and scene.objects.where(name, wait=True)
    if followed and followed.covered_by and colour_in(name):
        return followed
    mark = scene.vision and where_carried(scene.vision, name, now)
    if mark is None and detector is not None and not (followed and (colour_in(name) or followed.covered_by)):
        mark = find_in(detector, name, now, list(progress.robot.cameras))
    return _marked(progress, mark, now) if mark else followed


def _marked(progress: Progress, mark: Mark, now: Frame) -> Whereabouts:
    height, width = progress.scene.first[mark.camera].rgb.shape[:2]
    left, top, right, bottom = mark.box
    pixel = (left + right) / 2 * width, (top + bottom) / 2 * height
    time = now.time - (now.index - mark.frame) / progress.robot.rate
    position = progress.scene.position(pixel, 0.0) if mark.camera == progress.scene.camera else None  # type: ignore[arg-type]
    sight = "seen" if mark.frame == now.index else "hidden"
    return Whereabouts(
        pixel,
        mark.camera,
        None if position is None else tuple(position.tolist()),
        time,
        sight=sight,
        box=mark.box,
    )  # type: ignore[arg-type]
