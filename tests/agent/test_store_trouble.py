"""What an agent does when its store is in trouble, and which memories an outcome reaches."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

import groundmem as gm

TASK = "put the block in the bowl"
STEP = {"gripper_position": 0.0, "x": 0.4, "y": 0.0, "z": 0.3}


def policy(_):
    return {"actions": np.zeros((10, 8))}


def play(agent, task=TASK, **readings):
    agent.reset(task)
    agent.infer(STEP | readings)
    agent.end(success=True).result(timeout=60)
    return agent.finish()


def test_episodes_get_their_ids_while_the_store_is_locked_and_teach_once_it_is_not(tmp_path):
    path, lessons = tmp_path / "robot.mem", gm.Lessons(key="lessons", k=1, min_successes=0)
    with gm.Agent(policy, "droid", path, lessons=lessons) as agent:
        ids = [play(agent)]
        other = sqlite3.connect(path, isolation_level=None)
        other.execute("BEGIN IMMEDIATE")
        ids += [play(agent), play(agent)]
        assert any("waits in the store's outbox" in fault for fault in agent.faults)
    other.close()
    with gm.Memory(path) as memory:
        assert [entry.id for entry in memory] == ids
        assert [card.success for card in memory.cards()] == [True] * 3


@pytest.mark.parametrize("readings", [{"x": 3.4e38}, {"x": float("inf")}, {"front": np.zeros((0, 0, 3))}])
def test_an_episode_with_a_reading_that_cannot_be_right_is_still_stored(readings):
    with gm.Agent(policy, "droid", ":memory:") as agent:
        assert agent.memory.get(play(agent, **readings)).success


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE memories SET lesson = x'00ff'",
        "UPDATE memories SET lesson = CAST(x'ff' AS TEXT)",
        "UPDATE memories SET tags = '[]'",
        "UPDATE memories SET data = 'null'",
        "UPDATE images SET jpeg = 'text'",
        "UPDATE environments SET half_life = 'long'",
        "UPDATE environments SET shifted_at = 'then'",
        "UPDATE trials SET harmed = NULL",
        "UPDATE trials SET weight = -2",
        "UPDATE trials SET time = 'noon'",
        "UPDATE store SET epoch = 'x', revision = 'y'",
        "DROP TABLE cards",
        "DROP TABLE trials",
    ],
)
def test_a_damaged_row_never_reaches_the_loop(tmp_path, damage):
    path, image = tmp_path / "robot.mem", np.full((32, 32, 3), 9, np.uint8)
    with gm.Agent(policy, "droid", path, lessons=gm.Lessons(key="lessons")) as agent:
        play(agent, front=image), play(agent, front=image)
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute(damage)
        id = play(agent, front=image)
        assert any("damaged" in fault for fault in agent.faults)
        assert id in agent.memory


def trials_after_two_episodes(read_preamble=False, **options):
    with gm.Agent(policy, "droid", ":memory:", **options) as agent:
        first = play(agent)
        agent.reset(TASK)
        agent.infer(STEP)
        if read_preamble:
            assert agent.preamble.text
        agent.end(success=True).result(timeout=60)
        agent.memory.relabel(agent.finish(), False)
        found = agent.memory.recall(state=[0.4, 0, 0.3], goal=TASK).candidates
        return next(one.trials for one in found if one.id == first)


@pytest.mark.parametrize(
    ("options", "trials"),
    [
        ({}, 0),
        ({"read_preamble": True}, 0),
        ({"lessons": gm.Lessons()}, 0),
        ({"lessons": gm.Lessons(), "read_preamble": True}, 1),
        ({"lessons": gm.Lessons(key="lessons")}, 1),
        ({"lessons": gm.Lessons(key="lessons"), "shadow": True}, 0),
        ({"lessons": gm.Lessons(key="lessons", budget=1)}, 0),
    ],
)
def test_only_a_lesson_that_was_shown_is_scored(options, trials):
    assert trials_after_two_episodes(**options) == trials
