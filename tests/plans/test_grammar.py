import random
from pathlib import Path

import pytest

import groundmem as gm
from benchmarks.plans.wordings import judge, read_rows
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
            assert mark in repr(plan.subgoals), plan.task
