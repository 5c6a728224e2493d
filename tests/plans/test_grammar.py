import random
from pathlib import Path

import pytest

import groundmem as gm
from benchmarks.plans.wordings import brief, judge, read_rows
from groundmem.plans.grammar import lexicon

ROWS = read_rows(Path(__file__).with_name("wordings.csv"))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["instruction"])
def test_a_wording_gets_the_plan_that_was_written_for_it(row):
    outcome, found = judge(gm.parse_instruction, row)
    may_be_refused = "none" in row["plan"].split(" OR ")
    assert outcome == "right" or (outcome == "refused" and may_be_refused), found


@pytest.mark.parametrize(
    ("instruction", "hands"),
    [
        ("put the cube in the bin", [None, None]),
        ("put the cube in the bin with the left hand", ["left", "left"]),
        ("use your right arm to pick up the cube and put it in the bin", ["right", "right"]),
        ("open the drawer with the left arm and put the cube in it", ["left", None, None]),
        ("put the cube in the upper left hand corner of the tray", [None, None]),
        ("pick up the cube, pass it to the right arm and put it in the bin", ["left", "right", "right"]),
        ("pick up the cube with the right hand and give it to the other hand", ["right", "left"]),
        ("hand the cube over from the left arm to the other arm", ["left", "right"]),
        ("pick up the cube and pass it to the other hand", [None, None]),
    ],
)
def test_a_thing_stays_in_its_hand_until_a_handover(instruction, hands):
    assert [subgoal.hand for subgoal in gm.parse_instruction(instruction).subgoals] == hands


@pytest.mark.parametrize(
    ("instruction", "reason"),
    [
        ("do not put the cube in the bin", "'not' is a negation"),
        ("put the cube in the bin if it is red", "'if' is a condition"),
        ("put the cube in the bin or the box", "'or' leaves a choice"),
        ("put some cubes in the bin", "'some' leaves a count open"),
        ("pick up the cube with the left hand and pass it to the left hand", "not in the hand that is named"),
        ("put the kettle on the stove and turn it on", "unclear what 'it' is"),
    ],
)
def test_a_refusal_gives_its_reason(instruction, reason):
    with pytest.raises(gm.Error, match=reason):
        gm.parse_instruction(instruction)


def test_a_word_of_manner_before_a_noun_tells_things_apart():
    assert gm.parse_instruction("put the upright can on the tray")[0].object == "upright can"
    assert gm.parse_instruction("put the can upright on the tray").texts[1] == "put it onto the tray upright"


def mutations(seed, count):
    """Good wordings with a few words swapped, dropped, or put in from the lexicon."""
    luck = random.Random(seed)
    tables = (lexicon.VERBS, lexicon.PREPOSITIONS, lexicon.OTHER_WORDS)
    known = sorted(
        phrase for table in tables for entry in table.values() for phrase in lexicon.phrases(entry)
    )
    common = [word for row in ROWS for word in row["instruction"].split()]
    odd = ["", "0", "²", "٣", "9" * 30, "{}", "{ordinal}", "\0", "é", "'", "-", "x", "3x", "s", "of"]
    for _ in range(count):
        words = luck.choice(ROWS)["instruction"].split()
        for _ in range(luck.randint(1, 4)):
            at = luck.randrange(len(words) + 1)
            new = [luck.choice(luck.choice([known, common, common, odd]))] * luck.randint(0, 1)
            words[at : at + luck.randint(0, 2)] = new
        yield " ".join(words)


def test_no_wording_crashes_the_grammar():
    planned = 0
    for instruction in mutations(seed=0, count=5000):
        try:
            planned += len(gm.parse_instruction(instruction)) > 0
        except gm.Error as error:
            assert "Write the plan" in str(error)
    assert planned > 500


def test_no_plan_drops_a_word_that_tells_two_things_apart():
    luck = random.Random(0)
    for row in ROWS:
        words = row["instruction"].lower().split()
        for at in (i + 1 for i, word in enumerate(words[:-1]) if word == "the"):
            mark = luck.choice(["chipped", "wooden", "smallest"])
            try:
                plan = gm.parse_instruction(" ".join([*words[:at], mark, *words[at:]]))
            except gm.Error:
                continue
            fields = [(step.names, step.manner) for step in plan.subgoals]
            assert mark in repr(fields), plan.task


CUP = "move|cup|on|plate"
CHORE = "open|drawer; move|cup|in|drawer; close|drawer"


