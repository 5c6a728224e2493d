"""The objects' surfaces. Each is a grid of points in metres, rows x columns x 3, around the object's origin.

A texture is stretched over the grid, row for row and column for column.
"""

from collections.abc import Sequence

import numpy as np

from groundmem.frame import Vector


def apple() -> Vector:
    """A sphere that is wider at the top, with a dimple at each end."""
    down = np.linspace(0.01, np.pi - 0.01, 14)
    dimples = 0.011 * np.exp(-((down / 0.4) ** 2)) - 0.006 * np.exp(-(((np.pi - down) / 0.4) ** 2))
    radius = 0.033 * np.sin(down) * (1 + 0.12 * np.cos(down))
    return _revolved(np.column_stack([radius, 0.032 * np.cos(down) - dimples]).tolist())


def banana() -> Vector:
    """A seven-sided fruit with a stalk, bent along an arc."""
    stalk = [(0.1, 97), (4.5, 96), (4.5, 81), (10, 71)]
    fruit = [(15, 57), (17.5, 32), (18, 0), (17.5, -32), (15, -57), (10.5, -71), (5.5, -78), (4, -83)]
    x, y, z = _laid_down(_revolved(_millimetres([*stalk, *fruit, (0.1, -84)]), sides=7))
    arc = 0.095  # The radius of the circle that it is bent around.
    angle = x / arc
    return np.stack([(arc + y) * np.sin(angle), (arc + y) * np.cos(angle) - arc + 0.006, z], axis=-1)


def carrot() -> Vector:
    """A cone that lies along x."""
    outline = [(0.1, 62), (10, 61), (16, 55), (17, 40), (15, 10), (12, -20), (8, -50), (4, -72), (0.1, -80)]
    return np.stack(_laid_down(_revolved(_millimetres(outline), sides=12)), axis=-1)


def can() -> Vector:
    """An upright cylinder with a sunken lid."""
    lid = [(0.1, 45), (21, 45), (22, 48), (24, 48), (24, 45)]
    side = [(28, 39), *((28, z) for z in np.linspace(37, -42, 12)), (24, -48), (0.1, -48)]
    return _revolved(_millimetres(lid + side))


def sponge() -> Vector:
    """A block with round corners."""
    outline = [(1, 17), (500, 17), (930, 17), (1000, 14), (1000, 7), (1000, 0), (1000, -14), (930, -17)]
    x, y, z = np.moveaxis(_revolved(_millimetres(outline), sides=32), -1, 0)
    radius = np.hypot(x, y)
    squared = radius / (x**12 + y**12) ** (1 / 12)  # Turns each circle into a square with round corners.
    return np.stack([0.05 * x * squared, 0.031 * y * squared, z], axis=-1)


def plate() -> Vector:
    """A flat dish with a raised rim."""
    top = [(0.1, 4), (30, 4), (62, 4), (68, 6), (74, 11), (85, 13), (97, 15), (100, 15), (100, 12)]
    return _revolved(_millimetres([*top, (65, 0)]), sides=32)


def bowl() -> Vector:
    """A round bowl on a foot."""
    inside = [(0.1, 4), (40, 4), (58, 11), (72, 26), (80, 46), (83, 70)]
    outside = [(86, 72), (88, 69), (85, 44), (76, 23), (60, 8), (44, 3), (44, 0)]
    return _revolved(_millimetres(inside + outside), sides=28)


def pot() -> Vector:
    """A straight-sided pot, without its handles."""
    inside = [(0.1, 4), (74, 4), (80, 10), (80, 36), (80, 66), (82, 70)]
    outside = [(87, 70), (87, 67), (83, 65), (83, 36), (83, 8), (76, 0)]
    return _revolved(_millimetres(inside + outside), sides=28)


def cloth() -> Vector:
    """A square with low folds."""
    u, v = np.meshgrid(np.linspace(-1, 1, 17), np.linspace(1, -1, 17))
    folds = 1 + np.sin(7 * u + 3 * v + 2 * np.sin(3 * v)) * np.cos(2 * u - 4 * v)
    x = 0.085 * u + 0.003 * np.sin(4 * v + u)
    y = 0.085 * v + 0.003 * np.sin(5 * u - v)
    return np.stack([x, y, 0.001 + 0.003 * folds], axis=-1)


def mesh_xml(name: str, grid: Vector) -> str:
    """A MuJoCo mesh of a grid."""
    rows, columns, _ = grid.shape
    index = np.arange(rows * columns).reshape(rows, columns)
    corners = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    faces = np.stack([corners[corner] for corner in (0, 1, 2, 0, 2, 3)], axis=-1)
    # Half a pixel or so inside the texture's edges, where it would wrap around.
    texture = np.stack(np.meshgrid(np.linspace(0.005, 0.995, columns), np.linspace(0.005, 0.995, rows)), -1)
    vertex, face, texcoord = (" ".join(f"{n:.6g}" for n in part.ravel()) for part in (grid, faces, texture))
    return f'<mesh name="{name}" inertia="shell" vertex="{vertex}" face="{face}" texcoord="{texcoord}"/>'


def _revolved(outline: Sequence[Sequence[float]], sides: int = 20) -> Vector:
    """An outline of (radius, height) pairs, turned about the z axis."""
    radius, height = np.array(outline).T[..., None]
    around = np.linspace(0, 2 * np.pi, sides + 1)
    return np.stack(np.broadcast_arrays(radius * np.cos(around), radius * np.sin(around), height), axis=-1)


def _laid_down(grid: Vector) -> tuple[Vector, Vector, Vector]:
    """The x, y and z of a grid whose z axis has been turned to lie along x."""
    return grid[..., 2], grid[..., 0], grid[..., 1]


def _millimetres(outline: Sequence[Sequence[float]]) -> list[list[float]]:
    return [[radius / 1000, height / 1000] for radius, height in outline]
