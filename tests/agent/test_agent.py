import numpy as np
import pytest
from msgspec.structs import replace

import groundmem as gm
from groundmem.robot import Prompt
from tests.stage import Stage, robot

TASK = "put two blocks in the bowl"
BOWL = {"bowl": gm.Target(pixel=(180, 150), radius=25)}


class Policy:
    def __init__(self):
        self.prompts = []

    def infer(self, observation):
        self.prompts.append(observation.get("prompt"))
        return {"actions": np.full((5, 4), 0.9, np.float32)}


@pytest.fixture(scope="module")
def steps():
    """A miss, a success, a misplacement and a success."""
    return Stage().pick(miss=True).pick().put((172, 146)).pick().put((110, 200)).pick().put((188, 154)).steps


def started(profile=None, targets=BOWL, **options):
    agent = gm.Agent(Policy(), profile or robot(), **options)
    agent.reset(TASK, targets)
    return agent


def run(agent, steps):
    return [agent.infer(step) for step in steps][-1]


def test_the_policy_is_told_each_subgoal_and_the_arm_then_holds(steps):
    agent = started()
    reply = run(agent, steps)
    told = [
        prompt.removeprefix(f"{TASK}. Current subgoal: ") for prompt in dict.fromkeys(agent.policy.prompts)
    ]
    assert told == ["pick up the first block", "put it into the bowl", "pick up the second block"]
    assert (agent.done, agent.subgoal, reply["actions"].shape) == (True, None, (5, 4))
    moved = agent.infer({**steps[-1], "hand": np.zeros(3)})
    assert np.array_equal(moved["actions"], reply["actions"])
    assert "prompt" not in steps[0]


@pytest.mark.parametrize(("width", "command"), [(1.0, 1), (0.5, 0)])
def test_holding_keeps_the_pose_and_the_grip(width, command):
    actions = started().hold({"width": width, "hand": [0.1, 0.2, 0.3]})["actions"]
    assert np.allclose(actions, [[0.1, 0.2, 0.3, command]] * 3)


def test_a_velocity_is_held_at_zero():
    actions = gm.Agent(Policy(), "droid").hold({"observation/gripper_position": 0.8})["actions"]
    assert np.array_equal(actions, [[0] * 7 + [1]] * 10)


JOINTS, HAND = [0.1, 0.2, 0.3, -1.5, 0.5, 1.6, 0.7], [0.0, 0.1, 0.2, 3.1, 0.0, -0.7]
CHALLENGE = {"joint_state_list": [JOINTS], "eef_state_list": [HAND], "gripper_state_list": [[0.04, 0.04]]}


@pytest.mark.parametrize(
    ("preset", "observation", "last", "held"),
    [
        ("robomme", CHALLENGE, [9] * 7 + [1], [*JOINTS, 1]),
        ("robomme", CHALLENGE, [9] * 6 + [1], [*HAND, 1]),
        ("robomme", {"observation/state": [*JOINTS, 0.018]}, [9] * 7 + [-1], [*JOINTS, -1]),
        ("robomme", {"observation/state": [*JOINTS, 0.018]}, [9] * 6 + [-1], [9] * 6 + [-1]),
        ("robomme", {"state": [*JOINTS, 0.04]}, [9] * 7 + [1], [*JOINTS, 1]),
        ("robomme", {"gripper_width": np.nan, "joint_state": JOINTS}, [np.nan] * 8, [*JOINTS, -1]),
        ("droid", {"observation/gripper_position": 0.2}, [9] * 7 + [1], [0] * 7 + [1]),  # On a wide box.
        ("droid", {"observation/gripper_position": 0.0}, [9] * 7 + [0], [0] * 8),
        ("libero", {"observation/state": [*HAND, 0.036, -0.036]}, [9] * 6 + [1], [0] * 6 + [1]),
        ("aloha", {"state": [*HAND, 0.3, *HAND, 1]}, [9] * 6 + [0] + [9] * 6 + [1], [*HAND, 0, *HAND, 1]),
        ("so101", {"observation.state": [1, 2, 3, 4, 5, 10]}, [9] * 5 + [1], [1, 2, 3, 4, 5, 1]),
    ],
)
def test_each_preset_holds_in_the_terms_of_the_last_reply(preset, observation, last, held):
    agent = gm.Agent(lambda _: {"actions": np.array([last] * 2)}, preset)
    agent.reset(TASK)
    agent.infer(observation)
    assert np.allclose(agent.hold(observation)["actions"], [held] * 2)


