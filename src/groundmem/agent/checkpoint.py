"""An episode in a file, so that a restart need not lose count."""

from pathlib import Path

import msgspec

from groundmem.agent.clock import Clock
from groundmem.agent.episode import LiveEpisode
from groundmem.agent.trace import Trace
from groundmem.corrections import Corrector
from groundmem.errors import Error
from groundmem.lessons.notebook import Experience
from groundmem.progress import snapshot
from groundmem.records import Record, check_version, convert
from groundmem.robot import Robot
from groundmem.verifiers.registry import Verify

VERSION = 1


class _Saved(Record, frozen=True):
    version: int
    robot: str
    progress: snapshot.SavedProgress
    clock: Clock
    trace: Trace
    experience: Experience
    corrector: Corrector


def save(episode: LiveEpisode, path: Path) -> None:
    progress = episode.progress
    saved = _Saved(
        VERSION,
        progress.robot.name,
        snapshot.save(progress),
        episode.clock,
        episode.trace,
        episode.experience,
        episode.corrector,
    )
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_bytes(msgspec.msgpack.encode(saved))
        partial.replace(path)
    except OSError as cause:
        raise Error(f"Cannot write {path}: {cause.strerror}.") from cause


def load(path: Path, robot: Robot, verify: Verify) -> LiveEpisode:
    try:
        fields = msgspec.msgpack.decode(path.read_bytes(), type=dict)
    except OSError as cause:
        raise Error(f"Cannot read {path}: {cause.strerror}.") from cause
    except msgspec.DecodeError as cause:
        raise Error(f"{path} is not an episode that Agent.save wrote, or it is cut short.") from cause
    check_version(fields, VERSION, path, Error)
    saved = convert(fields, _Saved, path, Error)
    if saved.robot != robot.name:
        raise Error(f"{path} was saved for the robot {saved.robot}, and this one is {robot.name}.")
    saved.clock.resumed = True
    progress = snapshot.restore(saved.progress, robot, verify)
    return LiveEpisode(progress, saved.clock, saved.trace, saved.experience, saved.corrector)
