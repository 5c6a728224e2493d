"""Simulated tasks on MuJoCo, and a stand-in policy for them. Importing this registers them with Gymnasium."""

from groundmem.errors import require
from groundmem.sim import gl

_gymnasium = require("gymnasium", "sim")
try:
    require("mujoco", "sim")
except (AttributeError, RuntimeError) as error:  # MuJoCo loads what MUJOCO_GL names as it is imported.
    raise gl.unavailable() from error

from groundmem.sim.env import TASKS, Tabletop  # noqa: E402
from groundmem.sim.faults import Faults  # noqa: E402
from groundmem.sim.reach import TASKS as _REACHES  # noqa: E402
from groundmem.sim.reach import Reach  # noqa: E402
from groundmem.sim.stand_in import StandIn  # noqa: E402

for _task, _env in (dict.fromkeys(TASKS, Tabletop) | dict.fromkeys(_REACHES, Reach)).items():
    # The checker that `make` adds would refuse lazy images.
    _gymnasium.register(f"groundmem/{_task}-v0", _env, kwargs={"task": _task}, disable_env_checker=True)

__all__ = ["Faults", "Reach", "StandIn", "Tabletop"]
