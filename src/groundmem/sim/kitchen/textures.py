"""The objects' textures, painted from noise and stripes. Rows follow the rows of the object's shape."""

import cv2
import numpy as np

from groundmem.frame import Vector

SIZE = 256
"""Pixels a side."""

_Colour = tuple[int, int, int]
_ACROSS, _DOWN = np.meshgrid(np.linspace(0, 1, SIZE), np.linspace(0, 1, SIZE))


def apple() -> Vector:
    """Red skin with yellow streaks."""
    skin = _bands({0: (120, 110, 30), 0.14: (200, 130, 40), 0.3: (190, 28, 30), 1: (140, 14, 24)})
    streaks = np.clip(_noise(4, 60) + _noise(3, 4), 0, 3)[..., None] * (8, 20, 5)
    return _shaded(skin + streaks, 0.03 * _noise(90, 90))


def banana() -> Vector:
    """Yellow peel with brown ends and spots."""
    yellow, brown = (246, 208, 56), (60, 42, 20)
    peel = _bands({0: brown, 0.1: brown, 0.15: (150, 160, 50), 0.3: yellow, 0.8: yellow, 0.88: brown})
    ridges = np.cos(7 * np.pi * _ACROSS) ** 40
    return _shaded(peel, -0.16 * ridges - 0.35 * (_noise(70, 40) > 2.1) + 0.02 * _noise(6, 20))


def carrot() -> Vector:
    """Orange rings below a green top."""
    root = _bands({0: (70, 90, 30), 0.12: (150, 110, 30), 0.2: (240, 116, 26), 1: (232, 104, 24)})
    return _shaded(root, 0.07 * _noise(70, 4))


def can() -> Vector:
    """A red label with white lettering, between metal ends."""
    metal, red = (205, 208, 214), (205, 20, 30)
    label = _bands(
        {0: metal, 0.05: (160, 163, 170), 0.1: metal, 0.23: metal, 0.24: red, 0.9: red, 0.92: metal}
    )
    label[np.abs(_DOWN - 0.74 - 0.04 * np.sin(6 * np.pi * _ACROSS)) < 0.022] = 250
    label[(_DOWN < 0.04) & (_DOWN > 0.012) & (_ACROSS < 0.2)] = 30  # The opening in the lid.
    word = np.zeros((SIZE // 4, SIZE // 2), np.uint8)
    cv2.putText(word, "Soda", (8, 50), cv2.FONT_HERSHEY_SCRIPT_SIMPLEX, 1.8, 255, 4)
    label[90:154][np.tile(word, 2) > 127] = 250
    return label


def sponge() -> Vector:
    """Yellow foam with a green scouring side."""
    green, yellow = (36, 110, 62), (246, 216, 70)
    pad = _bands({0: yellow, 0.7: yellow, 0.72: green, 1: green})
    return _shaded(pad, -0.3 * (_noise(70, 70) > 1.1) + 0.04 * _noise(128, 128))


def plate() -> Vector:
    """White china with grey rings."""
    white, grey = (246, 246, 242), (196, 198, 200)
    return _bands({0.2: white, 0.3: grey, 0.44: white, 0.6: white, 0.63: grey, 0.68: white, 1: grey})


def bowl() -> Vector:
    """Blue glaze with a white rim."""
    blue, pale = (50, 100, 180), (130, 175, 225)
    glaze = _bands({0: pale, 0.1: pale, 0.42: blue, 0.46: (240, 240, 240), 0.56: (240, 240, 240), 0.6: blue})
    return _shaded(glaze, 0.02 * _noise(60, 6))


def pot() -> Vector:
    """Steel with painted reflections."""
    dark, steel, bright = (105, 107, 112), (165, 168, 174), (235, 237, 240)
    metal = _bands({0: steel, 0.15: dark, 0.4: steel, 0.5: bright, 0.68: dark, 0.78: steel, 1: steel})
    reflections = 0.2 * np.sin(10 * np.pi * _ACROSS) + 0.12 * np.sin(22 * np.pi * _ACROSS + 1)
    return _shaded(metal, reflections + 0.025 * _noise(128, 3))


def cloth() -> Vector:
    """An orange check with a hem."""
    fabric = _bands({0: (240, 125, 35)})
    for threads in (_ACROSS, _DOWN):  # A gingham check.
        fabric += (threads * 7.5 % 1 > 0.6)[..., None] * np.array([6, 40, 65])
    hem = np.maximum(np.abs(_ACROSS - 0.5), np.abs(_DOWN - 0.5)) > 0.47
    return _shaded(fabric, 0.05 * _noise(80, 80) - 0.15 * hem)


def table() -> Vector:
    """Oak planks, at the size of the stage's `wood`."""
    planks, size = 9, 512
    plank, within = np.divmod(np.arange(size)[:, None] * planks / size, 1)
    tone = np.random.default_rng(1).normal(0, 0.05, planks)[plank.astype(int)]
    rings = np.sin(40 * within + 4 * _noise(14, 4, size))
    grain = 0.035 * rings + 0.03 * _noise(300, 12, size) + 0.015 * _noise(256, 128, size)
    return _shaded(np.array([172.0, 128, 88]), tone + grain - 0.3 * (within < 0.025))


def tiles() -> Vector:
    """The wall's white tiles."""
    grout = (_ACROSS * 16 % 1 < 0.07) | (_DOWN * 8 % 1 < 0.04)
    return _shaded(_bands({0: (226, 228, 222)}), 0.01 * _noise(8, 16) - 0.2 * grout)


def _bands(colours: dict[float, _Colour]) -> Vector:
    """Colours that blend from the top row, at 0, to the bottom row, at 1."""
    channels = np.array(list(colours.values())).T
    return np.stack([np.interp(_DOWN, list(colours), channel) for channel in channels], axis=-1)


def _noise(rows: int, columns: int, size: int = SIZE) -> Vector:
    """Smooth noise of about unit variance, with this many bumps down and across."""
    bumps = np.random.default_rng([rows, columns]).normal(size=(rows, columns))
    return np.asarray(cv2.resize(bumps, (size, size), interpolation=cv2.INTER_CUBIC), float)


def _shaded(colours: Vector, change: Vector) -> Vector:
    return colours * (1 + change[..., None])
