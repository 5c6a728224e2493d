"""Find an OpenGL back end that works on this machine, with or without a screen."""

import os
import subprocess
import sys
from functools import cache

from groundmem.errors import MissingExtraError

_BACKENDS = {"linux": ("egl", "osmesa", "glfw"), "darwin": ("cgl", "glfw")}.get(sys.platform, ("glfw",))
_PROBE = """
import mujoco, mujoco.{0}
gl = mujoco.{0}.GLContext(8, 8)
gl.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string('<mujoco/>'), 50).free()
gl.free()
"""


@cache
def backend() -> str:
    """The name of the first of MuJoCo's back ends that can render. `MUJOCO_GL` overrides the choice."""
    chosen = os.environ.get("MUJOCO_GL", "").strip().lower()
    for name in [chosen] if chosen in _BACKENDS else _BACKENDS:
        if _works(name):
            return name
    raise unavailable()


def unavailable() -> MissingExtraError:
    """The error that says how to get OpenGL."""
    chosen = os.environ.get("MUJOCO_GL")
    cause = f"MUJOCO_GL={chosen} does not work here. Unset it, or" if chosen else "No back end works here:"
    return MissingExtraError(
        f"The simulator needs OpenGL. {cause} install libosmesa6 "
        "(on Debian and Ubuntu: apt-get install libosmesa6)."
    )


def _works(name: str) -> bool:
    # In a separate process: a bad driver can abort, and PyOpenGL keeps the first platform that it tries.
    try:
        probe = subprocess.run([sys.executable, "-c", _PROBE.format(name)], capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        return False
    return probe.returncode == 0
