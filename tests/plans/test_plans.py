import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import groundmem as gm
from groundmem.number_words import ordinal

WORDS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]


@pytest.mark.parametrize("times", range(1, 11))
@pytest.mark.parametrize("action", ["action", "pick-and-place action"])
def test_pickxtimes(times, action):
    repeat = f", repeating this {action} {WORDS[times - 1]} times" if times > 1 else ""
    plan = gm.parse_instruction(
        f"pick up the blue cube and place it on the target{repeat}, then press the button to stop"
    )
    pairs = [
        (f"pick up the blue cube for the {nth} time", "place the blue cube onto the target")
        for nth in ORDINALS
    ]
    assert plan.texts == [*sum(pairs[:times], ()), "press the button to stop"]
    assert plan[1].recoverable


@given(st.tuples(*[st.integers(0, 10)] * 3).filter(any), st.sampled_from([", then", " and"]))
def test_binfill(counts, joint):
    wanted = [(colour, n) for colour, n in zip(("red", "blue", "green"), counts, strict=True) if n]
    *others, last = [f"{WORDS[n - 1]} {colour} cube{'s' * (n > 1)}" for colour, n in wanted]
    things = f"{', '.join(others)} and {last}" if others else last
    plan = gm.parse_instruction(f"put {things} into the bin{joint} press the button to stop")
    grasps = [f"pick up the {nth} {colour} cube" for colour, n in wanted for nth in ORDINALS[:n]]
    assert plan.texts[:-1:2] == grasps
    assert plan.texts[1::2] == ["put it into the bin"] * len(grasps)
    assert (plan.texts[-1], plan[1].recoverable) == ("press the button", False)


@pytest.mark.parametrize(
    ("instruction", "count", "last_grasp", "target"),
    [
        ("Put the marker in the pot", 1, "the marker", "pot"),
        ("  PUT 3 Blocks  ON THE plate. ", 3, "the third block", "plate"),
        ("Please put twenty-one berries in a bowl!", 21, "the twenty-first berry", "bowl"),
        ("put 2 boxes of tea on top of the shelf", 2, "the second box of tea", "shelf"),
        ("put two glasses in the sink", 2, "the second glass", "sink"),
        ("put the two knives in the drawer", 2, "the second knife", "drawer"),
        ("Place the pack of doritos inside the sink", 1, "the pack of doritos", "sink"),
        (
            "Put the candy bar on the left side of the first shelf",
            1,
            "the candy bar",
            "left side of the first shelf",
        ),
        ("Take the pen out of the bowl and place it on the table", 1, "the pen", "table"),
        ("Move the sharpie to the table", 1, "the sharpie", "table"),
        ("put cube in bowl", 1, "the cube", "bowl"),
        ("put the cube on the plate 3 times", 3, "the cube for the third time", "plate"),
        ("put the cube on the plate twice", 2, "the cube for the second time", "plate"),
        ("put two red and 1 blue cube in the bin", 3, "the first blue cube", "bin"),
        ("put both the soup and the sauce in the basket", 2, "the sauce", "basket"),
        ("put both moka pots on the stove", 2, "the second moka pot", "stove"),
        ("put an apple in the bowl, then put 2 pears on the plate", 3, "the second pear", "plate"),
        ("put the apple in the bowl and the pear on the plate", 2, "the pear", "plate"),
        ("put 2 cubes in bin 3", 2, "the second cube", "bin 3"),
        ("pick up 2 cubes and put them in the box", 2, "the second cube", "box"),
        ("Can you put 3 cubes in the bin, one at a time?", 3, "the third cube", "bin"),
        ("slowly put the cube on the plate three times in a row", 3, "the cube for the third time", "plate"),
        ("please, put the cube gently in the bin, thanks", 1, "the cube", "bin"),
        ("put down the cube on the table", 1, "the cube", "table"),
        ("put the toy away in the box", 1, "the toy", "box"),
        ("take out the pen and put it on the table", 1, "the pen", "table"),
        ("put 2 kiwis in the bowl", 2, "the second kiwi", "bowl"),
        ("put the butterfly on the back burner", 1, "the butterfly", "back burner"),
    ],
)
def test_wordings_as_people_type_them(instruction, count, last_grasp, target):
    plan = gm.parse_instruction(instruction)
    assert [subgoal.kind for subgoal in plan.subgoals] == ["grasp", "place"] * count
    assert (plan[-2].text, plan[-1].target) == (f"pick up {last_grasp}", target)


