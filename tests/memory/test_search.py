"""Searching by words, meaning, image, place and time, on both back ends."""

from datetime import datetime, timezone

import numpy as np
import pytest

from groundmem.errors import StoreError
from groundmem.images import encode_image
from groundmem.memory import Between, Memory, words
from groundmem.memory.index.columns import Codes
from groundmem.memory.search import meanings, searcher, wording

LESSONS = {
    "mug": "The red mug slipped out of the gripper.",
    "bowl": "Grasp bowls by their rim.",
    "door": "The cupboard door sticks; pull harder.",
    "café": "Le café est sur l'étagère. 红色的杯子",
}


def ids(entries):
    return [entry.id for entry in entries]


@pytest.fixture
def notes(memory):
    memory.add_many(id=list(LESSONS), lesson=list(LESSONS.values()), time=[1, 2, 3, 4])
    return memory


def test_every_combination_of_conditions_agrees_with_a_loop(memory):
    rng = np.random.default_rng(0)
    size, colours, things = 900, ["red", "green", "blue"], ["mug", "bowl", "cube", "spoon"]
    lessons = [f"{rng.choice(colours)} {rng.choice(things)}" for _ in range(size)]
    places, times, keys = rng.random((size, 3)), rng.permutation(size) * 1.0, rng.normal(size=(size, 8))
    tags = [{"shelf": int(shelf)} for shelf in rng.integers(60, size=size)]
    added = memory.add_many(keys, lesson=lessons, position=places, time=times, tags=tags)
    memory.retire(added[0])
    for _ in range(80):
        use = rng.random(5) < 0.5
        text, near, since, shelf = rng.choice(lessons), rng.random(3), rng.uniform(0, 800), rng.integers(55)
        key, radius, rows = rng.normal(size=8), rng.choice([None, 0.2, 0.6]), np.arange(1, size)
        distance, query, order = np.linalg.norm(places - near, axis=1), {}, -times
        if use[0]:
            query["text"], rows = text.split()[1], [row for row in rows if text.split()[1] in lessons[row]]
        if use[1]:
            query |= {"near": near, "radius": radius}
            rows, order = [row for row in rows if distance[row] <= (radius or 9)], distance
        if use[2]:
            query |= {"since": since, "until": since + 200}
            rows = [row for row in rows if since <= times[row] <= since + 200]
        if use[3]:
            query["where"] = {"shelf": Between(shelf, shelf + 3)}
            rows = [row for row in rows if shelf <= tags[row]["shelf"] <= shelf + 3]
        if use[4]:
            query["image"], order = key, -(keys @ key) / np.linalg.norm(keys, axis=1)
        expected = [added[row] for row in sorted(rows, key=order.__getitem__)[2:9]]
        assert ids(memory.search(**query, meaning=False, limit=7, offset=2)) == expected, query
    assert not memory.cards()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("MUGS", ["mug"]),
        ("slipping gripper", ["mug"]),
        ("where did I last see the red mug?", ["mug"]),
        ("bowl", ["bowl"]),
        ("etagere", ["café"]),
        ("杯子", ["café"]),
        ('mug" OR "door', ["door", "mug"]),
        ("mug NOT slipped", ["mug"]),
        ("text: mu* ^( & | ! <-> '; DROP TABLE words; -- %s ?", []),
        ("?!", []),
    ],
)
def test_words_are_stemmed_and_are_never_syntax(notes, text, expected):
    assert sorted(ids(notes.search(text, meaning=False))) == expected


def test_a_word_finds_its_own_note_in_any_script(memory):
    notes = {
        "knife": "The knives are in the drawer.",
        "bookshelves": "The jam is on the bookshelf.",
        "block A": "Block A's lid is loose.",
        "block b": "Block B is on a tray.",
        "コップ": "コップは台の上",
        "テーブル": "テーブルを拭く",
        "ボウル": "バナナをボウルに入れる",
        "ガラス": "ｶﾞﾗｽに注意",
        "カラス": "カラスがいる",
        "컵": "빨간 컵을 선반에 놓았다",
        "서랍": "가위는 서랍에 있다",
        "แก้ว": "วางแก้วบนโต๊ะ",
        "किताब": "किताब मेज़ पर है",
        "कुतुब": "कुतुब दूर है",
    }
    memory.add_many(id=list(notes), lesson=list(notes.values()))
    for word in notes:
        assert [(one.id, one.match) for one in memory.search(word, meaning=False)] == [(word, "words")]


