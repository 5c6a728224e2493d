"""Whatever fails, the proxy lives, other clients go on, and the error comes in the protocol's own form."""

import asyncio
import resource
import shutil
import socket
import sqlite3
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve as serve_blocking

import groundmem as gm
from groundmem.models import wire
from groundmem.serve import Proxy, Settings
from tests.serve.peers import ACTIONS, PATIENCE, Client, Server, carry, droid, envelope, until

BOTH = pytest.mark.parametrize("kind", ["openpi", "vla-eval"])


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


def test_the_deadline_is_kept_without_a_plan_and_with_the_server_down(rig):
    ends = rig(deadline=0.3, reconnect=PATIENCE)
    client, observation = ends.client(), droid(prompt="tidy the room")
    until(lambda: client.actions(observation).all())
    ends.server.stop()
    assert not client.actions(observation)[:, :7].any()
    ends.server.start()
    until(lambda: client.actions(observation).all())


def test_a_client_is_told_why_it_is_turned_away(rig):
    ends = rig(up=False, reconnect=0.5)
    with pytest.raises(ConnectionClosed, match=r"1011.*Cannot reach the policy server"):
        ends.client()
    with connect(f"ws://127.0.0.1:{ends.proxy.port}") as client:
        client.send(envelope("hello", {}, 1))
        assert "Cannot reach" in wire.unpack(client.recv(PATIENCE))["payload"]["error"]


def test_a_failed_episode_start_does_not_put_later_actions_a_step_behind(rig):
    client = rig("vla-eval").client()
    client.send({"fail": True}, "episode_start")
    client.send(droid())
    assert client.error() == "episode_start_failed"
    assert client.actions(droid()).all()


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
    client = rig(door={"memory": tmp_path / "robot.mem"}, rejoin=0).client()
    lock = sqlite3.connect(tmp_path / "robot.mem", isolation_level=None)
    lock.execute("BEGIN EXCLUSIVE")
    assert all(client.actions(droid(episode_id=number)).all() for number in range(3))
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


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_server_behind_tls_must_be_trusted_and_then_takes_large_messages(tmp_path, monkeypatch, cleanup):
    pem, context = tmp_path / "server.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    request = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-keyout", tmp_path / "key", "-out", pem], check=True, capture_output=True
    )
    context.load_cert_chain(pem, tmp_path / "key")

    def echo(client):
        client.send(b"\x80")
        client.send(client.recv())

    server = cleanup.enter_context(serve_blocking(echo, "127.0.0.1", 0, ssl=context, max_size=None))
    threading.Thread(target=server.serve_forever).start()
    settings = Settings(
        f"wss://127.0.0.1:{server.socket.getsockname()[1]}", gm.load_robot("droid"), reconnect=0
    )
    port = cleanup.enter_context(Proxy(settings, port=0)).port
    with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
        Client(port)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    client, message = Client(port), {"data": bytes(range(256)) * 40_000}
    assert client.infer(message) == message
    client.close()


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
