import os
import subprocess
import sys

import pytest

from groundmem.errors import MissingExtraError
from groundmem.sim import gl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's back ends")

RENDER = """
from groundmem.sim import Tabletop, gl
print(Tabletop().reset(seed=0)[0]["front"].std() > 10, gl.backend())
"""


def test_a_broken_egl_gives_way_to_osmesa():
    broken = {**os.environ, "MUJOCO_GL": "", "PYOPENGL_PLATFORM": "", "MUJOCO_EGL_DEVICE_ID": "99"}
    done = subprocess.run([sys.executable, "-c", RENDER], env=broken, capture_output=True, text=True)
    assert (done.stdout, done.stderr, done.returncode) == ("True osmesa\n", "", 0)


def test_a_probe_that_aborts_leaves_this_process_alive_and_names_the_package(monkeypatch, tmp_path):
    (python := tmp_path / "python").write_text("#!/bin/sh\nkill -9 $$\n")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    gl.backend.cache_clear()
    with pytest.raises(MissingExtraError, match="libosmesa6"):
        gl.backend()


@pytest.mark.parametrize("chosen", ["egl", "vulkan"])
def test_the_demo_says_when_the_users_choice_does_not_work(cli, tmp_path, chosen):
    done = cli("demo", cwd=tmp_path, env={**os.environ, "MUJOCO_GL": chosen, "MUJOCO_EGL_DEVICE_ID": "99"})
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    assert f"MUJOCO_GL={chosen}" in done.stderr and "libosmesa6" in done.stderr
    assert not list(tmp_path.iterdir())


def test_rendering_after_a_fork_is_an_error_and_not_a_hang():
    script = RENDER + "import os\nos.wait() if os.fork() else Tabletop().reset(seed=0)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert 'context="spawn"' in done.stderr