@pytest.mark.parametrize("text", ["cup", "cup zebra"])
def test_pages_hold_each_match_once_and_in_order_whenever_it_was_added(memory, text):
    times = np.random.default_rng(0).permutation(700)
    added = memory.add_many(lesson=["dropped the cup"] * 700, time=times)
    pages = [memory.search(text, meaning=False, limit=50, offset=start) for start in range(0, 700, 50)]
    assert [id for page in pages for id in ids(page)] == [added[row] for row in np.argsort(-times)]


def test_meaning_finds_what_words_do_not_and_follows_a_rewrite(notes, location):
    assert ids(notes.search("dropped a cup", meaning=True))[0] == "mug"
    assert ids(notes.search("cabinet is jammed", meaning=True))[0] == "door"
    assert ids(notes.search("cabinet is jammed", since=3.5)) == ids(notes.search("quarterly tax law")) == []
    notes.rewrite("door", "Wipe the table with a sponge.")
    assert "door" not in ids(notes.search("cupboard door") + notes.search("sticks"))
    notes.add(id="fridge", lesson="Milk belongs in the refrigerator.")
    with Memory(location, read_only=True) as reader:
        assert ids(reader.search("clean a desk"))[0] == "door"
        assert ids(reader.search("dairy storage")) == ["fridge"]
    assert (notes.encode_texts(), notes.encode_texts()) == (1, 0)


@pytest.mark.parametrize("lookups", [10, 5000])
def test_a_rare_gate_still_fills_a_search_by_meaning(memory, monkeypatch, lookups):
    monkeypatch.setattr(searcher, "MAX_LOOKUPS", lookups)
    memory.add_many(lesson=[f"dropped cup {n}" for n in range(80)])
    memory.add(id="rare", lesson=LESSONS["mug"], tags={"site": "lab"})
    assert ids(memory.search("dropped a cup", where={"site": "lab"}, limit=1)) == ["rare"]


def test_an_image_is_compared_through_the_stores_encoder(memory, tmp_path):
    class Colour:
        name = "test"

        def encode(self, images):
            return np.array([image.mean(axis=(0, 1)) for image in images])

    memory.add_many(np.eye(3), id=["red", "green", "blue"])
    green = np.full((8, 8, 3), (10, 200, 30), np.uint8)
    (tmp_path / "green.jpg").write_bytes(encode_image(green))
    for image in (green, encode_image(green), tmp_path / "green.jpg"):
        assert ids(memory.search(image=image, encoder=Colour())) == ["green", "blue", "red"]
    with pytest.raises(StoreError, match="encoder="):
        memory.search(image=green)


def test_internal_memories_are_found_only_by_their_kind(memory):
    memory.add_many(
        lesson=["mug"] * 3, tags=[{"kind": kind} for kind in ("correction", "appearance", "note")]
    )
    assert [entry.tags["kind"] for entry in memory.search("mug")] == ["note"]
    assert len(memory.search("mug", where={"kind": "correction"})) == 1


def test_a_datetime_is_a_time(notes):
    assert ids(notes.search(since=datetime.fromtimestamp(3, timezone.utc))) == ["café", "door"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"text": 7}, "text"),
        ({"text": "x" * 2000}, "1,000 characters"),
        ({"near": [1, 2, 3, 4]}, "x, y, z"),
        ({"near": [np.nan, 0, 0]}, "NaN"),
        ({"radius": 1}, "near="),
        ({"near": [0, 0], "radius": -1}, "radius"),
        ({"since": 5, "until": 1}, "later than"),
        ({"since": "yesterday"}, "since"),
        ({"limit": -1}, "limit"),
        ({"where": {"time": Between(0, 9)}}, "since="),
        ({"image": "missing.png"}, "Cannot read"),
    ],
)
def test_an_invalid_query_says_why(tmp_path, query, message):
    with Memory(":memory:") as memory, pytest.raises(StoreError, match=message):
        memory.search(**query)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("7d", 2e9 - 604_800),
        ("90 minutes ago", 2e9 - 5400),
        ("2023-11-14T22:13:20Z", 1.7e9),
        ("1700000000", 1.7e9),
    ],
)
def test_a_time_is_read_as_people_write_it(text, seconds):
    assert wording.parse_time(text, now=2e9) == seconds


