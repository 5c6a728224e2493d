"""What survives a lost connection: the client's count, and the frames that the policy keeps."""

import numpy as np
import pytest

import groundmem as gm
from groundmem.adapters import ProxyClient
from groundmem.serve import rejoining, upstream
from tests.serve.peers import ACTIONS, PATIENCE, TASK, carry, droid, until

FIRST, SECOND = "pick up the first block", "pick up the second block"


def warned(logged, words):
    return any(words in fields["message"] for fields in logged("warning"))


@pytest.mark.parametrize(
    "messages",
    [
        [droid(episode_id=2)],
        [droid(episode_id=1, prompt="put two blocks in the box")],
        [{"reset": True}, droid(episode_id=1)],
        [droid()],
    ],
    ids=["other id", "other task", "reset", "no id"],
)
def test_only_the_same_episode_is_continued(rig, messages):
    ends = rig()
    client = ends.client()
    client.actions(droid(episode_id=1), *carry(episode_id=1))
    client.close()
    ends.client().actions(*messages)
    assert ends.server.subgoals[-1] == FIRST


def test_two_connected_clients_with_one_id_are_counted_apart(rig):
    ends = rig()
    first, second = ends.client(), ends.client()
    first.actions(droid(episode_id=0), *carry(episode_id=0))
    second.actions(droid(episode_id=0))
    first.actions(droid(episode_id=0))
    assert ends.server.subgoals[-2:] == [FIRST, SECOND]


def test_an_episode_that_nobody_claims_is_stored_and_a_late_return_is_reported(rig, logged):
    ends = rig(rejoin=0.1, door={"memory": ":memory:"})
    client = ends.client()
    client.actions(droid(episode_id=1), *carry(episode_id=1))
    client.close()
    (end,) = until(lambda: logged("episode_end"))
    assert (end["cause"], end["pointer"], bool(end["stored"])) == ("disconnect", 2, True)
    ends.client().actions(droid(episode_id=1))
    assert ends.server.subgoals[-1] == FIRST and warned(logged, "episode_id came back")


def test_episodes_that_follow_one_another_do_not_pile_up_and_are_all_stored(rig, logged, monkeypatch):
    monkeypatch.setattr(rejoining, "MAX_LATER_BYTES", 10_000)
    ends = rig(rejoin=10 * PATIENCE, door={"memory": ":memory:"})
    client = ends.client()
    for number in range(12):
        client.actions(droid(episode_id=number), *carry(episode_id=number))
    until(lambda: len(logged("episode_end")) >= 6)
    client.actions(droid(episode_id=10))
    assert ends.server.subgoals[-1] == SECOND
    ends.proxy.close()
    assert [(end["pointer"], bool(end["stored"])) for end in logged("episode_end")] == [(2, True)] * 12


def test_episodes_that_ran_side_by_side_wait_however_much_they_hold(rig, logged, monkeypatch):
    monkeypatch.setattr(rejoining, "MAX_LATER_BYTES", 0)
    ends = rig(rejoin=PATIENCE)
    client = ends.client()
    for step in [droid(), *carry()]:
        client.actions(*({**step, "episode_id": number} for number in range(6)))
        ends.proxy.service.episodes.expire()
    client.actions(*(droid(episode_id=number) for number in range(6)))
    assert ends.server.subgoals[-6:] == [SECOND] * 6 and not logged("episode_end")


def test_a_finished_environment_is_stored_at_once_and_stays_held_while_others_run(rig, logged):
    client = rig(rejoin=PATIENCE).client()
    client.actions(droid(episode_id=1), *carry(episode_id=1) * 2)
    assert client.actions(droid(episode_id=2)).all()
    assert [end["done"] for end in until(lambda: logged("episode_end"))] == [True]
    assert not client.actions(droid(episode_id=1))[:, :7].any()


def test_proxy_clients_that_share_a_connection_keep_their_own_steps_and_outcomes(rig, logged):
    connection = rig().client()
    busy, idle = ProxyClient(connection), ProxyClient(connection)
    busy.infer(droid(episode_id="busy"))
    idle.infer(droid(episode_id="idle"))
    for step in carry(episode_id="busy"):
        for _ in range(8):
            busy.observe(step)
    busy.infer(droid(episode_id="busy"))
    idle.finish(False)
    busy.finish(True)
    until(lambda: len(logged("episode_end")) == 2)
    assert [(end["reported"], end["pointer"]) for end in logged("episode_end")] == [(False, 0), (True, 2)]


def test_prompts_that_take_turns_without_an_id_give_a_warning(rig, logged):
    rig().client().actions(*[droid(), droid(prompt="put the cup in the box")] * 2)
    assert warned(logged, "give each an episode_id")


def test_observations_that_stay_unreadable_end_in_an_error(rig):
    client = rig().client()
    client.actions(droid(), *[{"prompt": TASK}] * 3)
    client.send({"prompt": TASK})
    assert "reads the gripper from" in client.error()


def buffered(count):
    images = np.zeros((count, 1, 8, 8, 3), np.uint8)
    buffer = {"add_buffer": True, "images": images, "state": np.zeros((count, 8))}
    return [buffer, {"observation/state": np.zeros(8), "prompt": TASK}]


def listed(count):
    return [{"gripper_state_list": [np.zeros(2)] * count, "task_goal": [TASK]}]


def frames_since_reset(messages):
    last_reset = max(number for number, message in enumerate(messages) if "reset" in message)
    return [len(one.get("images", one.get("gripper_state_list", ()))) for one in messages[last_reset:]]


@pytest.mark.parametrize(
    ("kind", "steps"), [("openpi", buffered), ("openpi", listed), ("robomme-http", listed)]
)
def test_a_policy_gets_its_frames_again_after_a_lost_connection(rig, kind, steps):
    ends = rig(kind, "robomme", reconnect=PATIENCE)
    client = ends.client()
    for count in (7, 100):
        client.reset()
        client.actions(*steps(count))
    policy = ends.server.policy

    def die_once(observation):
        ends.server.policy = policy
        raise ConnectionAbortedError

    ends.server.policy = die_once
    assert np.array_equal(client.actions(*steps(16)), ACTIONS)
    assert [count for count in frames_since_reset(ends.server.heard) if count] == [100, 16]


def test_frames_that_are_too_many_to_send_again_are_an_error(rig, monkeypatch):
    monkeypatch.setattr(upstream, "MAX_HISTORY_BYTES", 1000)
    ends = rig(robot=gm.load_robot("robomme"))
    client = ends.client()
    client.reset()
    client.actions(*buffered(100))
    ends.server.stop()
    ends.server.start()
    client.send(buffered(1)[0])
    assert "too many to send again" in client.error()
