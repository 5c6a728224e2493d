"""How the kitchen's things look: surfaces turned from outlines, and textures painted from noise and bands."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from groundmem.frame import Vector

SIZE = 256
"""Pixels along a texture's side."""

_Colour = tuple[int, int, int]
_ACROSS, _DOWN = np.meshgrid(np.linspace(0, 1, SIZE), np.linspace(0, 1, SIZE))


class Look(NamedTuple):
    """The texture is stretched over the surface, row for row and column for column."""

    surface: Vector
    """Rows x columns x 3: points in metres around the object's origin."""
    texture: Vector


def apple() -> Look:
    """A sphere that is wider at the top, with a dimple at each end. It is red with yellow streaks."""
    down = np.linspace(0.01, np.pi - 0.01, 14)
    dimples = 11 * np.exp(-((down / 0.4) ** 2)) - 6 * np.exp(-(((np.pi - down) / 0.4) ** 2))
    outline = np.column_stack([33 * np.sin(down) * (1 + 0.12 * np.cos(down)), 32 * np.cos(down) - dimples])
    skin = _bands({0: (120, 110, 30), 0.14: (200, 130, 40), 0.3: (190, 28, 30), 1: (140, 14, 24)})
    streaks = np.clip(_noise(4, 60) + _noise(3, 4), 0, 3)[..., None] * (8, 20, 5)
    return Look(_revolved(outline.tolist()), _shaded(skin + streaks, 0.03 * _noise(90, 90)))


def banana() -> Look:
    """A seven-sided fruit with a stalk, bent along an arc. Its peel has brown ends and spots."""
    stalk = [(0.1, 97), (4.5, 96), (4.5, 81), (10, 71)]
    fruit = [(15, 57), (17.5, 32), (18, 0), (17.5, -32), (15, -57), (10.5, -71), (5.5, -78), (4, -83)]
    y, z, x = np.moveaxis(_revolved([*stalk, *fruit, (0.1, -84)], sides=7), -1, 0)
    arc = 0.095  # The radius of the circle that it is bent around.
    bent = np.stack([(arc + y) * np.sin(x / arc), (arc + y) * np.cos(x / arc) - arc + 0.006, z], axis=-1)
    yellow, brown = (246, 208, 56), (60, 42, 20)
    peel = _bands({0: brown, 0.1: brown, 0.15: (150, 160, 50), 0.3: yellow, 0.8: yellow, 0.88: brown})
    ridges = np.cos(7 * np.pi * _ACROSS) ** 40
    return Look(bent, _shaded(peel, -0.16 * ridges - 0.35 * (_noise(70, 40) > 2.1) + 0.02 * _noise(6, 20)))


def carrot() -> Look:
    """A cone that lies along x, with orange rings below a green top."""
    outline = [(0.1, 62), (10, 61), (16, 55), (17, 40), (15, 10), (12, -20), (8, -50), (4, -72), (0.1, -80)]
    root = _bands({0: (70, 90, 30), 0.12: (150, 110, 30), 0.2: (240, 116, 26), 1: (232, 104, 24)})
    return Look(np.roll(_revolved(outline, sides=12), 1, axis=-1), _shaded(root, 0.07 * _noise(70, 4)))


