import re

from groundmem.study.registration import StudyFile
from groundmem.study.runner import finished
from groundmem.tables import read_table

BY_HAND = ('trial = "lab:coin"', "")


def results(path):
    file = StudyFile(path)
    return finished(file.study.trials(), file.journal())


def test_the_operator_is_blind_and_outcomes_reach_the_right_arms(study_file, cli):
    path = study_file(BY_HAND, ("seeds = 12", "seeds = 40"))
    first = cli("study", "run", path, "--manual", input="a\ncable caught\nq\n")
    key = read_table(path.with_name("s.key.csv"))
    arms, codes = key.text("arm"), key.text("code")
    answers = ["what?\nS\n" if arm == "memory" else "failure\n" for arm in arms[1:]]
    second = cli("study", "run", path, "--manual", input="".join(answers))

    assert "80 of 80 trials done, 1 aborted" in second.stdout
    assert re.findall(r"trial (T\w+)", second.stderr) == codes[1:]
    assert not re.search(r"\b(memory|none)\b", first.stderr + second.stderr)
    assert key.numbers("layout").tolist() == [layout for layout in range(40) for _ in "ab"]
    assert set(arms[::2]) == {"memory", "none"}  # Fails by chance once in 2^39 runs.
    (aborted,) = (result for result in results(path) if result.flag)
    assert (aborted.arm, aborted.seed, aborted.success, aborted.note) == (arms[0], 0, 0, "cable caught")
    assert all(result.success == (result.arm == "memory") for result in results(path) if not result.flag)


def test_a_trial_function_drives_and_the_operator_scores(study_file, cli):
    path = study_file(("coin", "drive"), ("seeds = 12", "seeds = 2"), ("= 0.2", "= 1\nscore = 'blocks'"))
    relative = path.relative_to(path.parents[1])
    cli("study", "run", relative, "--manual", cwd=path.parents[1], input="\ns\nmany\n2,5\n" * 4)
    found = [(result.flag, result.measures.get("blocks")) for result in results(path)]
    assert found == [("", 2.5)] * 3 + [("aborted", None)]
