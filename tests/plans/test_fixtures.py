"""The verifiers of drawers, knobs and pouring, on scripted signals. tests/sim/test_cabinet.py has cameras."""

import numpy as np
import pytest
from msgspec.structs import replace

import groundmem as gm
from groundmem.robot import Signals
from tests.stage import Stage, robot

OPEN, ON_A_HANDLE, SHUT = 1.0, 0.3, 0.0
HANDLE, FAR = (0.4, 0.0, 0.1), (0.4, 0.6, 0.1)


class Hand:
    """Each move takes a second, and appends its observations to `steps`."""

    def __init__(self):
        self.state, self.steps = np.array([*HANDLE, 0, 0, 0, OPEN]), []
        self.move()

    def move(self, x=0, z=0, roll=0, yaw=0, width=None):
        goal = self.state + np.array([x, 0, z, roll, 0, yaw, 0])
        goal[6] = self.state[6] = self.state[6] if width is None else width
        self.steps += [{"state": state} for state in np.linspace(self.state, goal, 11)[1:]]
        self.state = goal
        return self

    def work(self, width=ON_A_HANDLE, **motion):
        return self.move(width=width).move(**motion).move(width=OPEN)


def follow(instruction, hand, at=HANDLE, decisive=True, **options):
    signals = Signals(("state[6]",), position=("state[0:3]",), orientation=("state[3:6]",))
    agent = gm.Agent(None, replace(robot(decisive), signals=signals, cameras={}), **options)
    agent.reset(instruction, dict.fromkeys(("drawer", "stove", "bowl", "button"), at) if at else {})
    for step in hand.steps:
        agent.observe(step)
    agent.finish()
    return agent


def verdicts(*arguments, **options):
    return [event.verdict for event in follow(*arguments, **options).events]


@pytest.mark.parametrize(
    ("hand", "expected"),
    [
        (Hand().work(x=-0.15), ["achieved"]),
        (Hand().work(x=-0.05), ["failed"]),
        (Hand().work(x=-0.06).move().move().move().move().work(x=-0.06), ["failed", "achieved"]),
        (Hand().work(x=-0.06).work(x=0.06), ["failed", "failed"]),
        (Hand().work(x=-0.15, width=SHUT), []),
        (Hand().work(x=-0.15, z=0.1), []),
        (Hand().move(x=-0.15), []),
        (Hand().move(width=ON_A_HANDLE).move(x=-0.12).move(width=SHUT).move(width=OPEN), ["failed"]),
    ],
    ids=["pull", "short", "in two goes", "to and fro", "empty", "a carry", "no grip", "slip"],
)
def test_a_drawer_is_open_once_its_handle_has_moved_far_enough(hand, expected):
    assert verdicts("open the drawer", hand) == expected


def test_a_pull_proves_nothing_elsewhere_or_by_fingers_that_cannot_tell():
    hand = Hand().work(x=-0.15)
    assert verdicts("open the drawer", hand, at=FAR) == []
    assert verdicts("open the drawer", hand, decisive=False) == []
    assert follow("open the drawer", hand, at=None).events[0].unchecked == ("target",)


def test_no_verdict_falls_in_mid_pull():
    (event,) = follow("open the drawer", Hand().move(width=ON_A_HANDLE).work(x=-0.2)).events
    assert event.frame >= 40


def test_a_drawer_is_shut_once_its_handle_is_back():
    hand = Hand().work(x=-0.15).work(x=0.11).work(x=0.04)
    events = follow("open the drawer and close it", hand).events
    assert [(event.verdict, event.unchecked) for event in events] == [
        ("achieved", ()),
        ("failed", ()),
        ("achieved", ()),
    ]


def test_closing_what_stood_open_takes_the_distance_on_trust():
    assert follow("close the drawer", Hand().work(x=0.15)).events[0].unchecked == ("target",)


@pytest.mark.parametrize("instruction", ["turn on the stove", "turn the stove off"])
@pytest.mark.parametrize(
    ("hand", "expected"),
    [
        (Hand().work(yaw=1.2), ["achieved"]),
        (Hand().work(roll=-1.2), ["achieved"]),
        (Hand().work(yaw=0.2), ["failed"]),
        (Hand().work(yaw=1.2, width=SHUT), ["failed"]),
        (Hand().work(yaw=1.2, x=0.2), []),
        (Hand().move(yaw=1.2), []),
    ],
)
def test_a_knob_must_be_held_and_turned_in_place(instruction, hand, expected):
    assert verdicts(instruction, hand) == expected


