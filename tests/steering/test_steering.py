"""Steering in the agent, on a hand that must drift to a side which its policy does not prefer."""

import json
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from starlette.requests import Request

import groundmem as gm
from groundmem.agent import steering as hook
from groundmem.robot import Action, Camera, Gripper, Prompt, Signals
from groundmem.steering import standings
from groundmem.web.inspector import Inspector

ROBOT = gm.Robot(
    name="slider",
    rate=10,
    signals=Signals(gripper=("state[3]",), position=("state[0:3]",)),
    gripper=Gripper(open=1, shut=0),
    action=Action("hand_delta", size=4, horizon=2),
    prompt=Prompt(mode="repeat"),
    detector=False,
)
PLAN = gm.Plan("slide", (gm.Subgoal("other", "slide"),))
TWO = gm.Plan("slide twice", (gm.Subgoal("other", "slide"), gm.Subgoal("other", "slide again")))


class Wobbly:
    def __init__(self, wobble=1.0, steps=2):
        self.random, self.wobble, self.steps, self.given = np.random.default_rng(0), wobble, steps, []

    def infer(self, _):
        action = [*self.wobble * self.random.normal(size=3), 1]
        self.given.append({"actions": np.tile(action, (self.steps, 1))})
        return self.given[-1]


def agent_for(memory, policy=None, shadow=False, **settings):
    return gm.Agent(policy or Wobbly(), ROBOT, memory, steering=gm.Steering(**settings), shadow=shadow)


def slide(agent, steps=3, cue=0.0):
    """How far the hand went along x."""
    x = 0.0
    for step in range(steps):
        x += agent.infer({"state": np.array([x / 100, step / 100, 0, 1, cue])})["actions"][0, 0]
    return x


def play(agent, episodes, side=1):
    """Each episode's success: the hand must end well to that side."""
    won = []
    for _ in range(episodes):
        agent.reset(PLAN)
        won.append(side * slide(agent) > 1)
        agent.end(won[-1]).result()
    return won


def lean(memory, plan=PLAN, cue=0.0, **settings):
    """The mean x of forced choices, which are not stored."""
    agent = agent_for(memory, force=True, **settings)
    agent.reset(plan)
    return np.mean([slide(agent, 1, cue) for _ in range(40)])


def mode(memory):
    [standing] = standings(memory).values()
    return standing.mode


def test_it_proves_itself_takes_over_and_starts_again_after_a_shift(tmp_path, cli):
    with agent_for(tmp_path / "a.mem") as agent:
        play(agent, 70)
        assert mode(agent.memory) == "on"
    with agent_for(tmp_path / "a.mem") as agent:  # The next day.
        assert np.mean(play(agent, 40)) > 0.75  # Alone, the policy wins 28%.
        runs = [entry.data for entry in agent.memory.entries(where={"kind": "steering"}, limit=40)]
        assert sum(not run["steered"] for run in runs) == 4
        [shown] = json.loads(cli("memory", "stats", tmp_path / "a.mem", "--json").stdout)["steering"].values()
        assert shown["mode"] == "on" and 0 < shown["interval"][0] < shown["gain"] < shown["interval"][1]
        page = Inspector(agent.memory, "a")._get(
            Request({"type": "http", "path": "/overview", "headers": []})
        )
        assert f"Has taken over: {100 * shown['gain']:+.0f} points" in page.body.decode()
        play(agent, 12, side=-1)
        assert mode(agent.memory) == "testing"
        play(agent, 40, side=-1)
        assert lean(agent.memory) < -0.5


def test_it_runs_only_the_policys_own_replies_and_each_choice_has_a_card(memory):
    play(agent_for(memory), 10)
    agent = agent_for(memory, policy := Wobbly(), force=True)
    agent.reset(PLAN)
    for _ in range(3):
        reply = agent.infer({"state": np.array([0, 0, 0, 1.0, 0])})
        [place] = [place for place, given in enumerate(policy.given[-4:], 1) if given is reply]
        assert memory.cards(limit=1)[0].reason.startswith(f"Ran sample {place} of 4")
    cards = memory.cards(episode=agent.finish(True))
    assert sum(card.where["kind"] == "steering" for card in cards) == 3
    assert all(one.id in memory for one in cards[0].chosen) and cards[0].chosen
    assert not [entry for entry in memory.search(limit=99) if entry.tags["kind"] == "steering"]


def test_experience_is_gated_and_follows_labels_and_retirement(memory):
    play(agent_for(memory), 40)
    episodes = memory.entries(where={"kind": "episode"})
    assert lean(memory) > 0.5
    assert abs(lean(memory, checkpoint="other")) < 0.3
    assert abs(lean(memory, gm.Plan("wipe", (gm.Subgoal("other", "wipe"),)))) < 0.3
    for episode in episodes:
        memory.relabel(episode.id, not episode.success)
    assert lean(memory) < -0.5
    for episode in episodes:
        memory.retire(episode.id)
    assert abs(lean(memory)) < 0.3


def test_the_whole_state_is_the_key(memory):
    agent = agent_for(memory)
    for cue in [1, 1, -1, -1] * 25:
        agent.reset(PLAN)
        agent.end(cue * slide(agent, 6, cue) > 0).result()
    assert lean(memory, cue=1) > 0.4 > -0.4 > lean(memory, cue=-1)


def test_each_attempt_has_its_own_verdict_although_every_episode_fails(memory):
    agent = agent_for(memory)
    for _ in range(30):
        agent.reset(TWO)
        agent.confirm(slide(agent) > 1)
        agent.end(False).result()
    assert lean(memory, TWO) > 0.5
    for attempt in memory.attempts(limit=99):
        reversed_ = "failed" if attempt.verdict == "achieved" else "achieved"
        memory.correct_verdict(attempt.episode, attempt.number, reversed_)
    assert lean(memory, TWO) < -0.5


