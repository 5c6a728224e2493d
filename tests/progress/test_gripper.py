import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundmem.progress.gripper_events import GripperMachine
from groundmem.robot import Gripper

GRIPPER = Gripper(open=1, shut=0)


def changes(openings, step=0.05, commands=None, gripper=GRIPPER, machine=None):
    machine = machine or GripperMachine()
    commands = commands or [None] * len(openings)
    ticks = (
        machine.update(o, i * step, gripper, c)
        for i, (o, c) in enumerate(zip(openings, commands, strict=True))
    )
    return [(index, change) for index, change in enumerate(ticks) if change]


def test_a_change_is_confirmed_on_its_fifth_frame():
    assert changes([1] * 3 + [0.5] * 10 + [1] * 6) == [(7, "close"), (17, "release")]


def test_four_frames_are_a_glitch():
    assert changes([1] * 3 + [0.5] * 4 + [1] * 6) == []


def test_wavering_between_the_thresholds_changes_nothing():
    assert changes([1] * 3 + [0.5] * 6 + [0.8] * 10 + [0.5] * 10) == [(7, "close")]


def test_shutting_after_a_rest_is_a_drop():
    assert changes([1] + [0.5] * 10 + [0] * 6 + [1] * 5) == [(5, "close"), (15, "drop"), (21, "release")]


def test_closing_slowly_on_nothing_is_no_drop():
    assert [change for _, change in changes([1 - i / 15 for i in range(16)] + [0] * 10)] == ["close"]


def test_an_episode_that_starts_shut_has_not_closed():
    assert changes([0] * 10) == []


def test_missing_readings_confirm_nothing():
    assert changes([1, None, None, None, None, None, 0.5, 1]) == []


def test_missing_readings_do_not_hide_a_slip():
    assert changes([1] + [0.5] * 10 + [0, 0, None, 0, 0, None, 0] + [1] * 5)[1] == (15, "drop")


@pytest.mark.parametrize("seed", range(5))
def test_noisy_fingers_still_rest(seed):
    machine, noise = GripperMachine(), np.random.default_rng(seed).normal(0, 0.05, 80)
    found = changes((np.repeat([1, 0.45], 40) + noise).tolist(), machine=machine)
    assert [change for _, change in found] == ["close"]
    assert machine.rest == pytest.approx((2, 3.95), abs=0.11)


def test_one_wild_reading_does_not_end_a_rest():
    changes([1] + [0.5] * 10 + [0] + [0.5] * 2, machine=(machine := GripperMachine()))
    assert machine.rest == pytest.approx((0.05, 0.65))


def test_fingers_that_flick_open_and_shut_have_released():
    assert changes([1] + [0.5] * 10 + [1] * 3 + [0] * 6)[1:] == [(18, "release")]
    assert changes([1] + [0.5] * 10 + [1] * 3 + [0.5] * 10 + [0] * 6)[1:] == [(28, "drop")]


@pytest.mark.parametrize("measured", [True, False])
def test_fingers_that_follow_their_command_tighter_have_dropped_nothing(measured):
    openings = [1] + [0.5] * 10 + [0] * 10
    gripper = Gripper(open=1, shut=0, measured=measured)
    assert changes(openings, commands=measured and openings, gripper=gripper) == [(5, "close")]


def test_with_a_stroke_fingers_need_not_open_all_the_way():
    openings = np.repeat([0.5, 0.2, 0.3, 0.6, 0.5, 0.1], 10).tolist()
    assert changes(openings) == []
    found = changes(openings, gripper=Gripper(open=1, shut=0, stroke=0.2))
    assert found == [(14, "close"), (34, "release"), (54, "close")]


def test_a_sparse_sample_speaks_for_the_time_before_it():
    assert changes([1, 0.5, 0.5, 1], step=0.5) == [(1, "close"), (3, "release")]


def test_fingers_that_jam_when_told_to_close_have_still_tried():
    assert changes([1] * 14, commands=[1] + [0] * 7 + [1] * 6) == [(5, "close"), (12, "release")]


@given(st.lists(st.tuples(st.sampled_from([0, 0.07, 0.5, 0.8, 1, None]), st.integers(1, 9))))
def test_changes_come_in_a_possible_order(runs):
    openings = [1] + [level for level, length in runs for _ in range(length)]
    closed = False
    for index, change in changes(openings):
        last_five = [o for o in openings[index - 4 : index + 1] if o is not None]
        if change == "release" and last_five[-1] <= 0.05:  # The fingers flicked open, and shut again.
            assert closed and sum(o == 1 for o in openings[1:index]) >= 2
            continue
        test = {"close": lambda o: o < 0.7, "release": lambda o: o > 0.85, "drop": lambda o: o <= 0.05}
        assert all(map(test[change], last_five))
        assert closed == (change != "close")
        closed = change != "release"
