"""Attempts, sightings and facts, from episodes that an agent lived."""

from contextlib import closing

import pytest
from statsmodels.stats.proportion import proportion_confint

import groundmem as gm
from groundmem.errors import StoreError
from groundmem.memory import filters, upkeep
from groundmem.memory.storage import connect

DAY = 86400.0


def store_episode(memory, id, day, thing, verdicts, target="sink", tags=()):
    """A letter for each attempt: a grasp that missed (m) or held (g), a drop (d), a put (p)."""
    events, details = [], []
    for frame, letter in enumerate(verdicts):
        grasp, achieved = letter in "mg", letter in "gp"
        reason = {"m": "the fingers shut on nothing", "d": f"it fell {frame} cm short"}.get(letter, "seen")
        events.append({"frame": frame, "kind": "grasp" if grasp else "place", "subgoal": int(not grasp)})
        events[-1] |= {"verdict": "achieved" if achieved else "failed", "reason": reason, "evidence": [frame]}
        events[-1] |= {"pointer": {"g": 1, "p": 2}.get(letter, 0), "time": frame, "start": frame}
        details.append(
            {"hand": "fills" if grasp else "empties", "object": thing, "position": [day, frame, 0]}
        )
        details[-1] |= {} if grasp else {"target": target, "relation": "in"}
    trace = {"version": 3, "instruction": "tidy", "plan": ["pick it up", "put it away"]}
    memory.add(
        id=id,
        lesson="An episode.",
        time=day * DAY,
        success=verdicts.endswith("p"),
        source="verifier",
        tags={"task": f"put the {thing} away", **dict(tags)},
        trace=trace | {"events": events, "attempts": details},
        images={f"front-{frame}": b"jpeg" for frame in range(len(verdicts))},
    )


@pytest.fixture
def kitchen(location):
    with gm.Memory(location, clock=lambda: 10 * DAY) as memory:
        store_episode(memory, "new", 8, "red mug", "gp", "rack")
        store_episode(memory, "old", 1, "red mug", "mgp")
        store_episode(memory, "bowl-a", 2, "grey bowl", "mmm")
        store_episode(memory, "bowl-b", 7, "grey bowl", "mgdmgp")
        yield memory


def test_attempts_are_found_by_each_of_their_fields(kitchen):
    def found(**conditions):
        return [(one.episode, one.number) for one in kitchen.attempts(**conditions)]

    assert found(kind="grasp", object="Bowls", verdict="failed", since=3 * DAY) == [
        ("bowl-b", 3),
        ("bowl-b", 0),
    ]
    assert found(target="the sink", verdict="achieved", until=7 * DAY) == [("bowl-b", 5), ("old", 2)]
    assert found(object="red bowl") == found(object="ow") == []
    assert found(episode="new", limit=1, offset=1) == [("new", 0)]
    with pytest.raises(StoreError, match="achieved, failed or unknown"):
        kitchen.attempts(verdict="lost")


def test_the_newest_sighting_supersedes_the_others(kitchen):
    seen = kitchen.where("red mug")
    assert (seen.how, seen.target, seen.position) == ("put in the rack", "rack", (8, 1, 0))
    assert (seen.age, seen.memory, seen.image) == (2 * DAY, "new", "front-1")
    assert (kitchen.where("rack").position, kitchen.where("blue mug")) == ((8, 1, 0), None)
    kitchen.relabel("new", False)
    assert (kitchen.where("mug").target, kitchen.get("new").relabelled_at) == (None, 10 * DAY)
    kitchen.retire("new")
    assert kitchen.where("mug").target == "sink"
    store_episode(kitchen, "dropped", 9, "red mug", "gd")
    assert kitchen.where("mug").how == "let go, but not at the sink"
    kitchen.add(lesson="The red mug is on the shelf.", position=(1, 2, 3))
    assert kitchen.where("red mug").position == (1, 2, 3)


