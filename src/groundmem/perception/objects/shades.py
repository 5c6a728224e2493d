"""A pixel's shade: its hue by name, or none. Light and shadow leave that alone."""

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Image
from groundmem.perception.blobs import Mask
from groundmem.perception.colours import HUES

Shades = NDArray[np.uint8]
"""0 for the backdrop, `NEUTRAL` for white, grey or black, and then one for each of the `HUES`."""
NEUTRAL = 1
SHADES = NEUTRAL + 1 + len(HUES)

_PALE, _DULL = 60, 30
"""The saturation, and the range of its channels, below which a pixel has no hue. Both are out of 255."""
_SAME_HUE, _SAME_SATURATION, _TINTED = 3, 15, 40
"""In OpenCV's HSV: what a shadow may change, and the saturation that a surface needs to show one as such."""
_DEEPEST = 0.35
"""The share of the light that is left in a shadow."""
_MIDDLES, _WIDTHS = np.array(list(HUES.values())).T
_OUTSIDE = np.abs((2 * np.arange(256)[:, None] - _MIDDLES + 180) % 360 - 180) - _WIDTHS
_SHADE_OF_HUE = (NEUTRAL + 1 + _OUTSIDE.argmin(axis=1)).astype(np.uint8)
_FILLED = 255


def hsv_of(image: Image) -> Image:
    """Without the camera's noise."""
    return np.asarray(cv2.cvtColor(cv2.medianBlur(image, 3), cv2.COLOR_RGB2HSV), np.uint8)


def shades_of(hsv: Image, mask: Mask) -> Shades:
    """A shade for each pixel of the mask, and 0 elsewhere."""
    hue, saturation, brightness = cv2.split(hsv)
    vivid = (saturation >= _PALE) & (cv2.multiply(saturation, brightness, scale=1 / 255) >= _DULL)
    return np.asarray(cv2.max(cv2.LUT(hue, _SHADE_OF_HUE) * vivid, mask.view(np.uint8)) * mask, np.uint8)


def only_shaded(hsv: Image, before: Image) -> Mask:
    """Where two images differ only in light. On a grey surface that cannot be told from a grey thing."""
    (hue, saturation, dimming), (_, tint, light) = cv2.split(cv2.absdiff(hsv, before)), cv2.split(before)
    brighter = cv2.max(light, cv2.extractChannel(hsv, 2))
    same = ((hue <= _SAME_HUE) | (hue >= 180 - _SAME_HUE)) & (saturation <= _SAME_SATURATION)
    return np.asarray(same & (tint > _TINTED) & (dimming < cv2.convertScaleAbs(brighter, alpha=1 - _DEEPEST)))


def from_the_edge(shades: Shades) -> Mask:
    """Whatever has one shade and reaches the image's edge."""
    filled, (height, width) = shades.copy(), shades.shape
    seeds = [(x, y) for y in (0, height - 1) for x in _run_starts(shades[y])]
    seeds += [(x, y) for x in (0, width - 1) for y in _run_starts(shades[:, x])]
    for x, y in seeds:
        if 0 < filled[y, x] < _FILLED:
            cv2.floodFill(filled, None, (x, y), (_FILLED,), flags=8)
    return np.asarray(filled == _FILLED)


def _run_starts(line: Shades) -> list[int]:
    return [0, *(np.flatnonzero(line[1:] != line[:-1]) + 1).tolist()]
