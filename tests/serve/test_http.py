"""What is particular to RoboMME's challenge interface over HTTP."""

import pytest

from groundmem.models import wire
from groundmem.serve.transports import http
from tests.serve.peers import METADATA, droid, until

BODY = wire.pack(droid())


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "status"),
    [
        ("GET", "/healthz", None, {}, 200),
        ("GET", "/infer", None, {}, 404),
        ("POST", "/other", BODY, {}, 404),
        ("POST", "/infer", b"", {}, 400),
        ("POST", "/infer", None, {"Content-Length": "-1"}, 411),
        ("POST", "/infer", None, {"Content-Length": str(513 << 20)}, 413),
        ("POST", "/infer", BODY, {"Origin": "https://example.org"}, 403),
    ],
    ids=["health", "wrong method", "wrong path", "empty", "no length", "too large", "web page"],
)
def test_what_is_no_call_never_reaches_the_policy(rig, method, path, body, headers, status):
    ends = rig("robomme-http")
    connection = ends.client().socket
    connection.request(method, path, body, headers)
    assert connection.getresponse().status == status and not ends.server.raw


def test_the_metadata_needs_no_key_since_the_challenges_client_sends_none(rig):
    assert rig("robomme-http", door={"api_key": "secret"}).client().metadata == METADATA


def test_the_episode_of_a_client_that_stays_silent_is_stored(rig, logged, monkeypatch):
    rig("robomme-http", door={"memory": ":memory:"}).client().actions(droid())
    monkeypatch.setattr(http, "IDLE", 0)
    assert until(lambda: logged("episode_end"))[0]["stored"]
