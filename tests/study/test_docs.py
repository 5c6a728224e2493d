import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def commands(page):
    return [shlex.split(line)[1:] for line in block(page, "sh").splitlines()]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_first_study(command):
    Path("counting.toml").write_text(block("studies.md", "toml").replace("seeds = 30", "seeds = 2"))
    power, lock, run, report = (command(*line) for line in commands("studies.md"))
    assert "underpowered" in power
    assert "after 0 trials" in lock
    assert run.startswith("4 of 4 trials done. ")
    assert re.search(r"H1: underpowered\n +verified +2 of 2", report)
    assert "start states match in all 2" in report


def test_a_study_from_python():
    Path("throwing.py").write_text(block("studies.md", "python"))
    assert subprocess.run([sys.executable, "throwing.py"], capture_output=True, text=True).stdout == "True\n"


def test_compare_prints_what_its_page_says(command):
    Path("trials.csv").write_text(block("compare.md", "csv"))
    assert command(*commands("compare.md")[0]) == block("compare.md", "text")
