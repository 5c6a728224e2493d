"""The geometry and the words, which need no model."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import groundmem as gm
from groundmem.frame import Picture
from groundmem.perception.by_name import boxes, relations
from groundmem.perception.by_name.phrase import Phrase
from groundmem.progress import Progress
from groundmem.progress.frame_buffer import Overview
from groundmem.verifiers.base import answer_for
from groundmem.verifiers.by_name import goal_of
from tests.stage import Stage, robot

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
    assert {
        one for one in every if relations.holds(one, np.array([x, y]), PLATE[None], thing(x, y)) > 0.5
    } == holding


@pytest.mark.parametrize(("x", "y", "between"), [(0.5, 0.52, True), (0.5, 0.9, False), (0.1, 0.5, False)])
def test_between(x, y, between):
    ends = np.array([thing(0.3, 0.5), thing(0.7, 0.5)])
    assert (relations.holds("between", np.array([x, y]), ends, thing(x, y)) > 0.5) == between


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("The Orange Cloth", Phrase("orange cloth", ("orange",))),
        ("orange", Phrase("orange")),
        ("pen out of the bowl", Phrase("pen", relation="on", anchors=(Phrase("bowl"),))),
        (
            "pot which is in the left sink",
            Phrase("pot", relation="in", anchors=(Phrase("sink", which=(-1, 0)),)),
        ),
        ("cup to the left of the pot", Phrase("cup", relation="left of", anchors=(Phrase("pot"),))),
        ("cup that leaks", Phrase("cup", relation="unknown", anchors=(Phrase("leaks"),))),
        ("plate on the right", Phrase("plate", which=(1, 0))),
        ("black bowl from table center", Phrase("black bowl", ("black",), which=(0, 0))),
        ("top left corner of the tray", Phrase("tray", part=(-1, -1))),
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
    with pytest.raises(gm.Error, match=r"Cannot load the model|\[vision\]"):
        gm.Agent(None, gm.load_robot("kitchen", detector=str(tmp_path)))


@pytest.mark.parametrize("preset", ["robomme", "tabletop"])
def test_presets_of_plain_shapes_load_no_model(preset, monkeypatch):
    monkeypatch.delenv("GROUNDMEM_DETECTOR")
    assert gm.Agent(None, preset).detector is None


@given(CORNERS, CORNERS)
def test_the_mean_within_a_box_equals_that_of_its_cells(corner, size):
    grid, (x, y), (width, height) = np.random.default_rng(0).random((20, 30)), corner, size
    box = np.array([x, y, x + width + 1, y + height + 1]) / (30, 20, 30, 20)
    assert boxes.mean_within(grid, box) == pytest.approx(
        grid[y : y + height + 1, x : x + width + 1].mean(), abs=1e-3
    )


@given(st.integers(2, 400))
def test_an_overview_keeps_both_ends_and_leaves_no_long_gap(count):
    overview, picture = Overview(), {"front": Picture(np.zeros((1, 1, 3)))}
    for index in range(count):
        overview.offer(gm.Frame(index / 10, None, pictures=picture, index=index))
    kept = [frame.index for frame in overview]
    assert (kept[0], kept[-1], len(kept)) == (0, count - 1, min(count, 13))
    assert np.diff(kept).max() <= max(count / 5, 1)


@pytest.mark.parametrize(
    ("instruction", "goal"),
    [
        ("Collect the toy to the right tray", ("place", "toy", ["tray"])),
        ("Knock brown bear over", ("change", "brown bear", [])),
        ("Move the playing cards away", ("change", "playing cards", [])),
        ("Use the squeegee to clean the counter", ("change", "squeegee", [])),
    ],
)
def test_what_the_grammar_refuses_still_names_its_things(instruction, goal):
    found = goal_of(gm.Plan.whole(instruction)[0])
    assert (found.kind, found.object.words, [target.words for target in found.targets]) == goal


class Says:
    """A goal check that needs no model, and answers by the subgoal's object."""

    def __init__(self, **probabilities):
        self.probabilities, self.asked = probabilities, []

    def judge(self, attempt):
        self.asked.append((attempt.subgoal.kind, attempt.subgoal.object))
        probability = self.probabilities[attempt.subgoal.object]
        return gm.Verdict(answer_for(probability), "", probability=probability)


def checked(instruction, check):
    frames = [robot().frame(step, n / 10, n) for n, step in enumerate(Stage().wait(20).steps)]
    progress = Progress(gm.parse_instruction(instruction), robot(), verify={"goal check": check})
    progress.replay(frames)
    return progress.success, progress.probability, progress.pointer.index


@pytest.mark.parametrize(
    ("cup", "pen", "outcome"),
    [
        (0.9, 0.8, (True, 0.8, 4)),
        (0.9, 0.1, (False, 0.1, 2)),
        (0.5, 0.9, (None, 0.5, 0)),
        (0.6, 0.2, (False, 0.2, 0)),
    ],
)
def test_an_episode_is_as_sure_as_its_least_sure_goal(cup, pen, outcome):
    assert checked("put the cup in the box, then put the pen in the box", Says(cup=cup, pen=pen)) == outcome


def test_one_look_can_fail_a_count_but_cannot_confirm_it():
    assert checked("put three blocks in the box", Says(block=0.95))[::2] == (None, 0)
    assert checked("put three blocks in the box", Says(block=0.05))[::2] == (False, 0)


def test_what_a_later_step_undoes_is_not_checked():
    check = Says(drawer=0.0, cup=0.9)
    assert checked("open the drawer, put the cup in the drawer, then close the drawer", check)[0] is None
    assert check.asked == [("place", "cup")]
