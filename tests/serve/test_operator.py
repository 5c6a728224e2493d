"""The console's actions, as a program sends them to a proxy."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
import requests

import groundmem as gm
from groundmem.web.console import Console
from tests.serve.conftest import PEERS
from tests.serve.peers import ACTIONS, PATIENCE, carry, droid, until
from tests.stage import Stage, robot


@pytest.fixture
def operated(rig, cleanup):
    def build(*kind, **settings):
        ends = rig(*kind, **settings)
        console = cleanup.enter_context(Console(ends.proxy.service.agents))
        ends.proxy.service.is_watched = console.is_watched
        address, _, token = console.url.partition("?token=")

        def act(action, **seen):
            return requests.post(f"{address}robots/127.0.0.1/{action}", params={"token": token, **seen})

        ends.act, ends.robots = act, lambda: requests.get(f"{address}robots?token={token}").json()
        return ends

    return build


def moves(actions):
    return np.asarray(actions)[..., :7].any()


@pytest.mark.parametrize("kind", PEERS)
def test_a_hold_lasts_until_the_operator_says_go_on_even_into_the_next_episode(operated, kind):
    ends = operated(kind)
    client = ends.client()
    assert moves(client.actions(droid(), *carry()))
    assert ends.act("hold").json()["127.0.0.1"]["state"] == "paused"
    assert not moves(client.actions(*[droid(away=0.3)] * 3))
    client.reset()
    assert not moves(client.actions(droid()))
    ends.act("go-on")
    assert moves(client.actions(droid())) and ends.robots()["127.0.0.1"]["pointer"] == 0


def test_a_hold_outlives_a_reconnect_and_holds_no_other_robot(operated, logged):
    ends = operated()
    held, other = ends.client(), ends.client()
    held.actions(droid()), other.actions(droid())
    ends.act("hold")
    held.close()
    until(lambda: logged("disconnect"))
    assert not moves(ends.client().actions(droid())) and moves(other.actions(droid()))
    assert list(ends.robots()) == ["127.0.0.1", "127.0.0.1 (2)"]


@pytest.mark.parametrize("kind", ["openpi", "groot"])
def test_a_hold_stops_the_reply_that_the_policy_is_working_on(operated, kind):
    def policy(_):
        ends.act("hold")
        return {"actions": ACTIONS}

    ends = operated(kind, policy=policy)
    assert not moves(ends.client().actions(droid()))


def test_a_hold_outlives_a_return_to_an_earlier_episode(operated):
    ends = operated()
    client = ends.client()
    client.actions(droid(episode_id="a"), droid(episode_id="b"))
    ends.act("hold")
    assert not moves(client.actions(droid(episode_id="a")))


def test_a_hold_outlives_a_reconnect_while_the_lost_connection_still_seems_open(operated):
    ends = operated()
    ends.client().actions(droid())
    ends.act("hold")
    assert not moves(ends.client().actions(droid()))
    assert ends.robots()["127.0.0.1 (2)"]["state"] == "paused"


def test_a_held_robot_that_comes_back_under_anothers_name_stays_held(operated, logged):
    ends = operated()
    clients = ends.client(), ends.client()
    for client in clients:
        client.actions(droid())
    ends.proxy.service.agents["127.0.0.1 (2)"].paused = True
    for client in clients:
        client.close()
    until(lambda: len(logged("disconnect")) == 2)
    assert not moves(ends.client().actions(droid()))


def test_a_hold_outlives_the_planners_refusal_and_none_is_offered_that_is_not_kept(operated):
    refuse = threading.Event()
    ends = operated(agent={"planner": SimpleNamespace(plan=lambda *_: refuse.wait(PATIENCE))})
    client, step = ends.client(), droid(prompt="hum a tune")
    client.actions(step)
    assert ends.act("take-over").ok
    refuse.set()
    with pytest.raises(gm.Error):
        ends.proxy.service.agents["127.0.0.1"].wait()
    assert not moves(client.actions(step))
    ends.act("go-on")
    assert moves(client.actions(step)) and ends.act("hold").status_code == 404


def test_actions_that_were_queued_before_a_hold_are_dropped(operated):
    ends = operated("vla-eval")
    client = ends.client()
    client.reset()
    for action in ("hold", "go-on"):
        client.actions(droid())
        ends.act(action)
    client.actions(droid(), droid())
    assert [message["type"] for message in ends.server.heard].count("episode_start") == 2


def test_a_hold_does_not_wait_for_a_loop_that_makes_its_own_images():
    agent, step = gm.Agent(None, robot()), Stage().steps[0]
    agent.reset("put the block in the bowl")
    agent.observe({**step, "front": lambda: step["front"], "wrist": lambda: step["wrist"]})
    with Console(agent) as console:
        assert requests.post(console.url.replace("?", "robots/stage/hold?")).ok and agent.paused


def test_a_held_arm_runs_into_no_time_out(operated):
    ends = operated(robot=gm.load_robot("droid", rules={"timeout": 2}))
    client = ends.client()
    client.actions(droid())
    ends.act("hold")
    client.actions(*[droid()] * 10)
    assert ends.robots()["127.0.0.1"]["events"] == []


def test_an_arm_that_is_taken_over_stays_where_it_is_put_and_keeps_its_count(operated):
    ends = operated(robot=robot(True), policy=lambda _: {"actions": np.ones((3, 4))}, pause=0)
    client, stage, task = (
        ends.client(),
        Stage().pick().put().move((60, 200), 0.1),
        "put two blocks in the bowl",
    )
    client.actions(*({**step, "prompt": task} for step in stage.steps))
    ends.act("take-over")
    home = {**Stage().steps[0], "prompt": task}
    sagged = {**home, "hand": home["hand"] - [0, 0, 0.004]}
    assert client.actions(home, sagged)[0, :3] == pytest.approx(home["hand"])
    ends.act("go-on")
    assert client.actions(home).all() and ends.robots()["127.0.0.1"]["pointer"] == 2


def test_a_word_on_a_step_that_has_passed_is_refused(operated):
    ends = operated()
    ends.client().actions(droid())
    assert [ends.act("done", pointer=0).status_code for _ in range(2)] == [200, 409]
    assert ends.act("success", episode="another").status_code == 409
    assert ends.act("jump").status_code == 404 and ends.robots()["127.0.0.1"]["pointer"] == 1


def test_a_console_for_other_machines_answers_under_any_name_but_only_with_its_token():
    with Console(gm.Agent(None, "droid"), host="127.0.0.2") as console:
        addresses = console.url, console.url.partition("?")[0]
        statuses = [requests.get(one, headers={"Host": "lab-pc:80"}).status_code for one in addresses]
    assert statuses == [200, 403]


def test_a_shadow_run_does_not_pretend_to_hold(operated):
    ends = operated(shadow=True)
    ends.client().actions(droid())
    assert "shadow" in ends.act("hold").json()["error"]


def test_a_label_lies_over_the_measured_outcome_and_can_be_changed(operated, tmp_path):
    ends = operated(door={"memory": tmp_path / "robot.mem"})
    client = ends.client()
    client.actions(droid(), *carry())
    ends.act("failure"), ends.act("success")
    assert not moves(client.actions(droid(away=0.3))) and ends.act("done").status_code == 409
    ends.proxy.close()
    with gm.Memory(tmp_path / "robot.mem") as memory:
        (entry,) = memory.entries()
    assert (entry.success, entry.source, entry.measured) == (True, "person", (False, "verifier"))


def test_a_step_that_nothing_can_judge_is_followed_while_a_console_is_open(operated):
    ends = operated(instruction=gm.Plan("tidy up", (gm.Subgoal("other", "fold the towel"),)))
    ends.robots()
    client = ends.client()
    assert moves(client.actions(droid())) and ends.act("done").ok and not moves(client.actions(droid()))


def test_while_the_models_load_a_client_is_held_at_its_deadline(rig, logged, monkeypatch, cleanup):
    loaded = threading.Event()
    monkeypatch.setattr("groundmem.serve.service.rehearse", lambda _: [] if loaded.wait(PATIENCE) else None)
    (starting := threading.Thread(target=rig, kwargs={"deadline": 0.05})).start()
    client = PEERS["openpi"][1](until(lambda: logged("listening"))[0]["port"])
    assert not moves(client.actions(droid()))
    loaded.set()
    starting.join()
    until(lambda: moves(client.actions(droid())))
    client.close()
