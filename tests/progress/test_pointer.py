from hypothesis import given
from hypothesis import strategies as st

import groundmem as gm
from groundmem.progress.pointer import Pointer
from groundmem.robot import Rules

PLAN = gm.parse_instruction("put two cubes into the bin, then press the button")
OUTCOMES = {"+": "achieved", "-": "failed", "?": "unknown"}


def walk(verdicts, **rules):
    pointers = [Pointer()]
    for verdict in verdicts:
        pointers.append(pointers[-1].after(OUTCOMES[verdict], PLAN, Rules(**rules)))
    return pointers[1:]


def test_advance_stay_and_roll_back():
    assert [p.index for p in walk("-+?-++-++++")] == [0, 1, 1, 0, 1, 2, 2, 3, 4, 5, 5]


def test_stuck_at_the_bound_until_evidence_comes():
    assert [p.stuck for p in walk("----+", max_rejections=3)] == [False, False, True, True, False]


def test_good_grasps_do_not_excuse_placements_that_keep_failing():
    assert [p.stuck for p in walk("+-+-+-", max_rejections=3)] == [False] * 5 + [True]


def test_advancing_anyway_is_marked():
    last = walk("+-+-", max_rejections=2, on_stuck="advance")[-1]
    assert (last.index, last.unverified, last.stuck) == (2, (1,), False)


@given(st.text("+-?", max_size=60), st.integers(1, 4))
def test_the_count_is_the_number_of_achieved_placements(verdicts, bound):
    placed, holding, pressed = 0, False, False
    for verdict, pointer in zip(verdicts, walk(verdicts, max_rejections=bound), strict=True):
        if verdict == "+" and placed == 2:
            pressed = True
        elif verdict != "?" and placed < 2:
            placed, holding = placed + (holding and verdict == "+"), not holding and verdict == "+"
        assert pointer.index == 2 * placed + holding + pressed
        assert not pointer.unverified
