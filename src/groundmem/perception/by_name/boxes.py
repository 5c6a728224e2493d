"""Boxes: left, top, right and bottom, as fractions of an image. Most functions take a row a box."""

import numpy as np
from numpy.typing import ArrayLike

from groundmem.frame import crop
from groundmem.models.detector import Floats
from groundmem.perception.blobs import Mask


def area(boxes: Floats) -> Floats:
    """As a share of the image. Never quite 0, so it can divide."""
    return np.asarray(np.prod(boxes[..., 2:] - boxes[..., :2], axis=-1) + 1e-9)


def centre(boxes: Floats) -> Floats:
    """x and y."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def shared(first: Floats, second: Floats) -> Floats:
    """The area that boxes have in common. Shapes broadcast."""
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    return np.asarray(sides.clip(0).prod(axis=-1))


def overlap(first: Floats, second: Floats) -> Floats:
    """Intersection over union."""
    common = shared(first, second)
    return np.asarray(common / (area(first) + area(second) - common))


def covered(first: Floats, second: Floats) -> float:
    """The share of the smaller box that lies in the other."""
    return float(shared(first, second) / np.minimum(area(first), area(second)))


def same_size(first: Floats, second: Floats, within: float) -> bool:
    """Whether neither area is over `within` times the other."""
    return bool(1 / within < area(first) / area(second) < within)


def alike(first: Floats, second: Floats) -> bool:
    """Whether one box is the other, or a large part of it."""
    return same_size(first, second, 6) and covered(first, second) > 0.6


def grown(box: Floats, factor: float, margin: float = 0.0) -> Floats:
    """Scaled about its centre, and then widened by `margin` on each side."""
    half = (box[..., 2:] - box[..., :2]) * factor / 2 + margin
    return np.concatenate([centre(box) - half, centre(box) + half], axis=-1)


def inside(box: Floats, shape: tuple[int, ...]) -> Mask:
    """The pixels of a box, at least one, in an image of this shape."""
    mask = np.zeros(shape[:2], bool)
    crop(mask.view(np.uint8), box.tolist())[:] = True
    return mask


def distinct(boxes: Floats, scores: ArrayLike, most_overlap: float, count: int) -> list[int]:
    """Non-maximum suppression: the rows of the best boxes that are not about the same as a better one."""
    kept: list[int] = []
    for row in np.argsort(np.negative(scores), kind="stable").tolist():
        if len(kept) == count:
            break
        if (overlap(boxes[row], boxes[kept]) <= most_overlap).all():
            kept.append(row)
    return kept
