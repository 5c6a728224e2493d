"""Which camera stands still, which rides on the hand, and where in its view a held object shows."""

import re
from collections.abc import Sequence
from itertools import islice

import cv2
import numpy as np

from groundmem.curate.calibration.finding import Finding
from groundmem.frame import Vector, to_rgb
from groundmem.logs import Episode, Footage

Box = tuple[float, float, float, float]

_ON_HAND = re.compile(r"wrist|hand|gripper", re.IGNORECASE)
_SIDE = 64
_SWEPT = 0.3
"""The share of a view that changes within a second, from which the camera itself is taken to move."""


def find_cameras(episodes: Sequence[Episode], rate: float) -> tuple[Finding, Finding]:
    """The front camera and the wrist camera."""
    keys = dict.fromkeys(key for episode in episodes for key in episode.cameras if "depth" not in key.lower())
    sweeps = {key: _sweep([e.cameras[key] for e in episodes if key in e.cameras][:5], rate) for key in keys}
    named = [key for key in sweeps if _ON_HAND.search(key)]
    riding = sorted(
        named or [key for key in sweeps if sweeps[key] > _SWEPT], key=sweeps.__getitem__, reverse=True
    )
    standing = sorted((key for key in sweeps if key not in riding), key=sweeps.__getitem__)

    def finding(name: str, choices: list[str], loss: str) -> Finding:
        place = f"cameras.{name}.keys"
        if not choices:
            return Finding(place, None, f"No {name} camera was found. {loss}", True, example=[name])
        best, *others = choices
        reason = f"{sweeps[best]:.0%} of this view changes within a second."
        if others:
            reason += f" Set {' or '.join(others)} instead if that sees the work better."
        return Finding(place, [best], reason, doubtful=bool(others) and name == "wrist")

    return (
        finding("front", standing, "Placements need one, or a target given by its position."),
        finding("wrist", riding, "Grasps then rest on the fingers' load and the front view."),
    )


def find_grip(carries: Sequence[tuple[Footage, range]]) -> Finding:
    """While something is carried, its edges and the hand's stand still in a scene that sweeps past.

    The hand looks the same from one carry to the next, and objects do not.
    """
    box = (
        _grip_box(np.array([_carry(*carry) for carry in islice(carries, 24)])) if len(carries) >= 3 else None
    )
    meaning = "Left, top, right and bottom of where a held object shows, without the fingers."
    if box is None:
        reason = f"{meaning} It takes three carries of unlike objects to find. Set it by the plot's picture."
        return Finding("cameras.wrist.grip", None, reason, True, example=[0.35, 0.3, 0.65, 0.7])
    return Finding("cameras.wrist.grip", [round(side, 2) for side in box], meaning)


def _thumbnail(footage: Footage, row: int) -> Vector:
    return cv2.resize(to_rgb(footage[row]), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float64)


def _sweep(footages: Sequence[Footage], rate: float) -> float:
    changes = []
    for footage in footages:
        for row in np.linspace(0, max(len(footage) - 1 - rate, 0), 6).astype(int).tolist():
            earlier, later = (
                _thumbnail(footage, min(at, len(footage) - 1)) for at in (row, row + round(rate))
            )
            changes.append((np.abs(later - earlier).max(axis=2) > 12).mean())
    return float(np.median(changes))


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
