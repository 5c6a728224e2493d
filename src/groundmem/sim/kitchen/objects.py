"""The kitchen's MuJoCo model: what can stand on the table. Lengths are in metres."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import mujoco
import numpy as np

from groundmem.frame import Vector
from groundmem.sim.base import load_model
from groundmem.sim.kitchen import looks
from groundmem.sim.rendering import painted


@dataclass(frozen=True)
class Item:
    """Something to pick up. It collides as a box, so that it never rolls away."""

    look: Callable[[], looks.Look]
    half_size: tuple[float, float, float]
    radius: float
    """The room that it and the open fingers around it need on the table."""
    details: str = ""
    """MuJoCo geoms besides its surface."""


@dataclass(frozen=True)
class Receptacle:
    """Somewhere to put an item. It is fixed to the table."""

    look: Callable[[], looks.Look]
    preposition: str
    radius: float
    """An item is at the place if its centre is this near the place's."""
    details: str = ""


def _wall(radius: float, height: float, lean: float) -> str:
    slab = f'size="0.002 {0.28 * radius} {height / 2}" pos="{radius} 0 {height / 2}" euler="0 {lean} 0"'
    return f'<replicate count="12" euler="0 0 0.5236"><geom class="solid" {slab}/></replicate>'


def _rod(ends: str, radius: float, colour: str) -> str:
    return f'<geom class="look" type="capsule" fromto="{ends}" size="{radius}" rgba="{colour} 1"/>'


_STALK = _rod("0 0 0.02 0.004 0.002 0.04", 0.0016, "0.3 0.2 0.1")
_LEAVES = "".join(_rod(f"0.06 0 0 0.095 {y} 0.006", 0.003, "0.2 0.55 0.15") for y in (-0.014, 0, 0.014))
_HANDLES = "".join(
    _rod(ends, 0.005, "0.1 0.1 0.1")
    for y, out in ((0.083, 0.108), (-0.083, -0.108))
    for ends in (
        f"-0.026 {y} 0.058 -0.02 {out} 0.06",
        f"-0.02 {out} 0.06 0.02 {out} 0.06",
        f"0.02 {out} 0.06 0.026 {y} 0.058",
    )
)

ITEMS = {
    "banana": Item(looks.banana, (0.05, 0.018, 0.017), 0.08),
    "apple": Item(looks.apple, (0.029, 0.029, 0.028), 0.055, _STALK),
    "soda can": Item(looks.can, (0.027, 0.027, 0.048), 0.055),
    "sponge": Item(looks.sponge, (0.048, 0.029, 0.017), 0.06),
    "carrot": Item(looks.carrot, (0.05, 0.014, 0.016), 0.08, _LEAVES),
}
PLACES = {
    "plate": Receptacle(looks.plate, "on", 0.1),
    "bowl": Receptacle(looks.bowl, "in", 0.085, _wall(0.078, 0.07, 0.25)),
    "pot": Receptacle(looks.pot, "in", 0.083, _wall(0.082, 0.07, 0) + _HANDLES),
    "cloth": Receptacle(looks.cloth, "on", 0.09),
}
OBJECTS: dict[str, Item | Receptacle] = {**ITEMS, **PLACES}
FLOOR = 0.005
"""The height of the surface that an item rests on, at any place."""


def build(poses: Mapping[str, Vector]) -> mujoco.MjModel:
    """The kitchen with the named objects, each at its x, y and yaw. Its textures are blank."""
    bodies = "".join(_body(name, *pose) for name, pose in poses.items())
    return load_model("kitchen", assets=_assets_xml(), bodies=bodies)


@cache
def _assets_xml() -> str:
    size = looks.SIZE
    return "".join(
        f'<texture name="{name}" type="2d" builtin="flat" width="{size}" height="{size}"/>'
        f'<material name="{name}" texture="{name}" specular="0.3" shininess="0.4"/>'
        + _mesh_xml(name, thing.look().surface)
        for name, thing in OBJECTS.items()
    )


def _mesh_xml(name: str, grid: Vector) -> str:
    """A MuJoCo mesh of a grid."""
    rows, columns, _ = grid.shape
    index = np.arange(rows * columns).reshape(rows, columns)
    corners = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    faces = np.stack([corners[corner] for corner in (0, 1, 2, 0, 2, 3)], axis=-1)
    # Half a pixel or so inside the texture's edges, where it would wrap around.
    texture = np.stack(np.meshgrid(np.linspace(0.005, 0.995, columns), np.linspace(0.005, 0.995, rows)), -1)
    vertex, face, texcoord = (" ".join(f"{n:.6g}" for n in part.ravel()) for part in (grid, faces, texture))
    return f'<mesh name="{name}" inertia="shell" vertex="{vertex}" face="{face}" texcoord="{texcoord}"/>'


def _body(name: str, x: float, y: float, yaw: float) -> str:
    thing = OBJECTS[name]
    if isinstance(thing, Item):
        height, size = thing.half_size[2], "{} {} {}".format(*thing.half_size)
        solid = f'<freejoint name="{name}"/><geom name="{name}" class="solid" size="{size}" mass="0.06"/>'
    else:
        height, side = 0, 0.75 * thing.radius
        solid = f'<geom name="{name}" class="solid" size="{side} {side} 0.02" pos="0 0 {FLOOR - 0.02}"/>'
    look = f'<geom class="look" type="mesh" mesh="{name}" material="{name}"/>{thing.details}'
    return f'<body pos="{x} {y} {height}" euler="0 0 {yaw}">{solid}{look}</body>'


def pictures() -> dict[str, Vector]:
    """The kitchen's textures, by name."""
    own = {name: thing.look().texture for name, thing in OBJECTS.items()}
    return own | {"wood": looks.table(), "tiles": looks.tiles()}


def assets() -> mujoco.MjModel:
    """An empty kitchen with every texture painted, from which the renderer takes its assets."""
    return painted(build({}), pictures())
