"""Where in a hand camera's view a held object shows."""

from collections.abc import Sequence
from itertools import islice

import cv2
import numpy as np

from groundmem.curate.calibration.finding import Finding
from groundmem.frame import Vector, to_rgb
from groundmem.logs import Footage

Box = tuple[float, float, float, float]

_SIDE = 64


def find_grip(camera: str, carries: Sequence[tuple[Footage, range]]) -> Finding:
    """While something is carried, its edges and the hand's stand still in a scene that sweeps past.

    The hand looks the same from one carry to the next, and objects do not.
    """
    box = (
        _grip_box(np.array([_carry(*carry) for carry in islice(carries, 24)])) if len(carries) >= 3 else None
    )
    meaning = "Left, top, right and bottom of where a held object shows, without the fingers."
    if box is None:
        reason = f"{meaning} It takes three carries of unlike objects to find. Set it by the plot's picture."
        return Finding(f"cameras.{camera}.grip", None, reason, True, example=[0.35, 0.3, 0.65, 0.7])
    return Finding(f"cameras.{camera}.grip", [round(side, 2) for side in box], meaning)


def _thumbnail(footage: Footage, row: int) -> Vector:
    return cv2.resize(to_rgb(footage[row]), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float64)


def _carry(footage: Footage, rows: range) -> list[Vector]:
    return [_thumbnail(footage, rows[int(part * len(rows))]) for part in (0.1, 0.3, 0.5, 0.7)]


def _grip_box(carries: Vector) -> Box | None:
    """`carries` is (carry, moment, height, width, colour)."""
    looks = np.median(carries, axis=1)
    wander = np.abs(carries - looks[:, None]).max(axis=(1, 4))
    contrast = np.hypot(*np.gradient(looks, axis=(1, 2))).max(axis=-1)
    still = wander < 20
    usual = np.abs(looks - np.median(looks, axis=0)).max(axis=-1) < 30
    hand = cv2.blur((still & usual).mean(axis=0), (3, 3)) > 0.8
    # Fingertips are thin and move with the width. Taken for an object, they would verify an empty grasp.
    near_hand = cv2.dilate(hand.astype(np.uint8), np.ones((9, 9), np.uint8)) > 0
    held = (still & ~usual & (contrast > np.maximum(wander, 8))).mean(axis=0) * ~near_hand
    if held.sum() < 8:
        return None
    worth = cv2.blur(held, (5, 5))
    return _best_box(np.where(near_hand, -1, worth - 0.1 * worth.max()))


def _best_box(worth: Vector) -> Box:
    """The box with the greatest sum, with sides on every second pixel."""
    table = cv2.integral(worth)[::2, ::2]
    bands = table[None] - table[:, None]
    sums = np.triu(bands[..., None, :] - bands[..., None])
    sums[np.tril_indices(len(table))] = 0
    top, bottom, left, right = (
        float(side) / (len(table) - 1) for side in np.unravel_index(sums.argmax(), sums.shape)
    )
    return left, top, right, bottom
