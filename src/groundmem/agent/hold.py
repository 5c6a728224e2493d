"""The action that keeps the arm where it is, and the gripper as it is."""

from dataclasses import replace
from typing import Any

import numpy as np

from groundmem.agent.chunks import Chunk, NamedChunk, chunk_of, is_pose
from groundmem.errors import ObservationError, ProfileError
from groundmem.frame import Frame, Observation, Vector
from groundmem.robot import Robot
from groundmem.robot.selector import describe_keys, select
from groundmem.robot.settings import Action

_SHORTLY = 0.4
"""Seconds within which a hand that is about to let go stays where it is."""
_SLACK = 0.05
"""The share of the gripper's range by which a command may exceed the reading without opening it."""


class Hold:
    """Makes one episode's hold replies, shaped like the policy's last so that any client can run them."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._chunk: Chunk | None = None
        self._chunk_index = 0
        self._latched: Vector | None = None
        self._taken_over = False

    def note(self, reply: Any, index: int) -> None:
        """The policy has answered at step `index`, so the arm may move again."""
        self._latched, self._taken_over = None, False
        if chunk := chunk_of(reply, self._robot):
            self._chunk, self._chunk_index = chunk, index

    def unlatch(self) -> None:
        """A person has the arm, so the next hold must not send it back to where the last one was."""
        self._latched, self._taken_over = None, True

    def next_opening(self, index: int) -> float | None:
        """The opening that the last chunk asks for shortly after step `index`."""
        return self._opening(index + max(1, round(_SHORTLY * self._robot.rate)))

    def with_command(self, frame: Frame) -> Frame:
        """Where only command minus reading shows a load, the last action stands in for a missing command."""
        robot = self._robot
        if frame.command is not None or not robot.signals.command or robot.gripper.decisive:
            return frame
        command = self._opening(frame.index)
        return frame if command is None else replace(frame, command=command)

    def reply(self, observation: Observation, frame: Frame) -> Any:
        """The hold for one step, given as it came and as a frame."""
        settings = self._robot.action
        if settings is None:
            raise ProfileError(f"The {self._robot.name} profile has no [action], so the arm cannot be held.")
        chunk = self._chunk or Chunk.blank(settings)
        if self._latched is None:  # Following the measured pose instead would let the arm sag.
            last = chunk.rows[self._row(chunk, frame.index)]
            if isinstance(chunk, NamedChunk):
                action = chunk.still(observation, last, settings)
            else:
                action = _still(observation, last, settings)
            if chunk.gripper is not None:
                commands = chunk.rows[:, chunk.gripper]
                action[chunk.gripper] = self._gripper(frame, commands, self._row(chunk, frame.index))
            self._latched = action
        return chunk.filled(self._latched)

    def _row(self, chunk: Chunk, index: int) -> int:
        """The row of the chunk that led to step `index`."""
        return min(max(index - self._chunk_index - 1, 0), len(chunk.rows) - 1)

    def _opening(self, index: int) -> float | None:
        chunk, settings = self._chunk, self._robot.action
        if chunk is None or settings is None or chunk.gripper is None:
            return None
        if not isinstance(chunk, NamedChunk) and chunk.rows.shape[1] != settings.size:
            return None
        opening = float(self._robot.gripper.commanded(chunk.rows[self._row(chunk, index), chunk.gripper]))
        return opening if np.isfinite(opening) else None

    def _gripper(self, frame: Frame, commands: Vector, row: int) -> float:
        """The last command again. The reading cannot replace it: a wide object looks like an open hand."""
        gripper, opening = self._robot.gripper, frame.opening
        asked = gripper.commanded(commands)
        if self._taken_over or not np.isfinite(asked[row]):
            if frame.command is not None:
                return gripper.command(frame.command)
            closed = opening is None or opening < gripper.close_below
            return gripper.command(0.0 if closed else opening or 0.0)
        if opening is not None and asked[row] > opening + _SLACK:
            # The client may have run more of the chunk than its stride says, or less, and hold something.
            first = 0 if opening < gripper.close_below else row
            row = first + int(np.nanargmin(asked[first:]))
        return float(commands[row])


def _still(observation: Observation, last: Vector, settings: Action) -> Vector:
    """The action that moves no joint of the arm. `last` is NaN where the policy has not said."""
    action = np.zeros(len(last))
    arm = np.arange(len(last)) != settings.gripper % len(last)
    poses = [pose[0] for selector in settings.latch if (pose := select(observation, [selector])) is not None]
    # Only a whole action has a gripper to leave out. Seven joints are no hand pose with a gripper.
    poses = [pose[arm] if len(pose) == len(arm) == settings.size else pose for pose in poses]
    poses = [pose for pose in poses if len(pose) == arm.sum() and np.isfinite(pose).all()]
    if settings.absolute or any(is_pose(last[arm], pose) for pose in poses):
        action[arm] = poses[0] if poses else last[arm]
    if not np.isfinite(action).all():
        raise ObservationError(
            f"To hold the arm, one of {' or '.join(settings.latch)} must be finite, "
            f"and these keys came: {describe_keys(observation)}."
        )
    kept = [place for place in settings.keep if -len(last) <= place < len(last) and np.isfinite(last[place])]
    action[kept] = last[kept]
    return action
