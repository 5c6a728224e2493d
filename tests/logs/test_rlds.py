import zlib

import numpy as np
import pytest

import groundmem as gm
from groundmem.errors import LogError
from groundmem.logs import find_log, map_log, read_log
from tests.logs import rlds_writer
from tests.logs.writers import Recording, number_in, packed

LIBERO = gm.load_robot("libero")


@pytest.fixture
def log(tmp_path):
    """Six episodes in two shards. Each begins with the image of its number."""
    episodes = [rlds_writer.steps(Recording.numbered(4, first)) for first in range(6)]
    return rlds_writer.dataset(tmp_path / "set" / "1.0.0", episodes, per_shard=3)


def numbers(log):
    """Each sound episode's own number, which its name must bear too, and the errors."""

    def number(episode):
        shown = number_in(next(episode.frames(LIBERO)).image("front"))
        assert episode.name.endswith(f"set/train/episode_{shown:06}")
        return shown

    errors = []
    return list(map_log(log, number, errors.append)), " ".join(map(str, errors))


def one(tmp_path, lists, **options):
    (episode,) = read_log(
        rlds_writer.dataset(tmp_path / "set", [{"steps/is_first": np.array([1, 0])} | lists], **options)
    )
    return episode


def test_episodes_are_numbered_through_the_shards_and_can_be_chosen(log):
    assert numbers(log.parent) == ([0, 1, 2, 3, 4, 5], "")
    assert numbers(find_log(log, "2-3,5")) == ([2, 3, 5], "")


@pytest.mark.parametrize(
    ("spoil", "sound", "cause"),
    [
        (lambda data: data[: len(data) // 2], [0], "is cut short. Episodes 1 to 2 are lost"),
        (lambda data: b"", [], "is empty. Episodes 0 to 2 are lost"),
        (lambda data: data[:500] + b"!" + data[501:], [1, 2], "checksum is wrong"),
        (lambda data: b"\xff" * 8 + data[8:], [1, 2], "is damaged at byte 0. Episode 0 is lost"),
    ],
    ids=["cut", "empty", "a changed byte", "a wild length"],
)
def test_a_damaged_shard_gives_its_sound_episodes_and_names_the_rest(spoil, sound, cause, log):
    shard = log / "set-train.tfrecord-00000-of-00002"
    shard.write_bytes(spoil(shard.read_bytes()))
    found, errors = numbers(log)
    assert found == [*sound, 3, 4, 5]
    assert shard.name in errors and cause in errors


def test_a_missing_shard_matters_only_if_its_episodes_are_chosen(log):
    (log / "set-train.tfrecord-00000-of-00002").unlink()
    assert "Episodes 0 to 2 are lost" in numbers(log)[1]
    assert numbers(find_log(log, "3-")) == ([3, 4, 5], "")


@pytest.mark.parametrize("name", ["dataset_info.json", "features.json"])
def test_a_bad_description_is_named_and_costs_no_episode(name, log, caplog):
    (log / name).write_text('{"splits": [')
    assert numbers(log) == ([0, 1, 2, 3, 4, 5], "")
    assert name in caplog.text


def test_bridge_offers_no_absent_camera_and_no_label(tmp_path):
    film, black = Recording.numbered(2).front, np.zeros((8, 8, 3), np.uint8)
    lists = {
        "steps/observation/image_0": [packed(image, ".jpg").tobytes() for image in film],
        "steps/observation/image_1": [packed(black, ".jpg").tobytes()] * 2,
        "steps/observation/state": np.array([[0, 0, 0.25, 0, 0, 0, 1], [0, 0, 0.5, 0, 0, 0, 0.5]]),
        "steps/language_embedding": np.zeros((2, 512)),
        "steps/reward": np.ones(2),
        "steps/language_instruction": [b""] * 2,
        "steps/language_instruction_2": ["move the purée".encode()] * 2,
    }
    episode = one(tmp_path, lists)
    assert (list(episode.signals), list(episode.cameras)) == (["observation/state"], ["observation/image_0"])
    assert episode.instruction == "move the purée"
    _, frame = episode.frames(gm.load_robot("bridge"))
    assert (frame.time, frame.opening, number_in(frame.image("front"))) == (0.2, 0.5, 1)


def test_droid_with_integers_and_with_tensors_stored_as_bytes(tmp_path):
    pose = np.array([[0.1, 0.2, 0.3, 0, 0, 0], [0.4, 0.5, 0.6, 0, 0, 0]])
    lists = {
        "steps/observation/gripper_position": np.array([0.0, 0.75]),
        "steps/observation/cartesian_position": [zlib.compress(row.tobytes()) for row in pose],
        "steps/observation/ticks": np.array([-3, 2**40]),
    }
    tensor = {"tensor": {"dtype": "float64", "encoding": "zlib", "shape": {"dimensions": ["6"]}}}
    tensors = {"observation": {"featuresDict": {"features": {"cartesian_position": tensor}}}}
    episode = one(tmp_path, lists, tensors=tensors)
    _, frame = episode.frames(gm.load_robot("droid"))
    assert (frame.opening, frame.position.tolist()) == (0.25, [0.4, 0.5, 0.6])
    assert episode.signals["observation/ticks"].tolist() == [[-3], [2**40]]


def test_a_camera_that_lacks_a_step_is_refused(tmp_path):
    lists = rlds_writer.steps(Recording.numbered(2))
    del lists["steps/observation/image"][0]
    with pytest.raises(LogError, match=r"observation/image has 1 frames, but .* has 2 rows"):
        one(tmp_path, lists).frames(LIBERO)
