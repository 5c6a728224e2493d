import socket
from contextlib import nullcontext
from http.client import HTTPConnection

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import groundmem as gm
from groundmem.serve import Settings, service
from tests.serve.peers import PATIENCE, TASK, Client, Server, droid, until


@pytest.mark.parametrize(("path", "body"), [("/healthz", b"OK\n"), ("/health", b'{"status": "ok"}\n')])
def test_health_needs_neither_key_nor_server(rig, path, body):
    connection = HTTPConnection("127.0.0.1", rig(up=False, door={"api_key": "secret"}).proxy.port)
    connection.request("GET", path)
    response = connection.getresponse()
    assert (response.status, response.read()) == (200, body)


def test_a_web_page_is_kept_out(rig):
    ends = rig()
    with pytest.raises(InvalidStatus, match="403"):
        ends.client(origin="https://example.org")
    assert ends.client(origin=f"http://127.0.0.1:{ends.proxy.port}").actions(droid()).all()


@pytest.mark.parametrize(
    ("door", "name", "is_page", "admitted"),
    [
        ({}, "localhost", True, True),
        ({}, "other.test", True, False),
        ({}, "127.0.0.1.other.test", True, False),
        ({}, "other.test", False, False),
        ({"no_auth": True}, "other.test", True, False),
        ({"no_auth": True}, "other.test", False, True),
    ],
)
def test_a_page_that_points_its_own_name_at_the_proxy_is_kept_out(rig, door, name, is_page, admitted):
    port = rig(door=door).proxy.port
    origin, sock = f"http://{name}:{port}" if is_page else None, socket.create_connection(("127.0.0.1", port))
    with (
        nullcontext() if admitted else pytest.raises(InvalidStatus, match="403"),
        connect(f"ws://{name}:{port}", sock=sock, origin=origin, proxy=None) as client,
    ):
        assert client.recv(PATIENCE)


def test_clients_past_the_limit_are_turned_away(rig, monkeypatch):
    monkeypatch.setattr(service, "MAX_CLIENTS", 1)
    ends = rig()
    ends.client()
    with pytest.raises(InvalidStatus, match="503"):
        ends.client()


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"door": {"api_key": " "}}, "key is empty"),
        ({"targets": {"bowl": "missing.png"}}, "missing.png"),
        ({"protocol": "grpc"}, "one of openpi, vla-eval"),
        ({"protocol": "groot"}, "has the form tcp://HOST:PORT"),
        ({"times": 0}, "from 1 to 100"),
        ({"deadline": float("nan")}, "above 0"),
        ({"deadline": 1, "shadow": True}, "cannot keep a deadline"),
    ],
)
def test_wrong_settings_fail_at_the_start(rig, settings, reason):
    with pytest.raises(gm.Error, match=reason):
        rig(up=False, **settings)


def test_a_port_in_use_is_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.create_server(("127.0.0.1", 0)) as server:
        upstream = f"127.0.0.1:{server.getsockname()[1]}"
        done = cli("serve", "--upstream", upstream, "--robot", "droid", "--port", taken.getsockname()[1])
    assert done.returncode == 1
    assert done.stderr.startswith("error: Cannot listen on")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("robot", "settings", "words"),
    [
        ("robomme", {}, []),
        ("droid", {}, ["no target is given", "every 0.53 s"]),
        ("droid", {"instruction": TASK}, ["at 'bowl' cannot be verified", "every 0.53 s"]),
        (
            "aloha",
            {"targets": {"box": (9, 9)}},
            ["no hand position", "untested", "Grasps cannot", "every 0.50 s"],
        ),
    ],
)
def test_it_says_at_the_start_what_cannot_be_verified(robot, settings, words):
    said = list(service.rehearse(Settings("ws://127.0.0.1", gm.load_robot(robot), **settings)))
    assert [word for word, line in zip(words, said, strict=True) if word in line] == words


def test_the_command_logs_timings_and_stops_cleanly(command, cleanup, tmp_path):
    server = Server().start()
    cleanup.callback(server.close)
    proxy = command(
        f"{server.url}/?token=secret", "--robot", "droid", "--memory", tmp_path / "m", "--verbose"
    )
    client = Client(proxy.port)
    client.actions(droid(), droid())
    log = proxy.stop()
    with pytest.raises(ConnectionClosed, match="1001"):
        client.receive()
    assert (proxy.returncode, log[-1]["event"], "secret" in str(log)) == (0, "stopped", False)
    requests = [line for line in log if line["event"] == "request"]
    assert [(line["client"], line["proxy_ms"] > 0, line["upstream_ms"] > 0) for line in requests] == [
        (1, 1, 1)
    ] * 2
    with gm.Memory(tmp_path / "m") as memory:
        assert [entry.success for entry in memory] == [None]
    until(lambda: not server.sockets)
