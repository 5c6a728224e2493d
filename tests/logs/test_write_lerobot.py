from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from groundmem.errors import LogError
from groundmem.logs import Episode, read_log, write_lerobot
from tests.logs.writers import STATE, Recording, decode, number_in, real_lerobot

RECORDINGS = [Recording.numbered(20), replace(Recording.numbered(12, first=20), instruction="=wave, «twice»")]
GROWING = [*RECORDINGS[1].front[:11], np.zeros((80, 80, 3), np.uint8)]


def episode(recording):
    signals = {"observation.state": recording.state, "action": recording.command}
    cameras = {"front": recording.front, "wrist": recording.wrist}
    labels = {"observation.state": tuple(STATE)}
    return Episode(
        "one", Path("one"), len(recording), signals, cameras, recording.instruction, 20, labels=labels
    )


@pytest.fixture
def dataset(tmp_path):
    write_lerobot(map(episode, RECORDINGS), tmp_path / "set")
    return tmp_path / "set"


def test_the_files_hold_the_rows_and_frames(dataset):
    table = pq.read_table(dataset / "data/chunk-000/file-001.parquet").to_pydict()
    assert np.allclose(table["observation.state"], RECORDINGS[1].state)
    assert (table["index"], table["task_index"]) == (list(range(20, 32)), [1] * 12)
    film = decode(dataset / "videos/observation.images.front/chunk-000/file-001.mp4")
    assert [*map(number_in, film)] == list(range(20, 32))


def test_what_is_read_can_be_written_again(dataset, tmp_path):
    write_lerobot(read_log(dataset), tmp_path / "again")
    for read, recording in zip(read_log(tmp_path / "again"), RECORDINGS, strict=True):
        assert (read.instruction, read.rate) == (recording.instruction, 20)
        assert read.labels["observation.state"] == tuple(STATE)
        assert np.allclose(read.signals["action"].ravel(), recording.command)
        assert number_in(read.footage("observation.images.front")[5]) == number_in(recording.front[5])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"instruction": None}, "needs a rate and an instruction"),
        ({"times": np.append(np.arange(11) / 20, 3)}, "does not keep to 20 rows a second"),
        ({"signals": {"index": np.zeros(12)}}, "'index' is taken"),
        ({"cameras": {"/cam/front": RECORDINGS[1].front}}, "has a slash"),
        ({"signals": {"action": np.full(12, np.nan)}}, "action has values that are missing"),
        ({"signals": {"action": np.full(12, "open")}}, "action has values that are missing or no numbers"),
        ({"labels": {"action": ("x", "y")}}, "another number of labels"),
        ({"cameras": dict.fromkeys(("front", "wrist"), GROWING)}, "front changes its size at row 11"),
        ({"rate": 10}, "differs from the first episode in fps"),
        ({"cameras": {}}, "in observation.images.front, observation.images.wrist"),
        ({"signals": {"action": np.zeros(3)}}, "has 12 rows, but 3 of action"),
        (
            {"cameras": {"front": np.zeros((12, 33, 64, 3), np.uint8)}},
            "64 by 33, and a video's sides must be even",
        ),
    ],
)
def test_an_episode_that_does_not_fit_is_named_and_nothing_is_written(change, cause, tmp_path):
    first, second = map(episode, RECORDINGS)
    with pytest.raises(LogError, match=cause):
        write_lerobot([first, replace(second, **change)], tmp_path / "set")
    assert list(tmp_path.iterdir()) == []


def test_large_values_keep_their_digits(tmp_path):
    clock = 1.7e9 + np.arange(20) / 20
    write_lerobot(
        replace(episode(RECORDINGS[0]), signals={"clock": clock}, rate=np.float32(20)), tmp_path / "set"
    )
    [read] = read_log(tmp_path / "set")
    assert np.array_equal(read.signals["clock"].ravel(), clock)


def test_a_dataset_is_never_overwritten(dataset):
    with pytest.raises(LogError, match="exists"):
        write_lerobot(map(episode, RECORDINGS), dataset)


@pytest.mark.full
def test_lerobot_loads_it(dataset):
    loaded, states = real_lerobot("v3.0", "load", dataset), np.vstack([r.state for r in RECORDINGS])
    assert np.allclose([row["observation.state"] for row in loaded["rows"]], states)
    assert [row["task"] for row in loaded["rows"]] == [r.instruction for r in RECORDINGS for _ in r.width]
    means = [image.mean() for recording in RECORDINGS for image in recording.front]
    assert np.allclose([row["front"] for row in loaded["rows"]], means, atol=3)
    assert np.allclose(loaded["stats"]["std"], states.std(axis=0), atol=1e-6)