def can() -> Look:
    """An upright cylinder with a sunken lid, and a red label with white lettering."""
    lid = [(0.1, 45), (21, 45), (22, 48), (24, 48), (24, 45)]
    side = [(28, 39), *((28, z) for z in np.linspace(37, -42, 12)), (24, -48), (0.1, -48)]
    metal, dull, red = (205, 208, 214), (160, 163, 170), (205, 20, 30)
    label = _bands({0: metal, 0.05: dull, 0.1: metal, 0.23: metal, 0.24: red, 0.9: red, 0.92: metal})
    label[np.abs(_DOWN - 0.74 - 0.04 * np.sin(6 * np.pi * _ACROSS)) < 0.022] = 250
    label[(_DOWN < 0.04) & (_DOWN > 0.012) & (_ACROSS < 0.2)] = 30  # The opening in the lid.
    word = np.zeros((SIZE // 4, SIZE // 2), np.uint8)
    cv2.putText(word, "Soda", (8, 50), cv2.FONT_HERSHEY_SCRIPT_SIMPLEX, 1.8, 255, 4)
    label[90:154][np.tile(word, 2) > 127] = 250
    return Look(_revolved(lid + side), label)


def sponge() -> Look:
    """A block with round corners, of yellow foam with a green scouring side."""
    outline = [(1, 17), (500, 17), (930, 17), (1000, 14), (1000, 7), (1000, 0), (1000, -14), (930, -17)]
    x, y, z = np.moveaxis(_revolved(outline, sides=32), -1, 0)
    squared = np.hypot(x, y) / (x**12 + y**12) ** (1 / 12)  # Turns each circle into a rounded square.
    block = np.stack([0.05 * x * squared, 0.031 * y * squared, z], axis=-1)
    green, yellow = (36, 110, 62), (246, 216, 70)
    pad = _bands({0: yellow, 0.7: yellow, 0.72: green, 1: green})
    return Look(block, _shaded(pad, -0.3 * (_noise(70, 70) > 1.1) + 0.04 * _noise(128, 128)))


def plate() -> Look:
    """A flat dish with a raised rim, of white china with grey rings."""
    top = [(0.1, 4), (30, 4), (62, 4), (68, 6), (74, 11), (85, 13), (97, 15), (100, 15), (100, 12)]
    white, grey = (246, 246, 242), (196, 198, 200)
    china = _bands({0.2: white, 0.3: grey, 0.44: white, 0.6: white, 0.63: grey, 0.68: white, 1: grey})
    return Look(_revolved([*top, (65, 0)], sides=32), china)


def bowl() -> Look:
    """A round bowl on a foot, glazed blue with a white rim."""
    inside = [(0.1, 4), (40, 4), (58, 11), (72, 26), (80, 46), (83, 70)]
    outside = [(86, 72), (88, 69), (85, 44), (76, 23), (60, 8), (44, 3), (44, 0)]
    blue, pale = (50, 100, 180), (130, 175, 225)
    glaze = _bands({0: pale, 0.1: pale, 0.42: blue, 0.46: (240, 240, 240), 0.56: (240, 240, 240), 0.6: blue})
    return Look(_revolved(inside + outside, sides=28), _shaded(glaze, 0.02 * _noise(60, 6)))


def pot() -> Look:
    """A straight-sided pot without its handles, of steel with painted reflections."""
    inside = [(0.1, 4), (74, 4), (80, 10), (80, 36), (80, 66), (82, 70)]
    outside = [(87, 70), (87, 67), (83, 65), (83, 36), (83, 8), (76, 0)]
    dark, steel, bright = (105, 107, 112), (165, 168, 174), (235, 237, 240)
    metal = _bands({0: steel, 0.15: dark, 0.4: steel, 0.5: bright, 0.68: dark, 0.78: steel, 1: steel})
    reflections = 0.2 * np.sin(10 * np.pi * _ACROSS) + 0.12 * np.sin(22 * np.pi * _ACROSS + 1)
    return Look(_revolved(inside + outside, sides=28), _shaded(metal, reflections + 0.025 * _noise(128, 3)))


def cloth() -> Look:
    """A square with low folds, in an orange check with a hem."""
    u, v = np.meshgrid(np.linspace(-1, 1, 17), np.linspace(1, -1, 17))
    folds = 1 + np.sin(7 * u + 3 * v + 2 * np.sin(3 * v)) * np.cos(2 * u - 4 * v)
    x = 0.085 * u + 0.003 * np.sin(4 * v + u)
    y = 0.085 * v + 0.003 * np.sin(5 * u - v)
    square = np.stack([x, y, 0.001 + 0.003 * folds], axis=-1)
    fabric = _bands({0: (240, 125, 35)})
    for threads in (_ACROSS, _DOWN):
        fabric += (threads * 7.5 % 1 > 0.6)[..., None] * np.array([6, 40, 65])
    hem = np.maximum(np.abs(_ACROSS - 0.5), np.abs(_DOWN - 0.5)) > 0.47
    return Look(square, _shaded(fabric, 0.05 * _noise(80, 80) - 0.15 * hem))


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


def _revolved(outline: Sequence[Sequence[float]], sides: int = 20) -> Vector:
    """An outline of (radius, height) pairs in millimetres, turned about the z axis."""
    radius, height = np.array(outline).T[..., None] / 1000
    around = np.linspace(0, 2 * np.pi, sides + 1)
    return np.stack(np.broadcast_arrays(radius * np.cos(around), radius * np.sin(around), height), axis=-1)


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
