"""The labelled episodes on which verdicts are fitted and scored."""

import json

import numpy as np
import pytest

from benchmarks.sim import episodes
from benchmarks.sim.looks import Look, VariedKitchen
from groundmem.logs import read_log
from groundmem.robot import load_robot
from groundmem.sim.kitchen.world import KitchenTask, Move


@pytest.mark.parametrize(
    ("story", "attempts"),
    [
        (episodes.cut_at_release, [("grasp", True), ("place", True)]),
        (episodes.after_drop, [("grasp", True), ("place", False), ("grasp", True), ("place", True)]),
        (episodes.wrong_object, [("grasp", False), ("place", False)]),
        (episodes.near_miss, [("grasp", True), ("place", False)]),
        (episodes.never_released, [("grasp", True)]),
        (episodes.hovering, []),
    ],
)
def test_a_story_is_labelled_with_what_happened(story, attempts):
    player = episodes.play(story, Move("apple", "bowl"), Look(), [0])
    assert [(attempt["kind"], attempt["achieved"]) for attempt in player.attempts] == attempts
    assert (player.world.place_of("apple") == "bowl") == (story in episodes.SUCCESSES)
    is_open = np.array(player.signals)[:, 4] == 1
    assert is_open.all() == (story is episodes.hovering)
    assert is_open[-1] == (story is not episodes.never_released)


def test_a_look_changes_the_pictures_and_nothing_else():
    task = KitchenTask.draw(1, np.random.default_rng(3))
    snapshots = [VariedKitchen(task, Look(seed)).snapshot() for seed in (0, 0, None, 1)]
    first, again, *others = (snapshot.render("counter", 64, 64) for snapshot in snapshots)
    assert np.array_equal(first, again)
    assert all(np.abs(first - other.astype(int)).mean() > 10 for other in others)
    assert all(np.array_equal(snapshot.qpos, snapshots[0].qpos) for snapshot in snapshots)


def test_a_run_goes_on_where_it_stopped_and_is_read_as_a_log(tmp_path):
    (finished := tmp_path / "cell-00/000").mkdir(parents=True)
    (finished / "truth.json").touch()
    episodes.record(tmp_path, cells=1, episodes=2)
    assert not (finished / "front.mp4").exists()
    truth = json.loads((tmp_path / "cell-00/001/truth.json").read_text())
    [episode] = read_log(tmp_path / "cell-00/001")
    frames = list(episode.frames(load_robot("kitchen")))
    assert truth["success"] and episode.instruction == truth["instruction"]
    assert [(frames[a["start"]].command, frames[a["end"]].command) for a in truth["attempts"]] == [
        (1, 0),
        (0, 1),
    ]
    assert len({truth["instruction"], *(false["instruction"] for false in truth["false_instructions"])}) == 3
