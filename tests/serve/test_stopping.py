"""Stopping with work in hand: a pending verdict, or more episodes than the store's queue holds."""

import threading
import time
from functools import partial

import numpy as np
import pytest

import groundmem as gm
from groundmem.models.detector import Detections
from groundmem.serve import proxy
from groundmem.serve.rejoining import OpenEpisodes
from tests.serve.peers import PATIENCE, until


class Left:
    """An episode that is stored by `write`."""

    name, began = None, 0.0

    def __init__(self, memory, write):
        self.end = lambda cause: [memory.writes.submit(write)]


def test_a_pause_of_the_disk_loses_none(memory):
    def write(number):
        time.sleep(0.7 if number == 50 else 0)
        memory.add(lesson=str(number))

    episodes = OpenEpisodes(30, pytest.fail)
    for number in range(200):
        episodes.leave(Left(memory, partial(write, number)), "disconnect")
    episodes.close(patience=60)
    assert len(memory) == 200


def test_a_store_that_hangs_does_not_keep_the_proxy_from_stopping(memory):
    episodes, released, written = OpenEpisodes(30, pytest.fail), threading.Event(), []
    for _ in range(40):
        episodes.leave(Left(memory, lambda: written.append(released.wait(60))), "disconnect")
    episodes.close(patience=0.05)
    assert not written
    released.set()
    assert (memory.writes.flush(60), len(written)) == (0, 40)


def test_a_pending_verdict_is_no_loss_and_its_images_are_not_worked_off(rig, logged, tmp_path, monkeypatch):
    class Detector:
        def detect(self, image, names):
            calls.append(released.wait(PATIENCE))
            return Detections(np.float32([[0.4, 0.4, 0.6, 0.6]]), np.ones((1, len(names)), np.float32))

    monkeypatch.setattr(proxy, "_GRACE", 2)
    calls, released, random = [], threading.Event(), np.random.default_rng(0)
    ends = rig(verify="evidence", agent={"detector": Detector()}, door={"memory": tmp_path / "robot.mem"})
    client = ends.client()
    for step in range(10):
        images = {name: random.integers(255, size=(96, 96, 3), dtype=np.uint8) for name in ("front", "wrist")}
        state = {"gripper_position": 0.6 * (step > 2), "x": 0.4, "y": 0, "z": 0.1 + 0.03 * max(0, step - 4)}
        client.infer({"prompt": "put the cup on the plate", **state, **images})
    ends.proxy.close()
    released.set()
    until(lambda: not any("_await_verdicts" in thread.name for thread in threading.enumerate()))
    with gm.Memory(tmp_path / "robot.mem") as memory:
        assert (len(memory), len(calls), logged("episode_dropped")) == (1, 1, [])
