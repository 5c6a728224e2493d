"""Whatever fails, the proxy lives, other clients go on, and the error comes in the protocol's own form."""

import asyncio
import resource
import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import groundmem as gm
from groundmem.models import wire
from tests.serve.peers import ACTIONS, PATIENCE, TASK, Client, Server, carry, droid, envelope, until

BOTH = pytest.mark.parametrize("kind", ["openpi", "vla-eval"])
GARBAGE = [b"", b"\xc1garbage", b"\x93\x01\x02\x03", b"\x91" * 5000, "text", wire.pack(droid())[:-9]]


def error_of(client):
    """openpi sends text and closes with 1011. vla-eval sends an error and stays open."""
    reply = client.receive()
    if not isinstance(reply, str):
        assert reply["type"] == "error"
        return reply["payload"]["error"]
    with pytest.raises(ConnectionClosed, match="1011"):
        client.receive()
    return reply


def numbers(server):
    return [message.get("payload", message).get("number") for message in server.heard]


@pytest.fixture
def slow():
    """A policy that stamps its reply with the observation's number, and waits on number 1 until released."""
    release = threading.Event()

    def policy(observation):
        if observation.get("number") == 1:
            release.wait(2 * PATIENCE)
        return {"actions": np.full((10, 8), observation.get("number", 9.0))}

    policy.release = release.set
    yield policy
    release.set()


@BOTH
def test_a_slow_policy_stalls_nobody_else(rig, slow, kind):
    ends = rig(kind, policy=slow)
    waiting = ends.client(ping_interval=None)
    waiting.send(droid(number=1))
    assert ends.client().actions(droid(), *carry()).all()
    assert waiting.socket.ping().wait(PATIENCE)
    slow.release()
    reply = waiting.receive()
    assert (reply.get("payload", reply)["actions"] == 1).all()


@BOTH
def test_past_the_deadline_the_arm_holds_and_the_late_reply_is_dropped(rig, slow, kind):
    ends = rig(kind, policy=slow, deadline=0.3)
    client = ends.client()
    until(lambda: client.actions(droid(number=5)).all())
    until(lambda: not client.actions(droid(number=1))[..., :7].any() and 1 in numbers(ends.server))
    asked = len(ends.server.raw)
    assert not client.actions(droid(number=2))[..., :7].any()
    assert len(ends.server.raw) == asked
    slow.release()
    for number in range(10, 200):
        if (actions := client.actions(droid(number=number)))[..., :7].any():
            break
    assert (actions == number).all()


def test_the_deadline_is_kept_without_a_plan_and_with_the_server_down(rig):
    ends = rig(deadline=0.3, reconnect=PATIENCE)
    client, observation = ends.client(), droid(prompt="tidy the room")
    until(lambda: client.actions(observation).all())
    ends.server.stop()
    assert not client.actions(observation)[:, :7].any()
    ends.server.start()
    until(lambda: client.actions(observation).all())


@BOTH
def test_the_count_survives_a_server_that_dies_and_returns(rig, kind):
    ends = rig(kind, robot=gm.load_robot("droid", gripper={"persistence": 0}), reconnect=PATIENCE)
    client = ends.client()
    client.infer({"reset": True}) if kind == "openpi" else client.send({"task": {}}, "episode_start")
    client.actions(droid(), *carry())
    greeting = ends.server.raw[: 1 if kind == "openpi" else 2]
    ends.server.stop()
    ends.server.raw.clear()
    threading.Timer(0.3, ends.server.start).start()
    assert client.actions(droid(away=0.3)).all()
    assert ends.server.raw[:-1] == greeting
    assert ends.server.subgoals == ["pick up the second block"]


@BOTH
def test_a_server_that_stays_down_is_reported(rig, kind):
    ends = rig(kind, reconnect=0)
    client = ends.client()
    ends.server.stop()
    client.send(droid())
    assert f"Cannot reach the policy server at {ends.server.url}" in error_of(client)
    ends.server.start()
    assert (client if kind == "vla-eval" else ends.client()).actions(droid()).all()


@BOTH
def test_the_proxy_may_start_before_the_server(rig, kind):
    ends = rig(kind, up=False, reconnect=PATIENCE)
    threading.Timer(0.3, ends.server.start).start()
    assert ends.client().actions(droid()).all()


def test_a_client_is_told_why_it_is_turned_away(rig):
    ends = rig(up=False, reconnect=0.5)
    with pytest.raises(ConnectionClosed, match=r"1011.*Cannot reach the policy server"):
        ends.client()
    with connect(f"ws://127.0.0.1:{ends.proxy.port}") as client:
        client.send(envelope("hello", {}, 1))
        assert "Cannot reach" in wire.unpack(client.recv(PATIENCE))["payload"]["error"]


@BOTH
def test_the_servers_own_error_comes_as_it_was_sent(rig, kind):
    client = rig(kind, policy=lambda observation: int(observation["prompt"])).client()
    client.send(droid())
    assert error_of(client).startswith("Traceback" if kind == "openpi" else "invalid literal")


