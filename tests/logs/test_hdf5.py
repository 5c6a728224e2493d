import h5py
import pytest

from groundmem.errors import LogError
from groundmem.logs import read_log
from tests.logs import writers
from tests.logs.writers import Recording, number_in


def test_libero_is_turned_upright_without_being_mirrored(tmp_path):
    recording = Recording.numbered()
    (episode,) = read_log(writers.robomimic(tmp_path / "a.hdf5", recording, libero=True))
    assert (episode.cameras["agentview_rgb"][3] == recording.front[3]).all()


def test_demonstrations_come_in_counting_order_and_a_bad_one_is_passed_over(tmp_path):
    path = writers.robomimic(tmp_path / "a.hdf5", *(Recording.numbered(4, first) for first in range(12)))
    with h5py.File(path, "a") as file:
        del file["data/demo_1/obs"], file["data/demo_3/actions"]
        file["data/demo_3/actions"] = [[0.0]]
    errors = []
    episodes = list(read_log(path, errors.append))
    assert [number_in(e.cameras["agentview_image"][0]) for e in episodes] == [0, 2, *range(4, 12)]
    assert "a.hdf5 (demo_1) has no obs" in str(errors[0])
    assert "(demo_3) has signals of different lengths" in str(errors[1])


def test_the_simulators_own_knowledge_is_not_offered(tmp_path):
    writers.robomimic(tmp_path / "a.hdf5", Recording.numbered(4))
    writers.robomme(tmp_path / "b.h5", Recording.numbered(4))
    assert [set(episode.signals) for episode in read_log(tmp_path)] == [
        {"robot0_eef_pos", "robot0_gripper_qpos", "actions"},
        {"eef_state", "gripper_state", "joint_action"},
    ]


def test_another_layout_says_what_it_holds(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["weights"] = [1.0]
    with pytest.raises(LogError, match=r"neither data/demo_N.*It holds: weights"):
        list(read_log(tmp_path))
