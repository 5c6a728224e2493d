"""What `Memory` promises, on SQLite and on PostgreSQL alike."""

import enum
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from groundmem.errors import StoreError
from groundmem.memory import Between, Memory, Scoring, copying
from groundmem.memory.storage import connect

AWKWARD = '=1+1 \'; DROP TABLE memories; -- %s ? "é" 🤖\n[red]'


def ids(candidates):
    return [one.id for one in candidates]


def test_everything_added_is_there_after_reopening(location):
    fields = {
        "lesson": AWKWARD,
        "success": False,
        "source": "verifier",
        "utility": 0.9,
        "risk": 0.1,
        "time": 12.5,
    }
    tags = {AWKWARD: AWKWARD, "payload": 1.5, "seed": 2**62 + 1, "wet": True}
    with Memory(location, "test") as memory:
        heavy = {"trace": {"at": np.arange(2)}, "images": {"last": b"\xff\0", "first": b"1"}}
        id = memory.add([3, 4], state=[0.5], tags=tags, data={"shift": [0.1]}, **heavy, **fields)
    with Memory(location) as memory:
        entry = memory.get(id)
        assert {name: getattr(entry, name) for name in fields} == fields
        assert (entry.tags, entry.data, entry.has_trace) == (tags, {"shift": [0.1]}, True)
        assert (entry.key.tolist(), entry.state.tolist()) == ([3, 4], [0.5])
        assert (memory.trace(id), memory.images(id)) == ({"at": [0, 1]}, ["first", "last"])
        assert memory.image(id, "last") == b"\xff\0"
        assert (memory.encoder, len(memory), id in memory, "other" in memory) == ("test", 1, True, False)
        assert memory.recall([1, 1], where=tags).chosen[0].data == {"shift": [0.1]}
        assert not memory.recall([1, 1], where={"seed": 2**62}).candidates


def test_adding_an_id_again_changes_nothing(memory):
    memory.add([1, 0], id="a", lesson="first")
    again = {"lesson": ["second"] * 3, "trace": [{"n": 1}, None, {"n": 3}]}
    assert memory.add_many(np.ones((3, 2)), id=["a", "b", "b"], **again) == ["a", "b", "b"]
    assert (len(memory), memory.get("a").lesson, memory.trace("a"), memory.trace("b")) == (
        2,
        "first",
        None,
        None,
    )
    memory.rewrite("a", "the recap")
    assert memory.get("a").lesson == "the recap"


def test_the_worked_example(memory):
    memory.scoring = Scoring(half_lives={"": math.log(2)})  # so that staleness equals age
    for id, similarity, utility, age, risk in [
        ("alike", 0.89, 0.30, 0.05, 0.10),
        ("useful", 0.75, 0.92, 0.02, 0.08),
    ]:
        memory.add([similarity, math.sqrt(1 - similarity**2)], id=id, utility=utility, risk=risk, time=-age)
    decision = memory.recall([1, 0], k=1, now=0)
    assert ids(decision.chosen) == ["useful"]
    assert [one.score for one in decision.candidates] == pytest.approx([2.03, 1.19], abs=1e-6)


GATES = [
    ({"arm": "a"}, lambda tags: tags["arm"] == "a"),
    (
        {"arm": {"a", "c"}, "kg": Between(1, 2.5)},
        lambda tags: tags["arm"] != "b" and 1 <= tags.get("kg", 9) <= 2.5,
    ),
    ({"kg": Between(high=0)}, lambda tags: tags.get("kg") == 0),
    ({"kg": [None, 3.0]}, lambda tags: tags.get("kg") in (None, 3)),
    ({"mixed": 1}, lambda tags: tags["mixed"] == 1),
    ({"mixed": "1"}, lambda tags: tags["mixed"] == "1"),
    ({"mixed": Between(0, 1)}, lambda tags: tags["mixed"] != "1"),
    ({"arm": []}, lambda _: False),
    ({"arm": Between()}, lambda _: False),
    ({"never set": "x"}, lambda _: False),
    ({"never set": None}, lambda _: True),
]


