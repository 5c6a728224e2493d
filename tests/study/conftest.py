import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from groundmem.cli import app
from groundmem.study import Result, run
from groundmem.study.registration import StudyFile

STUDY = """
trial = "lab:coin"
seeds = 12

[arms.none]
rate = 0.1

[arms.memory]
rate = 0.95

[hypotheses.H1]
arms = ["memory", "none"]
minimum_effect = 0.2
"""


@pytest.fixture
def command():
    """Run a command that should succeed in this process, which has imported statsmodels already."""

    def invoke(*arguments):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return invoke


@pytest.fixture(scope="session")
def serial(tmp_path_factory):
    """The results of the study above, from one worker."""
    folder = tmp_path_factory.mktemp("serial")
    shutil.copy(Path(__file__).with_name("lab.py"), folder)
    (folder / "s.toml").write_text(STUDY)
    return run(StudyFile(folder / "s.toml").study)


@pytest.fixture
def study_file(tmp_path):
    """Write a study beside a copy of lab.py. Each (old, new) edits the text above."""

    def write(*edits, text=STUDY):
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        shutil.copy(Path(__file__).with_name("lab.py"), tmp_path)
        (tmp_path / "s.toml").write_text(text, encoding="utf-8")
        return tmp_path / "s.toml"

    return write


@pytest.fixture
def pairs():
    """Results of arms a and b on the same seeds, from the four cells of their table."""

    def make(both, only_a, only_b, neither, shift=0.0):
        cells = [(1, 1)] * both + [(1, 0)] * only_a + [(0, 1)] * only_b + [(0, 0)] * neither
        return [
            Result(success, [seed + (shift if arm == "b" else 0)], arm=arm, seed=seed)
            for seed, cell in enumerate(cells)
            for arm, success in zip("ab", cell, strict=True)
        ]

    return make
