import itertools
import os

import pytest

from benchmarks.store_server import Server
from groundmem.memory import Memory


@pytest.fixture(autouse=True)
def _outbox_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def server():
    """A real PostgreSQL of this test process's own."""
    if not Server.installed() and not os.environ.get("CI"):
        pytest.skip("PostgreSQL is not installed; .ci/postgres installs it")
    with Server() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def new_store(request, tmp_path):
    """Gives the location of a store that does not exist yet, on each back end in turn."""
    if request.param == "postgres":
        return request.getfixturevalue("server").new_database
    numbers = itertools.count()
    return lambda: str(tmp_path / f"{next(numbers)}.mem")


@pytest.fixture
def location(new_store):
    return new_store()


@pytest.fixture
def memory(location):
    with Memory(location, encoder="test") as opened:
        yield opened