def test_recall_equals_brute_force_under_every_kind_of_gate(memory):
    rng = np.random.default_rng(0)
    rows = [
        {
            "key": None if n % 7 == 1 else rng.normal(size=12),
            "state": None if n % 7 == 2 else rng.uniform(0, 0.3, 2 if n % 7 == 3 else 3),
            "tags": {"arm": "abc"[n % 3], "mixed": [1, "1", True, 1.0, 0][n % 5]}
            | ({"kg": n % 8 / 2} if n % 11 else {}),
            "success": [True, False, True, None][n % 4],
        }
        for n in range(300)
    ]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    added = dict(zip(memory.add_many(columns.pop("key"), **columns), rows, strict=True))

    def similarity(row, key, state):
        parts = []
        if key is not None and row["key"] is not None:
            cosine = key @ row["key"] / np.linalg.norm(key) / np.linalg.norm(row["key"])
            parts.append(cosine * (1 if state is None else 0.4))
        if state is not None and row["state"] is not None and len(row["state"]) == 3:
            parts.append(math.exp(-math.dist(state, row["state"]) / 0.1) * (1 if key is None else 0.6))
        return sum(parts) if parts else None

    for where, passes in GATES:
        assert memory.count(where=where) == sum(passes(row["tags"]) for row in rows), where
        key, state = rng.normal(size=12), rng.uniform(0, 0.3, 3)
        for query in [(key, None), (None, state), (key, state)]:
            allowed = {
                id: row for id, row in added.items() if passes(row["tags"]) and row["success"] is not None
            }
            scores = {
                id: score for id, row in allowed.items() if (score := similarity(row, *query)) is not None
            }
            expected = dict(sorted(scores.items(), key=lambda item: -item[1])[:20])
            found = memory.recall(query[0], state=query[1], where=where).candidates
            assert {one.id: one.similarity for one in found} == pytest.approx(expected, abs=1e-5), where


def test_unknown_and_retired_memories_are_kept_but_not_recalled(memory):
    memory.add_many(np.ones((3, 2)), id=["old", "new", "unknown"], success=[True, True, None])
    memory.retire("old", superseded_by="new")
    assert ids(memory.recall([1, 1]).candidates) == ["new"]
    assert set(ids(memory.recall([1, 1], include_unknown=True).candidates)) == {"new", "unknown"}
    assert (memory.get("old").retired, memory.get("old").superseded_by, len(memory)) == (True, "new", 3)


def test_the_success_floor_reaches_past_a_shortlist_of_failures(memory):
    memory.add_many([[1, n / 1000] for n in range(30)], success=[False] * 30)
    assert [one.success for one in memory.recall([1, 0], min_successes=2).chosen] == [False]
    memory.add_many([[1, 1], [1, 2], [1, 3]], id=["near", "next", "far"])
    decision = memory.recall([1, 0], min_successes=2)
    assert (ids(decision.chosen)[1:], len(decision.candidates)) == (["near", "next"], 20)


def test_the_value_function_is_asked_last_and_no_more_than_needed(memory):
    memory.add_many([[1, n] for n in range(6)], id=list("abcdef"), tags=[{"ok": n != 1} for n in range(6)])
    asked = []
    decision = memory.recall(
        [1, 0], where={"ok": True}, k=2, value=lambda one: asked.append(one.id) or one.id != "a"
    )
    assert (asked, ids(decision.chosen)) == (["a", "c", "d"], ["c", "d"])


def test_recall_abstains_and_says_why(memory):
    assert memory.recall([1, 0]).reason == "No memory passes the gates."
    memory.add_many([[1, 0], [0, 1]])
    thin = memory.recall([1, 0], scoring=Scoring(min_similarity=0.5, min_support=2))
    assert (thin.chosen, len(thin.candidates)) == ((), 2)
    assert "Coverage is thin" in thin.reason
    assert not memory.recall([-1, -1]).chosen


def test_cards_hold_the_whole_decision_and_its_outcome(location):
    with Memory(location, clock=lambda: 7.0) as memory:
        memory.add([1, 0], tags={"kg": 1})
        first = memory.recall([2, 0], state=[1], where={"kg": Between(0)}, goal="lift", episode="e")
        memory.feedback(first.id, True, plan_changed=True)
        memory.feedback(first.id, False)
        second = memory.recall([1, 1])
    with Memory(location, read_only=True) as memory:
        card = memory.card(first.id)
        assert card == replace(first, success=True, plan_changed=True)
        assert (card.helped, card.time, card.key.tolist()) == (True, 7, [2, 0])
        assert card.where == {"kg": {"low": 0, "high": None}}
        assert (memory.cards(), memory.cards(episode="e"), memory.cards(offset=1)) == (
            [second, card],
            [card],
            [card],
        )


def test_old_cards_go_but_what_they_taught_stays(location):
    with Memory(location, keep_cards=3) as memory:
        memory.add([1, 0])
        for _ in range(10):
            memory.feedback(memory.recall([1, 0]).id, True)
        assert len(memory.cards()) == 3
        assert memory.recall([1, 0]).chosen[0].trials == 10


