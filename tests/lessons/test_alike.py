"""What an agent recalls: its task in any wording, from its robot's family, and only what is near."""

from types import SimpleNamespace

import numpy as np
import pytest

import groundmem as gm
from tests.memory.test_episodes import store_episode
from tests.stage import Stage, robot

TASK = "put the block in the bowl"
(STEP,) = Stage().steps[:1]
ANY = dict.fromkeys(("grasp", "place", "press", "other"), SimpleNamespace(judge=lambda attempt: None))


def begin(memory, task=TASK, at=(0, 0, 0), profile=None, **options):
    """An agent that has seen its first frame, with its hand at this position."""
    agent = gm.Agent(None, profile or robot(), memory, verify=ANY, **options)
    agent.reset(task, {"bowl": gm.Target(pixel=(180, 150), radius=25)})
    agent.observe({**STEP, "hand": np.array(at, float), "eef_state": np.zeros(6)})
    return agent


def recalled(agent):
    return [candidate.id for candidate in agent.recalled.chosen]


def add(memory, task=TASK, at=(0, 0, 0), key=None, **tags):
    tags = {"kind": "episode", "embodiment": "stage", "task": task, **tags}
    return memory.add(key, state=at, tags=tags, lesson="Went well.")


@pytest.mark.parametrize(
    ("stored", "asked", "same"),
    [
        (TASK, "Place the block into the bowl.", True),
        (TASK, "grab the block and drop it in the bowl", True),
        ("push the button", "press the button", True),
        (TASK, "put the spoon in the bowl", False),
        (TASK, "put the block next to the bowl", False),
        (TASK, "put two blocks in the bowl", False),
        ("put the red block in the bowl", "put the blue block in the bowl", False),
        ("fold the shirt", "unfold the shirt", False),
    ],
)
def test_another_wording_is_recalled_and_another_task_is_not(memory, stored, asked, same):
    id = add(memory, stored)
    assert recalled(begin(memory, asked)) == [id] * same


def test_profiles_that_extend_one_preset_share_their_episodes(memory, tmp_path):
    def profile(name, extends):
        signals = '[signals]\ngripper = "width"\nposition = "hand"\n'
        (tmp_path / f"{name}.toml").write_text(f'extends = "{extends}"\n{signals}')
        return gm.load_robot(tmp_path / f"{name}.toml")

    left, right, other = profile("left", "bridge"), profile("right", "left.toml"), profile("other", "libero")
    ids = {begin(memory, profile=left).finish(True), add(memory, embodiment="bridge")}
    assert set(recalled(begin(memory, profile=right))) == ids
    assert recalled(begin(memory, profile=other)) == []
    assert recalled(begin(memory, profile=right, tags={"embodiment": "mine"})) == []


@pytest.mark.parametrize(("spacing", "near", "far"), [(0.0, 0.14, 0.16), (0.2, 0.55, 0.65)])
def test_how_far_is_too_far_follows_the_spacing_of_the_stored_starts(memory, spacing, near, far):
    for step in range(6):
        add(memory, at=(-step * spacing, 0, 0))
    assert recalled(begin(memory, at=(near, 0, 0)))
    abstained = begin(memory, at=(far, 0, 0))
    assert (recalled(abstained), abstained.preamble.text) == ([], "")
    assert "Coverage is thin" in abstained.recalled.reason
    assert recalled(begin(memory, at=(far, 0, 0), lessons=gm.Lessons(min_similarity=0)))
    assert memory.recall(state=(far, 0, 0)).chosen


def test_an_unfamiliar_scene_is_not_near_even_from_the_same_start(memory):
    rng, scoring = np.random.default_rng(0), gm.Scoring(by_coverage=True)
    scene, other = rng.normal(size=(2, 64))
    for _ in range(10):
        add(memory, key=scene + 0.3 * rng.normal(size=64))
    assert memory.recall(scene + 0.3 * rng.normal(size=64), state=(0, 0, 0), scoring=scoring).chosen
    assert not memory.recall(other, state=(0, 0, 0), scoring=scoring).chosen


def test_only_episodes_are_recalled_as_lessons(memory):
    add(memory, kind="appearance")
    add(memory, kind="correction")
    assert begin(memory).recalled.candidates == ()


def test_facts_about_the_plans_subgoals_come_into_the_preamble(memory, tmp_path):
    tags = {"kind": "episode", "embodiment": "stage"}
    store_episode(memory, "block", 1, "block", "mmmgp", tags=tags)
    store_episode(memory, "spoon", 2, "spoon", "mmmm", tags=tags)
    assert begin(memory).preamble.text == ""
    assert begin(memory, lessons=gm.Lessons(facts=2, budget=30)).preamble.text == ""
    agent = begin(memory, lessons=gm.Lessons(facts=2))
    (fact,) = agent.preamble.facts
    assert fact.startswith("Attempts to grasp the block failed 3 of 4 times")
    assert f'fact: "{fact}"\n' in agent.preamble.text
    agent.save(tmp_path / "saved")
    agent.resume(tmp_path / "saved")
    assert agent.preamble.facts == (fact,)
