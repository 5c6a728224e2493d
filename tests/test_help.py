import os
import subprocess
import sys

import pytest
from typer.main import get_command

from groundmem.cli import app


def commands(command, path="groundmem"):
    yield pytest.param(command, id=path)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


@pytest.mark.parametrize("command", list(commands(get_command(app))))
def test_every_command_and_parameter_has_help(command):
    assert command.help
    assert [parameter.name for parameter in command.params if not parameter.help] == []


def test_a_wrong_option_gets_one_line(cli):
    done = cli("track", "log", "--robot", "droid", "--every", "0")
    assert done.returncode == 2
    assert [line[:35] for line in done.stderr.splitlines()] == ["error: Invalid value for '--every':"]


def test_no_command_gets_the_help(cli):
    done = cli()
    assert "track" in done.stdout
    assert not done.stderr


def test_a_letter_that_the_terminal_lacks_is_escaped(cli):
    done = cli("plan", "pick up the café cup", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "pick up the caf\\xe9 cup" in done.stdout


def test_serve_starts_without_the_agent_and_the_manuals_dotted_names_load_on_use():
    program = """
import sys, groundmem, groundmem.cli.serve
assert not {"groundmem.agent", "groundmem.memory", "av"} & sys.modules.keys()
assert groundmem.logs.write_lerobot and groundmem.verifiers.grasp.GraspVerifier
"""
    subprocess.run([sys.executable, "-c", program], check=True)
