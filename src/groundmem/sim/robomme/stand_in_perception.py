"""The stand-in's perception: coloured points from the two depth cameras, and the things among them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Observation, Vector

Mask = NDArray[np.bool_]

COLOURS = ("red", "green", "blue")
_CELL, _EXTENT = 0.004, 0.48
"""The grid, in metres, on which points are joined into things. The arm's base lies beyond it."""


class Detection(NamedTuple):
    """A thing's centre and the height of its top in metres, and its heading in radians."""

    xy: Vector
    top: float
    yaw: float


class DepthPerception:
    """Finds things in one step of a request. Only those that show whole are found."""

    def __init__(
        self, request: Observation, step: int = -1, cameras: Sequence[str] = ("front", "wrist")
    ) -> None:
        points, colours = map(np.concatenate, zip(*(_cloud(request, c, step) for c in cameras), strict=True))
        self._in_hand = np.linalg.norm(points - request["eef_state_list"][step][:3], axis=1) < 0.04
        self._points, self._z, self._rgb = points, points[:, 2], colours.astype(int)

    def holds(self, colour: str) -> bool:
        """Whether a cube of this colour is between the fingers."""
        return bool((self._in_hand & self._pure(colour)).sum() > 200)

    def cubes(self, colour: str) -> list[Detection]:
        """The cubes of this colour."""
        return list(self._squares(self._pure(colour) & self._between(0.022, 0.095), 0.033, 0.06))

    def fixture(self, name: str) -> Detection | None:
        """The bin, the button or a target, by name. None if it does not show."""
        red, green, blue = self._rgb.T
        grey = np.ptp(self._rgb, axis=1) < 12
        if name == "bin":
            found = self._squares((red + green + blue < 20) & self._between(0.02, 0.03), 0.06, 0.09)
            rims = self._squares((red > green) & (green > blue) & self._between(0.047, 0.053), 0.092, 0.11)
            return next(rims, None) or next(found, None)
        if name == "button":
            return next(self._squares(grey & (red > 60) & self._between(0.029, 0.035), 0.039, 0.05), None)
        if name == "target":
            return next(self._discs((blue > green + 30) & (red > green + 20) & self._between(0, 0.025)), None)
        side = self._points[:, 1] * (-1 if name == "right-side target" else 1) > 0
        return next(self._discs(side & (grey | self._pure("red")) & self._between(0.002, 0.0125)), None)

    def mover(self) -> Detection | None:
        """StopCube's cube, which may have any colour."""
        return next(
            self._squares(self._between(0.025, 0.045) & (np.ptp(self._rgb, axis=1) > 3), 0.025, 0.055), None
        )

    def room(self, spots: Vector, besides: Detection | None = None) -> float:
        """How far these spots are from anything that stands on the table."""
        standing = self._points[self._between(0.014, 0.1), :2]
        if besides is not None:
            standing = standing[np.linalg.norm(standing - besides.xy, axis=1) > 0.032]
        return float(np.linalg.norm(standing[::3, None] - spots, axis=2).min(initial=1))

    def _pure(self, colour: str) -> Mask:
        own = self._rgb[:, COLOURS.index(colour)]
        return np.asarray(own > 25 + 4 * (self._rgb.sum(axis=1) - own))

    def _between(self, low: float, high: float) -> Mask:
        return (low < self._z) & (self._z < high)

    def _squares(self, chosen: Mask, least: float, most: float) -> Iterator[Detection]:
        for points in self._patches(chosen):
            centre, sides, degrees = cv2.minAreaRect(points[:, :2].astype(np.float32) * 1000)
            if least < min(sides) / 1000 and max(sides) / 1000 < most:
                yield Detection(np.array(centre) / 1000, points[:, 2].max(), np.radians(degrees))

    def _discs(self, chosen: Mask) -> Iterator[Detection]:
        for points in self._patches(chosen, gap=5):
            centre, radius = cv2.minEnclosingCircle(points[:, :2].astype(np.float32) * 1000)
            if 33 < radius < 44 and len(points) > 40:
                yield Detection(np.array(centre) / 1000, points[:, 2].max(), 0.0)

    def _patches(self, chosen: Mask, gap: int = 3) -> Iterator[Vector]:
        points = self._points[chosen]
        cells = tuple(((points[:, :2] + _EXTENT) / _CELL).astype(int).T)
        grid = np.zeros((round(2 * _EXTENT / _CELL),) * 2, np.uint8)
        grid[cells] = 1
        count, labels = cv2.connectedComponents(cv2.dilate(grid, np.ones((gap, gap), np.uint8)))
        return (points[labels[cells] == label] for label in range(1, count))


def rendered(image: Any) -> Any:
    """An image, rendered first if it is still a function."""
    return image() if callable(image) else image


def _cloud(request: Observation, camera: str, step: int) -> tuple[Vector, Vector]:
    """The points above the table, and their colours."""
    rgb, depth = (rendered(request[f"{camera}_{kind}_list"][step]) for kind in ("rgb", "depth"))
    extrinsic = request[f"{camera}_camera_extrinsic_list"][step]
    rows, columns = np.indices(depth.shape[:2]).reshape(2, -1) + 0.5
    rays = np.linalg.inv(request[f"{camera}_camera_intrinsic"]) @ [columns, rows, np.ones_like(rows)]
    points = (rays * (depth.ravel() + 0.5) / 1000 - extrinsic[:, 3:]).T @ extrinsic[:, :3]
    kept = (points[:, 2] > 0.002) & (np.abs(points[:, :2]).max(axis=1) < _EXTENT - _CELL)
    return points[kept], rgb.reshape(-1, 3)[kept]