@pytest.mark.parametrize("text", ["6M", "6 M ago", "1741000000000", "202503091200", "2025-W10", "2025"])
def test_a_time_with_two_readings_is_refused(text):
    with pytest.raises(StoreError, match="a date such as"):
        wording.parse_time(text, now=2e9)


@pytest.mark.parametrize("day", ["2025-01-15", "20250115"])
def test_a_date_alone_spans_its_whole_day(day):
    period = wording.span("2025-01-15", day, now=0)
    assert period["until"] - period["since"] == pytest.approx(86_400)


def test_a_search_by_meaning_agrees_with_brute_force():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=384) + rng.normal(size=(30, 384))[rng.integers(30, size=12_000)]
    vectors = (vectors + rng.normal(size=vectors.shape)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    rows = np.arange(12_100) % 12_000  # Some were loaded twice.
    code, scale = Codes.of(vectors[rows])
    cosines = vectors @ vectors[0]
    ranked = list(meanings.ranked({"seq": rows, "code": code, "scale": scale}, vectors[0]))
    assert len(ranked) > 5000
    assert len(ranked) == len(set(ranked))
    assert set(np.flatnonzero(cosines > 0.305)) <= set(ranked) <= set(np.flatnonzero(cosines > 0.295))
    assert cosines[ranked] == pytest.approx(np.sort(cosines[ranked])[::-1], abs=0.005)


@pytest.mark.parametrize("scale", [0.01, 3, 2000])
def test_the_nearest_are_found_on_either_side_of_the_origin_at_any_scale(memory, scale):
    rng = np.random.default_rng(0)
    places = rng.uniform(-scale, scale, (300, 3))
    added = memory.add_many(position=places)
    for near in rng.uniform(-scale, scale, (10, 3)):
        nearest = np.argsort(np.linalg.norm(places - near, axis=1))[:5]
        assert ids(memory.search(near=near, limit=5)) == [added[row] for row in nearest]


def test_a_frozen_copy_keeps_the_sentence_vectors(notes, tmp_path, monkeypatch, caplog):
    notes.encode_texts()
    notes.freeze(tmp_path / "frozen")
    monkeypatch.setattr(meanings, "_NOTICEABLE", 1)
    with Memory(tmp_path / "frozen") as frozen:
        assert ids(frozen.search("dropped a cup"))[0] == "mug"
    assert "Encoding" not in caplog.text


def test_a_search_by_meaning_passes_over_no_text_however_many_are_new():
    class TwoMeanings:
        def encode(self, texts):
            return np.eye(384, dtype=np.float32)[[int("mug" in text) for text in texts]]

    with Memory(":memory:") as memory:
        memory.add_many(lesson=["the oldest mug", *map(str, range(6000))])
        found = meanings.Meanings(memory.backend, writable=False).nearest(TwoMeanings(), "mug")
        assert list(found) == [[words.digest("the oldest mug")]]


def test_a_gate_on_a_memorys_own_field_is_refused_unless_a_tag_has_its_name(memory):
    memory.add(lesson="The fuses are in the tin.", position=(1, 2))
    with pytest.raises(StoreError, match="Use outcome="):
        memory.where("fuses", where={"success": True})
    assert memory.count(where={"success": None}) == 1
    memory.add(lesson="The fuses are in the box.", position=(3, 4), tags={"success": True})
    assert memory.where("fuses", where={"success": True}).position == (3, 4, 0)