def test_a_failed_episode_start_does_not_put_later_actions_a_step_behind(rig):
    client = rig("vla-eval").client()
    client.send({"fail": True}, "episode_start")
    client.send(droid())
    assert error_of(client) == "episode_start_failed"
    assert client.actions(droid()).all()


@BOTH
def test_garbage_and_wrong_observations_are_refused(rig, kind):
    ends = rig(kind)
    bystander = ends.client()
    for garbage in GARBAGE:
        client = ends.client()
        client.socket.send(garbage)
        assert "message" in error_of(client)
    client = ends.client()
    client.send({"prompt": TASK, "joints": np.zeros(7)})
    assert "these keys came: prompt, joints" in error_of(client)
    with socket.create_connection(("127.0.0.1", ends.proxy.port)) as plain:
        plain.sendall(b"\x00\xff not HTTP\r\n\r\n")
    assert bystander.actions(droid()).all()
    assert len(ends.server.subgoals) == 1


def test_a_message_past_the_limit_is_refused_at_its_header(rig):
    ends = rig()
    client = ends.client()
    client.socket.socket.sendall(b"\x82\xff" + (513 << 20).to_bytes(8, "big") + bytes(4))
    with pytest.raises(ConnectionClosed, match="1009"):
        client.receive()
    assert ends.client().actions(droid()).all()


def test_a_client_that_vanishes_leaves_its_episode_and_nothing_else(rig, slow, logged):
    ends = rig(policy=slow, door={"memory": ":memory:"})
    client = ends.client()
    client.send(droid(number=1))
    until(lambda: ends.server.raw)
    client.socket.socket.shutdown(socket.SHUT_RDWR)
    (ended,) = until(lambda: logged("disconnect") and logged("episode_end"))
    assert (ended["cause"], bool(ended["stored"])) == ("disconnect", True)
    assert ends.client().actions(droid()).all()
    slow.release()


def test_a_locked_store_delays_only_the_writes(rig, logged, tmp_path):
    client = rig(door={"memory": tmp_path / "robot.mem"}).client()
    lock = sqlite3.connect(tmp_path / "robot.mem", isolation_level=None)
    lock.execute("BEGIN EXCLUSIVE")
    assert all(client.actions(droid(episode_id=number)).all() for number in range(3))
    assert not logged("episode_end")
    lock.close()
    until(lambda: len(logged("episode_end")) == 2)
    assert all(fields["stored"] for fields in logged("episode_end"))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_store_that_cannot_grow_costs_only_the_memories(command, cleanup, tmp_path):
    server = Server().start()
    cleanup.callback(server.close)
    proxy = command(server.url, "--robot", "droid", "--memory", tmp_path / "robot.mem")
    resource.prlimit(proxy.pid, resource.RLIMIT_FSIZE, (1, 1))
    client = Client(proxy.port)
    assert all(client.actions(droid(episode_id=number)).all() for number in range(3))
    log = proxy.stop()
    assert [line["stored"] for line in log if line["event"] == "episode_end"] == [None] * 3
    assert sum("was not stored" in line.get("message", "") for line in log) == 3
    assert proxy.returncode == 0


def test_32_clients_never_see_each_others_state(rig):
    ends = rig(policy=lambda seen: {"actions": ACTIONS, "saw": seen["prompt"]}, door={"memory": ":memory:"})
    start = threading.Barrier(32)

    def run(number):
        client, task, carries = ends.client(), f"put five blocks in the tray{number}", number % 4
        start.wait(PATIENCE)
        for observation in [droid(prompt=task), *carry(prompt=task) * carries]:
            saw = client.infer(observation)["saw"]
            assert saw.startswith(f"{task}. ")
        return saw.split()[-2]

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(run, range(32))) == ["first", "second", "third", "fourth"] * 8


@pytest.mark.full
def test_a_server_that_blocks_its_event_loop_for_a_minute(command, cleanup):
    """As openpi's does, so that it answers no ping. A client that came straight to it would give up."""

    async def handle(client):
        await client.send(wire.pack({}))
        async for data in client:
            time.sleep(wire.unpack(data)["seconds"])
            await client.send(wire.pack({"actions": ACTIONS}))

    async def run():
        async with serve(handle, sock=listener):
            await asyncio.to_thread(done.wait)

    listener, done = socket.create_server(("127.0.0.1", 0)), threading.Event()
    cleanup.callback(done.set)
    threading.Thread(target=asyncio.run, args=[run()]).start()
    proxy = command(f"ws://127.0.0.1:{listener.getsockname()[1]}", "--robot", "droid")
    first = Client(proxy.port)
    first.send(droid(seconds=60))
    time.sleep(5)
    assert Client(proxy.port).actions(droid(seconds=0)).all()
    assert first.receive()["actions"].all()
