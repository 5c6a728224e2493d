from collections import deque

import gymnasium
import numpy as np
import pytest

import groundmem as gm
from groundmem.adapters.gymnasium import SubgoalWrapper
from groundmem.sim import StandIn, Tabletop


def play(env, queue, steps=10_000):
    """Each step's observation, and how many actions were queued when it came."""
    seen = [(env.reset(seed=1000)[0], len(queue))]
    for _ in range(steps):
        if not queue:
            queue.extend(StandIn().infer(seen[-1][0])["actions"])
        observation, _, terminated, truncated, info = env.step(queue.popleft())
        seen.append((observation, len(queue)))
        if terminated or truncated:
            break
    return seen, info


def test_the_stand_in_keeps_count_and_stale_actions_are_cleared():
    queue, agent = deque([np.zeros(5)]), gm.Agent(None, "tabletop", ":memory:")
    env = SubgoalWrapper(Tabletop(count=2, lazy_images=True), agent, on_subgoal=queue.clear)
    seen, info = play(env, queue)
    subgoals = [None] + [observation["subgoal"] for observation, _ in seen]
    queued = [left for (now, left), before in zip(seen, subgoals, strict=False) if now["subgoal"] != before]
    assert (info["success"], info["placed"], queued) == (True, 2, [0] * 6)
    assert [(entry.success, entry.source) for entry in agent.memory] == [(True, "environment")]


def test_a_finished_plan_holds_the_arm_whatever_the_policy_says():
    agent = gm.Agent(None, "tabletop")
    plan = gm.parse_instruction(Tabletop(count=2).reset(seed=1000)[0]["prompt"])
    env = SubgoalWrapper(Tabletop(count=2, lazy_images=True), agent, gm.Plan(plan.task, plan.subgoals[:1]))
    seen, _ = play(env, deque(), steps=90)
    assert agent.done
    assert all(
        np.array_equal(observation["command"], seen[-1][0]["command"]) for observation, _ in seen[-15:]
    )
    assert seen[-1][0]["gripper_width"] == pytest.approx(0.04, abs=0.01)


@pytest.mark.parametrize("shadow", [False, True])
def test_observations_lie_in_the_space_and_a_shadow_adds_nothing(shadow):
    env = SubgoalWrapper(Tabletop(), gm.Agent(None, "tabletop", shadow=shadow))
    observation, _ = env.reset(seed=1000)
    assert observation in env.observation_space
    assert ("subgoal" in observation) != shadow


def test_observations_without_names_are_refused():
    with pytest.raises(gm.Error, match="must be a Dict"):
        SubgoalWrapper(gymnasium.make("CartPole-v1"), gm.Agent(None, "tabletop"))
