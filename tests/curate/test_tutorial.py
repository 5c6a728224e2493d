"""The tutorial's commands, from the checkout and from what users install."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_release import ROOT, install, wheel  # noqa: F401 (a fixture)

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def follow_tutorial(program, folder):
    sessions = "".join(re.findall(r"```console\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    steps = [step.splitlines() for step in sessions.split("$ groundmem ")[1:]]
    assert {command.split()[0] for command, *_ in steps} >= {"calibrate", "track", "memory", "annotate"}
    options = {"cwd": folder, "env": {**os.environ, "GROUNDMEM_DETECTOR": ""}, "capture_output": True}
    for command, *shown in steps:
        done = subprocess.run([*program, *shlex.split(command)], text=True, **options)
        assert done.returncode == 0, done.stderr
        printed = iter(line.split() for line in done.stdout.splitlines())
        assert [line for line in shown if line != "..." and line.split() not in printed] == [], done.stdout


def test_the_commands_print_what_the_tutorial_shows(tmp_path):
    pytest.importorskip("transformers")
    follow_tutorial([sys.executable, "-m", "groundmem"], tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_outside_the_checkout(wheel, tmp_path, source):  # noqa: F811
    package = wheel.as_uri() if source == "wheel" else f"git+file://localhost{ROOT}"
    programs = install(tmp_path, sys.executable, "torch==2.13.0", f"groundmem[logs,vision] @ {package}")
    follow_tutorial([programs / "groundmem"], tmp_path)
