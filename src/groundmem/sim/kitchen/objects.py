"""The kitchen's MuJoCo model: what can stand on the table, and how it looks. Lengths are in metres."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import mujoco

from groundmem.frame import Vector
from groundmem.sim.base import load_model
from groundmem.sim.kitchen import shapes, textures
from groundmem.sim.rendering import painted


@dataclass(frozen=True)
class Item:
    """Something to pick up. It collides as a box, so that it never rolls away."""

    shape: Callable[[], Vector]
    texture: Callable[[], Vector]
    half_size: tuple[float, float, float]
    radius: float
    """The room that it and the open fingers around it need on the table."""
    details: str = ""
    """MuJoCo geoms besides the shape."""


@dataclass(frozen=True)
class Receptacle:
    """Somewhere to put an item. It is fixed to the table."""

    shape: Callable[[], Vector]
    texture: Callable[[], Vector]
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
    "banana": Item(shapes.banana, textures.banana, (0.05, 0.018, 0.017), 0.08),
    "apple": Item(shapes.apple, textures.apple, (0.029, 0.029, 0.028), 0.055, _STALK),
    "soda can": Item(shapes.can, textures.can, (0.027, 0.027, 0.048), 0.055),
    "sponge": Item(shapes.sponge, textures.sponge, (0.048, 0.029, 0.017), 0.06),
    "carrot": Item(shapes.carrot, textures.carrot, (0.05, 0.014, 0.016), 0.08, _LEAVES),
}
PLACES = {
    "plate": Receptacle(shapes.plate, textures.plate, "on", 0.1),
    "bowl": Receptacle(shapes.bowl, textures.bowl, "in", 0.085, _wall(0.078, 0.07, 0.25)),
    "pot": Receptacle(shapes.pot, textures.pot, "in", 0.083, _wall(0.082, 0.07, 0) + _HANDLES),
    "cloth": Receptacle(shapes.cloth, textures.cloth, "on", 0.09),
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
    size = textures.SIZE
    return "".join(
        f'<texture name="{name}" type="2d" builtin="flat" width="{size}" height="{size}"/>'
        f'<material name="{name}" texture="{name}" specular="0.3" shininess="0.4"/>'
        + shapes.mesh_xml(name, thing.shape())
        for name, thing in OBJECTS.items()
    )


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
    own = {name: thing.texture() for name, thing in OBJECTS.items()}
    return own | {"wood": textures.table(), "tiles": textures.tiles()}


def assets() -> mujoco.MjModel:
    """An empty kitchen with every texture painted, from which the renderer takes its assets."""
    return painted(build({}), pictures())
