"""Visits, on a hand that carries a block between two targets, and on RoboMME's recordings."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import groundmem as gm
from groundmem.frame import Frame
from groundmem.logs import read_log
from groundmem.progress import Progress
from groundmem.verifiers.registry import choose
from tests.stage import robot

TARGETS = {"a": (0, 0, 0), "b": (0.4, 0, 0), "table": gm.Target(position=(0, 0, 0), radius=1)}
PLACES = {"a": (0, 0), "b": (0.4, 0), "short of a": (0.1, 0), "short of b": (0.3, 0), "away": (0.2, 0.3)}


class Hand:
    def __init__(self):
        visits = [gm.Subgoal("visit", f"go to {name}", name) for name in "abab"]
        self.plan = gm.Plan(
            "swing", (gm.Subgoal("grasp", "take"), *visits, gm.Subgoal("place", "put", "table"))
        )
        self.position, self.opening, self.frames = np.array([0.2, 0.3, 0.02]), 1.0, []

    def fingers(self, opening, steps=5):
        self.opening = opening
        for _ in range(steps):
            self.frames.append(
                Frame(len(self.frames) / 10, opening, None, self.position, index=len(self.frames))
            )
        return self

    def to(self, place, height=0.1):
        for position in np.linspace(self.position, [*PLACES[place], height], 9)[1:]:
            self.position = position
            self.fingers(self.opening, 1)
        return self.fingers(self.opening, 3)

    def take(self):
        return self.fingers(1.0).to("away", 0.02).fingers(0.5).to("away")

    def events(self, every=1):
        lift_and_load = choose("proprioception")["grasp"]
        progress = Progress(self.plan, robot(decisive=True), TARGETS, {"grasp": lift_and_load})
        return [(e.kind, e.verdict, e.pointer) for e in progress.replay(self.frames[::every])]


def test_stopping_short_fails_once_and_stays():
    events = Hand().take().to("short of a").fingers(0.5, 30).to("a").events()
    assert events[1:] == [("visit", "failed", 1), ("visit", "achieved", 2)]


def test_passing_too_high_is_no_visit():
    assert Hand().take().to("away", 0.3).to("a", 0.3).events()[1:] == []


def test_a_visit_between_two_samples_counts():
    hand = Hand().take().to("a").to("away").to("short of b")
    hand.position = np.array([0.5, 0, 0.1])
    assert hand.fingers(0.5).events()[-1] == ("visit", "achieved", 3)


@pytest.mark.parametrize("opening", [0.0, 1.0])
def test_a_lost_object_is_taken_again_and_no_visit_is_repeated(opening):
    hand = Hand().take().to("a").to("away").fingers(opening).to("b")
    hand.take().to("b").to("a").to("b").to("b", 0.02).fingers(1.0, 12)
    assert [pointer for _, _, pointer in hand.events()] == [1, 2, 0, 2, 3, 4, 5, 6]


@given(st.lists(st.sampled_from(sorted(PLACES)), max_size=7), st.sampled_from([1, 2]))
def test_the_count_is_the_number_of_alternations(route, every):
    hand, count = Hand().take(), 0
    for place in route:
        hand.to(place)
        count += count < 4 and place == "ab"[count % 2]
    assert hand.events(every)[-1][2] == 1 + count


@pytest.mark.parametrize("every", [1, 5])
@pytest.mark.parametrize("name", ["SwingXtimes-train-02", "SwingXtimes-train-06"])
def test_recorded_visits_fall_when_the_simulator_counts_them(shared_data, name, every):
    folder, profile = shared_data / "robomme" / name, gm.load_robot("robomme")
    (episode,), truth = read_log(folder), json.loads((folder / "truth.json").read_text())["subgoals"]
    progress = Progress(gm.parse_instruction(episode.instruction), profile)
    events = progress.replay(episode.frames(profile, every))
    assert progress.plan.texts == [subgoal["text"] for subgoal in truth[:-1]]
    ours = [event.frame for event in events if event.verdict == "achieved" and event.kind != "press"]
    lags = np.subtract(ours, [subgoal["frame"] for subgoal in truth[1:-1]])
    assert lags.min() >= -3
    assert lags[:-1].max() <= 5
    assert lags[-1] <= 30
    assert ("visit", "failed") in [(event.kind, event.verdict) for event in events]
