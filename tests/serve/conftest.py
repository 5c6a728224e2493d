import json
import logging
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import groundmem as gm
from groundmem.serve import Proxy, Settings
from tests.serve.peers import Client, Server, VlaClient


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def rig(cleanup):
    """A server and a proxy in this process. Gripper movements alone count, unless `verify` says otherwise."""

    def build(kind="openpi", robot="droid", policy=None, up=True, verify="attempts", door=(), **settings):
        server = Server(kind, policy)
        cleanup.callback(server.close)
        if up:
            server.start()
        settings = Settings(
            server.url, gm.load_robot(robot), agent={"verify": verify}, **{"pause": 1e9, **settings}
        )
        proxy = cleanup.enter_context(Proxy(settings, port=0, **dict(door)))

        def client(**options):
            opened = (Client if kind == "openpi" else VlaClient)(proxy.port, **options)
            cleanup.callback(opened.close)
            return opened

        return SimpleNamespace(server=server, proxy=proxy, client=client)

    return build


@pytest.fixture
def logged(caplog):
    """The fields of the proxy's events of one name."""
    caplog.set_level(logging.INFO, "groundmem.serve")
    return lambda event: [record.fields for record in caplog.records if record.msg == event]


@pytest.fixture
def command(cleanup):
    """`groundmem serve` in a process of its own. It has a `port`, and `stop()` gives its log."""

    def start(upstream, *arguments):
        serve = [sys.executable, "-m", "groundmem", "serve", "--upstream", upstream, "--port", "0", "--json"]
        process = cleanup.enter_context(
            subprocess.Popen([*serve, *map(str, arguments)], stdout=subprocess.PIPE)
        )
        cleanup.callback(process.kill)

        def stop():
            process.terminate()
            return [json.loads(line) for line in process.communicate(timeout=60)[0].splitlines()]

        process.port, process.stop = json.loads(process.stdout.raw.readline())["port"], stop
        return process

    return start
