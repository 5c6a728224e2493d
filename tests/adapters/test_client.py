import pytest

import groundmem as gm
from groundmem.adapters import ProxyClient
from groundmem.models.remote import RemotePolicy
from groundmem.serve import Proxy, Settings
from tests.serve.peers import Server, droid


@pytest.fixture
def ends():
    server = Server().start()
    settings = Settings(server.url, gm.load_robot("droid"), agent={"verify": "attempts"})
    with Proxy(settings, port=0) as proxy, RemotePolicy(f"ws://127.0.0.1:{proxy.port}") as remote:
        yield server, remote
    server.close()


def test_a_carry_between_two_calls_is_seen_and_the_server_sees_none_of_it(ends):
    server, remote = ends
    client, reused = ProxyClient(remote, images_every=3), droid()
    assert list(client.infer(reused)) == ["actions"]
    for closed in [0.6] * 10 + [0] * 10:
        reused["observation/gripper_position"][0] = closed
        client.observe(reused)
    client.infer(reused)
    assert (client.pointer, client.subgoal, client.done) == (2, "pick up the second block", False)
    client.reset()
    client.infer(reused)
    assert client.pointer == 0
    assert [message.keys() for message in server.heard] == [reused.keys()] * 3


@pytest.mark.parametrize(
    ("note", "reason"),
    [({"version": 2, "new": 1}, "Upgrade"), ({"steps": [3]}, "steps"), (3, "object")],
)
def test_a_note_that_cannot_be_read_is_refused(ends, note, reason):
    with pytest.raises(gm.Error, match=reason):
        ends[1].infer(droid(groundmem=note))
