"""`multi_choice` episodes. The truth is RoboMME's own checks and wrappers, where it is installed."""

from contextlib import closing
from importlib.util import find_spec
from math import dist

import pytest

import groundmem as gm
from benchmarks.robomme.choice_env import ChoiceEnv
from benchmarks.robomme.choice_trial import score, truth_of
from groundmem.sim.robomme import Chooser
from groundmem.study import Trial

needs_robomme = pytest.mark.skipif(not find_spec("mani_skill"), reason="RoboMME is not installed")


@pytest.mark.parametrize(("task", "split"), [("BinFil", "val"), ("BinFill", "validation")])
def test_a_wrong_task_or_split_is_named_beside_the_right_ones(task, split):
    with pytest.raises(gm.Error, match=f"RouteStick in train, val, test; not {task} in {split}"):
        ChoiceEnv(task, 0, split)


@pytest.mark.full
@needs_robomme
@pytest.mark.parametrize(
    "task", ["StopCube", "VideoUnmaskSwap", "VideoPlaceButton", "MoveCube", "InsertPeg", "RouteStick"]
)
def test_the_chooser_finishes_a_validation_episode(task):
    assert score(Trial(task, "memory", 0, {"split": "val"})).success


@pytest.mark.full
@needs_robomme
def test_the_wrong_container_fails_the_episode():
    with closing(ChoiceEnv("VideoUnmask", 0, "val")) as env:
        right = Chooser(gm.load_robot("robomme"))(env.request)
        assert dist(right["point"], truth_of(env).pixels[0]) < 10
        other = "red" if "red" not in env.request["task_goal"][0] else "green"
        goal = f"watch the video carefully, then pick up the container hiding the {other} cube"
        env.step(Chooser(gm.load_robot("robomme"))(env.request | {"task_goal": [goal]}))
        assert env.status == "fail"


@pytest.mark.full
@needs_robomme
def test_an_episode_ends_as_it_does_in_the_official_wrappers():
    from benchmarks.robomme.official import Official, play

    *ours, our_joints = play(ChoiceEnv, "PatternLock", 12, "memory")
    *theirs, their_joints = play(Official, "PatternLock", 12, "memory")
    assert ours == theirs
    assert our_joints == pytest.approx(their_joints, abs=1e-4)
