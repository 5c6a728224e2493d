"""The answer to "where is it?"."""

import numpy as np

from groundmem.perception.objects.fixed_camera import FixedCamera
from groundmem.perception.objects.naming import Referent
from groundmem.perception.objects.tracked import Sight, TrackedObject
from groundmem.records import Record
from groundmem.robot import Robot

Box = tuple[float, float, float, float]


class Whereabouts(Record, frozen=True):
    """Where a thing is believed to be."""

    pixel: tuple[float, float]
    """The x and y of its centre in the camera's image. What is covered has moved with its cover."""
    camera: str
    position: tuple[float, float, float] | None
    """In metres. It takes the camera's matrices. The height is 0 until the hand has taken the thing."""
    time: float
    """When it was last seen, in seconds since the episode began. A demonstration's times are negative."""
    covered_by: str | None = None
    """The name of what it is under or in, such as "grey 4", which `where` also knows."""
    sight: Sight = "seen"
    """`hidden` if something is in front of it, and `gone` if its place is bare, so that `pixel` is stale."""
    colour: str | None = None
    box: Box | None = None
    """Left, top, right and bottom, as fractions of the image."""


def whereabouts(found: Referent, view: FixedCamera, robot: Robot) -> Whereabouts | None:
    """What users are told of a thing: its pixel and, with a calibrated camera, its position."""
    (thing, entry), pixel, name = found, found.pixel, robot.scene_camera or ""
    if pixel is None:
        return None
    camera, (x, y) = robot.cameras[name], (pixel * view.size / view.first.shape[1::-1]).tolist()
    position = None
    if camera.calibrated:
        position = tuple(camera.unproject(pixel, (thing or entry).height, view.first).tolist())  # type: ignore[union-attr]
    if thing is None:
        return Whereabouts((x, y), name, position, entry.time) if entry else None
    cover = thing.cover.name if thing.cover else None
    looks = thing.sight, thing.outline.colour, box_of(thing, view)
    return Whereabouts((x, y), name, position, thing.time, cover, *looks)


def box_of(thing: TrackedObject, view: FixedCamera) -> Box:
    """Left, top, right and bottom, as fractions of the image."""
    corner = np.array(thing.outline.corner(thing.centre))
    corners = np.array([corner, corner + thing.outline.mask.shape[::-1]]) / view.first.shape[1::-1]
    left, top, right, bottom = corners.ravel().round(3).tolist()
    return left, top, right, bottom
