"""What users receive: the package, installed outside the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(folder, python, *requirements):
    run(python, "-m", "venv", "--without-pip", folder / "env")
    pip = sys.executable, "-m", "pip", "--python", folder / "env" / "bin" / "python"
    run(*pip, "install", "--quiet", "--no-compile", *requirements)
    return folder / "env" / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize(
    ("python", "numpy"),
    [
        pytest.param(sys.executable, "numpy>=2", id="this Python"),
        pytest.param("python3.10", "numpy==1.26.*", marks=pytest.mark.full),
        pytest.param("python3.10", "numpy>=2", marks=pytest.mark.full),
        # NumPy 1.26 does not support Python 3.13.
        pytest.param("python3.13", "numpy>=2", marks=pytest.mark.full),
    ],
)
def test_the_core_tracks_and_remembers_without_any_extra(wheel, episodes, tmp_path, python, numpy):
    if not shutil.which(python) or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip(f"no {python} on the PATH")
    programs = install(tmp_path, python, wheel, numpy)
    assert not [*programs.parent.glob("lib/*/*/torch"), *programs.parent.glob("lib/*/*/mujoco")]
    log = episodes / "BinFill-train-05", "--robot", "robomme"
    tracked = json.loads(run(programs / "groundmem", "track", *log, "--json", cwd=tmp_path))
    assert [event["pointer"] for event in tracked["events"]] == [0, 1, 2, 3]
    remember = (
        "import groundmem as gm; m = gm.Memory('m'); print(m.add([1, 0]) == m.recall([1, 0]).chosen[0].id)"
    )
    assert run(programs / "python", "-c", remember, cwd=tmp_path) == "True\n"
    demo = subprocess.run([programs / "groundmem", "demo"], capture_output=True, text=True, cwd=tmp_path)
    assert demo.returncode == 1
    assert "'sim' extra" in demo.stderr


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_outside_the_checkout(wheel, tmp_path, source):
    requirement = f"{wheel}[sim]" if source == "wheel" else f"groundmem[sim] @ git+file://localhost{ROOT}"
    programs = install(tmp_path, sys.executable, requirement)
    assert "verified" in run(programs / "groundmem", "demo", "--episodes", "1", "--json", cwd=tmp_path)
    assert (tmp_path / "demo.mp4").stat().st_size > 10_000
