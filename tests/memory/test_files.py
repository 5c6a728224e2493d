"""A store's file in trouble: locked, moved, read without the right to write, or with a damaged row."""

import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from groundmem.errors import StoreError
from groundmem.logs import read_log
from groundmem.memory import Memory, upkeep
from groundmem.memory.search.meanings import Meanings
from groundmem.memory.storage import connect


@pytest.fixture
def path(tmp_path):
    return tmp_path / "robot.mem"


def ids_in(path):
    with Memory(path) as memory:
        return [entry.id for entry in memory]


def check(path):
    with closing(connect(path, read_only=True)) as backend:
        return upkeep.check(backend)


def queue_add(memory, id):
    memory.writes.submit(lambda: memory.add([1, 0], id=id)).result(timeout=60)


def elsewhere(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


def test_queued_writes_wait_out_a_lock_on_disk_and_arrive_in_order(path):
    with Memory(path) as memory, closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        queue_add(memory, "a"), queue_add(memory, "b")
        assert "locked" in str(memory.writes.trouble)
        assert len(memory) == 0
        other.execute("ROLLBACK")
        memory.relabel("b", False)
        assert [(entry.id, entry.success) for entry in memory] == [("a", True), ("b", False)]


def test_what_waits_at_closing_is_reported_and_sent_by_the_next_program(path):
    Memory(path).close()
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with Memory(path) as memory:
            queue_add(memory, "a")
    assert "1 writes still wait" in check(path)[0]
    assert (ids_in(path), check(path)) == (["a"], [])


def test_a_damaged_write_in_the_outbox_blocks_no_other(path):
    Memory(path).close()
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with Memory(path) as memory:
            queue_add(memory, "a"), queue_add(memory, "b")
    with closing(sqlite3.connect(f"{path}-outbox", isolation_level=None)) as outbox:
        outbox.execute("UPDATE waiting SET body = x'c1' WHERE seq = 1")
    assert ids_in(path) == ["b"]
    assert "1 queued writes were refused" in check(path)[0]


def test_a_moved_store_takes_its_writes_along_and_later_ones_wait_at_its_path(path, tmp_path):
    with Memory(path) as memory:
        memory.add([1, 0], id="before")
        path.rename(tmp_path / "old.mem")
        with pytest.raises(StoreError, match="moved"):
            memory.add([1, 0])
        assert "moved" in memory.recall([1, 0]).fault
        queue_add(memory, "after")
    assert (ids_in(tmp_path / "old.mem"), ids_in(path)) == (["before"], ["after"])


def test_a_store_that_is_moved_back_goes_on(path, tmp_path):
    with Memory(path) as memory:
        memory.add([1, 0], id="before")
        path.rename(tmp_path / "old.mem")
        queue_add(memory, "during")
        (tmp_path / "old.mem").rename(path)
        memory.add([1, 0], id="after")
    assert ids_in(path) == ["before", "during", "after"]


def test_a_backup_that_replaces_an_open_store_is_used_as_it_is(path, tmp_path):
    with Memory(tmp_path / "backup.mem") as backup:
        backup.add([0, 1], id="restored")
    with Memory(path) as memory:
        memory.add_many(np.ones((50, 2)))
        (tmp_path / "backup.mem").replace(path)
        memory.add([1, 1], id="after")
        assert [one.id for one in memory.recall([0, 1]).candidates] == ["restored", "after"]
    assert (ids_in(path), check(path)) == (["restored", "after"], [])


def test_a_log_that_is_deleted_under_an_open_store_loses_nothing(path):
    with Memory(path) as memory:
        memory.add([1, 0], id="before")
        Path(f"{path}-wal").unlink(), Path(f"{path}-shm").unlink()
        memory.add([1, 0], id="after")
        count = f"import sqlite3; print(*sqlite3.connect('{path}').execute('SELECT count(*) FROM memories'))"
        assert elsewhere(count) == "(2,)\n"


def test_looking_for_logs_beside_an_open_store_keeps_its_locks(path, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "episodes" / "BinFill-train-05", tmp_path / "episode")
    with Memory(path):
        assert len(list(read_log(tmp_path))) == 1
        # The last to close a database removes its log. Without our locks, this one would seem to be the last.
        elsewhere(
            f"import sqlite3; db = sqlite3.connect('{path}'); db.execute('SELECT * FROM store'); db.close()"
        )
        assert Path(f"{path}-wal").exists()


def test_a_reader_who_may_not_write_the_folder_sees_later_writes(path, monkeypatch):
    with Memory(path) as memory:
        memory.add([1, 0])
    monkeypatch.setattr("os.access", lambda *_: False)  # Root may write anywhere.
    with Memory(path, read_only=True) as reader:
        assert len(reader.recall([1, 0]).candidates) == 1
        elsewhere(f"import groundmem as gm; gm.Memory('{path}').add_many([[1, 1]] * 300)")
        assert (len(list(reader)), len(reader.recall([1, 0]).candidates)) == (301, 20)


def test_the_log_is_copied_into_the_file_only_under_the_writers_lock(path, monkeypatch):
    real, locked = sqlite3.connect, []

    def watch(statement):
        if "wal_checkpoint" in statement:
            with closing(real(path, timeout=0, isolation_level=None)) as rival:
                try:
                    rival.execute("BEGIN IMMEDIATE")
                    locked.append(False)
                except sqlite3.OperationalError:
                    locked.append(True)

    def watched(*arguments, **options):
        connection = real(*arguments, **options)
        connection.set_trace_callback(watch)
        return connection

    monkeypatch.setattr(sqlite3, "connect", watched)
    with Memory(path) as memory:
        for _ in range(30):
            memory.add([1, 0], images={"front": bytes(1_000_000)})
        assert Path(f"{path}-wal").stat().st_size < 20_000_000
    assert set(locked) == {True}


DAMAGE = [
    "tags = '{'",
    "tags = '[1]'",
    "tags = CAST(x'ff' AS TEXT)",
    "key = x'010203'",
    "key = x'0000803f'",
    "key = x'0000c07f0000c07f'",
    "key = 'text'",
    "state = x'01'",
    "state = x'0000c07f'",
    "time = 'noon'",
    "success = 7",
    "utility = 'high'",
    "risk = -5",
    "data = '{'",
    "data = '5'",
]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_memory_is_left_out_and_named_until_it_is_retired(path, damage):
    with Memory(path) as memory:
        memory.add_many([[1, 0], [1, 1], [1, 2]], state=[[0.0]] * 3, id=["a", "bad", "c"])
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute(f"UPDATE memories SET {damage} WHERE id = 'bad'")
    with Memory(path) as memory:
        memory.add([1, 3], state=[0.0], id="d")
        decision = memory.recall([1, 0], state=[0.0])
        assert [one.id for one in decision.candidates] == ["a", "c", "d"]
        assert "'bad' is damaged" in decision.fault
        assert any("bad" in fault for fault in check(path))
        memory.retire("bad")
        assert memory.recall([1, 0], state=[0.0]).fault is None


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_memory_gives_an_answer_or_our_own_error(path, tmp_path, damage):
    with Memory(path) as memory:
        tags = [{"kind": "episode", "task": "tidy"}] * 2
        memory.add_many([[1, 0], [1, 1]], state=[[0.0]] * 2, id=["a", "bad"], lesson=["mug"] * 2, tags=tags)
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute(f"UPDATE memories SET {damage} WHERE id = 'bad'")
    encoder = SimpleNamespace(encode=lambda texts: np.ones((len(texts), 384)))
    with Memory(path) as memory:
        for ask in (
            memory.facts,
            memory.content_hash,
            lambda: memory.freeze(tmp_path / "frozen.mem"),
            lambda: memory.search("mug", meaning=False),
            lambda: memory.search("mug", image=[1, 0], meaning=False),
            lambda: Meanings(memory.backend, writable=True).encode_all(encoder),
        ):
            try:
                ask()
            except StoreError as error:
                assert "damaged" in str(error)


def test_of_two_who_add_one_id_only_one_is_told_that_it_was_new(path):
    told, start = [], threading.Barrier(2)

    def add(memory):
        start.wait()
        try:
            told.append(memory.add([1, 0], id="a", exist_ok=False))
        except StoreError as error:
            told.append(str(error))

    with Memory(path) as one, Memory(path) as other:
        threads = [threading.Thread(target=add, args=[memory]) for memory in (one, other)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert sorted(told) == ["The store has a memory 'a' already.", "a"]
