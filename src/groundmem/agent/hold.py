"""The action that keeps the arm where it is, and the gripper as it is."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import Any

import msgspec
import numpy as np

from groundmem.agent.chunks import Chunk, NamedChunk, chunk_of, is_pose
from groundmem.agent.clock import Overlap
from groundmem.errors import ObservationError, ProfileError
from groundmem.frame import Frame, Observation, Vector
from groundmem.robot import Robot
from groundmem.robot.selector import describe_keys, select
from groundmem.robot.settings import Action, Gripper

_SHORTLY = 0.4
"""Seconds within which a hand that is about to let go stays where it is."""
_SLACK = 0.05
"""The share of the gripper's range by which a command may exceed the reading without opening it."""
_METRES, _RADIANS = 0.04, 0.1
"""How near two poses count as the same. Distances are in these tolerances."""
_SAG = 0.25
"""How far a person must lead an arm before its hold follows."""


class Hold:
    """Makes one episode's hold replies, shaped like the policy's last so that any client can run them."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._chunk: Chunk | None = None
        self._chunk_index = 0
        self._latched: Vector | None = None
        self._latched_at = Frame(0.0, None)
        self._taken_over = False
        self._first_command: float | None = None
        self._least_command = np.inf
        self.overlap = Overlap()

    def note(self, reply: Any, index: int) -> None:
        """The policy has answered at step `index`, so the arm may move again."""
        self._latched, self._taken_over = None, False
        if chunk := chunk_of(reply, self._robot):
            self._chunk, self._chunk_index = chunk, index
            self.overlap.note(chunk.rows)
            if chunk.gripper is not None:
                commands = chunk.rows[:, chunk.gripper]
                self._least_command = min(self._least_command, commands.min())
                self._first_command = commands[0] if self._first_command is None else self._first_command

    def unlatch(self) -> None:
        """A person has the arm, so the next hold must not send it back to where the last one was."""
        self._latched, self._taken_over = None, True

    def give_way(self, frame: Frame, led: bool) -> None:
        """Let go of the latch if a person has moved the arm. One who has `led` it need move it less."""
        moved = distance(self._latched_at, frame)
        stroke = abs((frame.opening or 0) - (self._latched_at.opening or 0))
        if max(moved, stroke) > _SAG if led else 1 < moved < inf:
            self._latched = None

    def shape_like(self, reply: Any) -> None:
        """Before the policy has acted, take the form of a reply that was not run, but not its commands."""
        if self._chunk is None:
            self.note(reply, 0)
            self.unlatch()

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
        """The hold for one step, as it came and as a frame."""
        settings = self._robot.action
        if settings is None:
            raise ProfileError(f"The {self._robot.name} profile has no [action], so the arm cannot be held.")
        chunk = self._chunk or Chunk.blank(settings)
        if self._latched is None:  # Following the measured pose at every step would let the arm sag.
            row = self._row(chunk, frame.index)
            if isinstance(chunk, NamedChunk):
                action = chunk.still(observation, chunk.rows[row], settings)
            else:
                action = _still(observation, chunk.rows[row], settings)
            for column, gripper, hand in self._hands(chunk, observation, frame, settings):
                action[column] = self._command(gripper, hand, chunk.rows[:, column], row)
            self._latched, self._latched_at = action, frame
        return chunk.filled(self._latched)

    @property
    def _gripper(self) -> Gripper:
        """The profile's, with the scale of commands that this policy has shown.

        Where the environment takes -1 to 1, GR00T and OpenVLA still give 1 for open and 0 for shut, and
        their clients convert. Such a policy begins near 1, and goes down to 0 but no further.
        """
        gripper, first = self._robot.gripper, self._first_command or 0.0
        if (
            -1 in (gripper.command_open, gripper.command_shut)
            and first > 0.5
            and -0.5 < self._least_command < 0.5
        ):
            return msgspec.structs.replace(gripper, command_open=1, command_shut=0)
        return gripper

    def _hands(
        self, chunk: Chunk, observation: Observation, frame: Frame, settings: Action
    ) -> Iterator[tuple[int, Gripper, Frame]]:
        """Each gripper whose reading is known: its column, its scale, and a frame with that reading."""
        gripper, other = self._gripper, self._robot.other_hand
        if chunk.gripper is not None:
            yield chunk.gripper, gripper, frame
        if isinstance(chunk, NamedChunk):
            for column, reading in chunk.gripper_readings(observation).items():
                if chunk.gripper is None:
                    yield column, gripper, Frame(0.0, float(gripper.opening(np.array(reading))))
        elif other and frame.other and len(settings.keep) == 1 and chunk.rows.shape[1] == settings.size:
            yield settings.keep[0], other.gripper or gripper, frame.other

    def _row(self, chunk: Chunk, index: int) -> int:
        """The row of the chunk that led to step `index`."""
        return min(max(index - self._chunk_index - 1, 0), len(chunk.rows) - 1)

    def _opening(self, index: int) -> float | None:
        chunk, settings = self._chunk, self._robot.action
        if chunk is None or settings is None or chunk.gripper is None:
            return None
        if not isinstance(chunk, NamedChunk) and chunk.rows.shape[1] != settings.size:
            return None
        opening = float(self._gripper.commanded(chunk.rows[self._row(chunk, index), chunk.gripper]))
        return opening if np.isfinite(opening) else None

    def _command(self, gripper: Gripper, frame: Frame, commands: Vector, row: int) -> float:
        """The last command again. The reading cannot replace it: a wide object looks like an open hand."""
        opening, asked = frame.opening, gripper.commanded(commands)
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


def distance(then: Frame, now: Frame) -> float:
    """Between two poses of the arm, in tolerances. Infinite if it is unknown."""
    if then.position is not None and now.position is not None:
        return float(np.linalg.norm(now.position - then.position)) / _METRES
    if then.joints is not None and now.joints is not None and len(then.joints) == len(now.joints):
        return float(np.abs(now.joints - then.joints).max()) / _RADIANS
    return inf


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