def test_a_fact_counts_what_happened_and_follows_a_persons_word(kitchen):
    def bowl():
        [fact] = kitchen.facts(kind="grasp", object="bowl")
        return fact

    assert (bowl().failures, bowl().count, bowl().episodes) == (5, 7, ("bowl-b", "bowl-a"))
    tries = [len(kitchen.attempts(kind="grasp", object="bowl", episode=id)) for id in bowl().episodes]
    size = 7**2 / (tries[0] ** 2 + tries[1] ** 2)  # Under 2, since retries are no new evidence.
    assert bowl().interval == pytest.approx(proportion_confint(5 / 7 * size, size, method="wilson"))
    assert (
        "failed 5 of 7 times" in bowl().text and "mostly because the fingers shut on nothing" in bowl().text
    )
    kitchen.relabel("bowl-a", True)
    assert (bowl().failures, bowl().unknown, bowl().count) == (4, 1, 7)
    either_way = [proportion_confint(failures / 7 * size, size, method="wilson") for failures in (4, 5)]
    assert bowl().interval == pytest.approx((either_way[0][0], either_way[1][1]))
    assert [fact.failures for fact in kitchen.facts(kind="episode", min_count=2)] == [0, 0]
    kitchen.relabel("bowl-a", False)
    kitchen.correct_verdict("bowl-b", 0, "achieved")
    assert (bowl().failures, bowl().count) == (4, 7)
    with pytest.raises(StoreError, match="no attempt 9"):
        kitchen.correct_verdict("bowl-b", 9, "failed")


def test_a_persons_word_survives_copies_and_repairs_and_pruning_leaves_nothing(kitchen, location, new_store):
    before = kitchen.content_hash()
    kitchen.correct_verdict("old", 0, "unknown")
    assert kitchen.content_hash() != before
    kitchen.relabel("new", False)
    with gm.Memory(new_store()) as copy:
        copy.merge(kitchen)
        assert (copy.attempts(), copy.content_hash()) == (kitchen.attempts(), kitchen.content_hash())
        backend = connect(location)
        upkeep.rebuild_index(backend)
        assert copy.attempts() == kitchen.attempts()
    upkeep.prune(backend, filters.during(None, 7.5 * DAY), None, dry_run=False)
    assert [entry.id for entry in kitchen.search("away", meaning=False)] == ["new"]
    assert (len(kitchen.attempts()), upkeep.check(backend)) == (2, [])
    backend.close()


def test_pruning_erases_a_tasks_wording_with_its_last_episode(location):
    with gm.Memory(location) as memory, closing(connect(location)) as backend:
        for day, task in enumerate(["sort the pills", "wipe the desk", "wipe the desk"], 1):
            memory.add(
                state=[0], time=day * DAY, tags={"kind": "episode", "task": task, "embodiment": "droid"}
            )
        upkeep.prune(backend, filters.during(None, 2.5 * DAY), None, dry_run=False)
        assert memory.tasks("droid") == [("wipe the desk", "droid")]


def test_a_first_release_placement_names_its_target_apart_from_its_object():
    plan = ["pick up the green cube for the first time", "place the green cube onto the target"]
    events = [
        {"frame": n, "kind": kind, "verdict": "achieved", "pointer": n + 1, "subgoal": n, "reason": ""}
        | {"time": n, "start": n}
        for n, kind in enumerate(["grasp", "place"])
    ]
    with gm.Memory(":memory:") as memory:
        memory.add(state=[0], trace={"version": 1, "instruction": "move it", "plan": plan, "events": events})
        assert memory.where("green cube").how == "put at the target"


def test_a_thing_is_not_confused_with_its_landmark_or_a_neighbours_colour(kitchen):
    store_episode(kitchen, "plated", 9, "cup next to the plate", "gp")
    assert kitchen.where("plate") is None
    assert kitchen.where("cups").memory == kitchen.where("the cup next to the plate").memory == "plated"
    kitchen.add(id="note", lesson="A red coffee mug is on the shelf.", position=(1, 2, 3), time=9 * DAY)
    kitchen.add(lesson="The red bowl is behind a blue mug.", position=(4, 5, 6))
    assert kitchen.where("the red mugs").memory == "note"


