"""Colours by name, to tell objects apart and to see whether a lamp is lit.

A pixel's shade is the name of its hue, or none. Light and shadow leave that alone.
"""

from functools import cache
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Image, Vector
from groundmem.perception.blobs import Mask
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

Shades = NDArray[np.uint8]
"""0 for the backdrop, `NEUTRAL` for white, grey or black, and then one for each of the `HUES`."""
NEUTRAL = 1
SHADE = {colour: number for number, colour in enumerate(HUES, NEUTRAL + 1)}
SHADES = NEUTRAL + 1 + len(HUES)

_PALE, _DULL = 60, 30
"""The saturation, and the range of its channels, below which a pixel has no hue. Both are out of 255."""
_SAME_HUE, _SAME_SATURATION, _TINTED = 3, 15, 40
"""In OpenCV's HSV: what a shadow may change, and the saturation that a surface needs to show one as such."""
_DEEPEST = 0.35
"""The share of the light that is left in a shadow."""


def confusable(first: Colour, second: Colour) -> bool:
    """Whether two hues are so near that a lamp may turn one into the other."""
    return bool(_apart(np.array(HUES[first][0]), HUES[second][0]) < _CONFUSABLE)


def shades_of(hsv: Image, mask: Mask) -> Shades:
    """A shade for each pixel of the mask, and 0 elsewhere."""
    hue, saturation, brightness = cv2.split(hsv)
    tinted = (saturation >= _PALE) & (cv2.multiply(saturation, brightness, scale=1 / 255) >= _DULL)
    return np.asarray(cv2.max(cv2.LUT(hue, _shade_of_hue()) * tinted, mask.view(np.uint8)) * mask, np.uint8)


def shades_in(image: Image, vivid: bool = False) -> Shades:
    """A shade for each pixel of an RGB image. With `vivid`, those whose colour is not plain have 0."""
    hsv = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), np.uint8)
    return shades_of(hsv, hsv[..., 1] >= (_VIVID if vivid else 0))


def coloured(image: Image, colour: Colour) -> Mask:
    """The pixels of an RGB image that plainly have this colour."""
    return np.asarray(shades_in(image, vivid=True) == SHADE[colour])


def shares(shades: Shades) -> Vector:
    """For each shade, the share of these pixels that has it."""
    return np.bincount(shades.ravel(), minlength=SHADES) / max(shades.size, 1)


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
    fitting = (_apart(hue * 2, middle) <= width + leeway) & (saturation > tint) & (brightness > 15)
    return float((vividness * fitting).mean())


def hsv_of(image: Image) -> Image:
    """The image in HSV, without the camera's noise."""
    return np.asarray(cv2.cvtColor(cv2.medianBlur(image, 3), cv2.COLOR_RGB2HSV), np.uint8)


def only_shaded(hsv: Image, before: Image) -> Mask:
    """Where two images differ only in light. On a grey surface that cannot be told from a grey thing."""
    (hue, saturation, dimming), (_, tint, light) = cv2.split(cv2.absdiff(hsv, before)), cv2.split(before)
    brighter = cv2.max(light, cv2.extractChannel(hsv, 2))
    same = ((hue <= _SAME_HUE) | (hue >= 180 - _SAME_HUE)) & (saturation <= _SAME_SATURATION)
    return np.asarray(same & (tint > _TINTED) & (dimming < cv2.convertScaleAbs(brighter, alpha=1 - _DEEPEST)))


@cache
def _shade_of_hue() -> Shades:
    """For each of OpenCV's hues, the shade of the nearest of the `HUES`."""
    middles, widths = np.array(list(HUES.values())).T
    outside = _apart(2 * np.arange(256.0)[:, None], middles) - widths
    return np.asarray(NEUTRAL + 1 + outside.argmin(axis=1), np.uint8)


def _apart(hues: Vector, hue: Vector | float) -> Vector:
    return np.abs((hues - hue + 180) % 360 - 180)