@pytest.mark.parametrize(
    ("instruction", "plan"),
    [
        ("Task: put the cup on the plate", CUP),
        ("hey robot, could u put the cup on the plate plz :)", CUP),
        ("I'd like you to put the cup on the plate - thanks a lot!", CUP),
        ("put the cup on the plate thank you very much", CUP),
        ("put the cup\non the plate", CUP),
        ("put_the_cup_on_the_plate_demo", CUP),
        ("pick up cup put on plate", CUP),
        ("cup on plate", CUP),
        ("put the cup on the plate x2", f"{CUP}; {CUP}"),
        ("1. open the drawer 2. put the cup in it 3. close it", CHORE),
        ("Current task: 1 - open the drawer 2 - put the cup in it 3 - close it", CHORE),
        ("Steps:\n- open the drawer\n- put the cup in it\n- close it", CHORE),
        ("open drawer\nput cup in drawer\nclose drawer", CHORE),
        ("open drawer put cup in drawer close drawer", CHORE),
        ("1. put the cup in bin 7. 2. close the lid", "move|cup|in|bin 7; close|lid"),
        ("put apple and pear in bowl", "move|apple|in|bowl; move|pear|in|bowl"),
        ("put the chips on the plate", "move|chips|on|plate"),
        ("put the bottle opener in the cup holder", "move|bottle opener|in|cup holder"),
        ("put the table tennis ball by the grape jelly", "move|table tennis ball|next to|grape jelly"),
        ("put the red ramekin on the cutting board", "move|red ramekin|on|cutting board"),
        ("put two knives and the thermos in the box", "move|knife|in|box; " * 2 + "move|thermos|in|box"),
        ("press the door open button", "press|door open button"),
        ("open the drawer, then tap the button twice", "open|drawer; press|button; press|button"),
        ("pick up the black bowl on the stove", "grasp|black bowl on stove"),
        ("move the bowl from table center to the edge", "move|bowl from table center||edge"),
        ("pull one tissue out of the box", "grasp|tissue out of box"),
    ],
)
def test_an_instruction_is_read_as_people_type_it(instruction, plan):
    assert brief(gm.parse_instruction(instruction)) == plan


@pytest.mark.parametrize(
    "ending",
    [
        *("plate buddy", "mango twise", "saucer agian", "mango today", "mango adn palce"),
        *(
            "coaster inverted",
            "coaster tight",
            "stool lengthwise",
            "stool level",
            "trivet asdf",
            "trivet tho",
        ),
        *("trivet man", "stool tomorrow", "stool morning", "trivet diagonal", "mango genlty"),
        *("plate monday", "plate experiment", "plate inverted", "plate twise"),
    ],
)
def test_a_stray_or_mistyped_word_is_never_part_of_a_name(ending):
    with pytest.raises(gm.Error, match=ending.split()[1]):
        gm.parse_instruction(f"put the cup on the {ending}")


@pytest.mark.parametrize(
    "name",
    [
        *("ice cream", "glass ramekin", "porcelain tureen", "vacuum cleaner", "food processor"),
        *("rxbar chocolate", "dish soap", "oven mitt", "ball bearing", "pen drive", "spam tin"),
    ],
)
def test_a_rare_noun_is_part_of_its_name(name):
    assert gm.parse_instruction(f"put the {name} on the tray")[0].object == name


@pytest.mark.parametrize(
    "manner",
    [
        "upside down",
        "face up",
        "gently",
        "on its side",
        "with the handle facing left",
        "with its handle to the left",
        "without touching the bowl",
        "while keeping it level",
        "so that the logo shows",
        "using the tongs",
        "for 3 seconds",
    ],
)
@pytest.mark.parametrize(
    ("wording", "index"),
    [
        ("put the cup on the plate {}", 1),
        ("pick up the cup {} and put it on the plate", 0),
        ("open the drawer and push the cup to the plate {}", 1),
        ("press the button {}, then close the drawer", 0),
        ("pick up the cup and pour it into the pot {}", 1),
    ],
)
def test_a_manner_goes_to_the_subgoal_that_it_qualifies_and_into_no_name(wording, index, manner):
    plain, plan = gm.parse_instruction(wording.format("")), gm.parse_instruction(wording.format(manner))
    assert brief(plan) == brief(plain)
    assert [step.manner for step in plan.subgoals] == [
        manner if i == index else None for i in range(len(plan))
    ]
    assert manner in plan[index].text


@pytest.mark.parametrize(
    ("instruction", "manner"),
    [
        ("put the cup behind the plate and near the wall", "near the wall"),
        ("without spilling, put the cup on the plate", "without spilling"),
        ("put the cup on the plate handle facing left", "handle facing left"),
        ("put the marker in the cup tip down", "tip down"),
        ("grasp the cup and lift it high", "high"),
        ("wipe the table with the sponge", "with the sponge"),
        ("put the cup on the plate with the left hand", None),
    ],
)
def test_what_is_no_name_relation_or_hand_is_a_manner(instruction, manner):
    assert gm.parse_instruction(instruction)[-1].manner == manner


def test_the_last_of_several_presses_counts():
    assert len(gm.parse_instruction("press the button twice", times=2)) == 4
