"""Colours by name, to tell which object was taken and whether a lamp is lit."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Image
from groundmem.perception.point_motion import Box, box_mask, unpadded
from groundmem.robot.target import Colour

HUES: dict[Colour, tuple[int, int]] = {
    "red": (0, 12),
    "orange": (27, 15),
    "yellow": (56, 14),
    "green": (120, 50),
    "blue": (215, 40),
    "purple": (280, 25),
    "pink": (326, 21),
}
"""The middle and half width of each, in degrees."""
_LEEWAY = 10
"""Degrees by which a hue may lie outside its colour, and still be called so."""
_VIVID = 110
"""The saturation, out of 255, from which a colour is plain."""
_GREYS = {"white": (110, 255), "black": (0, 170), "grey": (0, 255), "gray": (0, 255), "silver": (0, 255)}
"""How bright each may show, from 0 to 255. The ranges are wide, since exposure varies."""
NAMED_COLOURS = (*HUES, *_GREYS)
_CONFUSABLE = 65
"""Degrees within which people, lamps and cameras disagree about a colour's name."""


def confusable(first: Colour, second: Colour) -> bool:
    """Whether two hues are so near that a lamp may turn one into the other."""
    return bool(_apart(np.array(HUES[first][0]), HUES[second][0]) < _CONFUSABLE)


def coloured(image: Image, colour: Colour) -> NDArray[np.bool_]:
    """The pixels of an RGB image that plainly have this colour."""
    hue, saturation, brightness = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV))
    middle, width = HUES[colour]
    return (_apart(hue.astype(float) * 2, middle) <= width) & (saturation > 110) & (brightness > 40)


def colour_strength(hsv: Image, colour: str) -> float:
    """How plainly these HSV pixels have one of the `NAMED_COLOURS`: 1 if all do, less if they are pale."""
    hue, saturation, brightness = np.moveaxis(hsv.astype(float), -1, 0)
    if colour in _GREYS:
        darkest, brightest = _GREYS[colour]
        grey = (saturation < 90) | (brightness < 60)
        return float((grey & (brightness >= darkest) & (brightness <= brightest)).mean())
    middle, width = HUES[cast(Colour, colour)]
    vividness = (saturation / _VIVID).clip(0, 1)
    # Lamps shift the hue of a pale thing most, and give a white one a warm tint.
    leeway, tint = _LEEWAY * (5 - 4 * vividness), 50 if colour in ("red", "orange", "yellow") else 10
    return float(
        (
            vividness * (_apart(hue * 2, middle) <= width + leeway) * (saturation > tint) * (brightness > 15)
        ).mean()
    )


def held_colour(images: Sequence[Image], empty: Image, grip: Box) -> Colour | None:
    """The one colour that fills the grip in all these wrist images, and not in that of an empty hand."""

    def shares(image: Image) -> NDArray[np.float64]:
        view = unpadded(image)
        pixels = view[box_mask(view, grip)][None, ::7]
        return np.array([coloured(np.ascontiguousarray(pixels), colour).mean() for colour in HUES])

    held = np.where(shares(empty) < 0.15, np.min([shares(image) for image in images], axis=0), 0)
    second, most = np.sort(held)[-2:]
    return list(HUES)[held.argmax()] if most > max(0.12, 3 * second) else None


def _apart(hues: NDArray[np.float64], hue: float) -> NDArray[np.float64]:
    return np.abs((hues - hue + 180) % 360 - 180)
