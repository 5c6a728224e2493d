import gymnasium
import numpy as np
import pytest

import groundmem as gm
from groundmem.logs import read_log
from groundmem.robot import load_robot
from groundmem.sim import Kitchen, KitchenStandIn
from groundmem.sim.kitchen.objects import OBJECTS
from tests import kitchen


def spot(observation, name):
    return observation["scene"][list(OBJECTS).index(name), :2]


@pytest.mark.parametrize("seed", [0, 2, 3])  # Seed 1 drops the sponge where no finger fits beside it.
def test_true_subgoals_finish_two_moves_despite_faults(seed):
    env = gymnasium.make("groundmem/PutTwo-v0", faults=0.2, wrong_object=0.2, lazy_images=True)
    (observation, info), told, over = env.reset(seed=seed), [], False
    while not over:
        told.append(info["subgoal"])
        for action in KitchenStandIn().infer({**observation, "subgoal": told[-1]})["actions"][:8]:
            observation, reward, terminated, truncated, info = env.step(action)
            over = terminated or truncated
    assert (reward, info["success"], info["placed"]) == (1, True, 2)
    assert (
        ", then ".join(dict.fromkeys(text for text in told if text.startswith("put")))
        == observation["prompt"]
    )


@pytest.mark.parametrize("fault", kitchen.FAULTS)
@pytest.mark.parametrize("seed", [0, 1])
def test_each_fault_does_what_it_is_named_for(seed, fault):
    steps = kitchen.record(seed, fault)
    (first, _), (last, truth) = steps[0], steps[-1]
    words = first["prompt"].split()
    item, place = " ".join(words[2:-3]), words[-1]
    held_high = {info["held"] for observation, info in steps if observation["hand"][2] > 0.1} - {None}
    assert truth["success"] == (fault is None)
    if fault == "wrong_object":
        assert len(held_high) == 1 and item not in held_high
    else:
        assert held_high == (set() if fault == "miss" else {item})
        assert (np.linalg.norm(spot(last, item) - spot(last, place)) < 0.03) == (fault is None)


def test_a_seed_gives_the_same_pictures_and_another_seed_others():
    first, again, other = (Kitchen().reset(seed=seed)[0] for seed in (3, 3, 4))
    assert Kitchen().observation_space.contains(first)
    assert np.array_equal(first["front"], again["front"])
    assert not np.array_equal(first["front"], other["front"])
    red, _, blue = first["front"][-20:].mean(axis=(0, 1))
    assert red > 1.5 * blue  # The table is painted wood, not a blank texture.


def test_the_preset_points_at_nothing_and_reads_a_recorded_folder(tmp_path):
    robot = load_robot("kitchen")
    assert not robot.targets and robot.cameras["front"].intrinsic is None
    assert kitchen.write_folder(tmp_path / "episode", seed=0, every=10)["success"]
    (episode,) = read_log(tmp_path / "episode")
    frames = list(episode.frames(robot))
    assert frames[0].image("front").shape == (320, 320, 3)
    assert [frames[0].command, min(frame.command for frame in frames), frames[-1].command] == [1, 0, 1]


@pytest.mark.parametrize("settings", [{"task": "Wash"}, {"wrong_object": 2}])
def test_bad_settings_are_named(settings):
    with pytest.raises(gm.Error, match=str(*settings.values())):
        Kitchen(**settings)
