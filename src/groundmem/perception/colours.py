"""Colours by name, to tell which object was taken and whether a lamp is lit."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Image
from groundmem.perception.point_motion import Box, box_mask, unpadded
from groundmem.robot.target import Colour

_HUES: dict[Colour, tuple[int, int]] = {
    "red": (0, 12),
    "orange": (27, 15),
    "yellow": (56, 14),
    "green": (120, 50),
    "blue": (215, 40),
    "purple": (280, 25),
    "pink": (326, 21),
}
"""The middle and half width of each, in degrees."""
_CONFUSABLE = 65
"""Degrees within which people, lamps and cameras disagree about a colour's name."""


def confusable(first: Colour, second: Colour) -> bool:
    return bool(_apart(np.array(_HUES[first][0]), _HUES[second][0]) < _CONFUSABLE)


def coloured(image: Image, colour: Colour) -> NDArray[np.bool_]:
    hue, saturation, brightness = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV))
    middle, width = _HUES[colour]
    return (_apart(hue.astype(float) * 2, middle) <= width) & (saturation > 110) & (brightness > 40)


def held_colour(images: Sequence[Image], empty: Image, grip: Box) -> Colour | None:
    """The one colour that fills the grip in all these wrist images, and not in that of an empty hand."""

    def shares(image: Image) -> NDArray[np.float64]:
        view = unpadded(image)
        pixels = view[box_mask(view, grip)][None, ::7]
        return np.array([coloured(np.ascontiguousarray(pixels), colour).mean() for colour in _HUES])

    held = np.where(shares(empty) < 0.15, np.min([shares(image) for image in images], axis=0), 0)
    second, most = np.sort(held)[-2:]
    return list(_HUES)[held.argmax()] if most > max(0.12, 3 * second) else None


def _apart(hues: NDArray[np.float64], hue: float) -> NDArray[np.float64]:
    return np.abs((hues - hue + 180) % 360 - 180)