def test_a_name_finds_its_own_thing_and_no_other(memory):
    cases = {
        "block B": (["block b", "blocks"], ["block A", "block a", "block C"]),
        "block A": (["block A", "the block a"], ["block B", "block I"]),
        "bin 12": (["bin"], ["bin 1"]),
        "tape": (["tapes"], ["tap", "taps"]),
        "tub": (["tubs"], ["tube"]),
        "bearing": (["bearings"], ["bear"]),
        "knives": (["knife"], []),
        "glass": (["glasses"], []),
        "apple out of the bowl": (["apple", "the apple out of the bowl"], ["bowl"]),
        "lid of the pot": (["lid"], ["pot"]),
        "spoon amid the mugs": (["spoon"], ["mug"]),
        "cup holder": (["holder", "cup holders"], ["cup"]),
        "milk carton": (["milk", "carton of milk"], []),
        "slice of bread": (["bread"], []),
        "赤いコップ": (["コップ"], ["コッフ"]),
    }
    for thing in cases:
        store_episode(memory, thing, 1, thing, "gp", tags={"case": thing})
    for thing, (same, other) in cases.items():
        seen = [name for name in same + other if memory.where(name, where={"case": thing})]
        tried = [name for name in same + other if memory.attempts(object=name, episode=thing)]
        assert seen == tried == same, thing


def test_a_sighting_keeps_to_its_period_and_a_note_to_its_label(kitchen):
    assert kitchen.where("red mug", until=7 * DAY).memory == "old"
    assert kitchen.where("red mug", since=9 * DAY) is None
    kitchen.add(id="A", lesson="Block A is here.", position=(1, 1, 1), time=0)
    kitchen.add_many(lesson=["Block B is on a shelf."] * 600, position=[(2, 2, 2)] * 600)
    assert kitchen.where("block A").memory == "A"
    assert kitchen.where("block A", since=1) is None


def test_a_note_is_no_episode_and_an_unknown_outcome_is_counted(kitchen):
    task = {"task": "put the red mug away"}
    kitchen.add_many(lesson=["A tip."] * 2, tags=[task, task | {"kind": "note"}])
    kitchen.relabel("old", None)
    [fact] = (one for one in kitchen.facts(kind="episode", min_count=1) if "mug" in one.text)
    assert "failed 0 of 2 times (1 unknown;" in fact.text


@pytest.mark.parametrize(
    ("note", "same", "other"),
    [
        ("The cup holder is by the door.", ["cup holder", "holders"], ["cup"]),
        ("cup-holders", ["cup holder"], ["cup"]),
        ("I put the red mug rack on the wall.", ["mug rack"], ["mug", "red mug"]),
        ("The cup holder holds a cup.", ["cup", "cup holder"], []),
        ("The phone charger cable lies here", ["cable"], ["phone", "charger"]),
        ("The cup fell behind the sofa.", ["cup"], []),
        ("The cup rolled away; keys hang by the door", ["cup", "key"], []),
        ("The cup isn't in its box", ["cup"], []),
        ("Cup: top shelf", ["cup"], []),
        ("The milk carton sits in the door.", ["milk"], []),
        ("The bottle opener is here.", ["opener"], ["bottle"]),
        ("Die Tasse steht im Regal.", ["Tasse"], []),
        ("赤いコップは棚の上", ["コップ"], []),
    ],
)
def test_a_note_answers_only_for_the_things_that_it_names(note, same, other):
    with gm.Memory(":memory:") as memory:
        memory.add(lesson=note, position=(1, 2, 3))
        assert [name for name in same + other if memory.where(name)] == same
