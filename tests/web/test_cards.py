"""Decision cards and an episode's recalls, in a browser."""

import csv
from dataclasses import replace

import pytest

import groundmem as gm
from groundmem.web import cards

ALIKE = (
    "When the cube lies by the wall of the bin, "
    + "and the light is dim, " * 9
    + "and the pads are worn, go "
)


@pytest.fixture
def memory():
    with gm.Memory(":memory:", scoring=gm.Scoring(utility=2, risk=0.5)) as memory:
        yield memory


def rivals(memory):
    """A failure with the best score, which the success floor passes over."""
    memory.add(state=[0], id="best", lesson=ALIKE + "left", success=False, utility=1)
    memory.add(state=[0.1], id="safe", lesson=ALIKE + "right")
    return memory.recall(state=[0], k=1, min_successes=1)


def test_a_card_says_why_a_higher_score_lost_and_by_what_weights(page, serve, memory):
    rivals(memory)
    page.goto(serve(memory) + "decisions")
    lost, won = page.locator(".decision tbody tr").all_inner_texts()
    assert "worn, go left" in lost and "Passed over: not a success" in lost and "chosen" not in lost
    assert "worn, go right" in won and "chosen" in won and "Passed over" not in won
    assert page.inner_text(".weights") == "Score = 1 × similarity + 2 × utility − 1 × staleness − 0.5 × risk"  # noqa: RUF001


def test_an_old_card_admits_that_it_does_not_know_why(memory):
    old = replace(rivals(memory), weights=None, passed_over={})
    lost, won = cards.describe(memory, old).first
    assert ("too old" in lost.passed_over, won.passed_over) == (True, None)


def test_a_card_lists_its_whole_shortlist_and_marks_the_retired(page, serve, memory):
    ids = memory.add_many(state=[[n / 100] for n in range(50)], lesson=["the same"] * 50)
    memory.recall(state=[0], k=3, shortlist=50)
    memory.retire(ids[30])
    url = serve(memory)
    page.goto(url + "decisions")
    assert "Chose 3 of 50" in page.inner_text(".decision")
    page.get_by_text("The other 45").click()
    rows = page.locator(".decision td.wide").all_inner_texts()
    assert len(set(rows)) == 50
    assert [place for place, row in enumerate(rows) if "retired" in row] == [30]
    page.goto(url)
    with page.expect_download() as download:
        page.get_by_text("Export as CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert [row["id"] for row in csv.DictReader(file) if row["retired"] == "1"] == [ids[30]]


def test_gates_read_as_words(memory):
    where = {"arm": ["left", None], "size": gm.Between(1, 2.5), "mass": gm.Between(high=3), "wet": False}
    assert cards.describe(memory, memory.recall(state=[0], where=where)).gates == [
        "arm is left or not set",
        "size is at least 1 and at most 2.5",
        "mass is at most 3",
        "wet is false",
    ]


def test_an_episode_pages_through_all_of_its_recalls(page, serve, memory):
    for number in range(23):
        memory.recall(state=[0], goal=f"goal {number}", episode="e", now=number)
    memory.add(state=[0], id="e")
    page.goto(serve(memory) + "memory?id=e")
    goals = []
    for heading in ("1 to 10 of 23", "11 to 20 of 23", "21 to 23 of 23"):
        if goals:
            page.get_by_text("Later recalls").click()
        page.get_by_text(heading).wait_for()
        goals += page.locator(".decision h3").all_inner_texts()
    assert goals == [f"goal {number}" for number in range(23)]


def test_a_first_release_episode_shows_the_corrections_recalled_while_it_ran(page, serve, memory):
    memory.recall(state=[0], goal="own", episode="e", now=10)
    for goal, now in (("before", 5), ("during", 15), ("after", 25)):
        memory.recall(state=[0], goal=goal, where={"kind": "correction"}, now=now)
    trace = {"version": 1, "instruction": "wait", "plan": [], "events": [], "signal": {}}
    memory.add(state=[0], id="e", time=20, trace=trace)
    page.goto(serve(memory) + "memory?id=e")
    assert page.locator(".decision h3").all_inner_texts() == ["own", "during"]
    assert page.get_by_text("made while this one ran").count() == 1
