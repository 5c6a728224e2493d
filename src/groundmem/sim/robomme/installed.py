"""RoboMME's own classes, which are installed apart, with images that are rendered only on demand.

A step records only poses. To render, they are put into a copy of the scene that has no physics, so that
rendering cannot disturb the episode.
"""

from functools import cache, cached_property
from importlib import import_module
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from groundmem.errors import MissingExtraError, StudyError
from groundmem.frame import Image, Vector

_CAMERAS = {"front": "base_camera", "wrist": "hand_camera"}
_HOUSING = "camera_link"
_hulls: dict[str, tuple[Vector, ...]] = {}
_last_scene: list[Any] = []
"""Kept, or SAPIEN would drop its renderer between episodes. On a CPU a new one takes 12 s."""

SPLITS = ("train", "val", "test")


class _Body(NamedTuple):
    entity: Any
    look: Any
    corners: Vector
    """(4, 8): its bounding box in its own frame."""


class LazyRenderer:
    """Renders past steps of one RoboMME environment."""

    def __init__(self, env: Any) -> None:
        self._sapien = sapien = import_module("sapien")
        self._source = env.scene.sub_scenes[0]
        self._scene = sapien.Scene([sapien.render.RenderSystem(self._source.render_system.device)])
        _last_scene[:] = [self._scene]
        self._scene.ambient_light = self._source.ambient_light
        self._bodies: dict[Any, _Body | None] = {}
        self._sensors = {
            name: env.scene.sensors[uid].camera._render_cameras[0]
            for name, uid in _CAMERAS.items()
            if uid in env.scene.sensors
        }
        self._cameras = {
            name: self._scene.add_camera(name, c.width, c.height, c.fovy, c.near, c.far)
            for name, c in self._sensors.items()
        }

    def snapshot(self) -> dict[str, "LazyView"]:
        """What each camera sees now."""
        poses = {entity: entity.pose for entity in self._source.entities}
        return {name: LazyView(self, name, sensor, poses) for name, sensor in self._sensors.items()}

    def render(self, view: "LazyView") -> tuple[Image, NDArray[np.int16]]:
        """A view's RGB image, and its depth in millimetres."""
        camera = self._cameras[view.camera]
        camera.entity.pose = view.pose
        for entity in view.poses.keys() - self._bodies.keys():
            self._bodies[entity] = self._copy(entity)
        projection = view.intrinsic @ view.extrinsic
        for entity, body in self._bodies.items():
            pose = view.poses.get(entity)
            if body and pose is not None:
                body.entity.pose = pose
                seen = _in_view(projection @ pose.to_transformation_matrix() @ body.corners, camera.width)
                body.look.visibility = float(seen)
            elif body:
                body.look.visibility = 0.0
        self._scene.update_render()
        camera.take_picture()
        colour, position = camera.get_picture("Color"), camera.get_picture("PositionSegmentation")
        return colour[..., :3].copy(), -position[..., 2:3]

    def _copy(self, entity: Any) -> _Body | None:
        render = self._sapien.render
        if (light := entity.find_component_by_type(render.RenderDirectionalLightComponent)) is not None:
            self._scene.add_directional_light(
                light.global_pose.to_transformation_matrix()[:3, 0], light.color
            )
        if (original := entity.find_component_by_type(render.RenderBodyComponent)) is None:
            return None
        look = self._hull(original) if entity.name == _HOUSING else original.clone()
        copy = self._sapien.Entity().add_component(look)
        self._scene.add_entity(copy)
        return _Body(copy, look, np.array(list(product(*look.get_global_aabb_fast().T, [1]))).T)

    def _hull(self, original: Any) -> Any:
        """The wrist camera's plain housing has three quarters of the scene's triangles. Its hull has few."""
        render, (shape,) = self._sapien.render, original.render_shapes
        if shape.filename not in _hulls:
            hull = import_module("trimesh").convex.convex_hull(shape.parts[0].vertices * shape.scale)
            _hulls[shape.filename] = hull.triangles.reshape(-1, 3), hull.face_normals.repeat(3, axis=0)
        corners, normals = _hulls[shape.filename]
        triangles = np.arange(len(corners)).reshape(-1, 3)
        mesh = render.RenderShapeTriangleMesh(
            corners, triangles, normals, corners[:, :2], shape.parts[0].material
        )
        mesh.local_pose = shape.local_pose
        return render.RenderBodyComponent().attach(mesh)


