"""Crashes, full disks and files that are not what they should be."""

import os
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress

import numpy as np
import psycopg
import pytest

from benchmarks.memory.crashes import crash
from benchmarks.store_server import PGBOUNCER
from groundmem.errors import StoreError
from groundmem.memory import Memory
from groundmem.memory.storage import postgres
from groundmem.memory.storage.outbox import Outbox
from groundmem.memory.tables.writes import Write
from tests.memory.stores import faults, queue


def assert_nothing_lost(result):
    assert result["acknowledged"] > 0
    assert (result["lost"], result["torn_or_doubled"], result["faults"]) == (0, 0, [])


def test_killed_writers_lose_nothing(tmp_path):
    assert_nothing_lost(crash(str(tmp_path / "a.mem"), tmp_path, count=3, kills=8))


def test_a_server_that_crashes_under_its_writers_loses_nothing(server, tmp_path):
    assert_nothing_lost(crash(server.new_database(), tmp_path, count=2, kills=2, server=server))


def other_database(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE recipes (name)")


def newer_store(path):
    Memory(path).close()
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("UPDATE store SET format = 99")


def cut_store(path):
    with Memory(path) as memory:
        memory.add_many(np.ones((500, 64)))
    path.write_bytes(path.read_bytes()[:100_000])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("arm,success\n" * 99), "not a groundmem store"),
        (lambda path: path.write_text("x"), "not a groundmem store"),
        (other_database, "not a groundmem store"),
        (newer_store, "has format 99.*Upgrade"),
        (cut_store, "damaged"),
    ],
)
def test_a_wrong_file_is_refused_and_left_as_it_is(tmp_path, make, message):
    make(path := tmp_path / "a.mem")
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        Memory(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_wrong_locations(tmp_path):
    for location, message in [
        (tmp_path, "folder"),
        (tmp_path / "no" / "a.mem", "folder exists"),
        ("redis://x", "URL"),
    ]:
        with pytest.raises(StoreError, match=message):
            Memory(location)
    with pytest.raises(StoreError, match="no store"):
        Memory(tmp_path / "typo.mem", read_only=True)
    assert not list(tmp_path.iterdir())


FILL_THE_DISK = """
import resource, sys, numpy, groundmem.memory
with groundmem.memory.Memory(sys.argv[1]) as memory:
    memory.add(numpy.ones(64))
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, resource.RLIM_INFINITY))
    try:
        memory.add_many(numpy.ones((5000, 64)))
    except groundmem.Error as error:
        print(error, len(memory), len(memory.recall(numpy.ones(64)).candidates))
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    memory.add(numpy.ones(64))
"""


def test_a_full_disk_changes_nothing_and_the_store_goes_on(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", FILL_THE_DISK, tmp_path / "a.mem"], capture_output=True, text=True
    )
    assert "disk is full" in done.stdout, done.stderr
    assert done.stdout.split()[-2:] == ["1", "1"]
    with Memory(tmp_path / "a.mem") as memory:
        assert (len(memory), faults(tmp_path / "a.mem")) == (2, [])


def test_a_robot_runs_on_while_the_server_is_away(server):
    url = server.new_database()
    with Memory(url, "test") as memory:
        memory.add([1, 0], id="before")
        decision = memory.recall([1, 0], episode="during")
        server.stop()
        try:
            assert "cannot be reached" in memory.recall([1, 0]).reason
            memory.feedback(decision.id, True)
            memory.add([1, 1], id="during", trace={"n": 1}, images={"last": b"1"})
            memory.close()
            with pytest.raises(StoreError, match="cannot be reached"):
                Memory(f"{url}_mistyped")
            restarted = Memory(url, "test")
            with pytest.raises(StoreError, match="has 3 values"):
                restarted.add([1, 2, 3])
            restarted.rewrite("never added", "refused, but it must not block what follows")
            restarted.rewrite("during", "the recap")
        finally:
            server.start()
    with restarted:
        assert (len(restarted), restarted.get("during").lesson, restarted.image("during", "last")) == (
            2,
            "the recap",
            b"1",
        )
        assert restarted.recall([1, 0]).chosen[0].trials == 1
        [fault] = faults(url)
        assert "1 queued writes were refused" in fault


def test_a_write_whose_acknowledgement_is_lost_arrives_once(server, monkeypatch):
    with Memory(server.new_database()) as memory:
        memory.add([1, 0])
        decision = memory.recall([1, 0])
        remove, attempts = Outbox.remove, []
        monkeypatch.setattr(
            Outbox,
            "remove",
            lambda *given: remove(*given) if given[1] in attempts else attempts.append(given[1]),
        )
        server.stop()
        memory.add([0, 1])
        memory.feedback(decision.id, True)
        server.start()
        assert (len(memory), len(memory.cards()), memory.recall([1, 0]).chosen[0].trials) == (2, 1, 1)
        assert len(attempts) >= 2


def test_a_repeated_write_does_not_undo_a_later_one(server, monkeypatch):
    def killed(*_):
        raise StoreError("killed before the outbox learned that the write had arrived")

    with Memory(url := server.new_database()) as robot:
        robot.add([1, 0], id="a")
        with monkeypatch.context() as patch:
            patch.setattr(Outbox, "remove", killed)
            queue(Write("receipt", "relabel", ("a", 0)))
            with pytest.raises(StoreError, match="killed"):
                Memory(url)
            with psycopg.connect(url) as other:
                assert other.execute("SELECT success FROM groundmem.memories").fetchall() == [(0,)]
                other.execute("UPDATE groundmem.memories SET success = 1")
    with Memory(url) as robot:
        assert robot.get("a").success and faults(url) == []


def test_a_queued_write_that_postgres_itself_refuses_is_set_aside(server):
    with Memory(url := server.new_database()) as robot:
        with psycopg.connect(url) as other:
            other.execute("ALTER TABLE groundmem.memories ADD CHECK (lesson <> 'banned')")
        robot.add([1, 0], id="a")
        queue(Write("receipt", "rewrite", ("a", "banned")))
        robot.add([1, 1], id="b")
    with Memory(url) as robot:
        [fault] = faults(url)
        assert "b" in robot and "1 queued writes were refused" in fault


def test_a_server_that_hangs_counts_as_away(server, monkeypatch):
    monkeypatch.setattr(postgres.Postgres, "patience", 2.0)
    flowing = threading.Event()
    flowing.set()

    def pump(source, sink):
        with suppress(OSError), source, sink:
            while (data := source.recv(65536)) and flowing.wait():
                sink.sendall(data)

    def relay(listener):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", server.port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=(listener,), daemon=True).start()
        with Memory(
            server.new_database().replace(f":{server.port}/", f":{listener.getsockname()[1]}/")
        ) as memory:
            flowing.clear()
            id = memory.add([1, 0])
            assert "does not answer" in memory.recall([1, 0]).reason
            flowing.set()
            deadline = time.monotonic() + 60
            while not (chosen := memory.recall([1, 0]).chosen) and time.monotonic() < deadline:
                time.sleep(0.1)
            assert [one.id for one in chosen] == [id]


def test_writes_outlast_a_spell_in_which_the_server_is_read_only(server):
    with Memory(url := server.new_database()) as memory:
        memory.add([1, 0], id="before")
        server.stop()
        memory.add([1, 1], id="while away")
        server.start(standby=True)
        try:
            assert len(memory) == 1
            memory.add([1, 2], id="while read-only")
            assert [one.id for one in memory.recall([1, 0]).chosen] == ["before"]
        finally:
            with psycopg.connect(url, autocommit=True) as admin:
                admin.execute("SELECT pg_promote()")
        assert [entry.id for entry in memory] == ["before", "while away", "while read-only"]


def test_a_memory_that_was_set_aside_is_tried_again_on_opening(server):
    with Memory(url := server.new_database()) as robot, psycopg.connect(url, autocommit=True) as admin:
        admin.execute("ALTER TABLE groundmem.memories ADD CONSTRAINT ban CHECK (lesson <> 'banned')")
        with pytest.raises(StoreError, match="refused"):
            robot.writes.submit(lambda: robot.add(lesson="banned", id="a")).result()
        admin.execute("ALTER TABLE groundmem.memories DROP CONSTRAINT ban")
    with Memory(url) as robot:
        assert "a" in robot


@pytest.mark.skipif(not PGBOUNCER and not os.environ.get("CI"), reason="PgBouncer is not installed")
def test_a_store_works_behind_a_pooler_in_transaction_mode(server):
    with server.pooled(server.new_database()) as url, Memory(url) as first, Memory(url) as second:
        for number in range(8):
            id = first.add([1, number], lesson=f"mug {number}", tags={"n": number})
            decision = second.recall([1, number], where={"n": number})
            second.feedback(decision.id, success=True)
            first.relabel(id, False)
        [best] = first.recall([1, 7], where={"n": 7}).chosen
        assert (best.id, best.trials, best.success) == (id, 1, False)
        assert len(second.search("mug", meaning=False)) == 8


def test_a_refusal_is_loud_and_never_shows_the_password(server):
    with pytest.raises(StoreError, match="does not exist") as refusal:
        Memory(f"postgresql://robot:hunter2@127.0.0.1:{server.port}/missing")
    assert "hunter2" not in str(refusal.value)
