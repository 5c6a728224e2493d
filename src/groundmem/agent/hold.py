"""The action that keeps the arm where it is, and the gripper as it is."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from groundmem.errors import ObservationError, ProfileError
from groundmem.frame import Frame, Observation, Vector
from groundmem.robot import Robot
from groundmem.robot.selector import describe_keys, select

_WIDE = 0.95
"""Fingers that are further open than this hold nothing."""
_SHORTLY = 0.4
"""Seconds within which a hand that is about to let go stays where it is."""


class Hold:
    """Replies are shaped like the policy's last one, so the client cannot tell them apart."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._last: Vector | None = None
        self._last_index = 0
        self._bare = False
        self._latched: Vector | None = None

    def note(self, reply: Any, index: int) -> None:
        """The policy has answered, so the arm may move again."""
        self.unlatch()
        if self._robot.action is not None:
            self._bare = isinstance(reply, np.ndarray)
            actions = np.array(reply.get(self._robot.action.key) if isinstance(reply, Mapping) else reply)
            if actions.dtype.kind in "fiu" and actions.size and actions.ndim:
                self._last, self._last_index = actions, index

    def unlatch(self) -> None:
        """The arm is being moved, so the next hold must not send it back to where the last one was."""
        self._latched = None

    def commanded(self, index: int) -> Vector | None:
        """The action of the policy's last chunk that led to step `index`."""
        if self._last is None:
            return None
        chunk = self._last.reshape(-1, self._last.shape[-1])
        action: Vector = chunk[min(max(index - self._last_index - 1, 0), len(chunk) - 1)]
        return action.astype(float)

    def next_opening(self, index: int) -> float | None:
        """The opening that the last chunk asks for shortly after step `index`."""
        robot = self._robot
        action = self.commanded(index + max(1, round(_SHORTLY * robot.rate)))
        if action is None or robot.action is None or len(action) != robot.action.size:
            return None
        return float(robot.gripper.commanded(action[robot.action.gripper]))

    def with_command(self, frame: Frame) -> Frame:
        """Where only command minus reading shows a load, the last action stands in for a missing command."""
        robot = self._robot
        if frame.command is not None or not robot.signals.command or robot.gripper.decisive:
            return frame
        action = self.commanded(frame.index)
        if action is None or robot.action is None or len(action) != robot.action.size:
            return frame
        command = float(robot.gripper.commanded(action[robot.action.gripper]))
        return replace(frame, command=command) if np.isfinite(command) else frame

    def reply(self, observation: Observation, frame: Frame) -> Any:
        settings = self._robot.action
        if settings is None:
            raise ProfileError(f"The {self._robot.name} profile has no [action], so the arm cannot be held.")
        if self._latched is None:  # Following the measured pose instead would let the arm sag.
            self._latched = self._action(observation, frame)
        like = np.empty((settings.horizon, settings.size), np.float32) if self._last is None else self._last
        actions = np.broadcast_to(self._latched, like.shape).astype(np.result_type(like.dtype, np.float32))
        return actions if self._bare else {settings.key: actions}

    def _action(self, observation: Observation, frame: Frame) -> Vector:
        settings, last = self._robot.action, self.commanded(frame.index)
        assert settings is not None
        action = np.zeros(settings.size if last is None else len(last))
        last = last if last is not None and np.isfinite(last).all() else None
        arm = np.arange(len(action)) != settings.gripper % len(action)
        if settings.absolute:
            poses = [p[0] for s in settings.latch if (p := select(observation, [s])) is not None]
            # Only a whole action has a gripper to leave out. Seven joints are no hand pose with a gripper.
            poses = [pose[arm] if len(pose) == len(arm) == settings.size else pose for pose in poses]
            # A measured pose may be NaN; the last action sent is the next best.
            poses += [] if last is None else [last[arm]]
            pose = next((p for p in poses if len(p) == arm.sum() and np.isfinite(p).all()), None)
            if pose is None:
                raise ObservationError(
                    f"To hold the arm, one of {' or '.join(settings.latch)} must be finite, "
                    f"and these keys came: {describe_keys(observation)}."
                )
            action[arm] = pose
        if last is not None:
            action[list(settings.keep)] = last[list(settings.keep)]
        action[~arm] = self._gripper(frame, None if last is None else float(last[~arm][0]))
        return action

    def _gripper(self, frame: Frame, last: float | None) -> float:
        """The last command if the fingers agree with it. Echoing the width would loosen a grip."""
        gripper = self._robot.gripper
        if frame.opening is None:
            return gripper.command(0.0) if last is None else last
        closed = frame.opening < gripper.close_below
        if last is not None:
            asked = float(gripper.commanded(np.array(last)))
            # A wide object stops the fingers before they count as closed.
            gripping = frame.opening < _WIDE and asked < min(frame.opening + 0.05, 0.5)
            if gripping or (not closed and asked > gripper.close_below):
                return last
        return gripper.command(0.0 if closed else 1.0)