def test_listing_is_paged_newest_first(memory):
    tags = [{"arm": "ab"[n % 2], "wet": n == 0} for n in range(5)]
    outcomes, traces = [True, False, None, True, True], [None, {}, None, {}, None]
    memory.add_many(
        np.ones((5, 2)), id=list("vwxyz"), time=[3, 1, 4, 2, 5], tags=tags, success=outcomes, trace=traces
    )
    assert ids(memory.entries(limit=3, offset=1)) == ["x", "v", "y"]
    assert ids(memory.entries(where={"arm": "a"}, outcome="success")) == ["z", "v"]
    assert ids(memory.entries(has_trace=True)) == ["y", "w"]
    assert ids(memory) == list("vwxyz")
    assert memory.tags() == {"arm": {"a": 3, "b": 2}, "wet": {False: 4, True: 1}}


def test_another_user_of_the_store_sees_each_change_at_once(memory, location):
    with Memory(location) as other:
        id = other.add([1, 0])
        assert ids(memory.recall([1, 0]).chosen) == [id]
        other.relabel(id, None)
        assert not memory.recall([1, 0]).candidates
        other.relabel(id, False)
        assert memory.recall([1, 0]).chosen[0].success is False


def test_threads_share_one_memory(memory):
    def work(n):
        key = np.eye(40)[n]
        id = memory.add(key)
        decision = memory.recall(key, k=1)
        memory.feedback(decision.id, True)
        return ids(decision.chosen) == [id]

    memory.scoring = Scoring(min_similarity=0.5)
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(40)))
    assert (len(memory), memory.environments()[""].outcomes) == (40, 40)


def test_recall_does_not_wait_for_a_writer(memory, location):
    id = memory.add([1, 0])
    with closing(connect(location)) as other, other.writing() as session, ThreadPoolExecutor(1) as pool:
        session.query("UPDATE memories SET lesson = 'not yet'")
        assert ids(pool.submit(memory.recall, [1, 0]).result(timeout=60).chosen) == [id]


BAD_CALLS = {
    "NaN": lambda m: m.add([1, math.nan]),
    "infinity": lambda m: m.add_many(np.array([[1, 0], [1e300, 0]])),
    "state holds NaN": lambda m: m.recall([1, 0], state=[math.nan]),
    "all zeros": lambda m: m.add([0, 0]),
    "has 3 values, but the store's keys have 2": lambda m: m.add([1, 2, 3]),
    "has 1 values": lambda m: m.recall([1]),
    "differ in size": lambda m: m.add_many([[1, 0], [1]]),
    "shape": lambda m: m.add(np.ones((2, 2))),
    "expected numbers": lambda m: m.add("text"),
    "a key, a state": lambda m: m.add(),
    "Recall needs": lambda m: m.recall(),
    "one value a row": lambda m: m.add_many(np.ones((2, 2)), lesson=["one"]),
    "a list with": lambda m: m.add_many(np.ones((2, 2)), lesson="ab"),
    "utility is 2": lambda m: m.add([1, 0], utility=2),
    "time is nan": lambda m: m.add([1, 0], time=math.nan),
    "success is 'no'": lambda m: m.add([1, 0], success="no"),
    "source is": lambda m: m.add([1, 0], source="me"),
    "The tag 'a'": lambda m: m.add([1, 0], tags={"a": [1]}),
    "without NUL": lambda m: m.add([1, 0], lesson="\0"),
    "as JSON": lambda m: m.add([1, 0], trace={"a": object()}),
    "the limit is": lambda m: m.add([1, 0], data={"a": "x" * 200_000}),
    "JPEG": lambda m: m.add([1, 0], images={"a": np.ones((2, 2))}),
    "two values or a range": lambda m: m.recall([1, 0], where={"kg": (1, 2)}),
    "lists over": lambda m: m.recall([1, 0], where={"kg": range(10**12)}),
    "now is 1": lambda m: m.recall([1, 0], now=10**400),
    "k is 0": lambda m: m.recall([1, 0], k=0),
    "no memory 'x'": lambda m: m.relabel("x", True),
    "no memory 'y'": lambda m: m.retire("a", superseded_by="y"),
    "no image": lambda m: m.image("a", "x"),
    "no decision": lambda m: m.feedback("x", True),
    "did not offer": lambda m: m.feedback(m.recall([1, 0]).id, True, used=["x"]),
    "state_scale": lambda m: Scoring(state_scale=0),
}


def test_bad_input_gets_a_clear_error_and_changes_nothing(memory):
    memory.add([1, 0], id="a")
    before = memory.content_hash()
    for message, call in BAD_CALLS.items():
        with pytest.raises(StoreError, match=message):
            call(memory)
    assert memory.content_hash() == before


def test_the_encoder_is_pinned(memory, location):
    with pytest.raises(StoreError, match="come from 'test', not 'other'"):
        Memory(location, encoder="other")


def test_read_only_and_closed_stores_refuse_writes(memory, location):
    memory.add([1, 0])
    with Memory(location, read_only=True) as reader:
        decision = reader.recall([1, 0])
        reader.feedback(decision.id, True)
        assert reader.card(decision.id) == decision
        with pytest.raises(StoreError, match="read-only"):
            reader.add([1, 0])
    assert (memory.cards(), memory.environments()) == ([], {})
    with pytest.raises(StoreError, match="closed"):
        reader.recall([1, 0])


