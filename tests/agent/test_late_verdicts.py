import time
from concurrent.futures import Future

import numpy as np
import pytest

import groundmem as gm
from groundmem.progress import Progress, tracker
from groundmem.verifiers.place import PlaceVerifier
from groundmem.workers import in_background
from tests.stage import Stage, robot

BOWL = {"bowl": gm.Target(pixel=(180, 150), radius=25)}
YES = gm.Verdict("achieved", "it is there")


class Promises:
    """Answers with futures that the test fulfils."""

    def __init__(self):
        self.asked = []

    def judge(self, attempt):
        self.asked.append(Future())
        return self.asked[-1]


def started(verifier, task="put the block in the bowl", **options):
    calls = []

    def policy(observation):
        calls.append(observation)
        return {"actions": np.ones((3, 4))}

    agent = gm.Agent(policy, robot(), verify={"place": verifier}, **options)
    agent.reset(task, BOWL)
    return agent, calls


def until_verifying(agent):
    for step in Stage().pick().put().steps:
        agent.infer(step)
        if agent.verifying:
            return step
    raise AssertionError("no verdict was asked for")


@pytest.mark.parametrize("seconds", [0.1, 3, 8])
def test_a_late_verdict_counts_although_the_robot_has_gone_on(seconds):
    slow, stage = Promises(), Stage().pick().put().pick().put().pick().put().wait(250)
    agent, _ = started(slow, "put three blocks in the bowl", shadow=True)
    waited = 0
    for step in stage.steps:
        agent.observe(step)
        waited += agent.verifying
        if waited >= 10 * seconds:
            slow.asked[-1].set_result(YES)
            waited = 0
    assert (agent.done, len(slow.asked)) == (True, 3)
    assert [event.verdict for event in agent.events] == ["achieved"] * 6


def test_the_arm_is_held_and_no_time_out_runs_until_the_verdicts_own_in_real_seconds(monkeypatch):
    agent, calls = started(slow := Promises())
    step, asked = until_verifying(agent), len(calls)
    for _ in range(900):
        assert np.allclose(agent.infer(step)["actions"][0, :3], step["hand"])
    assert (agent.verifying, agent.stuck, len(calls), agent.faults) == (True, False, asked, [])
    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 31)
    agent.infer(step)
    assert not agent.verifying and not agent.stuck and "within 30 s" in agent.faults[0]
    for _ in range(60):
        agent.infer(step)
    assert (agent.stuck, len(slow.asked)) == (True, 1)


def test_an_agent_that_waits_spends_no_step_on_holding_until_the_plan_is_done(monkeypatch):
    monkeypatch.setattr(tracker, "MAX_WAIT", 0.001)  # That limit is for a real arm.

    class Late:
        def judge(self, attempt):
            return in_background(lambda: time.sleep(0.05) or YES)

    agent, calls = started(Late(), "put two blocks in the bowl", wait=True)
    steps = Stage().pick().put().pick().put().steps
    states = [(agent.infer(step), agent.verifying, agent.done)[1:] for step in steps]
    assert agent.done and states.count((False, False)) == len(calls) and (True, False) not in states


def test_an_unknown_may_ask_to_be_asked_again():
    agent, _ = started(slow := Promises())
    step = until_verifying(agent)
    slow.asked[0].set_result(gm.Verdict("unknown", "hidden", ask_again=True))
    agent.infer(step)
    slow.asked[1].set_result(YES)
    assert [event.verdict for event in agent.wait()] == ["achieved"]


def test_a_replay_waits_and_agrees_with_a_prompt_verifier():
    class Threaded:
        def judge(self, attempt):
            verdict = PlaceVerifier().judge(attempt)
            return verdict if verdict.outcome == "unknown" else in_background(lambda: verdict)

    profile, stage = robot(), Stage().pick().put(lands=(130, 190)).pick().put().pick()
    frames = [profile.frame(step, index / 10, index) for index, step in enumerate(stage.steps)]
    plan = gm.parse_instruction("put two blocks in the bowl")
    late, prompt = (Progress(plan, profile, BOWL, v).replay(frames) for v in ({"place": Threaded()}, {}))
    assert late == prompt and len(late) == 5


class Raises:
    def judge(self, attempt):
        raise ConnectionError("the server is down")


class RaisesLater:
    def judge(self, attempt):
        return in_background(lambda: Raises().judge(attempt))


class AnswersNonsense:
    def judge(self, attempt):
        return True


@pytest.mark.parametrize("broken", [Raises, RaisesLater, AnswersNonsense])
def test_a_broken_verifier_has_answered_unknown_with_a_fault(broken):
    agent, _ = started(broken(), memory=":memory:")
    for step in Stage().pick().put().steps:
        agent.infer(step)
        agent.wait()
    agent.end().result()
    assert agent.memory.get(agent.finish()).success is None
    assert agent.events[-1].verdict == "unknown" and len(agent.faults) == 1


def test_an_episode_that_ends_while_a_verdict_is_pending_is_stored_with_it(tmp_path):
    agent, _ = started(slow := Promises(), memory=tmp_path / "store")
    until_verifying(agent)
    assert agent.finish() is None
    agent.reset("put the block in the bowl")
    slow.asked[0].set_result(YES)
    agent.close()
    with gm.Memory(tmp_path / "store") as memory:
        assert [entry.success for entry in memory] == [True]


def test_closing_on_a_verdict_that_never_comes_stores_an_unknown(tmp_path):
    agent, _ = started(Promises(), memory=tmp_path / "store")
    until_verifying(agent)
    agent.close(wait=0)
    with gm.Memory(tmp_path / "store") as memory:
        assert [entry.success for entry in memory] == [None]


def test_a_saved_episode_asks_for_its_pending_verdict_again(tmp_path):
    first, _ = started(Promises())
    step = until_verifying(first)
    first.infer(step)
    first.save(tmp_path / "episode")
    second, _ = started(slow := Promises())
    second.resume(tmp_path / "episode")
    second.infer(step)
    slow.asked[0].set_result(YES)
    second.wait()
    assert second.done


def test_a_persons_word_replaces_a_pending_verdict():
    agent, _ = started(slow := Promises())
    until_verifying(agent)
    agent.confirm(False)
    assert (agent.verifying, agent.pointer, slow.asked[0].cancelled()) == (False, 0, True)
