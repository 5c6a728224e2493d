import re
import shlex
from pathlib import Path

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_commands_print_what_the_tutorial_shows(cli, shared_data, tmp_path):
    sessions = "".join(re.findall(r"```console\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    steps = [step.splitlines() for step in sessions.split("$ groundmem ")[1:]]
    assert {command.split()[0] for command, *_ in steps} == {"calibrate", "track", "memory", "annotate"}
    for command, *shown in steps:
        arguments = [word.replace("../shared/data", str(shared_data)) for word in shlex.split(command)]
        done = cli(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        printed = iter(line.rstrip() for line in done.stdout.splitlines())
        assert [line for line in shown if line != "..." and line not in printed] == [], done.stdout
