"""What the proxy promises in every protocol of the registry."""

import gc
import threading
import time
import weakref
from concurrent.futures import Future
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

import groundmem as gm
from groundmem.models import wire
from groundmem.serve.settings import PROTOCOLS
from groundmem.verifiers import Verdict
from tests.serve.peers import PATIENCE, TASK, carry, droid, until

pytestmark = pytest.mark.parametrize("kind", PROTOCOLS)

FIRST, PUT, SECOND = "pick up the first block", "put it into the bowl", "pick up the second block"
GARBAGE = [b"", b"\xc1garbage", b"\x93\x01\x02\x03", b"\x91" * 5000, wire.pack(droid())[:-9]]
QUICK = gm.load_robot(
    "droid", gripper={"persistence": 0}, rules={"settle": 0.01, "recheck": 0.01}, prompt={"mode": "subgoal"}
)
"""Counts a closing of two observations, however often the protocol's clients send one."""


def numbers(server):
    return [observation.get("number") for observation in server.observations]


def test_the_policy_is_told_each_subgoal_and_the_arm_then_holds(rig, kind):
    ends = rig(kind, QUICK, protocol=kind)
    client = ends.client()
    moving, held = client.actions(droid()), client.actions(*carry() * 2)
    assert [subgoal for subgoal, _ in groupby(ends.server.subgoals)] == [FIRST, PUT, SECOND, PUT]
    assert (held.shape, held.dtype) == (moving.shape, moving.dtype)
    assert moving.all() and not held[..., :7].any()


def test_a_reset_stores_the_episode_and_ends_the_hold(rig, logged, kind, tmp_path):
    ends = rig(kind, QUICK, door={"memory": tmp_path / "robot.mem"})
    client = ends.client()
    client.actions(droid(), *carry() * 2)
    client.reset()
    assert client.actions(droid()).all() and ends.server.subgoals[-1] == FIRST
    ends.proxy.close()
    with gm.Memory(tmp_path / "robot.mem") as memory:
        assert sorted((entry.success for entry in memory), key=bool) == [None, True]


def test_an_ended_episode_is_freed_without_a_collection(rig, cleanup, kind, tmp_path, monkeypatch):
    agents, reset = [], gm.Agent.reset
    monkeypatch.setattr(gm.Agent, "reset", lambda *a, **k: (agents.append(weakref.ref(a[0])), reset(*a, **k)))
    client = rig(kind, QUICK, door={"memory": tmp_path / "robot.mem"}).client()
    gc.disable()
    cleanup.callback(gc.enable)
    for _ in range(4):
        client.actions(droid(), *carry())
        client.reset()
    assert len(agents) == 4
    until(lambda: agents[0]() is agents[1]() is None)


@pytest.mark.parametrize("settings", [{"shadow": True}, {}], ids=["shadow", "no plan"])
def test_passing_through_changes_no_byte(rig, logged, kind, settings):
    ends, sent = rig(kind, QUICK, **settings), []
    client, prompt = ends.client(), TASK if settings else "hum a tune"
    ends.server.raw.clear()
    send, client.send_raw = client.send_raw, lambda data: (sent.append(data), send(data))
    assert all(client.actions(step).all() for step in [droid(prompt=prompt), *carry(prompt=prompt) * 3])
    assert ends.server.raw == sent
    assert [fields["pointer"] for fields in logged("verdict")] == ([1, 2, 3, 4] if settings else [])


def test_environments_that_take_turns_are_counted_apart(rig, logged, kind):
    ends = rig(kind, QUICK)
    client = ends.client()
    for busy in [droid(episode_id="busy"), *carry(episode_id="busy")]:
        client.actions(busy, droid(episode_id="idle"))
    assert ends.server.subgoals[-2:] == [SECOND, FIRST]
    ends.proxy.close()
    assert sorted(end["pointer"] for end in logged("episode_end")) == [0, 2]


def test_a_client_that_comes_back_with_its_episode_id_keeps_its_count(rig, kind):
    ends = rig(kind, QUICK, rejoin=PATIENCE)
    client = ends.client()
    client.actions(droid(episode_id=7), *carry(episode_id=7))
    client.close()
    ends.client().actions(droid(away=0.3, episode_id=7))
    assert ends.server.subgoals[-1] == SECOND


@pytest.mark.parametrize(
    "glitch",
    [
        {"observation/wrist_image_left": np.zeros((0, 0, 3), np.uint8)},
        {"observation/exterior_image_1_left": np.zeros((8, 8, 7), np.uint8)},
        {"observation/gripper_position": np.zeros(0)},
    ],
    ids=["empty image", "no image", "no reading"],
)
def test_one_bad_observation_costs_neither_the_connection_nor_the_count(rig, kind, glitch):
    ends = rig(kind, QUICK)
    client = ends.client()
    assert client.actions(droid(), *carry(), droid(away=0.3, **glitch)).all()
    assert ends.server.subgoals[-1] == SECOND
    assert not client.actions(*carry(), droid(away=0.3, **glitch))[..., :7].any()


