"""Rendering a snapshot of any scene that includes stage.xml."""

import importlib
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType

import cv2
import mujoco
import numpy as np

from groundmem.errors import Error
from groundmem.frame import Image, Vector
from groundmem.sim import gl

MODELS = Path(__file__).with_name("models")

# An OpenGL context belongs to one thread, and a picture may be asked for from any.
_thread = ThreadPoolExecutor(1, "groundmem-render")
_local = threading.local()


def painted(model: mujoco.MjModel, pictures: Mapping[str, Vector]) -> mujoco.MjModel:
    """The model, with these RGB pictures in the textures of their names."""
    for name, picture in pictures.items():
        start = model.tex_adr[model.texture(name).id]
        model.tex_data[start : start + picture.size] = np.clip(picture, 0, 255).ravel()
    return model


def stage() -> mujoco.MjModel:
    """The assets of a scene that has none of its own."""
    model = mujoco.MjModel.from_xml_path(str(MODELS / "stage.xml"))
    return painted(model, {"wood": _wood(model.tex_width[0])})


@dataclass(frozen=True)
class Snapshot:
    """One instant of a scene. It can be rendered after the simulation has moved on."""

    model: mujoco.MjModel
    qpos: Vector
    assets: Callable[[], mujoco.MjModel]
    """Makes a model with the same meshes as `model` and with its textures painted. It is called once."""

    def render(self, camera: str, width: int, height: int, shadows: bool = False) -> Image:
        """An RGB image from one of the model's cameras. Any thread may call this."""
        if _rendering_process() != os.getpid():
            raise Error('OpenGL does not survive a fork. Start the processes with context="spawn".')
        # Imported on this thread, since PyOpenGL keeps the importer's frames, and with them the renderer.
        backend = importlib.import_module(f"mujoco.{gl.backend()}")
        return _thread.submit(
            lambda: _renderer(backend).render(self, camera, width, height, shadows)
        ).result()


class _Renderer:
    """A context takes 0.1 s to make and holds only assets, so scenes with the same assets share one."""

    def __init__(self, backend: ModuleType) -> None:
        self._contexts: dict[object, mujoco.MjrContext] = {}
        self._gl = backend.GLContext(8, 8)
        self._gl.make_current()
        self._model = mujoco.MjModel.from_xml_string("<mujoco/>")
        self._data, self._scene = mujoco.MjData(self._model), mujoco.MjvScene(self._model, maxgeom=200)

    def render(self, snapshot: Snapshot, camera: str, width: int, height: int, shadows: bool) -> Image:
        if snapshot.model is not self._model:
            self._model, self._data = snapshot.model, mujoco.MjData(snapshot.model)
        model, data, context = self._model, self._data, self._context(snapshot.assets)
        data.qpos[:] = snapshot.qpos
        for compute in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            compute(model, data)
        view = mujoco.MjvCamera()
        view.type, view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, model.camera(camera).id
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, view, everything, self._scene)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = shadows
        if width > context.offWidth or height > context.offHeight:
            mujoco.mjr_resizeOffscreen(max(width, context.offWidth), max(height, context.offHeight), context)
        viewport, pixels = mujoco.MjrRect(0, 0, width, height), np.empty((height, width, 3), np.uint8)
        mujoco.mjr_render(viewport, self._scene, context)
        mujoco.mjr_readPixels(pixels, None, viewport, context)
        return pixels[::-1].copy()

    def _context(self, assets: Callable[[], mujoco.MjModel]) -> mujoco.MjrContext:
        if assets not in self._contexts:
            self._contexts[assets] = mujoco.MjrContext(assets(), mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._contexts[assets])
        return self._contexts[assets]

    def __del__(self) -> None:
        for context in self._contexts.values():  # They must be freed before their OpenGL context.
            context.free()


@cache
def _rendering_process() -> int:
    return os.getpid()


def _renderer(backend: ModuleType) -> _Renderer:
    if not hasattr(_local, "renderer"):
        _local.renderer = _Renderer(backend)
    renderer: _Renderer = _local.renderer
    return renderer


def _wood(size: int) -> Vector:
    """Long grain and short flecks, which give a point tracker something to follow."""
    random = np.random.default_rng(0)
    grain = sum(
        depth * cv2.resize(random.normal(size=cells), (size, size), interpolation=cv2.INTER_CUBIC)
        for cells, depth in (((24, 3), 0.025), ((160, 10), 0.025), ((256, 128), 0.03))
    )
    return np.multiply.outer(1 + grain, (214, 196, 168))
