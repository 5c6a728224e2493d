import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import groundmem as gm

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
# Most tests judge plain shapes or no images. Those of finding by name give their own detector.
os.environ["GROUNDMEM_DETECTOR"] = "off"


@pytest.fixture(scope="session")
def shared_data():
    """The recorded episodes that lie beside the checkout. Tests that need them skip without them."""
    data = Path(__file__).parents[2] / "shared" / "data"
    if not data.is_dir():
        pytest.skip("no recorded episodes beside the checkout")
    return data


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a process of its own."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "groundmem", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def episodes():
    """Two short RoboMME recordings that are always there."""
    return Path(__file__).with_name("episodes")


@pytest.fixture
def memory():
    """An empty store that touches no disk."""
    with gm.Memory(":memory:") as memory:
        yield memory