def test_after_a_take_over_the_arm_is_held_where_the_person_left_it():
    agent = started()
    agent.hold({"width": 1, "hand": [0.1, 0.2, 0.3]})
    agent.take_over()
    assert np.allclose(agent.hold({"width": 1, "hand": [0.4, 0.5, 0.6]})["actions"][0], [0.4, 0.5, 0.6, 1])


def test_an_arm_that_was_led_between_two_calls_is_not_sent_back():
    agent = started(robot(max_rejections=1))
    run(agent, Stage().pick(miss=True).steps)
    agent.paused = True
    agent.take_over()
    agent.infer({"width": 1, "hand": [0.1, 0.2, 0.3]})
    agent.paused = False
    assert agent.stuck
    assert np.allclose(agent.infer({"width": 1, "hand": [0.4, 0.5, 0.6]})["actions"][0], [0.4, 0.5, 0.6, 1])


@pytest.mark.parametrize("signals", [{}, {"position": ()}])
def test_a_paused_arm_that_droops_does_not_walk_down(signals):
    agent, hand = started(replace(robot(), signals=replace(robot().signals, **signals))), [0.1, 0.2, 0.3]
    agent.paused = True
    for _ in range(5):
        hand = agent.infer({"width": 1, "hand": hand})["actions"][0, :3] - [0, 0, 0.02]
    assert hand[2] == pytest.approx(0.28)


@pytest.mark.parametrize("word", [gm.Agent.take_back, lambda agent: setattr(agent, "paused", True)])
def test_no_part_of_a_reply_is_run_if_a_person_stepped_in_while_it_was_made(word):
    agent, step = started(), Stage().steps[0]
    agent.observe(step)
    agent.confirm()
    agent.policy = lambda _: word(agent) or {"actions": np.zeros((5, 4))}
    assert np.allclose(agent.infer(step)["actions"], [[*step["hand"], 1]] * 5)


def test_a_verdict_that_is_taken_back_counts_once_in_any_store_that_gets_the_trace(memory):
    agent = started(memory=memory, verify="attempts")
    run(agent, Stage().pick().put().steps)
    agent.take_back()
    agent.confirm()
    id = agent.finish()
    with gm.Memory(":memory:") as other:
        other.add(id=id, state=[0], trace=memory.trace(id), tags=memory.get(id).tags)
        for store in (memory, other):
            (fact,) = store.facts(kind="place", min_count=1)
            assert (fact.count, [one.verdict for one in store.attempts(kind="place")]) == (1, ["failed"])
            assert store.outcomes([id])[id][1] == ["achieved", "failed", "unknown", "achieved"]


def test_stuck_holds_the_arm_but_keeps_listening():
    stage, agent = Stage().pick(miss=True).pick(miss=True), started(robot(max_rejections=2))
    run(agent, stage.steps)
    asked, seen = len(agent.policy.prompts), len(stage.steps)
    agent.infer(stage.steps[-1])
    assert (agent.stuck, len(agent.policy.prompts)) == (True, asked)
    run(agent, stage.pick().steps[seen:])
    assert (agent.stuck, agent.pointer) == (False, 1)


def test_a_placement_that_cannot_be_judged_waits_for_a_person():
    agent = started(targets=None)
    run(agent, Stage().pick().put().wait(60).steps)
    assert (agent.stuck, agent.pointer) == (True, 1)
    assert "no such target" in agent.faults[0]
    agent.confirm()
    assert (agent.stuck, agent.pointer, agent.events[-1].source) == (False, 2, "person")


def test_advancing_anyway_is_marked_and_teaches_nothing():
    agent = started(robot(on_stuck="advance"), targets=None, memory=":memory:")
    run(agent, Stage().pick().put().wait(60).pick().put().wait(60).steps)
    assert agent.done
    assert [event.unverified for event in agent.events] == [False, True, False, True]
    assert agent.memory.get(agent.finish()).success is None


