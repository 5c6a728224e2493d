"""From an agent's settings to the hooks that record its episodes, recall them and learn from them."""

from collections.abc import Mapping
from typing import Any

from groundmem.agent.episode import Hook
from groundmem.agent.hooks import CorrectionHook, RecallHook
from groundmem.agent.recorder import Recorder
from groundmem.agent.steering import SteeringHook
from groundmem.corrections import CorrectionStore
from groundmem.corrections.settings import Corrections
from groundmem.errors import Error, LessonError
from groundmem.lessons.settings import Lessons
from groundmem.memory import Memory, checks
from groundmem.robot import Robot
from groundmem.steering import Steering


def check_learning(
    robot: Robot, memory: object, lessons: Lessons | None, corrections: object, steering: object
) -> None:
    """Refuse settings that cannot work, before a model is loaded or a store is made."""
    if memory is None and (lessons or corrections or steering):
        raise Error("Lessons, corrections and steering are kept in a store. Give the agent a memory.")
    if not (isinstance(lessons, Lessons | None) and isinstance(corrections, Corrections | None)):
        raise LessonError("Give lessons=Lessons(...) and corrections=Corrections(checkpoint, calibration).")
    if not isinstance(steering, Steering | None):
        raise LessonError("Give steering=Steering(...).")
    if lessons and lessons.key in robot.observation_keys:
        raise LessonError(f"The profile uses {lessons.key!r}. Give the lessons a key of their own.")


def hooks_for(
    memory: Memory,
    robot: Robot,
    tags: Mapping[str, Any],
    lessons: Lessons | None,
    corrections: Corrections | None,
    steering: Steering | None,
) -> list[Hook]:
    """The recorder comes first, since recall reads the key that it makes."""
    recorder = Recorder(memory, tags, lessons)
    hooks = [recorder, RecallHook(recorder.notebook, tags)]
    if corrections:
        hooks.append(CorrectionHook(CorrectionStore(memory, robot, corrections, checks.tags(tags))))
    if steering:
        hooks.append(SteeringHook(memory, robot, steering, checks.tags(tags)))
    return hooks