@pytest.mark.parametrize(
    "instruction",
    [
        "",
        "put the cubes into the bin, then press the button to stop",
        "put all the toys in the box",
        "put a few blocks in the box",
        "put a couple of blocks in the box",
        "put a bunch of blocks in the box",
        "put everything in the box",
        "put 0 cubes in the bin",
        "put -2 cubes in the bin",
        "put 2.5 cubes in the bin",
        "put 2-3 cubes in the bin",
        "put two or three cubes in the bin",
        "put two hundred cubes in the bin",
        "put 999999999 cubes in the bin",
        "do not put the cube in the bin",
        "put the cube in the bin until it is full",
        "put 2 cubes in the bin 3 times",
        "pick up two cubes",
        "put the 10 mm bolt in the tray",
        "put 10 mm bolts in the tray",
        "put the 7 up can in the bin",
        "put the cubes carefully in the bin",
        "put the cubes together in the box",
        "put the cubes left on the table",
        "put the blocks that are red in the bin",
        "put the kiwis in the bowl",
        "put neither cube in the bin",
        "put the cube in the bin forever",
        "put the cube in the bin continuously",
        "put the apple in the bowl and the pear on the plate twice",
        "move the gripper to the cube",
        "press each button",
        "put the cube in the bin " * 100,
    ],
)
def test_what_is_unclear_is_never_guessed(instruction):
    with pytest.raises(gm.Error, match=r"Write the plan|limit"):
        gm.parse_instruction(instruction)


@given(st.lists(st.sampled_from("put the a 2 two cubes cube in on and then it , press button times".split())))  # noqa: SIM905
def test_any_words_give_a_plan_or_a_clear_error(words):
    try:
        assert len(gm.parse_instruction(" ".join(words))) > 0
    except gm.Error as error:
        assert "Write the plan" in str(error)


@pytest.mark.parametrize(
    ("thing", "colour"),
    [
        ("orange cup", "orange"),
        ("red can of soda", "red"),
        ("orange juice", None),
        ("lid of the red pot", None),
    ],
)
def test_only_a_things_own_colour_is_held_against_a_grasp(thing, colour):
    assert gm.parse_instruction(f"put the {thing} in the sink")[0].colour == colour


def test_a_closing_press_is_not_repeated():
    text = "put the cube in the bin, then press the button"
    agent = gm.Agent(None, "robomme")
    for instruction in (text, gm.parse_instruction(text)):
        agent.reset(instruction, times=np.int64(2))
        assert [subgoal.kind for subgoal in agent.plan.subgoals] == ["grasp", "place"] * 2 + ["press"]


def test_ordinals():
    assert list(map(ordinal, (12, 20, 42, 100))) == ["twelfth", "twentieth", "forty-second", "one hundredth"]


PLAN = """task = "sort the café's cups"
times = 2
subgoals = [
    { kind = "grasp", text = "lift the {ordinal} cup" },
    { kind = "place", text = "set it down", target = "tray", recoverable = false },
]
then = [{ kind = "press", text = "ring", target = "bell" }]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_plan_file(tmp_path, encoding):
    (path := tmp_path / "plan.toml").write_bytes(PLAN.replace("\n", "\r\n").encode(encoding))
    plan = gm.Plan.load(path)
    assert plan.texts == ["lift the first cup", "set it down", "lift the second cup", "set it down", "ring"]
    assert (plan.task, plan[1].recoverable) == ("sort the café's cups", False)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"version": 99}, "version 99"),
        ({"tims": 2}, "tims"),
        ({"times": 0}, "from 1 to 100"),
        ({"subgoals": []}, "at least one"),
        ({"subgoals": [{"kind": "place", "text": "put"}]}, "nothing was grasped"),
    ],
)
def test_a_bad_plan_file_names_itself_and_the_cause(tmp_path, fields, cause):
    good = {"task": "t", "subgoals": [{"kind": "grasp", "text": "take"}]}
    (path := tmp_path / "plan.json").write_text(json.dumps(good | fields))
    with pytest.raises(gm.Error, match=rf"plan\.json.*{cause}"):
        gm.Plan.load(path)
