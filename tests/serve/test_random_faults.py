"""Faults at random in the store, the cameras, the verifiers and the policy server, all at once."""

import random
import resource
import socket
import sqlite3
import threading
from collections import Counter
from concurrent.futures import Future
from contextlib import closing, contextmanager, nullcontext, suppress

import numpy as np
import pytest

import groundmem as gm
from tests.serve.peers import ACTIONS, carry, droid

CAMERAS = ("observation/exterior_image_1_left", "observation/wrist_image_left")
TASK = "put the block in the bowl"
DAMAGE = (
    "UPDATE memories SET tags = '{' WHERE seq = (SELECT max(seq) FROM memories)",
    "UPDATE memories SET data = 'x' WHERE seq = (SELECT max(seq) FROM memories)",
    "UPDATE memories SET utility = 'x' WHERE seq = (SELECT max(seq) FROM memories)",
    "UPDATE cards SET body = x'c1'",
    "UPDATE environments SET half_life = 'x'",
)


class Saboteur:
    """Draws the faults, and counts them. It is the verifier too."""

    def __init__(self, path):
        self.path, self.done = path, Counter()
        self._dice = {part: random.Random(part) for part in ("store", "camera", "verifier", "server")}

    def draw(self, part, chance, *faults):
        die = self._dice[part]
        fault = die.choice(faults) if die.random() < chance else None
        self.done[fault] += 1
        return fault

    def spell(self):
        """Trouble in the store, for as long as this context lasts."""
        fault = self.draw("store", 0.4, "locked", "moved", "full", "damaged")
        return getattr(self, fault)() if fault else nullcontext()

    @contextmanager
    def locked(self):
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def moved(self):
        elsewhere = self.path.rename(self.path.with_name("elsewhere"))
        yield
        elsewhere.rename(self.path)

    @contextmanager
    def full(self):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    @contextmanager
    def damaged(self):
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as other:
            other.execute(self._dice["store"].choice(DAMAGE))
        yield

    def steps(self, number, *camera_faults):
        """An episode that can be told from the others by where the hand is."""
        images = {
            "empty": np.zeros((0, 0, 3), np.uint8),
            "absent": None,
            "resized": np.zeros((4, 6, 3), np.uint8),
            "raises": lambda: 1 / 0,
            "returns nothing": lambda: None,
        }
        for step in [droid(), *carry()]:
            for camera in CAMERAS:
                if fault := self.draw("camera", 0.1, "empty", "absent", "resized", *camera_faults):
                    step[camera] = images[fault]
            yield step | {"prompt": TASK, "episode_id": number, "x": number, "y": 0, "z": 0.3}

    def judge(self, attempt):
        fault = self.draw("verifier", 0.4, "crashes", "babbles", "fails later", "answers later")
        attempt.after[-1].image("front")
        if fault == "crashes":
            raise ConnectionError("the model's server is down")
        if fault in ("fails later", "answers later"):
            future = Future()
            ending = future.set_exception if fault == "fails later" else future.set_result
            threading.Timer(
                0.002, ending, [OSError() if fault == "fails later" else gm.Verdict("achieved", "")]
            ).start()
            return future
        return "perhaps" if fault else gm.Verdict("achieved", "it looks so")


def stored(path):
    """The id of each episode by its number, read without groundmem once the outbox has been sent."""
    gm.Memory(path).close()
    with closing(sqlite3.connect(path)) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        rows = store.execute("SELECT state, id FROM memories").fetchall()
    return sorted((int(np.frombuffer(state, "<f4")[0]), id) for state, id in rows)


@pytest.fixture
def saboteur(tmp_path):
    return Saboteur(tmp_path / "robot.mem")


def test_an_agent_never_raises_and_stores_each_episode_once(saboteur):
    ids, verify = {}, {"grasp": saboteur, "place": saboteur}
    lessons = gm.Lessons(key="lessons")
    with gm.Agent(
        lambda _: {"actions": ACTIONS}, "droid", saboteur.path, verify=verify, lessons=lessons
    ) as agent:
        for first in range(0, 150, 3):
            with saboteur.spell():
                for number in range(first, first + 3):
                    agent.reset(TASK)
                    for step in saboteur.steps(number, "raises", "returns nothing"):
                        assert agent.infer(step)["actions"].shape == ACTIONS.shape
                    ids[number] = agent.finish()
    found = stored(saboteur.path)
    assert [number for number, _ in found] == list(range(150))
    assert all(ids[number] in (id, None) for number, id in found)
    assert len(saboteur.done) == 14


def test_a_proxy_always_answers_and_stores_each_of_500_episodes_once(rig, saboteur):
    dropped = threading.Event()

    def policy(_):
        """It never drops the same request twice, which the proxy would take for a request that kills it."""
        if dropped.is_set():
            dropped.clear()
        elif saboteur.draw("server", 0.03, "hangs up"):
            dropped.set()
            for connection in list(ends.server.sockets):
                with suppress(OSError):
                    connection.socket.shutdown(socket.SHUT_RDWR)
        return {"actions": ACTIONS}

    ends = rig(policy=policy, verify={"grasp": saboteur, "place": saboteur}, door={"memory": saboteur.path})
    client = ends.client()
    for first in range(0, 500, 5):
        with saboteur.spell():
            for number in range(first, first + 5):
                for step in saboteur.steps(number):
                    assert client.actions(step).shape == ACTIONS.shape
    client.close()
    ends.proxy.close()
    assert [number for number, _ in stored(saboteur.path)] == list(range(500))
    assert len(saboteur.done) == 13