class LazyView:
    """One camera's view of one step."""

    def __init__(self, renderer: LazyRenderer, camera: str, sensor: Any, poses: dict[Any, Any]) -> None:
        self._renderer, self.camera, self.poses = renderer, camera, poses
        self.pose = sensor.global_pose
        self.intrinsic, self.extrinsic = sensor.get_intrinsic_matrix(), sensor.get_extrinsic_matrix()

    def rgb(self) -> Image:
        """The image, rendered at the first call."""
        return self._rendered[0]

    def depth(self) -> NDArray[np.int16]:
        """The depth in millimetres, rendered at the first call."""
        return self._rendered[1]

    @cached_property
    def _rendered(self) -> tuple[Image, NDArray[np.int16]]:
        return self._renderer.render(self)


def _in_view(corners: Vector, size: int) -> bool:
    """False if all of a box, given in homogeneous pixels, lies beyond one edge of a square image."""
    x, y, w = corners
    return not any((beyond < 0).all() for beyond in (x, y, w - 1e-3, size * w - x, size * w - y))


def robomme(module: str) -> Any:
    """One of RoboMME's modules, such as `env_record_wrapper`."""
    try:
        return import_module(f"robomme.{module}")
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. Get RoboMME from github.com/RoboMME/robomme_benchmark; "
            "docs/robomme.md says what it needs."
        ) from error


def unrendered(task: str, episode: int, split: str, among: tuple[str, ...]) -> Any:
    """An episode's environment. It calls its `observer` at the point of a step where it would render."""
    if task not in among or split not in SPLITS:
        raise StudyError(f"RoboMME has {', '.join(among)} in {', '.join(SPLITS)}; not {task} in {split}.")
    episodes = robomme("env_record_wrapper").BenchmarkEnvBuilder(task, split)
    seed, difficulty = episodes.resolve_episode(episode)
    if seed is None:
        raise StudyError(f"{task} has {episodes.get_episode_num()} {split} episodes, and no {episode}.")
    return _observed(task)(
        seed=seed,
        difficulty=difficulty,
        control_mode="pd_joint_pos",
        obs_mode="none",
        reward_mode="none",
        render_backend="cuda" if import_module("torch").cuda.is_available() else "cpu",
        sensor_configs={"width": 256, "height": 256},
    )


def observation(env: Any, views: dict[str, LazyView]) -> dict[str, Any]:
    """One step, under the keys of the challenge interface. Its images are functions."""
    hand, joints = env.agent.tcp._objs[0].pose, env.agent.robot._objs[0].qpos
    angles = Rotation.from_quat(np.roll(hand.q, -1)).as_euler("xyz")
    step = {
        "joint_state": joints[:7],
        "eef_state": np.concatenate([hand.p, angles]),
        "gripper_state": joints[7:9] if len(joints) > 7 else np.zeros(2),  # A stick has no fingers.
    }
    for name, view in views.items():
        step |= {
            f"{name}_rgb": view.rgb,
            f"{name}_depth": view.depth,
            f"{name}_camera_extrinsic": view.extrinsic,
        }
    return step


@cache
def _observed(task: str) -> Any:
    def get_obs(self: Any, *_: object, **__: object) -> Any:
        return self.observer() or {}

    original = getattr(robomme(f"robomme_env.{task}"), task)
    return type(task, (original,), {"get_obs": get_obs, "observer": staticmethod(lambda: None)})
