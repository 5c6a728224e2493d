"""An episode's progress as plain data, to resume from."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from groundmem.frame import Frame, Picture
from groundmem.images import decode_image, encode_image
from groundmem.perception.scene import Spot
from groundmem.plans.plan import Plan
from groundmem.progress.attempts import State
from groundmem.progress.tracker import Progress
from groundmem.records import Record
from groundmem.robot import Robot, Target
from groundmem.verifiers.registry import Verify


class SavedFrame(Record, frozen=True):
    time: float
    index: int
    opening: float | None
    command: float | None
    position: list[float] | None
    pictures: dict[str, bytes]


class SavedProgress(Record, frozen=True):
    plan: Plan
    state: State
    targets: dict[str, Target]
    """With their pictures as PNG, like all others here."""
    first: dict[str, bytes]
    history: list[SavedFrame]
    trails: dict[str, list[Spot]]


def save(progress: Progress) -> SavedProgress:
    targets = {
        name: t if t.picture is None else replace(t, picture=encode_image(t.picture, ".png"))
        for name, t in progress.scene.targets.items()
    }
    history = [
        SavedFrame(
            f.time,
            f.index,
            f.opening,
            f.command,
            None if f.position is None else f.position.tolist(),
            _encoded(f.pictures),
        )
        for f in progress.history
    ]
    scene = progress.scene
    return SavedProgress(progress.plan, progress.state, targets, _encoded(scene.first), history, scene.trails)


def restore(saved: SavedProgress, robot: Robot, verify: Verify) -> Progress:
    progress = Progress(saved.plan, robot, saved.targets, verify)
    progress.state = saved.state
    progress.scene.first, progress.scene.trails = _decoded(saved.first), saved.trails
    for f in saved.history:
        position = None if f.position is None else np.array(f.position)
        frame = Frame(f.time, f.opening, f.command, position, pictures=_decoded(f.pictures), index=f.index)
        progress.history.offer(frame)
    return progress


def _encoded(pictures: Mapping[str, Picture]) -> dict[str, bytes]:
    return {camera: encode_image(picture.rgb, ".png") for camera, picture in pictures.items()}


def _decoded(files: Mapping[str, bytes]) -> dict[str, Picture]:
    return {camera: Picture(decode_image(file)) for camera, file in files.items()}
