import pytest

from groundmem.sim import TASKS


def acting_as_if(count, rollout, task):
    """Tell the stand-in to stop after `count` placements, in an episode that asks for two."""
    pick = rollout(task, count=2, until=lambda *_: True)[0][1]["subgoal"]

    def tell(info):
        if info["placed"] >= count:
            return "press the button"
        return pick if info["placed"] == 2 else info["subgoal"]

    return rollout(task, count=2, tell=tell)[-1][1]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("count", range(4))
def test_only_the_right_count_succeeds(rollout, task, count):
    last = acting_as_if(count, rollout, task)
    assert last["success"] == last["reward"] == (count == 2)
    assert last["placed"] == min(count, 2)


def test_lifting_the_wrong_cube_ends_the_episode(rollout):
    def wrong(info):
        return "pick up the " + ("blue" if "red" in info["subgoal"] else "red")

    last = rollout(tell=wrong)[-1][1]
    assert not last["success"] and not last["truncated"]


def test_an_idle_episode_is_truncated(rollout):
    steps = rollout(count=1, tell=lambda _: "place it")
    assert steps[-1][1]["truncated"] and not steps[-1][1]["success"]
    assert len(steps) == 1 + 30 * 20