def test_doing_nothing_times_out():
    agent = started(robot(timeout=1, max_rejections=2))
    run(agent, Stage().wait(40).steps)
    assert [(event.frame, event.stuck) for event in agent.events] == [(10, False), (20, True)]


def test_shadow_changes_nothing(steps):
    agent = started(shadow=True)
    run(agent, steps)
    assert agent.done
    assert agent.policy.prompts == [None] * len(steps)


def test_repeat_mode_sends_the_trained_prompt_and_holds_at_the_count(steps):
    agent = gm.Agent(Policy(), replace(robot(), prompt=Prompt(mode="repeat")))
    agent.reset("Put the block in the bowl.", BOWL, times=2)
    run(agent, steps)
    assert set(agent.policy.prompts) == {"Put the block in the bowl."}
    assert agent.done
    assert len(agent.policy.prompts) < len(steps)


def test_the_vocabulary_is_checked_before_the_arm_moves():
    known = ("pick up the first block", "put it into the bowl")
    agent = gm.Agent(Policy(), replace(robot(), prompt=Prompt(template="{subgoal}", vocabulary=known)))
    agent.reset("put one block in the bowl")
    with pytest.raises(gm.Error, match="not trained on 'pick up the second block'"):
        agent.reset(TASK)


def test_a_template_with_an_unknown_field_is_refused():
    with pytest.raises(gm.Error, match="template"):
        gm.Agent(Policy(), replace(robot(), prompt=Prompt(template="{subgoal} {goal}")))


def test_without_a_reset_the_observation_gives_the_instruction(steps):
    agent = gm.Agent(lambda observation: observation["prompt"], robot())
    assert agent.infer({**steps[0], "prompt": TASK.encode()}).endswith("pick up the first block")


@pytest.mark.parametrize("dated", [True, False])
def test_a_step_given_twice_counts_once(steps, dated):
    plain, twice = started(), started()
    run(plain, steps)
    for index, step in enumerate(steps):
        time = 1.7e9 + index / 10 if dated else None
        twice.observe(step, time)
        if index % 4 == 0:
            twice.infer(dict(step), time)
    assert [(e.frame, e.verdict) for e in twice.events] == [(e.frame, e.verdict) for e in plain.events]


@pytest.mark.parametrize("noise", [0, 0.002])
@pytest.mark.parametrize("run_of_each", [1, 3, 5])
def test_undated_calls_are_as_far_apart_as_the_chunks_show(run_of_each, noise):
    steps, random = Stage().pick().put().wait(20).steps, np.random.default_rng(0)
    path = np.array([[number / 200, *step["hand"][1:], step["width"]] for number, step in enumerate(steps)])

    def policy(heard):
        return {"actions": path[heard["row"] :][:8] + random.normal(0, noise, (8, 4))}

    agent, dates = gm.Agent(policy, replace(robot(), stride=5)), []
    agent.reset(gm.Plan("wipe it", (gm.Subgoal("other", "wipe it"),)))
    for row in range(0, len(steps) - 8, run_of_each):
        agent.infer({**steps[row], "row": row})
        dates.append(agent.monitor.progress.latest.index)
    assert set(np.diff(dates)[6:]) == {run_of_each}


def test_calls_alone_are_a_stride_apart(steps):
    agent = started(replace(robot(), stride=2))
    run(agent, steps[::2])
    assert agent.done
    assert agent.events[-1].frame > len(steps) - 12


@pytest.mark.parametrize("time", [4.0, float("nan"), "noon"])
def test_bad_time_is_refused(steps, time):
    agent = started()
    agent.observe(steps[0], 5.0)
    with pytest.raises(gm.Error, match="time"):
        agent.observe(steps[1], time)


