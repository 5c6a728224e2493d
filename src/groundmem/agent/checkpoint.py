"""An episode in a file, so that a restart need not lose count."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from groundmem.agent import saved_episode as saved
from groundmem.agent.clock import Clock
from groundmem.agent.episode import LiveEpisode
from groundmem.agent.saved_objects import as_array, as_list, load_objects, save_objects
from groundmem.agent.trace import Trace
from groundmem.corrections import Corrector
from groundmem.errors import Error
from groundmem.frame import Frame, Picture
from groundmem.images import decode_image, encode_image
from groundmem.lessons.notebook import Experience
from groundmem.perception.scene import Spot
from groundmem.plans import Plan
from groundmem.progress import Progress
from groundmem.progress.attempts import State
from groundmem.progress.watching import Watcher
from groundmem.records import check_version
from groundmem.robot import Robot, Target

T = TypeVar("T")
Follow = Callable[[Plan, Mapping[str, Target], State], Progress]
"""Makes the progress loop that goes on from a saved state."""


def save(episode: LiveEpisode, path: Path) -> None:
    """Write an episode so that `load` can go on with it."""
    progress, scene, frames = episode.progress, episode.progress.scene, episode.progress.state.frames
    if progress.state.due:  # The frame whose verdict is pending is judged again after a resume.
        frames.keep_latest()
    targets = {
        name: t if t.picture is None else msgspec.structs.replace(t, picture=encode_image(t.picture, ".png"))
        for name, t in scene.targets.items()
    }
    fields = {
        "version": saved.VERSION,
        "robot": progress.robot.name,
        "plan": progress.plan,
        "targets": targets,
    }
    fields |= {"state": progress.state, "first": _encoded(scene.first), "trails": scene.trails}
    fields |= {
        "history": [*map(_saved_frame, frames)],
        "approach": [*map(_saved_frame, progress.state.approach)],
        "backlog": [*map(_saved_frame, progress.state.backlog)],
    }
    fields |= {name: getattr(episode, name) for name in ("clock", "trace", "experience", "corrector")}
    fields["objects"] = scene.objects and save_objects(scene.objects)
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_bytes(
            msgspec.msgpack.encode(msgspec.convert(fields, saved.Episode, from_attributes=True))
        )
        partial.replace(path)
    except OSError as cause:
        raise Error(f"Cannot write {path}: {cause.strerror}.") from cause


def load(path: Path, robot: Robot, follow: Follow) -> LiveEpisode:
    """The episode that `save` wrote, in this release or an earlier one."""
    try:
        fields = msgspec.msgpack.decode(path.read_bytes(), type=dict)
        check_version(fields, saved.VERSION, path, Error)
        for step in saved.MIGRATIONS[fields["version"] - 1 :]:
            step(fields)
        file = msgspec.convert(fields, saved.Episode)
        if file.robot != robot.name:
            raise Error(f"{path} was saved for the robot {file.robot}, and this one is {robot.name}.")
        return _restored(file, follow)
    except OSError as cause:
        raise Error(f"Cannot read {path}: {cause.strerror}.") from cause
    except (msgspec.DecodeError, LookupError, TypeError, ValueError, AttributeError) as cause:
        raise Error(f"{path} is not an episode that Agent.save wrote, or it is cut short: {cause}") from cause


def _restored(file: saved.Episode, follow: Follow) -> LiveEpisode:
    state = _as(State, file.state)
    state.backlog.extend(map(_frame, file.backlog))
    state.approach.extend(map(_frame, file.approach))
    state.frames.extend(map(_frame, file.history))
    state.frames.latest = state.frames[-1] if state.frames else None
    progress = follow(_as(Plan, file.plan), _as(dict[str, Target], file.targets), state)
    progress.scene.first, progress.scene.trails = (
        _decoded(file.first),
        _as(dict[str, list[Spot]], file.trails),
    )
    if file.objects:
        watcher = Watcher(progress.robot, gripper=deepcopy(state.gripper))
        load_objects(file.objects, watcher.objects)
        progress.follow(watcher)
    clock, trace = replace(_as(Clock, file.clock), resumed=True), _as(Trace, file.trace)
    return LiveEpisode(
        progress, clock, trace, _as(Experience, file.experience), _as(Corrector, file.corrector)
    )


def _as(kind: type[T], record: Any) -> T:
    return msgspec.msgpack.decode(msgspec.msgpack.encode(record), type=kind)


def _saved_frame(frame: Frame) -> saved.Frame:
    signals = frame.position, frame.joints, frame.orientation
    position, joints, orientation = map(as_list, signals)
    return saved.Frame(
        frame.time,
        frame.index,
        frame.opening,
        frame.command,
        position,
        _encoded(frame.pictures),
        joints,
        orientation,
        _saved_frame(frame.other) if frame.other else None,
    )


def _frame(frame: saved.Frame) -> Frame:
    signals = frame.position, frame.joints, frame.orientation
    position, joints, orientation = map(as_array, signals)
    return Frame(
        frame.time,
        frame.opening,
        frame.command,
        position,
        joints,
        _decoded(frame.pictures),
        frame.index,
        orientation,
        _frame(frame.other) if frame.other else None,
    )


def _encoded(pictures: Mapping[str, Picture]) -> dict[str, bytes]:
    return {
        camera: encode_image(picture.rgb, ".png") for camera, picture in pictures.items() if picture.usable
    }


def _decoded(files: Mapping[str, bytes]) -> dict[str, Picture]:
    return {camera: Picture(decode_image(file)) for camera, file in files.items()}
