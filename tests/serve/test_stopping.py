"""Stopping with more episodes waiting for their clients than the store's queue holds."""

import threading
import time
from functools import partial

import pytest

from groundmem.serve.rejoining import NamedEpisodes


class Left:
    """An episode that is stored by `write`."""

    name = None

    def __init__(self, memory, write):
        self.end = lambda cause: [memory.writes.submit(write)]


def test_a_pause_of_the_disk_loses_none(memory):
    def write(number):
        time.sleep(0.7 if number == 50 else 0)
        memory.add(lesson=str(number))

    episodes = NamedEpisodes(30, pytest.fail)
    for number in range(200):
        episodes.leave(Left(memory, partial(write, number)), "disconnect")
    episodes.close(patience=60)
    assert len(memory) == 200


def test_a_store_that_hangs_does_not_keep_the_proxy_from_stopping(memory):
    episodes, released, written = NamedEpisodes(30, pytest.fail), threading.Event(), []
    for _ in range(40):
        episodes.leave(Left(memory, lambda: written.append(released.wait(60))), "disconnect")
    episodes.close(patience=0.05)
    assert not written
    released.set()
    assert (memory.writes.flush(60), len(written)) == (0, 40)