def test_a_success_that_a_person_brought_about_is_the_policys_failure(memory):
    agent = agent_for(memory)
    for _ in range(40):
        agent.reset(PLAN)
        if slide(agent) > 0:
            agent.take_over()
        agent.end(True).result()
    assert lean(memory) < -0.5


@pytest.mark.parametrize("stateless", [False, True])
@pytest.mark.parametrize("sign", ["reset", "single actions"])
def test_a_policy_that_may_keep_state_is_asked_once(memory, sign, stateless):
    policy = Wobbly(steps=2 if sign == "reset" else 1)
    if sign == "reset":
        policy.reset = lambda: None
    agent = agent_for(memory, policy, stateless=stateless)
    play(agent, 1)
    assert len(policy.given) == (12 if stateless else 3)
    assert any("may keep state" in fault for fault in agent.faults) != stateless


def test_a_batch_is_one_call_even_of_a_policy_that_keeps_state(memory):
    inner, counts = Wobbly(), []

    def infer_many(observation, count):
        counts.append(count)
        return [inner.infer(observation) for _ in range(count)]

    policy = SimpleNamespace(infer=pytest.fail, infer_many=infer_many, reset=lambda: None)
    play(agent_for(memory, policy, samples=6), 1)
    assert counts == [6] * 3


def test_samples_that_do_not_differ_are_reported_and_no_longer_asked_for(memory):
    agent = agent_for(memory, policy := Wobbly(wobble=0))
    play(agent, 1)
    assert any("do not differ" in fault for fault in agent.faults)
    play(agent, 2)
    assert len(policy.given) == 3 * 4 + 6 and not standings(memory)


def test_no_call_is_begun_that_would_miss_the_deadline(memory, monkeypatch):
    policy = Wobbly()
    monkeypatch.setattr(hook, "time", SimpleNamespace(monotonic=lambda: len(policy.given)))
    agent = agent_for(memory, policy, samples=8, deadline=3.9)
    agent.reset(PLAN)
    slide(agent, 1)
    assert len(policy.given) == 3


def test_a_shadow_or_an_unproven_frozen_store_asks_once(memory, tmp_path):
    play(agent_for(memory), 4)
    memory.freeze(tmp_path / "frozen.mem")
    for store, shadow in ((memory, True), (tmp_path / "frozen.mem", False)):
        with agent_for(store, policy := Wobbly(), shadow) as agent:
            play(agent, 2)
        assert len(policy.given) == 6


def test_damaged_steps_leave_the_policy_alone(memory):
    play(agent_for(memory), 1)
    [entry] = memory.entries(where={"kind": "steering"})
    memory.add(id="bad", lesson="steps", tags=entry.tags, data={**entry.data, "stretches": [{}]})
    agent = agent_for(memory, policy := Wobbly())
    play(agent, 1)
    assert len(policy.given) == 3 and any("'bad' are damaged" in fault for fault in agent.faults)
    memory.retire("bad")
    play(agent, 1)
    assert len(policy.given) == 3 + 12


def test_the_images_are_part_of_the_key_and_a_dropped_one_is_left_out(memory):
    """Only the picture says to which side the hand must go."""
    robot = msgspec.structs.replace(ROBOT, cameras={"front": Camera(keys=("image",))})
    agent = gm.Agent(Wobbly(), robot, memory, steering=gm.Steering(force=True), objects=False)

    def move(side, height=16):
        image = np.full((height, 16, 3), 120 + 60 * side, np.uint8)
        return side * agent.infer({"state": np.array([0, 0, 0, 1.0]), "image": image})["actions"][0, 0]

    for side in (1, -1) * 40:
        agent.reset(PLAN)
        agent.end(sum(move(side) for _ in range(8)) > 0).result()
    agent.reset(PLAN)
    assert min(np.mean([move(side) for _ in range(40)]) for side in (1, -1)) > 0.4
    move(1, height=0)
    assert "no step is stored" in memory.cards(limit=1)[0].reason


def test_a_long_episode_with_cameras_fits_in_the_store(memory):
    agent = gm.Agent(Wobbly(), "droid", memory, steering=gm.Steering(), verify="attempts", objects=False)
    agent.policy = lambda _: {"actions": np.random.default_rng().normal(size=(10, 8))}
    agent.reset("put the block in the bowl")
    for step in range(230):
        image = np.full((32, 32, 3), step, np.uint8)
        cameras = dict.fromkeys(("observation/exterior_image_1_left", "observation/wrist_image_left"), image)
        arm = {"observation/joint_position": np.full(7, step / 999), "observation/gripper_position": [0.0]}
        agent.infer(cameras | arm, step / 15)
    agent.end(True).result()
    [stretch] = memory.entries(where={"kind": "steering"})[0].data["stretches"]
    assert stretch["sizes"][1] == 2 * 48 and not [fault for fault in agent.faults if "stored" in fault]


@pytest.mark.parametrize("reading", [np.nan, 1e300])
def test_a_broken_reading_is_neither_steered_nor_stored(memory, reading):
    play(agent_for(memory), 2)
    agent = agent_for(memory, policy := Wobbly(), force=True)
    agent.reset(PLAN)
    assert agent.infer({"state": np.array([0, 0, 0, 1, reading])}) is policy.given[0]
    agent.end(True).result()
    assert memory.count(where={"kind": "steering"}) == 2


@pytest.mark.parametrize("bad", [{"samples": 1}, {"samples": 2.5}, {"checkpoint": ""}, {"deadline": 0}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(gm.Error, match=f"Steering.{next(iter(bad))}"):
        gm.Steering(**bad)
