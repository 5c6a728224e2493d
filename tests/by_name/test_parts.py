"""The geometry and the words, which need no model."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import groundmem as gm
from groundmem.perception.by_name import boxes, relations
from groundmem.perception.by_name.phrase import Phrase

PLATE = np.array([0.4, 0.4, 0.6, 0.55])
CORNERS = st.lists(st.integers(0, 9), min_size=2, max_size=2)


def thing(x, y):
    return np.array([x - 0.03, y - 0.03, x + 0.03, y + 0.03])


@given(CORNERS, CORNERS, CORNERS, CORNERS)
def test_overlap_equals_a_count_of_cells(first, first_size, second, second_size):
    grids, found = np.zeros((2, 20, 20), bool), []
    for grid, (x, y), (width, height) in zip(grids, (first, second), (first_size, second_size), strict=True):
        grid[y : y + height + 1, x : x + width + 1] = True
        found.append(np.array([x, y, x + width + 1, y + height + 1]) / 20)
    assert boxes.overlap(*found) == pytest.approx(grids.all(axis=0).sum() / grids.any(axis=0).sum(), abs=1e-5)


@pytest.mark.parametrize(
    ("x", "y", "holding"),
    [
        (0.5, 0.47, {"in", "on"}),
        (0.33, 0.48, {"left of", "next to"}),
        (0.9, 0.48, {"right of"}),
        (0.5, 0.33, {"behind", "next to"}),
        (0.5, 0.8, {"in front of"}),
    ],
)
def test_relations(x, y, holding):
    every = "in", "on", "left of", "right of", "behind", "in front of", "next to"
    assert {one for one in every if relations.holds(one, thing(x, y), PLATE, False)} == holding


@pytest.mark.parametrize(("x", "y", "between"), [(0.5, 0.52, True), (0.5, 0.9, False), (0.1, 0.5, False)])
def test_between(x, y, between):
    assert relations.between(thing(x, y), thing(0.3, 0.5), thing(0.7, 0.5)) == between


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("The Orange Cloth", Phrase("orange cloth", ("orange",))),
        ("orange", Phrase("orange")),
        ("pen out of the bowl", Phrase("pen")),
        ("black bowl on the stove", Phrase("black bowl", ("black",))),
        ("top left corner of the tray", Phrase("tray", side=(-1, -1))),
    ],
)
def test_phrases(name, phrase):
    assert Phrase.of(name) == phrase


def test_without_the_extra_one_line_says_what_to_install():
    code = (
        "import sys, groundmem as gm; sys.modules['torch'] = None; [gm.Agent(None, 'kitchen') for _ in 'ab']"
    )
    environment = {**os.environ, "GROUNDMEM_DETECTOR": ""}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert done.returncode == 0 and "by its name" in line and "[vision]" in line


def test_a_detector_that_was_named_must_load(tmp_path):
    with pytest.raises(gm.Error, match=r"Cannot load the detector|\[vision\]"):
        gm.Agent(None, gm.load_robot("kitchen", detector=str(tmp_path)))


@pytest.mark.parametrize("preset", ["robomme", "tabletop"])
def test_presets_of_plain_shapes_load_no_model(preset, monkeypatch):
    monkeypatch.delenv("GROUNDMEM_DETECTOR")
    assert gm.Agent(None, preset).detector is None
