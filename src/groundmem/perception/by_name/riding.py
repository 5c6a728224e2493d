"""What rides with a camera on the hand: its outline stands still while the scene sweeps past."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from groundmem.models.detector import Floats
from groundmem.perception.blobs import Mask
from groundmem.perception.by_name.edges import lasting, widened
from groundmem.perception.by_name.palette import belongs, differs, palette
from groundmem.perception.by_name.photo import Photo

_SWEPT = 0.04
"""The share of a view that must be edges which came or went, for the camera to have moved."""
_OUTLINE = 220
"""Pixels of edge that make a thing. Fingertips and chance leave fewer."""
_STRETCHES = (0.35, 0.5, 0.75, 1.0)
"""The shares of a carry that are tried in turn. A thing may settle in the grip, and at last touches down."""


class Held(NamedTuple):
    """A thing in the hand, and a photo that shows its outline."""

    photo: Photo
    outline: Mask
    rim: Mask
    """The pixels along the outline that keep their colour."""


def held_thing(approach: Sequence[Photo], carry: Sequence[Photo]) -> Held | None:
    """What has ridden with the camera since the fingers closed, and did not before."""
    for share in _STRETCHES:
        sweep = _sweep(carry[: round(share * len(carry))])
        if len(sweep) >= 3 and (held := _riding(approach, sweep)).outline.sum() >= _OUTLINE:
            return held
    return None


def _sweep(photos: Sequence[Photo]) -> list[Photo]:
    """The last photo, and up to three before it that each show the scene elsewhere. Latest first."""
    chosen = list(photos[-1:])
    for photo in reversed(photos[:-1]):
        if len(chosen) < 4 and all(_moved(photo, later) for later in reversed(chosen)):
            chosen.append(photo)
    return chosen


@lru_cache(256)
def _moved(first: Photo, second: Photo) -> bool:
    passing = (first.edges.mask | second.edges.mask) & ~widened(lasting([first.edges, second.edges]), 2)
    return bool((passing & widened(differs(first.lab, second.lab), 1)).mean() > _SWEPT)


def _riding(approach: Sequence[Photo], sweep: Sequence[Photo]) -> Held:
    """The longest outline near the hand that stays in place, and is not the hand's own."""
    last, same = sweep[0], _unchanged(sweep)
    hand_edges = widened(lasting([photo.edges for photo in (*approach, last)]), 1)
    at_hand = widened(hand_edges, 6)
    # A plain table does not change either, so its colours are told by where else they show.
    table = palette(approach[0].lab[~at_hand])
    hand_colours = np.maximum(
        palette(last.lab[_unchanged([*approach, *sweep]) & at_hand]), _fingers(approach)
    )
    elsewhere = np.maximum(0.3 * palette(last.lab), 0.6 * table)
    hand = _joined(
        same & (belongs(last.lab, hand_colours, elsewhere) > 0.5), widened(hand_edges | _border(same), 2)
    )
    edges = lasting([photo.edges for photo in sweep]) & widened(same, 2) & ~hand_edges & ~widened(hand, 3)
    outline = _longest(edges, widened(hand | hand_edges | _border(hand), 10))
    return Held(last, outline, same & widened(outline, 5))


def _fingers(approach: Sequence[Photo]) -> Floats:
    """The colours along the outline of the open fingers. Once shut, they ride in a place that was bare."""
    early = approach[: len(approach) // 2 + 1]
    outline = lasting([photo.edges for photo in early]) & (len(early) > 2 and _moved(early[0], early[-1]))
    # Fingertips that hardly show cannot pass for a thing, and one of their colour would pass for them.
    return palette(early[0].lab[_unchanged(early) & widened(outline, 4) & (outline.sum() >= _OUTLINE)])


def _longest(edges: Mask, reach: Mask) -> Mask:
    """The longest line of edges that touches `reach`."""
    count, labels = cv2.connectedComponents(widened(edges, 2).astype(np.uint8))
    touching = np.bincount(labels[reach], minlength=count) > 0
    return np.asarray(edges & (labels == (np.bincount(labels[edges], minlength=count) * touching).argmax()))


def _unchanged(photos: Sequence[Photo]) -> Mask:
    return np.asarray(~np.any([differs(photos[0].lab, photo.lab) for photo in photos], axis=0))


def _joined(mask: Mask, seeds: Mask) -> Mask:
    """The patches of `mask` that touch `seeds`."""
    _, labels = cv2.connectedComponents(widened(mask, 1).astype(np.uint8))
    return mask & np.isin(labels, labels[seeds])


def _border(like: Mask) -> Mask:
    return np.pad(np.zeros((like.shape[0] - 2, like.shape[1] - 2), bool), 1, constant_values=True)
