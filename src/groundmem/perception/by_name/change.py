"""Cues for a thing that is to change where it stands: to be opened, folded or turned over."""

import re

import numpy as np

from groundmem.models.detector import Floats
from groundmem.perception.by_name import boxes
from groundmem.perception.by_name.photo import Photo
from groundmem.perception.by_name.weights import Cues

_OPEN, _SHUT, _UPRIGHT, _FALLEN = "open {}", "closed {}", "{} standing upright", "{} lying on its side"
_STATES = {
    r"^(?:open\b|(?:pull|slide|swing) .*\bopen\b)": (_SHUT, _OPEN),
    r"^(?:close\b|shut\b|(?:push|slide|swing) .*\b(?:shut|closed)\b)": (_OPEN, _SHUT),
    r"\bupright\b": (_FALLEN, _UPRIGHT),
    r"^(?:topple\b|(?:knock|tip) .*\b(?:over|down)\b)": (_UPRIGHT, _FALLEN),
}
"""A thing's state before and after such a step. The namer cannot tell a folded cloth from a flat one."""
_AROUND = 1.5
"""A door or a drawer leaves its box as it opens, so the box is grown by this factor."""
_TELLING = 6
"""How many patches make a change."""


def novelty(first: Photo, last: Photo) -> Floats:
    """(2, rows, columns): how unlike each photo's patches are to all of the other's, apart from the arm.

    A thing that was only pushed along has none.
    """
    return np.array([(1 - a.best_likeness(b)) * (1 - a.arm) for a, b in ((first, last), (last, first))])


def cues(first: Photo, last: Photo, new: Floats, found: Floats, name: str, text: str) -> Cues:
    """A row for the thing in each of these boxes of the first photo, from the photos' `novelty`."""
    around = boxes.grown(found, _AROUND)
    near = (boxes.cells(around, first.arm.shape) > 0.3)[:, None] * new.reshape(2, -1)
    # A botched change can be as large as the right one, so this soon levels off.
    measured = {"new shape": np.tanh(15 * (np.sort(near)[..., -_TELLING:].mean(axis=(1, 2)) - 0.25)) / 2}
    for words, states in _STATES.items():
        if re.search(words, text):
            before, after = (first.models.text(state.format(name)) for state in states)
            measured["new state"] = np.tanh(
                50 * (last.looks(around) - first.looks(around)) @ (after - before)
            )
    return {cue: values[:, None] for cue, values in measured.items()}
