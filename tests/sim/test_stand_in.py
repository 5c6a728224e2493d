import numpy as np
import pytest

import groundmem as gm
from groundmem.robot import load_robot
from groundmem.sim import TASKS, StandIn


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("count", "stride"), [(1, 1), (3, 5), (5, 16), (10, 8)])
def test_true_subgoals_finish_the_task_despite_faults(rollout, task, count, stride):
    last = rollout(task, count=count, stride=stride, faults=0.25)[-1][1]
    assert last["success"] and last["placed"] == count


@pytest.mark.parametrize("guided", [True, False])
def test_a_chunk_depends_on_its_observation_alone(rollout, guided):
    steps = rollout(count=3, faults=0.25)[::5]
    observations = [{**seen, "subgoal": info["subgoal"] if guided else None} for seen, info in steps]
    policy = StandIn()
    forward = [policy.infer(seen)["actions"] for seen in observations]
    backward = [policy.infer(seen)["actions"] for seen in reversed(observations)]
    assert np.shape(forward) == (len(steps), 16, 5)
    assert np.array_equal(forward, backward[::-1])


def test_it_lets_go_and_hovers_until_the_subgoal_changes(rollout):
    steps = rollout(count=2, tell=lambda info: "place it" if info["placed"] else info["subgoal"])
    observation, info = steps[-1]
    assert info["placed"] == 1
    assert observation["hand"][2] > 0.14 and observation["gripper_width"] > 0.075


@pytest.mark.parametrize(
    ("task", "count", "odds"), [("PickXtimes", 1, 1), ("PickXtimes", 2, 1 / 4), ("BinFill", 1, 1 / 3)]
)
def test_without_a_subgoal_it_does_as_well_as_guessing_can(rollout, task, count, odds):
    ends = [rollout(task, seed, count=count, tell=lambda _: None)[-1][1] for seed in range(5000, 5030)]
    assert not any(end["truncated"] for end in ends)
    assert np.mean([end["success"] for end in ends]) == pytest.approx(
        odds, abs=2 * (odds * (1 - odds) / 30) ** 0.5
    )


def test_the_profile_does_not_read_what_the_stand_in_is_told(rollout):
    robot, verdicts = load_robot("tabletop"), []
    observations = [observation for observation, _ in rollout(count=2, faults=0.25)]
    for hidden in ((), ("scene", "command_change")):
        agent = gm.Agent(None, robot)
        for step, observation in enumerate(observations):
            agent.observe({k: v for k, v in observation.items() if k not in hidden}, time=step / robot.rate)
        verdicts.append(agent.events)
    assert verdicts[0] and verdicts[0] == verdicts[1]


def test_another_robots_observation_is_refused():
    with pytest.raises(gm.Error, match="scene"):
        StandIn().infer({"prompt": "fold the towel"})