@pytest.mark.parametrize("yaw", [1.2, -1.2])
def test_a_knob_with_no_light_gives_no_success_whichever_way_it_is_turned(yaw):
    agent = follow("turn on the stove", Hand().work(yaw=yaw), memory=":memory:")
    assert (agent.done, agent.memory.get(agent.finish()).success) == (True, None)


@pytest.mark.parametrize(
    ("hand", "expected"),
    [
        (Hand().move(z=-0.1).move(), [()]),
        (Hand().move(z=-0.1).move().move().move(z=0.1), [()]),
        (Hand().move(z=-0.1).move(z=0.1).move(z=-0.1).move(z=0.1), [(), ()]),
        (Hand().move(x=-0.2).move(z=-0.1).move(x=0.4).move(), []),
        (Hand().move(x=-0.2).move(z=-0.2).move(x=0.2).move(), []),
        (Hand().move(z=-0.3).move(), []),
        (Hand().move(x=-0.2).move(z=-0.1).move(x=0.2).move(), [("target",)]),
    ],
    ids=["once", "held down", "twice", "swept past", "beneath", "down past it", "from the side"],
)
def test_a_press_comes_from_above_and_ends_on_the_button(hand, expected):
    events = follow("press the button twice", hand, at=(0.4, 0, 0)).events
    assert [event.unchecked for event in events if event.verdict == "achieved"] == expected


def pouring(**turn):
    back = {axis: -angle for axis, angle in turn.items()}
    return Hand().move(width=0.5).move(z=0.1).move(**turn).move().move(**back).move()


def test_a_pour_is_a_vessel_tipped_over_the_target_and_righted():
    task = "pour the beans into the bowl"
    (event,) = follow(task, pouring(roll=1.8)).events
    assert (event.verdict, event.unchecked) == ("achieved", ("identity",))
    assert 55 < event.frame <= 60
    assert verdicts(task, pouring(roll=1.8), at=FAR) == ["failed"]
    assert verdicts(task, pouring(roll=0.6)) == verdicts(task, pouring(yaw=1.8)) == []


@pytest.mark.parametrize("distance", [0.08, 0.2])
def test_a_pull_on_a_handle_is_no_failed_pick(distance):
    hand = Hand()
    for turn in range(10):
        hand.work(x=distance * (-1) ** turn)
    agent = follow("put the block in the drawer", hand)
    assert {(event.verdict, event.reason[:6]) for event in agent.events} == {("unknown", "a pull")}
    assert (agent.pointer, agent.stuck) == (0, False)


def test_a_hand_that_rose_between_two_squeezes_made_no_pull():
    hand = Hand().move(width=ON_A_HANDLE).move(z=0.1).move(width=ON_A_HANDLE / 2).move(x=0.1).move(width=OPEN)
    [event] = follow("put the block in the drawer", hand, decisive=False).events
    assert "pull" not in event.reason


def test_the_start_says_what_cannot_be_judged():
    agent = gm.Agent(None, replace(robot(), signals=Signals(("width",))))
    agent.reset("open the drawer, fold the towel and turn on the tap")
    agent.observe(Stage().steps[0])
    assert [fault[:40] for fault in agent.faults] == [
        "Nothing can judge 'fold the towel', so i",
        "'open the drawer' cannot be verified: th",
        "'turn on the tap' cannot be verified: th",
    ]


def test_a_person_confirms_what_nothing_can_judge():
    agent = gm.Agent(None, robot())
    agent.reset("fold the towel")
    for step in Stage().pick().put().steps:
        agent.observe(step)
    assert (agent.left_to_a_person, agent.events) == (["fold the towel"], [])
    agent.confirm()
    assert agent.done


@pytest.mark.parametrize("kind", ["other", "wipe"])
def test_a_vlm_is_asked_at_each_pause_until_it_says_yes(server, kind):
    server.script, stage = ["No.", "Yes."], Stage()
    stage.wait(20).move((40, 150), 0).wait(30).move((180, 150), 0).wait(30)
    vlm = gm.VlmVerifier(gm.Chat(server.url))
    agent = gm.Agent(None, robot(), verify=gm.backed_by(vlm) if kind == "other" else {kind: vlm})
    agent.reset(gm.Plan("wipe the table", (gm.Subgoal(kind, "wipe the table", object="table"),)))
    for step in stage.steps:
        agent.observe(step)
        agent.wait()
    assert [(event.verdict, event.frame) for event in agent.events] == [("achieved", 72)]
    assert (len(server.requests), agent.faults) == (2, [])