def test_a_verdict_that_is_pending_at_a_reset_still_labels_the_episode(rig, logged, kind, tmp_path):
    class Slow:
        verdict = Future()

        def judge(self, attempt):
            return self.verdict

    verify = {"grasp": Slow()}
    ends = rig(kind, QUICK, verify=verify, instruction="pick up the block", door={"memory": tmp_path / "m"})
    client = ends.client()
    client.actions(droid())
    until(lambda: not client.actions(droid(0.6, 0.3))[..., :7].any())
    client.reset()
    assert client.actions(droid()).all() and not logged("episode_end")
    Slow.verdict.set_result(Verdict("achieved", "it was seen"))
    (end,) = until(lambda: logged("episode_end"))
    with gm.Memory(tmp_path / "m") as memory:
        assert memory.get(end["stored"]).success is True


def test_past_the_deadline_the_arm_holds_and_the_late_reply_is_dropped(rig, slow, kind):
    ends = rig(kind, policy=slow, deadline=0.3)
    client = ends.client()
    until(lambda: "error" not in client.infer(droid()) and client.actions(droid(number=5)).all())
    until(lambda: not client.actions(droid(number=1))[..., :7].any() and 1 in numbers(ends.server))
    assert not client.actions(droid(number=2))[..., :7].any()
    slow.release()
    for number in range(10, 200):
        if (actions := client.actions(droid(number=number)))[..., :7].any():
            break
    assert (actions == number).all() and 2 not in numbers(ends.server)


def test_a_client_that_waits_for_the_policy_holds_up_no_other(rig, slow, kind):
    ends = rig(kind, QUICK, policy=slow)
    finished, waiting = ends.client(), ends.client()
    finished.actions(droid(), *carry() * 2)
    if kind == "robomme-http":  # A host is one client.
        waiting.close()
        waiting.socket.source_address = "127.0.0.2", 0
    waiting.send(droid(number=1))
    until(lambda: 1 in numbers(ends.server))
    assert not finished.actions(droid(away=0.3))[..., :7].any()


def test_the_count_survives_a_server_that_dies_and_returns(rig, logged, kind):
    ends = rig(kind, QUICK, reconnect=PATIENCE)
    client = ends.client()
    client.reset()
    client.actions(droid())
    before_observations = ends.server.raw[:-1]
    client.actions(*carry())
    ends.server.stop()
    ends.server.raw.clear()
    threading.Timer(0.3, ends.server.start).start()
    assert client.actions(droid(away=0.3)).all()
    assert ends.server.raw[:-1] == ([] if kind == "groot" else before_observations)
    assert ends.server.subgoals == [SECOND] and logged("upstream_lost")


def test_a_server_that_stays_down_is_reported(rig, kind):
    ends = rig(kind, reconnect=0)
    client = ends.client()
    ends.server.stop()
    client.send(droid())
    assert f"Cannot reach the policy server at {ends.server.url}" in client.error()
    ends.server.start()
    assert (ends.client() if kind == "openpi" else client).actions(droid()).all()


def test_the_proxy_may_start_before_the_server(rig, kind):
    ends = rig(kind, up=False, reconnect=PATIENCE)
    threading.Timer(0.3, ends.server.start).start()
    assert ends.client().actions(droid()).all()


def test_the_servers_own_error_comes_as_it_was_sent(rig, kind):
    client = rig(kind, policy=lambda observation: int(observation["prompt"])).client()
    client.send(droid())
    error = client.error()
    assert "invalid literal" in error and "groundmem" not in error


def test_garbage_and_wrong_observations_are_refused(rig, kind):
    ends = rig(kind)
    bystander = ends.client()
    for garbage in GARBAGE:
        client = ends.client()
        client.send_raw(garbage)
        assert "The message" in (error := client.error()) or "A message" in error or "empty" in error
    client = ends.client()
    client.send({"prompt": TASK, "joints": np.zeros(7)})
    assert "but these keys came: " in client.error()
    assert bystander.actions(droid()).all()
    assert len(ends.server.subgoals) == 1


def test_the_proxys_key_is_checked_and_stays_with_it(rig, kind):
    ends = rig(kind, door={"api_key": "secret"})
    for wrong in (None, "guess"):
        try:
            client = ends.client(key=wrong)
            client.send(droid())
            refusal = client.error()
        except InvalidStatus as error:
            refusal = str(error)
        assert "401" in refusal or "Unauthorized" in refusal
    assert ends.client(key="secret").actions(droid()).all()
    assert ends.server.keys == [None]


@pytest.mark.parametrize("ours", [None, "ours"])
def test_the_server_gets_its_key(rig, kind, ours):
    ends = rig(kind, upstream_api_key=ours)
    ends.client(key="theirs").actions(droid())
    assert [key.removeprefix("Api-Key ") for key in ends.server.keys] == [ours or "theirs"]


def test_other_machines_are_kept_out_unless_asked_for(rig, kind):
    with pytest.raises(gm.Error, match="Give --api-key, or --no-auth"):
        rig(kind, up=False, door={"host": "0.0.0.0"})


@pytest.mark.parametrize("planned", [True, False])
def test_a_planner_that_takes_time_ends_in_its_plan_or_in_passing_through(rig, kind, planned):
    def plan(instruction, image, vocabulary):
        time.sleep(0.1)
        if not planned:
            raise gm.Error("There is no plan for that.")
        return gm.Plan(instruction, (gm.Subgoal("grasp", "pick up the towel"),))

    ends = rig(kind, agent={"planner": SimpleNamespace(plan=plan)})
    client = ends.client()
    until(lambda: client.actions(droid(prompt="hum a tune")).all())
    assert ends.server.subgoals == ["pick up the towel" if planned else "hum a tune"]
