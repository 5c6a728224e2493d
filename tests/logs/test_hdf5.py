import h5py
import pytest

import groundmem as gm
from groundmem.errors import LogError
from groundmem.logs import find_log, read_log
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


@pytest.mark.parametrize("compress", [False, True], ids=["ACT", "Mobile ALOHA"])
def test_aloha_gives_its_own_signals_and_images_in_their_own_colours(compress, tmp_path):
    recording = Recording.numbered()
    (episode,) = read_log(writers.aloha(tmp_path / "episode_0.hdf5", recording, compress))
    frames = list(episode.frames(gm.load_robot("aloha")))
    assert [frame.opening for frame in frames] == pytest.approx(recording.width / 0.08)
    assert (frames[25].time, frames[25].joints[0]) == (0.5, 0.25)
    assert [number_in(frame.image("wrist")) for frame in frames] == list(range(40))


def test_a_cut_aloha_file_is_named_and_the_later_ones_keep_their_numbers(tmp_path):
    cut, *_ = (writers.aloha(tmp_path / f"episode_{n}.hdf5", Recording.numbered(4)) for n in (2, 10, 11))
    cut.write_bytes(cut.read_bytes()[:3000])
    errors = []
    assert [episode.name for episode in read_log(find_log(tmp_path, "0-1"), errors.append)] == ["episode_10"]
    assert "episode_2.hdf5 cannot be read" in str(errors[0])
