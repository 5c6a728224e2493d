"""The review queue, as a person at a keyboard uses it."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

import groundmem as gm
from groundmem import curate
from groundmem.curate.evaluation import KEY, in_order, rollouts
from groundmem.episode import EpisodeRecord
from groundmem.logs import read_log
from tests.logs import writers
from tests.logs.writers import Recording

KEYS = {"s": True, "f": False, "c": None}
FITS = "(root) => root.scrollHeight <= innerHeight && root.scrollWidth <= innerWidth"


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """Twenty recordings in AV1, which have since been deleted."""
    folder = tmp_path_factory.mktemp("review")
    recordings = [Recording.numbered(40) for _ in range(20)]
    for number, recording in enumerate(recordings):
        recording.hand[:, 0] += number / 100
    log = writers.lerobot(folder / "night", *recordings)
    with gm.Memory(folder / "night.mem") as memory:
        for episode in read_log(log):
            curate.import_episode(episode, curate.Task(gm.load_robot("robomme")), memory)
    shutil.rmtree(log)
    return folder / "night.mem"


@pytest.fixture
def store(imported, tmp_path):
    return shutil.copy(imported, tmp_path)


@contextmanager
def reviewing(page, store):
    command = [sys.executable, "-m", "groundmem", "inspect", store, "--write", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline().split()[1].replace("/?", "/review?"))
            yield
        finally:
            server.kill()


def shown(page):
    return parse_qs(urlsplit(page.url).query).get("id", [None])[0]


def press(page, key):
    page.wait_for_selector("body[data-ready]")
    with page.expect_navigation():
        page.keyboard.press(key)


def labels(memory):
    return {entry.id: entry.success for entry in memory if entry.source == "person"}


def test_twenty_are_labelled_by_keyboard_without_scrolling_across_a_restart(page, store):
    given, names, places = {}, set(), set()
    page.set_viewport_size({"width": 1280, "height": 620})
    for _ in range(2):
        with reviewing(page, store):
            for key in "sfcsfssfcs":
                page.wait_for_selector("body[data-ready]")
                expect(page.locator("video")).not_to_have_js_property("currentTime", 0, timeout=60_000)
                assert page.locator("video").evaluate("video => video.videoWidth")
                assert page.locator("html").evaluate(FITS)
                names.add(page.locator("h1").inner_text())
                places.add(tuple(page.get_by_role("button", name="Failure").bounding_box().values()))
                given[shown(page)] = KEYS[key]
                press(page, key)
    assert page.locator("#count").inner_text() == "20 of 20 labelled"
    assert names == {f"night/episode_{number:06}" for number in range(20)} and len(places) == 1
    with gm.Memory(store) as memory:
        assert labels(memory) == given


def test_a_double_press_labels_one_and_back_shows_its_label(page, serve, store):
    with gm.Memory(store) as memory:
        page.clock.install()
        page.goto(serve(memory) + "review")
        first = shown(page)
        page.wait_for_selector("body[data-ready]")
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
        press(page, "f")
        page.keyboard.press("f")  # The next page has loaded, and no time has passed.
        page.clock.resume()
        page.wait_for_selector("body[data-ready]")
        second = shown(page)
        assert labels(memory) == {first: False} and second != first
        page.go_back()
        page.wait_for_selector("button.failure[aria-pressed=true]")
        assert shown(page) == first and labels(memory) == {first: False}
        press(page, "s")
        assert shown(page) == second and labels(memory) == {first: True}


def test_undo_brings_back_no_label_one_episode_at_a_time(page, serve, store):
    with gm.Memory(store) as memory:
        before = list(memory), memory.attempts(), memory.content_hash()
        page.goto(serve(memory) + "review")
        seen = []
        for key in "cs":
            seen.append(shown(page))
            press(page, key)
        press(page, "u")
        assert shown(page) == seen[1] and labels(memory) == {seen[0]: None}
        press(page, "u")
        assert shown(page) == seen[0] and page.get_by_role("button", name="Undo").is_disabled()
        assert (memory.attempts(), memory.content_hash()) == before[1:]
        assert [(one.success, one.source, one.measured) for one in memory] == [
            (one.success, one.source, None) for one in before[0]
        ]


def test_the_judge_can_be_hidden_until_the_person_has_answered(page, serve, store):
    with gm.Memory(store) as memory:
        serve(memory)
        page.get_by_role("link", name="Review").click()
        assert page.locator("#timeline b").count() and page.locator(".badge").count()
        press(page, "h")
        assert not page.locator("#timeline b, .badge").count()
        press(page, "f")
        assert not page.locator("#timeline b, .judge .badge").count()
        assert "you said failure, and the judge said" in page.locator("#last").inner_text()


def add(memory, id, success, probability, **fields):
    record = EpisodeRecord(
        instruction="wait", plan=(), events=(), attempts=(), success=success, probability=probability
    )
    memory.add(state=[0], id=id, success=success, source="verifier", trace=record.to_trace(), **fields)


def order(page, url):
    page.goto(url + "review")
    while shown(page):
        yield shown(page)
        press(page, "c")


def test_the_most_doubtful_come_first(page, serve, memory):
    for id, success, probability in [("sure", False, 0.01), ("open", None, 0.4), ("likely", True, 0.9)]:
        add(memory, id, success, probability)
    memory.add(state=[0], trace={"own": 1})
    assert list(order(page, serve(memory))) == ["open", "likely", "sure"]


def test_an_evaluation_sets_the_order(page, serve, memory):
    for n in range(4):
        judged = {
            "names": [f"arm/run-{n}"],
            "judge": "",
            "stratum": n % 3,
            "success": None,
            "probability": 0.5,
        }
        add(memory, f"id{n}", None, 0.9 - n / 10, tags={"task": "wait"}, data={KEY: judged})
    wanted = [one.id for one in in_order(rollouts(memory))]
    assert list(order(page, serve(memory))) == wanted != ["id3", "id2", "id1", "id0"]


def test_a_read_only_store_is_shown_but_not_labelled(page, serve, store):
    with gm.Memory(store, read_only=True) as memory:
        page.goto(serve(memory) + "review")
        assert page.get_by_role("button", name="Success").is_disabled()
