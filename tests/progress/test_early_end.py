"""Episodes that end within the last placement or grasp, as LIBERO's and Bridge's do."""

import json
from itertools import pairwise

import numpy as np
import pytest

import groundmem as gm
from groundmem.logs import read_log
from groundmem.progress import Progress
from tests.stage import Stage, robot

BOWL = {"bowl": (180 / 400, 150 / 400, 0)}


@pytest.fixture(scope="module")
def placements(episodes):
    """For each placement of a recording: its frames, where the open command is, and whether it worked."""
    folder, profile = episodes / "PickXtimes-train-04", gm.load_robot("robomme")
    (episode,), attempts = read_log(folder), json.loads((folder / "truth.json").read_text())["attempts"]
    frames = list(episode.frames(profile))
    opened = [
        (next(f.index for f in frames[grasp["start"] + 8 :] if f.command > 0.9), place["achieved"])
        for grasp, place in pairwise(attempts)
        if place["kind"] == "place"
    ]
    return profile, gm.parse_instruction(episode.instruction), frames, opened


@pytest.mark.parametrize("frames_after", [0, 2, 8])
def test_a_placement_is_judged_although_its_release_is_not_confirmed(placements, frames_after):
    profile, plan, frames, opened = placements
    assert {achieved for _, achieved in opened} == {True, False}
    for command, achieved in opened:
        last = Progress(plan, profile).replay(frames[: command + frames_after + 1])[-1]
        assert (last.kind, last.verdict) == ("place", "achieved" if achieved else "failed")


@pytest.mark.parametrize(
    ("place", "gripper", "expected"),
    [
        ((180, 150), 1, "achieved"),
        ((165, 150), 1, "unknown"),
        ((100, 150), 1, "unknown"),
        ((180, 150), 0, None),
    ],
)
def test_an_open_action_that_no_frame_follows(place, gripper, expected):
    stage = Stage().pick().move(place, 0.1).wait(2)
    agent = gm.Agent(lambda _: {"actions": np.tile([0, 0, 0, gripper], (3, 1))}, robot())
    agent.reset("put the block in the bowl", BOWL)
    for index, step in enumerate(stage.steps):
        agent.infer(step, index / 10)
    agent.finish()
    assert next((event.verdict for event in agent.events if event.kind == "place"), None) == expected


class Witness:
    def __init__(self, outcome):
        self.outcome = outcome

    def judge(self, attempt):
        self.asked = attempt
        return gm.Verdict(self.outcome if attempt.final else "unknown", "")


def replay(stage, **verify):
    frames = [robot().frame(step, index / 10, index) for index, step in enumerate(stage.steps)]
    return Progress(gm.parse_instruction("put the block in the bowl"), robot(), BOWL, verify).replay(frames)


def test_a_verifier_gets_the_carry_and_the_frame_in_which_the_fingers_part():
    stage, witness = Stage().pick().move((180, 150), 0.1), Witness("achieved")
    stage.width = 0.7
    assert replay(stage.wait(1), place=witness)[-1].pointer == 2
    assert witness.asked.cut_off and witness.asked.let_go
    assert (witness.asked.before[-1].opening, [f.opening for f in witness.asked.after]) == (0.5, [0.7])


@pytest.mark.parametrize(("outcome", "expected"), [("achieved", "achieved"), ("failed", "unknown")])
def test_a_grasp_that_ends_the_episode_can_succeed_but_not_fail(outcome, expected):
    stage = Stage()
    stage.width = 0.5
    assert [event.verdict for event in replay(stage.wait(5), grasp=Witness(outcome))] == [expected]