def test_reembed_changes_every_key_or_none(memory, location):
    memory.add_many([[1, n] for n in range(100)], lesson=[str(n) for n in range(100)])
    before = memory.content_hash()
    with pytest.raises(StoreError, match="NaN"):
        memory.reembed(
            "new", lambda entries: [[1, 0, math.nan if one.lesson == "99" else 0] for one in entries]
        )
    assert memory.content_hash() == before
    with Memory(location) as other:

        def encode(entries):
            other.add([1, 1], id="meanwhile", lesson="100") if entries[0].lesson == "0" else None
            return [np.eye(101)[int(one.lesson)] for one in entries]

        memory.reembed("new", encode)
        assert (memory.encoder, ids(memory.recall(np.eye(101)[100], k=1).chosen)) == ("new", ["meanwhile"])
        for stale in (other.add, other.recall):
            with pytest.raises(StoreError, match="come from 'new', not 'test'"):
                stale(np.ones(101))


def test_merging_again_costs_no_cards(new_store):
    with Memory(new_store()) as source, Memory(new_store(), keep_cards=10) as target:
        for _ in range(6):
            source.recall([1, 0])
        for _ in range(3):
            target.merge(source)
        target.recall([1, 0])
        assert len(target.cards()) == 7


def test_a_merge_stops_when_its_target_is_reembedded(new_store, monkeypatch):
    def pages(*given):
        for page in whole(*given):
            yield page
            other.reembed("new", lambda entries: np.ones((len(entries), 2)))

    whole, location = copying.paged, new_store()
    monkeypatch.setattr("groundmem.memory.database.PAGE", 2)
    monkeypatch.setattr(copying, "paged", pages)
    with Memory(new_store(), "old") as source, Memory(location) as target, Memory(location) as other:
        source.add_many(np.eye(2)[[0, 1, 0, 1]])
        with pytest.raises(StoreError, match="come from 'new'"):
            target.merge(source)
        assert [entry.key.tolist() for entry in other] == [[1, 1]] * 2


def test_a_memory_without_a_key_can_beat_nearer_ones_with_opposite_keys(memory):
    memory.add_many(np.tile([-1, 0], (1300, 1)), state=np.linspace(0, 0.01, 1300)[:, None])
    id = memory.add(state=[0.02])
    assert memory.recall([1, 0], state=[0]).chosen[0].id == id


def test_subclasses_of_text_and_numbers_are_stored_plain(memory):
    count, who = type("Count", (int,), {})(3), enum.Enum("Who", {"P": "person"}, type=str).P
    memory.add([1, 0], tags={"count": count}, source=who)
    assert memory.get(memory.recall([1, 0], where={"count": count}).chosen[0].id).source == "person"


def test_a_program_that_named_no_encoder_is_told_of_a_reembed(location):
    with Memory(location) as robot, Memory(location) as upkeep:
        robot.add([1, 0])
        upkeep.reembed("new", lambda entries: [[0, 1]] * len(entries))
        for use in (robot.add, robot.recall, lambda key: robot.search(image=key)):
            with pytest.raises(StoreError, match="now come from 'new'"):
                use([1, 0])
        assert len(robot) == 1 and upkeep.recall([0, 1]).chosen


@pytest.mark.parametrize("other", [[0, 1], [1, 0, 0]])
def test_other_keys_need_another_label_since_running_programs_could_not_tell(memory, other):
    memory.add([1, 0])
    keyless = memory.add(state=[0])
    with pytest.raises(StoreError, match="new label"):
        memory.reembed("test", lambda entries: [other] * len(entries))
    assert memory.get(keyless).key is None and memory.recall([1, 0]).chosen[0].similarity == 1
    memory.reembed("test", lambda entries: [[1, 0.1]] * len(entries))
    assert memory.get(keyless).key is not None


FORKED = """
import os, sys, groundmem as gm
with gm.Memory(sys.argv[1]) as memory, gm.Memory(":memory:") as scratch:
    memory.add([1, 0])
    if not os.fork():
        for use in (memory.add, memory.recall, lambda _: len(memory), memory.writes.submit):
            try:
                use([1, 0])
            except gm.Error as error:
                print(error, flush=True)
        memory.close(), scratch.close()
        os._exit(0)
    os.wait()
    assert (len(memory), len(scratch)) == (1, 0)
"""


def test_a_store_that_was_opened_before_a_fork_is_refused_in_the_child(location):
    done = subprocess.run(
        [sys.executable, "-c", FORKED, location], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout.count("Open it after the fork")) == (0, 4)