@pytest.mark.parametrize("camera", ["front", "wrist"])
@pytest.mark.parametrize("resumed", [False, True])
def test_an_image_of_another_size_counts_as_missing(steps, camera, resumed, tmp_path):
    resized, blind = started(), started()
    run(resized, steps[:40])
    if resumed:
        resized.save(tmp_path / "episode")
        resized.resume(tmp_path / "episode")
    run(resized, [{**step, camera: step[camera][::2, ::2]} for step in steps[40:70]])
    run(blind, steps[:40] + [{**step, camera: None} for step in steps[40:70]])
    assert resized.events == blind.events
    assert f"The {camera} image changed" in resized.faults[-1]


@pytest.mark.parametrize("image", ["front.png", b"JFIF", [[1, 2], [3]]])
def test_what_is_no_image_is_refused_at_once_and_spoils_nothing(steps, image):
    agent = started()
    with pytest.raises(gm.Error, match="image"):
        agent.observe({**steps[0], "front": image})
    run(agent, steps[:45])
    assert [event.verdict for event in agent.events] == ["failed", "achieved"]


def test_a_gripper_reading_that_is_no_number_is_reported(steps):
    agent = started()
    agent.observe({**steps[0], "width": np.nan})
    assert "not a number" in agent.faults[0]


def test_a_target_of_numpy_numbers_can_be_saved(tmp_path):
    started(targets={"bowl": gm.Target(position=np.ones(3), radius=np.float32(1))}).save(tmp_path / "episode")
    agent = gm.Agent(Policy(), robot())
    agent.resume(tmp_path / "episode")
    assert agent.subgoal == "pick up the first block"


def test_resuming_at_any_step_gives_the_same_verdicts(steps, tmp_path):
    whole, agent = started(), started(targets={"bowl": Stage().picture()})
    run(whole, steps)
    for start in range(0, len(steps), 13):
        run(agent, steps[start : start + 13])
        agent.save(tmp_path / "episode")
        agent = gm.Agent(Policy(), robot())
        agent.resume(tmp_path / "episode")
    assert [(e.frame, e.verdict) for e in agent.events] == [(e.frame, e.verdict) for e in whole.events]


@pytest.mark.parametrize("content", [b"", b"\x81\xa7version\x09", b"not an episode"])
def test_a_bad_saved_episode_is_named(tmp_path, content):
    (tmp_path / "saved").write_bytes(content)
    with pytest.raises(gm.Error, match="saved"):
        started().resume(tmp_path / "saved")


def test_reset_leaves_nothing(steps):
    used, fresh = started(), started()
    run(used, Stage(bowl=(60, 60)).pick().steps)
    used.reset(TASK, BOWL)
    run(used, steps), run(fresh, steps)
    assert used.events == fresh.events


def test_episodes_are_stored_with_their_verdicts_and_recalled(steps, tmp_path):
    with started(memory=tmp_path / "robot.mem") as agent:
        run(agent, steps)
        first = agent.finish()
        assert agent.finish(success=False) == first
        agent.reset(TASK, BOWL)
        run(agent, steps[:55])
        assert [candidate.id for candidate in agent.recalled.chosen] == [first]
        second = agent.finish()
    with gm.Memory(tmp_path / "robot.mem") as memory:
        assert [(memory.get(i).success, memory.get(i).source) for i in (first, second)] == [
            (True, "verifier"),
            (False, "verifier"),
        ]
        assert memory.cards(episode=second)[0].success is False
        evidence = memory.trace(first)["events"][1]["evidence"]
        assert {f"wrist-{frame}" for frame in evidence} <= set(memory.images(first))


def test_an_interrupted_episode_is_unknown_and_the_environment_has_the_last_word(steps):
    agent = started(memory=":memory:")
    run(agent, steps[:70])
    agent.reset(TASK, BOWL)
    run(agent, steps)
    agent.finish(success=False)
    assert {(e.success, e.source) for e in agent.memory.entries()} == {
        (None, "verifier"),
        (False, "environment"),
    }


def test_the_policy_runs_on_when_the_store_fails(steps):
    agent = started(memory=":memory:")
    agent.memory.close()
    run(agent, steps)
    assert (agent.done, agent.finish()) == (True, None)
    assert [fault.split(":")[0] for fault in agent.faults] == [
        "Running without recall",
        "The episode was not stored",
    ]
