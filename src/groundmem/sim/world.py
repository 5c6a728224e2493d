"""The physics of one episode. Only the referee, the faults and the stand-in policy may know of it."""

from math import atan2
from string import Template

import mujoco
import numpy as np

from groundmem.frame import Vector
from groundmem.sim.arm import Arm
from groundmem.sim.rendering import MODELS, Snapshot
from groundmem.sim.tasks import COLOURS, CountingTask, Layout

RATE = 20
"""Control steps a second."""
HOME = (-0.26, 0.0, 0.2, 0.0, 1.0)

_STILL = 0.01  # Metres a second.
_PRESSED = 0.006  # Metres that the button has sunk.
_INSIDE_BIN = (0.045, 0.045, 0.032)  # Metres from the middle of its floor.
_OUT_OF_SIGHT = "0 0 -1"
_CUBE = """<body name="cube{0}" pos="{1} {2} 0.02" euler="0 0 {3}" gravcomp="1e-9">
  <freejoint name="cube{0}"/><geom name="cube{0}" class="cube" rgba="{4} 1"/>
</body>"""


class World:
    """The arm, cubes, goal and button. Cubes are numbered as in `task.cubes`, and held by friction alone."""

    def __init__(self, task: CountingTask, layout: Layout) -> None:
        self.task, self.layout = task, layout
        self._model = model = _build(task, layout)
        self._data = mujoco.MjData(model)
        self._geoms = [model.geom(f"cube{cube}").id for cube in range(len(task.cubes))]
        self.arm = Arm(model, self._data)
        self.held: int | None = None
        """The cube that both fingers touch."""
        self.in_bin: set[int] = set()
        self.arm.start_at(np.array(HOME))
        mujoco.mj_forward(model, self._data)

    def step(self, command: Vector) -> None:
        """Advance the physics by one control step under an arm command."""
        self.arm.drive(command)
        mujoco.mj_step(self._model, self._data, round(1 / RATE / self._model.opt.timestep))
        pinched = self.arm.pinched()
        self.held = next((cube for cube, geom in enumerate(self._geoms) if geom in pinched), None)
        if self.task.goal == "bin":
            self._remove_binned()

    def turn_camera(self, name: str, left: float, up: float) -> None:
        """Turn one of the model's cameras on its mount, by degrees."""
        mujoco.mju_quatIntegrate(self._model.camera(name).quat, np.radians([up, left, 0]), 1)

    def position(self, cube: int) -> Vector:
        """A cube's centre, in metres."""
        return np.array(self._data.geom_xpos[self._geoms[cube]])

    def yaw(self, cube: int) -> float:
        """The heading of a side, whichever face the cube lies on."""
        axes = self._data.geom_xmat[self._geoms[cube]].reshape(3, 3).T
        x, y, _ = axes[np.abs(axes[:, 2]).argmin()]
        return atan2(y, x)

    def is_still(self, cube: int) -> bool:
        """Whether a cube has come to rest."""
        return bool(np.linalg.norm(self._data.joint(f"cube{cube}").qvel[:3]) < _STILL)

    @property
    def pressed(self) -> bool:
        """Whether the button is down."""
        return bool(self._data.joint("button").qpos[0] > _PRESSED)

    def snapshot(self) -> Snapshot:
        """This instant, to be rendered later."""
        return Snapshot(self._model, self._data.qpos.copy())

    def _remove_binned(self) -> None:
        """As in RoboMME, a cube that falls into the bin is gone, so no picture shows the count."""
        offsets = np.abs(self._data.geom_xpos[self._geoms] - (*self.layout.goal, 0))
        for cube in set(np.flatnonzero((offsets < _INSIDE_BIN).all(axis=1)).tolist()) - {self.held}:
            self.in_bin.add(cube)
            geom, joint = self._model.geom(self._geoms[cube]), self._data.joint(f"cube{cube}")
            geom.contype = geom.conaffinity = 0
            self._model.body_gravcomp[geom.bodyid] = 1
            joint.qpos[2], joint.qvel = -1, 0


def _build(task: CountingTask, layout: Layout) -> mujoco.MjModel:
    cubes = zip(layout.cubes, task.cubes, strict=True)
    fields = {
        "target": _OUT_OF_SIGHT,
        "bin": _OUT_OF_SIGHT,
        task.goal: "{} {} 0".format(*layout.goal),
        "button": "{} {} 0".format(*layout.button),
        "cubes": "".join(_CUBE.format(i, *pose, COLOURS[colour]) for i, (pose, colour) in enumerate(cubes)),
    }
    files = {path.name: path.read_bytes() for path in MODELS.iterdir()}
    scene = Template(files["tabletop.xml"].decode()).substitute(fields)
    return mujoco.MjModel.from_xml_string(scene, files)
